"""PyTorch's layers, computed by estoc."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from estoc.torch._functions import Math, conv2d
from estoc.torch._products import LINEAR

torch.fx.wrap("conv2d")  # it branches on shapes, which torch.fx cannot follow


class Linear(nn.Linear):  # type: ignore[misc]
    """What `convert` makes of an nn.Linear."""

    _estoc_math: Math | None = None

    def forward(self, input: Tensor) -> Tensor:
        return LINEAR.apply(input, self.weight, self.bias, "identity", 0.0, self._estoc_math)

    def extra_repr(self) -> str:
        return super().extra_repr() + _remark(self._estoc_math)  # type: ignore[no-any-return]


class Conv2d(nn.Conv2d):  # type: ignore[misc]
    """What `convert` makes of an nn.Conv2d."""

    _estoc_math: Math | None = None

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), (0, 0)
        return conv2d(input, weight, bias, self.stride, padding, self.dilation, self.groups, math=self._estoc_math)

    def extra_repr(self) -> str:
        return super().extra_repr() + _remark(self._estoc_math)  # type: ignore[no-any-return]


def _remark(math: Math | None) -> str:
    return ", on estoc" if math is None else f", on estoc with math={math}"


Linear.__module__ = Conv2d.__module__ = "estoc.torch"  # pickled models name them
