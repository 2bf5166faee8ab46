"""PyTorch's operator estoc::dequantize, through which tracers see QuantizedWeight.dequantize."""

from collections.abc import Sequence

import torch
from torch import Tensor

from estoc import _core
from estoc._calls.frameworks.torch_tensors import DTYPES_OF_TORCH, TORCH_DTYPES
from estoc._quantized.dequantize import dequantized
from estoc._quantized.quantization import Quantization

LIBRARY = torch.library.Library("estoc", "FRAGMENT")
LIBRARY.define(
    "dequantize(Tensor data, int[] quantization, ScalarType dtype) -> Tensor", tags=(torch.Tag.pt2_compliant_tag,)
)
DEQUANTIZE = torch.ops.estoc.dequantize.default


def dequantize(data: Tensor, quantization: Sequence[int], dtype: _core.DType) -> Tensor:
    return DEQUANTIZE(data, list(quantization), TORCH_DTYPES[dtype])


def _compute(data: Tensor, quantization: Sequence[int], dtype: torch.dtype) -> Tensor:
    return dequantized(data, Quantization(*quantization), DTYPES_OF_TORCH[dtype])


def _fake(data: Tensor, quantization: Sequence[int], dtype: torch.dtype) -> Tensor:
    weight = Quantization(*quantization)
    return data.new_empty((*data.shape[:-1], weight.n, weight.k), dtype=dtype).mT


LIBRARY.impl("dequantize", _compute, "CompositeExplicitAutograd")
torch.library.register_fake(DEQUANTIZE, _fake, lib=LIBRARY)
