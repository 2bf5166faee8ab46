from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from estoc._calls.geometry import PerAxis, extents, per_axis
from estoc._errors import ArgumentError
from estoc.op._conv_plan import ConvPlan
from estoc.op._operation import Arguments

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Conv2d(ConvPlan):
    """A plan for D = activation(alpha * conv(A, B) + beta * C), in one group and with no flip of the filter.

        kind    A    B    C and D
        fprop   x    w    y
        dgrad   dy   w    dx
        wgrad   dy   x    dw

    PyTorch's tensors are NCHW and KCRS, and all others NHWC and KRSC, with any strides. The other arguments and members
    are those of `Gemm`.
    """

    __slots__ = ()
    _KINDS = ("fprop", "dgrad", "wgrad")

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
        geometry = {"stride": stride, "padding": padding, "dilation": dilation}
        return self._convolve((A, B, C, D), geometry, alpha, beta, split_k, sync, print_module, stream)


def _also_named(**names: str) -> Callable[[_Method], _Method]:
    """Lets a method take its arrays, and their `element_` keywords, under CUTLASS's names for one kind."""
    names |= {f"element_{alias}": f"element_{name}" for alias, name in names.items()}

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def renaming(*arguments: Any, **keywords: Any) -> Any:
            renamed = {names[alias]: keywords.pop(alias) for alias in names.keys() & keywords.keys()}
            return method(*arguments, **keywords, **renamed)

        return cast(_Method, renaming)

    return decorate


_as_in_fprop = _also_named(input="A", weight="B", output="D")
_as_in_dgrad = _also_named(grad_output="A", weight="B", grad_input="D")
_as_in_wgrad = _also_named(grad_output="A", input="B", grad_weight="D")


class Conv2dFprop(Conv2d):
    """`Conv2d` of the kind "fprop". A, B and D are also named input, weight and output."""

    __slots__ = ()
    run = _as_in_fprop(Conv2d.run)

    @_as_in_fprop
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("fprop", *arguments, **keywords)


class Conv2dDgrad(Conv2d):
    """`Conv2d` of the kind "dgrad". A, B and D are also named grad_output, weight and grad_input."""

    __slots__ = ()
    run = _as_in_dgrad(Conv2d.run)

    @_as_in_dgrad
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("dgrad", *arguments, **keywords)


class Conv2dWgrad(Conv2d):
    """`Conv2d` of the kind "wgrad". A, B and D are also named grad_output, input and grad_weight."""

    __slots__ = ()
    run = _as_in_wgrad(Conv2d.run)

    @_as_in_wgrad
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__("wgrad", *arguments, **keywords)
