"""CUTLASS's TileDescription, and its translation to a Config."""

import math
from dataclasses import dataclass, field, replace

from estoc._config import Config, Schedule
from estoc._errors import ArgumentError
from estoc._types import DataType
from estoc.op._enums import EpilogueScheduleType, KernelScheduleType, MathOperation, OpcodeClass

# The shared memory of the largest GPU, and what CUTLASS counts for a stage's barriers.
_MOST_SHARED_BYTES, _BARRIER_BYTES = 227 * 1024, 32


@dataclass(slots=True)
class MathInstruction:
    """The types only describe the plan."""

    opcode_class: OpcodeClass = OpcodeClass.TensorOp
    math_operation: MathOperation = MathOperation.multiply_add
    element_a: DataType | None = None
    element_b: DataType | None = None
    element_accumulator: DataType | None = None


@dataclass(slots=True, kw_only=True)
class TileDescription:
    """Selects a kernel, and never changes what is computed.

    `threadblock_shape`, `cluster_shape`, `stages` (None or 0: as many as fit) and `kernel_schedule` are followed. So
    are `warp_count` and `instruction_shape` ([1, 1, 1] is SIMT) on the multistage kernel; Hopper's own kernels derive
    both from the tile. `tile_scheduler` may be StreamK, and `math_instruction` may ask for SIMT. `epilogue_schedule`
    must be automatic if and only if `kernel_schedule` is. Where there is no such kernel, the nearest one runs.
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


def _schedule_of(kernel: KernelScheduleType) -> Schedule | None:
    if kernel is KernelScheduleType.ScheduleAuto:
        return None
    if kernel is KernelScheduleType.Multistage:
        return "multistage"
    return "pingpong" if "Pingpong" in kernel.name else "cooperative"


def config_of(description: TileDescription, cc: int, general: Config) -> Config:
    kernel = description.kernel_schedule or KernelScheduleType.ScheduleAuto
    epilogue = description.epilogue_schedule or EpilogueScheduleType.ScheduleAuto
    if not isinstance(kernel, KernelScheduleType):
        raise ArgumentError(f"kernel_schedule is {kernel!r}, but must be a KernelScheduleType")
    automatic = kernel is KernelScheduleType.ScheduleAuto
    if automatic != (epilogue is EpilogueScheduleType.ScheduleAuto):
        raise ArgumentError("only one of kernel_schedule and epilogue_schedule is automatic; set both or neither")
    if cc != 90 and not automatic:
        raise ArgumentError(f"kernel_schedule is {kernel.name}, but kernels of capability {cc} take only ScheduleAuto")
    scheduler = getattr(description.tile_scheduler, "name", description.tile_scheduler)
    if scheduler not in (None, "Default", "Persistent", "StreamK"):
        raise ArgumentError(f"tile_scheduler is {scheduler!r}, but must be None or a TileSchedulerType")
    return replace(
        general,
        reduction="stream_k" if scheduler == "StreamK" else general.reduction,
        tile=description.threadblock_shape,
        cluster=description.cluster_shape,
        stages=description.stages or None,
        schedule=_schedule_of(kernel) if cc == 90 else "multistage",
    )


def check_as_cutlass_does(config: Config, cc: int, item_bytes: tuple[int, int]) -> None:
    """Refuses what no GPU of this generation could run. Wide types count as f16, whose descriptions they take too."""
    blocks = math.prod(config.cluster or ())
    if blocks > (8 if cc == 90 else 1):
        most = "at most 8 blocks" if cc == 90 else f"one block in kernels of capability {cc}"
        raise ArgumentError(f"cluster_shape is {config.cluster}, but must have {most}")
    if config.stages is not None and config.tile is not None and len(config.tile) == 3:
        sides = sum(side * min(size, 2) for side, size in zip(config.tile[:2], item_bytes, strict=True))
        if config.stages * (stage := sides * config.tile[2] + _BARRIER_BYTES) > _MOST_SHARED_BYTES:
            raise ArgumentError(
                f"stages is {config.stages}, but no GPU's shared memory holds more than {_MOST_SHARED_BYTES // stage} "
                "of this threadblock_shape; use fewer, or None"
            )


def with_warps_of(description: TileDescription, config: Config) -> Config:
    config = replace(config, warps=description.warp_count, instruction=description.instruction_shape)
    return replace(config, instruction=None, cores="simt") if config.instruction == (1, 1, 1) else config
