"""The public functions, which check and normalize their arguments and then call the operators."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import is_tensor_like

from estoc._calls.fusion import ActivationLike, parse_activation
from estoc._calls.geometry import Padding, Pair, named_padding, pair
from estoc._config import positive_integer
from estoc._errors import DTypeError
from estoc.epilogue._functions import DEFAULT_SLOPE
from estoc.torch._convolutions import CONV2D
from estoc.torch._math import Math, check_math
from estoc.torch._products import GROUPED_MATMUL, LINEAR, MATMUL


def _check_tensors(bias: Any, **operands: Any) -> None:
    for name, given in (operands if bias is None else operands | {"bias": bias}).items():
        if not isinstance(given, Tensor) and not is_tensor_like(given):
            raise DTypeError(f"{name} is a {type(given).__name__}, but must be a PyTorch tensor")


def _epilogue(activation: ActivationLike | None, math: Math | None) -> tuple[str, float, Math | None]:
    check_math(math)
    name, slope = ("identity", None) if activation is None else parse_activation(activation)
    return name, DEFAULT_SLOPE if slope is None else slope, math


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    *,
    activation: ActivationLike | None = None,
    math: Math | None = None,
) -> Tensor:
    """activation(a @ b + bias), with the shapes of torch.matmul.

    a, b: both float16, bfloat16, float32 or float64, after autocast, with any strides.
    bias: one value for each column of b. It may be float32 beside 16-bit inputs.
    activation: one of those of `estoc.matmul`. "swiglu" halves the columns.
    math: "exact", "tf32" or "tf32x3" for float32, in the gradients too. None follows PyTorch's TF32 switches.
    """
    _check_tensors(bias, a=a, b=b)
    return MATMUL.apply(a, b, bias, *_epilogue(activation, math))


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: ActivationLike | None = None,
    math: Math | None = None,
) -> Tensor:
    """activation(x @ weight.T + bias), for x (..., K) and weight (N, K). The keywords are those of `matmul`."""
    _check_tensors(bias, x=x, weight=weight)
    return LINEAR.apply(x, weight, bias, *_epilogue(activation, math))


def grouped_matmul(
    a: Tensor,
    b: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    *,
    activation: ActivationLike | None = None,
    math: Math | None = None,
) -> Tensor:
    """A product for each of G groups, in one launch. The keywords are those of `matmul`.

    a (M, K) with b (G, K, N) splits the rows, and gives (M, N). Rows past the last offset are zero.
    a (M, K) with b (K, N) splits K, and gives (G, M, N).

    offsets: int32 or int64, the end of each group, on the tensors' device. What lies past the last has a
        gradient of zero.
    bias: (N,), or (G, N) for one in each group.
    """
    _check_tensors(bias, a=a, b=b, offsets=offsets)
    return GROUPED_MATMUL.apply(a, b, offsets, bias, *_epilogue(activation, math))


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    activation: ActivationLike | None = None,
    math: Math | None = None,
) -> Tensor:
    """The activation of torch.nn.functional.conv2d. The keywords are those of `matmul`, without "swiglu".

    The result is channels-last in memory if x or weight is, which is also the fastest.
    """
    _check_tensors(bias, x=x, weight=weight)
    stride, dilation = _pair("stride", stride), _pair("dilation", dilation)
    if isinstance(padding, str):
        rows, columns = named_padding(padding, weight.shape[2:], stride, dilation)
        if rows % 2 or columns % 2:
            x = functional.pad(x, (0, columns % 2, 0, rows % 2))
        padding = rows // 2, columns // 2
    geometry = stride, _pair("padding", padding, 0), dilation, positive_integer("groups", groups)
    if x.dim() == 3:
        return CONV2D.apply(x.unsqueeze(0), weight, bias, *geometry, *_epilogue(activation, math)).squeeze(0)
    return CONV2D.apply(x, weight, bias, *geometry, *_epilogue(activation, math))


def _pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        return value  # as a layer has it; the operator checks the range
    return pair(name, value[0] if isinstance(value, Sequence) and len(value) == 1 else value, least)
