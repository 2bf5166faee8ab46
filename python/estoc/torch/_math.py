"""How exactly float32 is multiplied: as `math` says, or else as PyTorch's switches say at each call."""

import os
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch._C import _get_fp32_precision_getter

from estoc import _core
from estoc._errors import ArgumentError

Math = Literal["exact", "tf32", "tf32x3"]
_LIBRARY_MATH = {name: _core.Math[name] for name in get_args(Math)}
EXACT, TF32 = _LIBRARY_MATH["exact"], _LIBRARY_MATH["tf32"]
_TF32_IS_VETOED = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"  # cuBLAS and cuDNN obey it over PyTorch's switches


def check_math(math: Any) -> None:
    if math is not None and not (isinstance(math, str) and math in _LIBRARY_MATH):
        raise ArgumentError(
            f"math is {math!r}, but must be 'exact', 'tf32' or 'tf32x3'; leave it out to follow PyTorch's switches"
        )


def fixed_math(math: Math | None) -> Math | None:
    """None if PyTorch's switches decide."""
    check_math(math)
    return "exact" if math is None and _TF32_IS_VETOED else math


def math_for(math: str | None, operand: Tensor, switch: Literal["matmul", "conv"]) -> _core.Math:
    if math is not None:
        check_math(math)
        return _LIBRARY_MATH[math]
    if getattr(operand, "dtype", None) is not torch.float32 or _TF32_IS_VETOED:
        return EXACT
    return TF32 if _get_fp32_precision_getter("cuda", switch) == "tf32" else EXACT
