"""From a plan's settings to the Config that it runs with."""

from dataclasses import dataclass, replace
from functools import cached_property

from estoc._calls.arguments import Math
from estoc._calls.call import Call
from estoc._calls.explain import Explanation, explain_call
from estoc._calls.frameworks.meta_arrays import MetaArray
from estoc._calls.geometry import Convolution, Kind, convolution_of
from estoc._config import Addressing, Config
from estoc._errors import ArgumentError, DTypeError
from estoc._logging import logger
from estoc._types import LIBRARY_TYPES, NUMPY_TYPES, DataType
from estoc.op._enums import LayoutType, OpcodeClass
from estoc.op._operands import Operand
from estoc.op._tile_description import MathInstruction, TileDescription, config_of, with_warps_of

GFX942 = 942

# Kernels do not depend on sizes, but their choice does. Without arrays, a plan chooses as if M, N and K were this.
_TYPICAL_SIZE = 4096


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
        strides = (_TYPICAL_SIZE, 1) if operand.layout is LayoutType.RowMajor else (1, _TYPICAL_SIZE)
        return MetaArray((_TYPICAL_SIZE, _TYPICAL_SIZE), LIBRARY_TYPES[operand.element], strides)

    def descriptions(self, c: Operand | None) -> list[TileDescription]:
        """Their warps and instruction are left unset, so that a description stays valid when its tile is changed."""
        candidates = self._explain(replace(self._general, split_k=1), c).candidates
        shapes = dict.fromkeys((config.tile, config.cluster or (1, 1)) for config, _ in candidates)
        return [
            TileDescription(
                threadblock_shape=list(tile),
                cluster_shape=[*cluster, 1],
                math_instruction=MathInstruction(self.opclass),
            )
            for tile, cluster in shapes
            if tile is not None
        ]

    def config(self, description: TileDescription | None) -> Config:
        """Raises if no kernel fits. A description can change in place, so it is read every time."""
        key = repr(description)
        if key not in self._configs:
            self._configs[key] = self._fit(description)
        return self._configs[key]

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
        emulator = {90: "emulator:sm90", GFX942: "emulator:gfx942"}.get(self.cc, "emulator:sm80")
        return explain_call(self.typical_call(config, emulator, c, beta=1.0))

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
        asks_for_simt = description is not None and description.math_instruction.opcode_class is OpcodeClass.Simt
        if asks_for_simt and self.opclass is OpcodeClass.TensorOp:
            if self.math is None:
                tiled = replace(tiled, cores="simt")
            else:
                logger.warning("math_instruction is not followed: the plan's math is %s", self.math)
        planned = self._planned(tiled)
        if planned is not None and planned.schedule != "multistage":
            return tiled
        aligned = replace(tiled, alignment=self.alignment)
        try:
            detailed = aligned if description is None else with_warps_of(description, aligned)
            self._explain(detailed)
        except (ArgumentError, DTypeError) as refusal:
            if self.a.element in (DataType.f16, DataType.bf16):
                self._explain(tiled if planned is None else aligned)
                logger.warning("warp_count and instruction_shape are not followed: %s", refusal)
                return aligned
            if planned is None and self._takes_as_f16(tiled):
                logger.warning("tile_description is for an f16 kernel, and is not followed: %s", refusal)
                return self._fit(None)
            raise
        return detailed

    def _takes_as_f16(self, config: Config) -> bool:
        """Exact f32 and f64 plans also take the descriptions that an f16 plan offers, whose K is 64."""
        if self.a.element not in (DataType.f32, DataType.f64) or self.math or config.tile is None:
            return False
        a, b, d = (replace(operand, element=DataType.f16) for operand in (self.a, self.b, self.d))
        planned = replace(self, a=a, b=b, d=d)._planned(replace(config, cores=None))
        return planned is not None and planned.tile is not None and planned.tile[2] == 64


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
