"""How exactly float32 is multiplied: as `math` says, or else as PyTorch's switches say at each call."""

import os
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch._C import _get_fp32_precision_getter

from estoc._calls import arguments
from estoc._errors import ArgumentError

Math = Literal["exact", "tf32", "tf32x3"]
_CODES = {name: arguments.math_code(None if name == "exact" else name) for name in get_args(Math)}
EXACT, TF32 = _CODES["exact"], _CODES["tf32"]
_TF32_IS_VETOED = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"  # cuBLAS and cuDNN obey it over PyTorch's switches


def check_math(math: Any) -> None:
    if math is not None and not (isinstance(math, str) and math in _CODES):
        raise ArgumentError(
            f"math is {math!r}, but must be 'exact', 'tf32' or 'tf32x3'; leave it out to follow PyTorch's switches"
        )


def fixed_math_code(math: str | None) -> int | None:
    """None if PyTorch's switches decide."""
    if math is None:
        return EXACT if _TF32_IS_VETOED else None
    check_math(math)
    return _CODES[math]


def math_code(math: str | None, operand: Tensor, switch: Literal["matmul", "conv"]) -> int:
    if math is None and getattr(operand, "dtype", None) is not torch.float32:
        return EXACT
    fixed = fixed_math_code(math)
    if fixed is not None:
        return fixed
    return TF32 if _get_fp32_precision_getter("cuda", switch) == "tf32" else EXACT
