"""PyTorch's layers, computed by estoc."""

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn import functional

from estoc.torch._functions import conv2d
from estoc.torch._library import FLOAT_TYPES
from estoc.torch._math import Math
from estoc.torch._operator import Operator
from estoc.torch._products import LINEAR
from estoc.torch._sharding import DISTRIBUTED_TYPES

torch.fx.wrap("conv2d")  # it branches on shapes, which torch.fx cannot follow


_TENSOR_TYPES = frozenset((Tensor, nn.Parameter, FakeTensor, FunctionalTensor, *DISTRIBUTED_TYPES))


def _takes(input: Tensor, weight: Tensor, bias: Tensor | None, weight_rank: int) -> bool:
    """PyTorch's layers also take nested, sparse, complex and quantized tensors, and a bias that broadcasts."""
    tensors = (input, weight) if bias is None else (input, weight, bias)
    for tensor in tensors:
        if type(tensor) not in _TENSOR_TYPES:
            return isinstance(tensor, torch.fx.Proxy)
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.dtype not in FLOAT_TYPES:
            return False
    is_on_our_device = (input.is_cuda and not torch.version.hip) or input.is_cpu or input.is_meta
    return is_on_our_device and weight.dim() == weight_rank and (bias is None or bias.shape == weight.shape[:1])


class Linear(nn.Linear):  # type: ignore[misc]
    """What `convert` makes of an nn.Linear."""

    _estoc_math: Math | None = None

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        result = LINEAR.fast_path(input, weight, bias, "identity", 0.0, self._estoc_math)
        if result is not None:
            return result
        if not _takes(input, weight, bias, weight_rank=2):
            return functional.linear(input, weight, bias)
        return Operator.apply(LINEAR, input, weight, bias, "identity", 0.0, self._estoc_math)

    def extra_repr(self) -> str:
        return super().extra_repr() + _remark(self._estoc_math)  # type: ignore[no-any-return]


class Conv2d(nn.Conv2d):  # type: ignore[misc]
    """What `convert` makes of an nn.Conv2d."""

    _estoc_math: Math | None = None

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not _takes(input, weight, bias, weight_rank=4):
            return super()._conv_forward(input, weight, bias)
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), (0, 0)
        return conv2d(input, weight, bias, self.stride, padding, self.dilation, self.groups, math=self._estoc_math)

    def extra_repr(self) -> str:
        return super().extra_repr() + _remark(self._estoc_math)  # type: ignore[no-any-return]


def _remark(math: Math | None) -> str:
    return ", on estoc" if math is None else f", on estoc with math={math}"


Linear.__module__ = Conv2d.__module__ = "estoc.torch"  # pickled models name them
