import dataclasses
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, get_args

from estoc._calls.conv import conv2d, conv2d_dgrad, conv2d_wgrad
from estoc._calls.frameworks import view_of
from estoc._calls.geometry import Layout, Pass, PerAxis, extents, per_axis
from estoc._config import Addressing, Config, positive_integer
from estoc._errors import ArgumentError
from estoc.op._enums import LayoutType
from estoc.op._kernel_choice import ConvKernelChoice
from estoc.op._plan import Arguments, Plan
from estoc.op._tile_description import TileDescription


class Conv2d(Plan):
    """A plan for D = activation(alpha * conv(A, B) + beta * C), in one group and with no flip of the filter.

        kind    A    B    C and D
        fprop   x    w    y
        dgrad   dy   w    dx
        wgrad   dy   x    dw

    PyTorch's tensors are NCHW and KCRS, and all others NHWC and KRSC, with any strides. The other arguments and members
    are those of `Gemm`.
    """

    __slots__ = ()
    _choice: ConvKernelChoice

    def __init__(
        self,
        kind: Pass = "fprop",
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
        if kind not in get_args(Pass):
            raise ArgumentError(f"kind is {kind!r}, but must be 'fprop', 'dgrad' or 'wgrad'")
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

    @staticmethod
    def output_size(
        input_nhwc: Sequence[int], weight_krsc: Sequence[int], padding: PerAxis, stride: PerAxis, dilation: PerAxis
    ) -> tuple[int, int, int, int]:
        """(N, P, Q, K)."""
        images, *image, _ = extents("input_nhwc", input_nhwc, 2)
        filters, *taps, _ = extents("weight_krsc", weight_krsc, 2)
        padded = [size + 2 * side for size, side in zip(image, per_axis("padding", padding, 2, 0), strict=True)]
        spans = [(count - 1) * gap + 1 for count, gap in zip(taps, per_axis("dilation", dilation, 2), strict=True)]
        if spans[0] > padded[0] or spans[1] > padded[1]:
            raise ArgumentError(
                f"the filter spans {spans[0]}x{spans[1]} with its dilation, but the padded image is only "
                f"{padded[0]}x{padded[1]}; add padding"
            )
        steps = per_axis("stride", stride, 2)
        return images, (padded[0] - spans[0]) // steps[0] + 1, (padded[1] - spans[1]) // steps[1] + 1, filters

    @property
    def kind(self) -> Pass:
        return self._choice.kind

    @property
    def iterator_algorithm(self) -> Addressing | None:
        """`Config.addressing`, which asks for the multistage kernel. None leaves it to the planner."""
        return self._choice.addressing

    @iterator_algorithm.setter
    def iterator_algorithm(self, wanted: Addressing | None) -> None:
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

    def run(
        self,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        stride: PerAxis = (1, 1),
        padding: PerAxis = (0, 0),
        dilation: PerAxis = (1, 1),
        alpha: float | None = None,
        beta: float | None = None,
        split_k: tuple[str, int] = ("serial", 1),
        sync: bool = True,
        print_module: bool = False,
        stream: Any = None,
    ) -> Arguments:
        """Writes D. `split_k` is "serial" or "parallel" and the slices; the default leaves both to the planner."""
        a, b, c, d = self._arrays(A, B, C, D)
        mode, slices = _checked_split(split_k)
        layout = _layout_of([array for array in (a, b, c, d) if array is not None])

        def convolve(config: Config, batch_invariant: bool, **options: Any) -> None:
            options |= {"stride": stride, "padding": padding, "dilation": dilation, "layout": layout}
            options |= {"c": c, "out": d, "config": _with_split(config, mode, slices)}
            if self.kind == "fprop":
                conv2d(a, b, batch_invariant=batch_invariant, **options)
            elif self.kind == "dgrad":
                conv2d_dgrad(view_of("D", d).shape, b, a, batch_invariant=batch_invariant, **options)
            else:
                conv2d_wgrad(b, view_of("D", d).shape, a, **options)

        return self._run(convolve, a, alpha, beta, sync, print_module, stream)

    def _reduces_over_batch(self) -> bool:
        return self.kind == "wgrad"

    def _check_shape(self, name: str, shape: tuple[int, ...]) -> None:
        if name != "C" and len(shape) != 4:
            raise ArgumentError(f"{name} has shape {shape}, but must have four dimensions")

    def _described(self, wanted: TileDescription | Mapping[str, Any] | None) -> TileDescription | None:
        description = super()._described(wanted)
        return description and dataclasses.replace(description, cluster_shape=[1, 1, 1])


class Conv2dFprop(Conv2d):
    """`Conv2d` of the kind "fprop", with the arguments that follow `kind`."""

    __slots__ = ()

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("fprop", *arguments, **keywords)


class Conv2dDgrad(Conv2d):
    """`Conv2d` of the kind "dgrad", with the arguments that follow `kind`."""

    __slots__ = ()

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("dgrad", *arguments, **keywords)


class Conv2dWgrad(Conv2d):
    """`Conv2d` of the kind "wgrad", with the arguments that follow `kind`."""

    __slots__ = ()

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("wgrad", *arguments, **keywords)


def _checked_split(split_k: Any) -> tuple[str, int]:
    if not isinstance(split_k, tuple | list) or len(split_k) != 2 or split_k[0] not in ("serial", "parallel"):
        raise ArgumentError(f"split_k is {split_k!r}, but must be ('serial', slices) or ('parallel', slices)")
    return split_k[0], positive_integer("the count of slices in split_k", split_k[1])


@lru_cache(maxsize=256)  # making a Config takes longer than a launch
def _with_split(config: Config, mode: Any, slices: int) -> Config:
    if (mode, slices) == ("serial", 1):
        return config
    return dataclasses.replace(config, split_k=slices, reduction=mode if slices > 1 else None)


def _layout_of(arrays: list[Any]) -> Layout:
    are_torch = {isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ())) for array in arrays}
    if len(are_torch) > 1:
        raise ArgumentError(
            "some of A, B, C and D are PyTorch tensors, which are NCHW, and the others are NHWC; "
            "pass one kind, or use estoc.conv2d with a layout"
        )
    return "nchw" if True in are_torch else "nhwc"
