from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from estoc._calls.conv2d import conv2d, conv2d_wgrad
from estoc._calls.explain import Explanation, explanation_of, library_arguments
from estoc._calls.fusion import Fusion
from estoc._calls.geometry import Pass, geometry_of
from estoc._errors import DTypeError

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
    known = (conv2d_wgrad.__kwdefaults__ or {}) if kind == "wgrad" else _DEFAULTS
    if unknown := [name for name in keywords if name not in known]:
        raise DTypeError(f"this convolution has no keyword {unknown[0]!r}; its keywords are {', '.join(known)}")
    given = SimpleNamespace(**_DEFAULTS | keywords)
    fusion = Fusion(
        given.bias, given.activation, given.scale_a, given.scale_b, given.scale_d, given.epilogue, given.inputs
    )
    geometry = geometry_of(
        kind, b, result_shape, given.stride, given.padding, given.dilation, given.groups, given.layout
    )
    options = given.out, given.out_dtype, given.math, given.config, given.device, geometry, given.batch_invariant
    return explanation_of(*library_arguments(a, b, given.c, given.alpha, given.beta, fusion, *options))
