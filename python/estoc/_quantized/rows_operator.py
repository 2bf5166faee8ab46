"""PyTorch's operator estoc::quantize_rows, through which tracers see that function."""

import torch
from torch import Tensor

from estoc._quantized.eager_rows import quantized_rows, shape_of_scales

LIBRARY = torch.library.Library("estoc", "FRAGMENT")
LIBRARY.define("quantize_rows(Tensor x, str dtype, int block) -> (Tensor, Tensor)", tags=(torch.Tag.pt2_compliant_tag,))
QUANTIZE_ROWS = torch.ops.estoc.quantize_rows.default
QUANTIZED_TYPES = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "s8": torch.int8}


def quantize_rows_operator(x: Tensor, dtype: str, block: int) -> tuple[Tensor, Tensor]:
    q, scale = QUANTIZE_ROWS(x.detach(), dtype, block)
    return q, scale


def _fake(x: Tensor, dtype: str, block: int) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape, dtype=QUANTIZED_TYPES[dtype]), x.new_empty(
        shape_of_scales(x.shape, block), dtype=torch.float32
    )


LIBRARY.impl("quantize_rows", quantized_rows, "CompositeExplicitAutograd")
torch.library.register_fake(QUANTIZE_ROWS, _fake, lib=LIBRARY)
