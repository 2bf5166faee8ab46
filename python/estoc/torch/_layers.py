"""PyTorch's layers, computed by estoc."""

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn import functional

from estoc.torch._functions import conv, conv2d, conv_transpose
from estoc.torch._library import FLOAT_TYPES
from estoc.torch._math import Math
from estoc.torch._operator import Operator
from estoc.torch._products import LINEAR
from estoc.torch._sharding import DISTRIBUTED_TYPES

# They branch on shapes, which torch.fx cannot follow.
torch.fx.wrap("conv")
torch.fx.wrap("conv2d")
torch.fx.wrap("conv_transpose")

_TENSOR_TYPES = frozenset((Tensor, nn.Parameter, FakeTensor, FunctionalTensor, *DISTRIBUTED_TYPES))


def takes_tensors(input: Tensor, *others: Tensor) -> bool:
    """PyTorch's layers also take nested, sparse, complex and quantized tensors."""
    for tensor in (input, *others):
        if (
            type(tensor) not in _TENSOR_TYPES
            or tensor.layout is not torch.strided
            or tensor.is_nested
            or tensor.dtype not in FLOAT_TYPES
        ):
            return False
    return bool((input.is_cuda and not torch.version.hip) or input.is_cpu or input.is_meta)


def _takes(input: Tensor, weight: Tensor, bias: Tensor | None, weight_rank: int, groups_of_transposed: int = 0) -> bool:
    """They take a bias that broadcasts, too."""
    tensors = (input, weight) if bias is None else (input, weight, bias)
    if not takes_tensors(*tensors):
        return any(isinstance(tensor, torch.fx.Proxy) for tensor in tensors)
    if weight.dim() != weight_rank:
        return False
    if bias is None:
        return True
    return bool(bias.shape == (weight.shape[1] * groups_of_transposed if groups_of_transposed else weight.shape[0],))


class Converted(nn.Module):  # type: ignore[misc]
    _estoc_math: Math | None = None

    def extra_repr(self) -> str:
        math = "" if self._estoc_math is None else f" with math={self._estoc_math}"
        return f"{super().extra_repr()}, on estoc{math}"


class Linear(Converted, nn.Linear):  # type: ignore[misc]
    """What `convert` makes of an nn.Linear."""

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        result = LINEAR.fast_path(input, weight, bias, "identity", 0.0, self._estoc_math)
        if result is not None:
            return result
        if not _takes(input, weight, bias, weight_rank=2):
            return functional.linear(input, weight, bias)
        return Operator.apply(LINEAR, input, weight, bias, "identity", 0.0, self._estoc_math)


class _Conv(Converted):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rank = len(self.kernel_size)
        if not _takes(input, weight, bias, rank + 2):
            return super()._conv_forward(input, weight, bias)
        padding = self.padding
        if self.padding_mode != "zeros":
            input = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = (0,) * rank
        convolve = conv2d if rank == 2 else conv
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups, math=self._estoc_math)


class _ConvTranspose(Converted):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        weight, bias, rank = self.weight, self.bias, len(self.kernel_size)
        if self.padding_mode != "zeros" or not _takes(input, weight, bias, rank + 2, self.groups):
            return super().forward(input, output_size)
        stride, padding, dilation = self.stride, self.padding, self.dilation
        extra = tuple(self._output_padding(input, output_size, stride, padding, self.kernel_size, rank, dilation))
        return conv_transpose(input, weight, bias, stride, padding, extra, self.groups, dilation, math=self._estoc_math)


class Conv1d(_Conv, nn.Conv1d):  # type: ignore[misc]
    """What `convert` makes of an nn.Conv1d."""


class Conv2d(_Conv, nn.Conv2d):  # type: ignore[misc]
    """What `convert` makes of an nn.Conv2d."""


class Conv3d(_Conv, nn.Conv3d):  # type: ignore[misc]
    """What `convert` makes of an nn.Conv3d."""


class ConvTranspose1d(_ConvTranspose, nn.ConvTranspose1d):  # type: ignore[misc]
    """What `convert` makes of an nn.ConvTranspose1d."""


class ConvTranspose2d(_ConvTranspose, nn.ConvTranspose2d):  # type: ignore[misc]
    """What `convert` makes of an nn.ConvTranspose2d."""


class ConvTranspose3d(_ConvTranspose, nn.ConvTranspose3d):  # type: ignore[misc]
    """What `convert` makes of an nn.ConvTranspose3d."""


# From each of PyTorch's classes to ours.
CONVERTED: dict[type, type] = {
    ours.__bases__[1]: ours
    for ours in (Linear, Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d)
}
for _ours in CONVERTED.values():
    _ours.__module__ = "estoc.torch"  # pickled models name them
