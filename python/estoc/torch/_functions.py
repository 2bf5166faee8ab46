"""The public functions, which check and normalize their arguments and then call the operators."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.overrides import is_tensor_like

from estoc._calls.fusion import ActivationLike, parse_activation
from estoc._calls.geometry import Padding, PerAxis, named_padding, padding_in_pixels, per_axis, rank_of
from estoc._config import positive_integer
from estoc._errors import DTypeError
from estoc.epilogue._functions import DEFAULT_SLOPE
from estoc.torch._convolutions import CONV, CONV2D, CONV_TRANSPOSE
from estoc.torch._math import Math, check_math
from estoc.torch._operator import Operator
from estoc.torch._products import GROUPED_MATMUL, LINEAR, MATMUL


def check_tensors(bias: Any, **operands: Any) -> None:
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
    activation: one of those of `estoc.matmul`. A gate, such as "swiglu", halves the columns.
    math: "exact", "tf32" or "tf32x3" for float32, in the gradients too. None follows PyTorch's TF32 switches.
    """
    check_tensors(bias, a=a, b=b)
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
    check_tensors(bias, x=x, weight=weight)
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
    check_tensors(bias, a=a, b=b, offsets=offsets)
    return GROUPED_MATMUL.apply(a, b, offsets, bias, *_epilogue(activation, math))


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: ActivationLike | None = None,
    math: Math | None = None,
) -> Tensor:
    """The activation of torch.nn.functional.conv1d, conv2d or conv3d, whichever suits the weight.

    An axis's padding may be a pair (before, after). The keywords are those of `matmul`, without the gates. The result
    has the memory format that PyTorch gives it.
    """
    check_tensors(bias, x=x, weight=weight)
    geometry = _geometry(rank_of("weight", weight, stride), weight, stride, padding, dilation, groups)
    return _convolve(CONV, x, weight, bias, geometry, _epilogue(activation, math))


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: ActivationLike | None = None,
    math: Math | None = None,
) -> Tensor:
    """`conv` for exactly two spatial axes."""
    check_tensors(bias, x=x, weight=weight)
    geometry = _geometry(2, weight, stride, padding, dilation, groups)
    return _convolve(CONV2D if len(geometry[1]) == 2 else CONV, x, weight, bias, geometry, _epilogue(activation, math))


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    activation: ActivationLike | None = None,
    math: Math | None = None,
) -> Tensor:
    """`conv` for torch.nn.functional.conv_transpose1d, conv_transpose2d and conv_transpose3d."""
    check_tensors(bias, x=x, weight=weight)
    rank = rank_of("weight", weight, stride)
    geometry = (
        *_geometry(rank, weight, stride, padding, dilation, groups),
        _per_axis("output_padding", output_padding, rank, 0),
    )
    return _convolve(CONV_TRANSPOSE, x, weight, bias, geometry, _epilogue(activation, math))


def _convolve(
    operator: Operator,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    geometry: tuple[Any, ...],
    epilogue: tuple[Any, ...],
) -> Tensor:
    if x.dim() == len(geometry[0]) + 1:
        return operator.apply(x.unsqueeze(0), weight, bias, *geometry, *epilogue).squeeze(0)
    return operator.apply(x, weight, bias, *geometry, *epilogue)


def _geometry(rank: int, weight: Tensor, stride: Any, padding: Any, dilation: Any, groups: Any) -> tuple[Any, ...]:
    if type(groups) is int and _are_as_in_a_layer(rank, stride, padding, dilation):
        return stride, padding, dilation, groups
    stride, dilation = _per_axis("stride", stride, rank), _per_axis("dilation", dilation, rank)
    if isinstance(padding, str):
        padding = named_padding(padding, weight.shape[2:], stride, dilation)
    elif not _are_as_in_a_layer(rank, padding):
        padding = padding_in_pixels(_for_all_axes(padding, rank), rank)
    return stride, padding, dilation, positive_integer("groups", groups)


def _are_as_in_a_layer(rank: int, *values: Any) -> bool:
    """Then only their range is left to check, which the operator does."""
    for value in values:
        if type(value) is not tuple or len(value) != rank:
            return False
        if not type(value[0]) is type(value[rank // 2]) is type(value[-1]) is int:
            return False
    return True


def _per_axis(name: str, value: Any, rank: int, least: int = 1) -> Any:
    return value if _are_as_in_a_layer(rank, value) else per_axis(name, _for_all_axes(value, rank), rank, least)


def _for_all_axes(value: Any, rank: int) -> Any:
    """PyTorch repeats a sequence of one."""
    return tuple(value) * rank if isinstance(value, Sequence) and len(value) == 1 else value
