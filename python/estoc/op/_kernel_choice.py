"""From a plan's settings to the Config that it runs with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from estoc._calls.arguments import Math
from estoc._calls.call import Call
from estoc._calls.explain import Explanation, explain_call
from estoc._calls.frameworks.meta_arrays import MetaArray
from estoc._calls.geometry import Convolution, Kind, convolution_of
from estoc._config import Addressing, Config
from estoc._errors import ArgumentError
from estoc._logging import logger
from estoc._types import LIBRARY_TYPES, NUMPY_TYPES, DataType
from estoc.op._enums import LayoutType, MathOperation, OpcodeClass
from estoc.op._nearest import nearest
from estoc.op._operands import Operand, accumulator_of, is_mixed
from estoc.op._tile_description import MathInstruction, TileDescription, check_as_cutlass_does, config_of, with_warps_of

GFX942 = 942

# Kernels do not depend on sizes, but their choice does. Without arrays, a plan chooses as if M, N and K were this.
_TYPICAL_SIZE = 4096
_MATH_OPERATIONS = {"tf32x3": MathOperation.multiply_add_fast_f32, "fp8_fast": MathOperation.multiply_add_fast_accum}


def typical_matrices(
    operand: Operand, batch: Sequence[int] = (), rows: int = _TYPICAL_SIZE, columns: int = _TYPICAL_SIZE
) -> MetaArray:
    outer = [rows * columns * math.prod(batch[axis + 1 :]) for axis in range(len(batch))]
    inner = (columns, 1) if operand.layout is LayoutType.RowMajor else (1, rows)
    return MetaArray((*batch, rows, columns), LIBRARY_TYPES[operand.element], (*outer, *inner))


@lru_cache(maxsize=256)  # making a Config takes longer than a launch
def with_split(config: Config, mode: Any, slices: int) -> Config:
    if (mode, slices) == ("serial", 1):
        return config
    return replace(config, split_k=slices, reduction=mode if slices > 1 else None)


@dataclass(frozen=True, kw_only=True)
class KernelChoice:
    a: Operand
    b: Operand
    d: Operand
    cc: int  # the generation of the kernels
    math: Math | None = None
    simt: bool = False  # the caller asked for it
    swizzle: int | None = None
    stream_k: bool = False
    alignment: int | None = None

    @property
    def opclass(self) -> OpcodeClass:
        exact_f32 = self.a.element is DataType.f32 and self.math is None
        return OpcodeClass.Simt if self.simt or exact_f32 else OpcodeClass.TensorOp

    @property
    def math_instruction(self) -> MathInstruction:
        a, b = self.a.element, self.b.element
        plain = MathOperation.multiply_add_mixed_input_upcast if is_mixed(a, b) else MathOperation.multiply_add
        return MathInstruction(self.opclass, _MATH_OPERATIONS.get(self.math or "", plain), a, b, accumulator_of(a, b))

    @property
    def emulator(self) -> str:
        """The device that plans as this generation does."""
        return {90: "emulator:sm90", GFX942: "emulator:gfx942"}.get(self.cc, "emulator:sm80")

    @property
    def _convolution(self) -> Convolution | None:
        """That of the typical call. None for a product."""
        return None

    def typical_call(
        self, config: Config | None, device: str, c: Operand | None = None, alpha: float = 1.0, beta: float = 0.0
    ) -> Call:
        """A large, aligned problem on meta arrays."""
        return Call(
            a=self._typical_array("a", self.a),
            b=self._typical_array("b", self.b),
            c=self._typical_array("d", c) if c else None,
            out=self._typical_array("d", self.d),
            alpha=alpha,
            beta=beta if c else None,
            math=self.math,
            config=config,
            device=device,
            convolution=self._convolution,
        )

    def _typical_array(self, role: str, operand: Operand) -> MetaArray:
        return typical_matrices(operand)

    def descriptions(self, c: Operand | None) -> list[TileDescription]:
        """Their warps and instruction are left unset, so that a description stays valid when its tile is changed."""
        candidates = self._explain(replace(self._general, split_k=1), c).candidates
        shapes = dict.fromkeys((config.tile, config.cluster or (1, 1)) for config, _ in candidates)
        return [
            TileDescription(
                threadblock_shape=list(tile),
                cluster_shape=[*cluster, 1],
                math_instruction=self.math_instruction,
            )
            for tile, cluster in shapes
            if tile is not None
        ]

    def tiles(self) -> list[list[int]]:
        return [description.threadblock_shape for description in self.descriptions(None)]

    def config(self, description: TileDescription | None) -> Config:
        """Of the nearest kernel. A description can change in place, so it is read every time."""
        key = repr(description)
        if key not in self._configs:
            self._configs[key] = self._fit(description)
        return self._configs[key]

    def log_nearest(self, config: Config, reason: ArgumentError | None) -> None:
        """Once for each kernel and reason, however often the plan runs."""
        if reason is not None and (message := f"with {config}, since {reason}") not in self._logged:
            self._logged.add(message)
            logger.warning("the nearest kernel runs, %s", message)

    @cached_property
    def _logged(self) -> set[str]:
        return set()

    @cached_property
    def _configs(self) -> dict[str, Config]:
        return {}

    @cached_property
    def _general(self) -> Config:
        """The fields that do not come from a tile description."""
        return Config(
            schedule=None if self.cc == 90 else "multistage",
            cores="simt" if self.simt else None,
            swizzle=self.swizzle,
            reduction="stream_k" if self.stream_k else None,
        )

    def _explain(self, config: Config, c: Operand | None = None) -> Explanation:
        return explain_call(self.typical_call(config, self.emulator, c, beta=1.0))

    def _planned(self, config: Config) -> Config | None:
        """None if no kernel fits."""
        try:
            return self._explain(config).config
        except ArgumentError:
            return None

    def _fit(self, description: TileDescription | None) -> Config:
        if description is None and self.alignment is None:
            return self._general
        tiled = self._general if description is None else config_of(description, self.cc, self._general)
        if description is not None:
            tiled = self._with_instruction(tiled, description.math_instruction)
        planned, reason = self._planned(tiled), None
        if planned is None and self._planned(self._detailed(tiled, description)) is None:
            sizes = NUMPY_TYPES[self.a.element].itemsize, NUMPY_TYPES[self.b.element].itemsize
            check_as_cutlass_does(tiled, self.cc, sizes)
            tiled, reason = nearest(tiled, self._explain, self.tiles)
            planned = self._planned(tiled)
        if planned is None or planned.schedule == "multistage":  # the details would rule out Hopper's kernels
            tiled, reason_of_details = nearest(self._detailed(tiled, description), self._explain)
            reason = reason or reason_of_details
        self.log_nearest(tiled, reason)
        return tiled

    def _with_instruction(self, config: Config, instruction: MathInstruction) -> Config:
        if instruction.math_operation is MathOperation.multiply_add_fast_f32 and self.math == "tf32":
            raise ArgumentError("math_instruction asks for multiply_add_fast_f32; set the plan's math_operation to it")
        if instruction.opcode_class is not OpcodeClass.Simt or self.opclass is OpcodeClass.Simt:
            return config
        if self.math is None:
            return replace(config, cores="simt")
        logger.warning("math_instruction is not followed: the plan's math is %s", self.math)
        return config

    def _detailed(self, config: Config, description: TileDescription | None) -> Config:
        aligned = replace(config, alignment=self.alignment)
        return aligned if description is None else with_warps_of(description, aligned)


@dataclass(frozen=True, kw_only=True)
class ConvKernelChoice(KernelChoice):
    """Its typical call is a layer from the middle of a network, with three taps along each axis."""

    kind: Kind
    rank: int = 2
    addressing: Addressing | None = None

    @property
    def _convolution(self) -> Convolution | None:
        shape = self._typical_shape("d")
        return convolution_of(
            self.kind,
            None,
            shape,
            stride=1,
            padding=1,
            dilation=1,
            groups=1,
            layout="nhwc",
            rank=self.rank,
            output_padding=0,
        )

    def _typical_shape(self, role: str) -> tuple[int, ...]:
        channels = 256
        if self.addressing in ("few_channels", "fixed_channels"):
            channels = self.alignment or 16 // NUMPY_TYPES[self.a.element].itemsize
        pixels = {1: (64, 1024), 2: (64, 32, 32), 3: (2, 32, 32, 32)}[self.rank]
        x, w, y = (*pixels, channels), (256, *[3] * self.rank, channels), (*pixels, 256)
        shapes = {"fprop": (x, w, y), "dgrad": (y, w, x), "transpose": (y, w, x), "wgrad": (y, x, w)}
        return shapes[self.kind]["abd".index(role)]

    def _typical_array(self, role: str, operand: Operand) -> MetaArray:
        return MetaArray(self._typical_shape(role), LIBRARY_TYPES[operand.element])

    @cached_property
    def _general(self) -> Config:
        return replace(super()._general, addressing=self.addressing)
