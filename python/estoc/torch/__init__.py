"""estoc in PyTorch: `enable` for any model as it is, `convert` for one model's layers, and operators to call."""

from estoc._quantized import dequantize_operator, rows_operator  # noqa: F401  (a saved graph needs them registered)
from estoc.torch import _fused_operator  # noqa: F401  (likewise)
from estoc.torch._convert import ConversionWarning, convert, left_alone, restore
from estoc.torch._cross_entropy import linear_cross_entropy
from estoc.torch._enable import disable, enable
from estoc.torch._feed_forward import mlp, moe
from estoc.torch._fp8_linear import Fp8Linear
from estoc.torch._functions import conv, conv2d, conv_transpose, grouped_matmul, linear, matmul
from estoc.torch._layers import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, Linear
from estoc.torch._load_quantized import load_quantized
from estoc.torch._precompile import precompile
from estoc.torch._quantized_experts import QuantizedExperts
from estoc.torch._quantized_linear import QuantizedLinear
from estoc.torch._quantized_parameter import QuantizedParameter
from estoc.torch._report import report

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "ConversionWarning",
    "Fp8Linear",
    "Linear",
    "QuantizedExperts",
    "QuantizedLinear",
    "QuantizedParameter",
    "conv",
    "conv2d",
    "conv_transpose",
    "convert",
    "disable",
    "enable",
    "grouped_matmul",
    "left_alone",
    "linear",
    "linear_cross_entropy",
    "load_quantized",
    "matmul",
    "mlp",
    "moe",
    "precompile",
    "report",
    "restore",
]
