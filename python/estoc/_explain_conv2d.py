from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from estoc._conv2d import conv2d
from estoc._errors import DTypeError
from estoc._explain import Explanation, explain_call
from estoc._fusion import Fusion
from estoc._geometry import Pass, geometry_of

_DEFAULTS = conv2d.__kwdefaults__ or {}


def explain_conv2d(x: Any, w: Any, **keywords: Any) -> Explanation:
    """Which kernels `conv2d` would run for these arguments, and why. It compiles, launches and allocates nothing."""
    return _explain("fprop", x, w, None, keywords)


def explain_conv2d_dgrad(x_shape: Sequence[int], w: Any, dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv2d` for `conv2d_dgrad`."""
    return _explain("dgrad", dy, w, x_shape, keywords)


def explain_conv2d_wgrad(x: Any, w_shape: Sequence[int], dy: Any, **keywords: Any) -> Explanation:
    """`explain_conv2d` for `conv2d_wgrad`."""
    return _explain("wgrad", dy, x, w_shape, keywords)


def _explain(kind: Pass, a: Any, b: Any, result_shape: Any, keywords: dict[str, Any]) -> Explanation:
    if unknown := [name for name in keywords if name not in _DEFAULTS]:
        raise DTypeError(f"a convolution has no keyword {unknown[0]!r}; its keywords are {', '.join(_DEFAULTS)}")
    given = SimpleNamespace(**_DEFAULTS | keywords)
    fusion = Fusion(
        given.bias, given.activation, given.scale_a, given.scale_b, given.scale_d, given.epilogue, given.inputs
    )
    geometry = geometry_of(
        kind, b, result_shape, given.stride, given.padding, given.dilation, given.groups, given.layout
    )
    options = given.out, given.out_dtype, given.math, given.config, given.device
    return explain_call(a, b, given.c, given.alpha, given.beta, fusion, *options, geometry)
