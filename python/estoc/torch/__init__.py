"""estoc's products and convolutions as PyTorch operators, and `convert`, which moves a model's layers to them."""

from estoc.torch import _fused_operator  # noqa: F401  (a saved graph needs it registered)
from estoc.torch._convert import ConversionWarning, convert, left_alone
from estoc.torch._functions import conv2d, grouped_matmul, linear, matmul
from estoc.torch._layers import Conv2d, Linear

__all__ = [
    "Conv2d",
    "ConversionWarning",
    "Linear",
    "conv2d",
    "convert",
    "grouped_matmul",
    "left_alone",
    "linear",
    "matmul",
]
