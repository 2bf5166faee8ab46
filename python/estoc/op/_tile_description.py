"""CUTLASS's TileDescription, and its translation to a Config."""

from dataclasses import dataclass, field, replace

from estoc._config import Config, Schedule
from estoc._errors import ArgumentError
from estoc.op._enums import EpilogueScheduleType, KernelScheduleType, OpcodeClass

_SCHEDULES: dict[KernelScheduleType, Schedule | None] = {
    KernelScheduleType.ScheduleAuto: None,
    KernelScheduleType.Multistage: "multistage",
    KernelScheduleType.Tma: "cooperative",
    KernelScheduleType.TmaWarpSpecialized: "cooperative",
    KernelScheduleType.TmaWarpSpecializedCooperative: "cooperative",
    KernelScheduleType.TmaWarpSpecializedPingpong: "pingpong",
}


@dataclass(slots=True)
class MathInstruction:
    opcode_class: OpcodeClass = OpcodeClass.TensorOp


@dataclass(slots=True, kw_only=True)
class TileDescription:
    """Selects a kernel, and never changes what is computed.

    `threadblock_shape`, `cluster_shape`, `stages` (None or 0: as many as fit) and `kernel_schedule` are followed. So
    are `warp_count` and `instruction_shape` ([1, 1, 1] is SIMT) on the multistage kernel; Hopper's own kernels derive
    both from the tile. `tile_scheduler` may be "StreamK", and `math_instruction` may ask for SIMT. `epilogue_schedule`
    must be automatic if and only if `kernel_schedule` is.
    """

    threadblock_shape: list[int]
    cluster_shape: list[int] = field(default_factory=lambda: [1, 1, 1])
    stages: int | None = None
    kernel_schedule: KernelScheduleType | None = KernelScheduleType.ScheduleAuto
    epilogue_schedule: EpilogueScheduleType | None = EpilogueScheduleType.ScheduleAuto
    warp_count: list[int] | None = None
    instruction_shape: list[int] | None = None
    tile_scheduler: object = None
    math_instruction: MathInstruction = field(default_factory=MathInstruction)


def config_of(description: TileDescription, cc: int, general: Config) -> Config:
    kernel = description.kernel_schedule or KernelScheduleType.ScheduleAuto
    epilogue = description.epilogue_schedule or EpilogueScheduleType.ScheduleAuto
    if kernel not in _SCHEDULES:
        raise ArgumentError(f"kernel_schedule is {kernel!r}, but must be a KernelScheduleType")
    automatic = kernel is KernelScheduleType.ScheduleAuto
    if automatic != (epilogue is EpilogueScheduleType.ScheduleAuto):
        raise ArgumentError("only one of kernel_schedule and epilogue_schedule is automatic; set both or neither")
    if cc != 90 and not automatic:
        raise ArgumentError(f"kernel_schedule is {kernel.name}, but kernels of capability {cc} take only ScheduleAuto")
    scheduler = getattr(description.tile_scheduler, "name", description.tile_scheduler)
    if scheduler not in (None, "Default", "Persistent", "StreamK"):
        raise ArgumentError(f"tile_scheduler is {scheduler!r}, but must be None, 'Default', 'Persistent' or 'StreamK'")
    return replace(
        general,
        reduction="stream_k" if scheduler == "StreamK" else general.reduction,
        tile=description.threadblock_shape,
        cluster=description.cluster_shape,
        stages=description.stages or None,
        schedule=_SCHEDULES[kernel] if cc == 90 else "multistage",
    )


def with_warps_of(description: TileDescription, config: Config) -> Config:
    config = replace(config, warps=description.warp_count, instruction=description.instruction_shape)
    return replace(config, instruction=None, cores="simt") if config.instruction == (1, 1, 1) else config
