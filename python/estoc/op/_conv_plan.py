"""What the plans of convolutions share."""

import dataclasses
import enum
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, get_args

from estoc._calls.conv import conv, conv_dgrad, conv_transpose, conv_wgrad
from estoc._calls.frameworks import view_of
from estoc._calls.geometry import Kind, Layout
from estoc._config import Addressing, Config, positive_integer
from estoc._errors import ArgumentError
from estoc._types import DataType
from estoc.op._enums import ConvKind, IteratorAlgorithm, LayoutType, SplitKMode
from estoc.op._kernel_choice import ConvKernelChoice, with_split
from estoc.op._operands import accumulator_of
from estoc.op._operation import Arguments
from estoc.op._plan import Plan
from estoc.op._tile_description import TileDescription


class ConvPlan(Plan):
    __slots__ = ()
    _KINDS: ClassVar[tuple[Kind, ...]]
    _choice: ConvKernelChoice

    def __init__(
        self,
        kind: Kind = "fprop",
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        element: Any = None,
        element_A: Any = None,
        element_B: Any = None,
        element_C: Any = None,
        element_D: Any = None,
        element_accumulator: Any = None,
        cc: int | None = None,
        kernel_cc: int | None = None,
    ) -> None:
        kind = _value_of(kind, ConvKind)
        if kind not in self._KINDS:
            *others, last = map(repr, self._KINDS)
            raise ArgumentError(f"kind is {kind!r}, but must be {', '.join(others)} or {last}")
        elements = element_A, element_B, element_C, element_D
        super().__init__(
            A,
            B,
            C,
            D,
            alpha,
            beta,
            element_accumulator,
            element,
            LayoutType.RowMajor,
            *elements,
            cc=cc,
            kernel_cc=kernel_cc,
        )
        self._choice = ConvKernelChoice(kind=kind, **vars(self._choice))

    @property
    def kind(self) -> Kind:
        return self._choice.kind

    @property
    def conv_kind(self) -> ConvKind:
        """CUTLASS's name for `kind`. A transposed convolution is a dgrad."""
        return ConvKind("dgrad" if self.kind == "transpose" else self.kind)

    # CUTLASS's test bed reads the types under these names.
    _element_a = property(lambda self: self._operands["A"].element)
    _element_b = property(lambda self: self._operands["B"].element)
    _element_c = property(lambda self: self._operands["C"].element if "C" in self._operands else DataType.void)
    _element_accumulator = property(lambda self: accumulator_of(self._element_a, self._element_b))

    @property
    def iterator_algorithm(self) -> Addressing | None:
        """`Config.addressing`, which asks for the multistage kernel. None leaves it to the planner."""
        return self._choice.addressing

    @iterator_algorithm.setter
    def iterator_algorithm(self, wanted: Addressing | None) -> None:
        wanted = _value_of(wanted, IteratorAlgorithm)
        if wanted is not None and wanted not in get_args(Addressing):
            raise ArgumentError(f"iterator_algorithm is {wanted!r}, but must be None or one of {get_args(Addressing)}")
        if wanted in ("few_channels", "fixed_channels") and self.kind != "fprop":
            raise ArgumentError(f"iterator_algorithm is {wanted}, which is for fprop; leave it unset for {self.kind}")
        self._choose(self._description, addressing=wanted)

    @property
    def swizzling_stride(self) -> int:
        """2, 4 and 8 are `Config.swizzle`. The default, 1, leaves the order of tiles to the planner."""
        return self._choice.swizzle or 1

    @swizzling_stride.setter
    def swizzling_stride(self, wanted: int) -> None:
        band = positive_integer("swizzling_stride", wanted)
        if band not in (1, 2, 4, 8):
            raise ArgumentError(f"swizzling_stride is {band}, but must be 1, 2, 4 or 8")
        self._choose(self._description, swizzle=None if band == 1 else band)

    def _convolve(
        self,
        arrays: tuple[Any, Any, Any, Any],
        geometry: Mapping[str, Any],
        alpha: float | None,
        beta: float | None,
        split_k: tuple[str, int],
        sync: bool,
        print_module: bool,
        stream: Any,
    ) -> Arguments:
        a, b, c, d = self._arrays(*arrays, beta)
        mode, slices = _checked_split(split_k)
        layout = _layout_of([array for array in (a, b, c, d) if array is not None])

        def convolve(config: Config, batch_invariant: bool, **options: Any) -> None:
            options |= {**geometry, "layout": layout, "c": c, "out": d, "config": with_split(config, mode, slices)}
            if self.kind == "fprop":
                conv(a, b, batch_invariant=batch_invariant, **options)
            elif self.kind == "transpose":
                conv_transpose(a, b, batch_invariant=batch_invariant, **options)
            elif self.kind == "dgrad":
                conv_dgrad(view_of("D", d).shape, b, a, batch_invariant=batch_invariant, **options)
            else:
                conv_wgrad(b, view_of("D", d).shape, a, **options)

        return self._run(convolve, a, alpha, beta, sync, print_module, stream)

    def _reduces_over_batch(self) -> bool:
        return self.kind == "wgrad"

    def _check_shape(self, name: str, shape: tuple[int, ...]) -> None:
        rank = self._choice.rank
        if name != "C" and len(shape) != rank + 2:
            raise ArgumentError(
                f"{name} has shape {shape}, but must have {('three', 'four', 'five')[rank - 1]} dimensions; "
                "for other arrays, make an estoc.op.Conv with their rank"
            )

    def _described(self, wanted: TileDescription | Mapping[str, Any] | None) -> TileDescription | None:
        description = super()._described(wanted)
        return description and dataclasses.replace(description, cluster_shape=[1, 1, 1])


def _value_of(given: Any, kind: type[enum.Enum]) -> Any:
    return given.value if isinstance(given, kind) else given


def _checked_split(split_k: Any) -> tuple[str, int]:
    is_pair = isinstance(split_k, tuple | list) and len(split_k) == 2
    if not is_pair or (mode := _value_of(split_k[0], SplitKMode)) not in ("serial", "parallel"):
        raise ArgumentError(f"split_k is {split_k!r}, but must be ('serial', slices) or ('parallel', slices)")
    return mode, positive_integer("the count of slices in split_k", split_k[1])


def _layout_of(arrays: list[Any]) -> Layout:
    are_torch = {isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())) for array in arrays}
    if len(are_torch) > 1:
        raise ArgumentError(
            "some of A, B, C and D are PyTorch tensors, which are NCHW, and the others are NHWC; "
            "pass one kind, or use estoc.conv with a layout"
        )
    return "nchw" if True in are_torch else "nhwc"
