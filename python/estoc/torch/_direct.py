"""Products inside an operator's kernel, where no tracer or autograd sees them."""

from typing import Any

import torch
from torch import Tensor

from estoc._calls.call import Call
from estoc._calls.eager import run_eagerly
from estoc._calls.fusion import Fusion
from estoc.torch._math import EXACT, math_for


def math_of_call(math: str | None, a: Tensor) -> Any:
    """From the `math` of `estoc.torch.matmul` to that of `estoc.matmul`."""
    chosen = math_for(math, a, "matmul")
    return chosen.name if a.dtype is torch.float32 and chosen is not EXACT else None


def multiply(
    a: Tensor,
    b: Any,
    math: str | None,
    out: Any = None,
    *,
    c: Tensor | None = None,
    is_new: bool = False,
    **fusion: Any,
) -> Any:
    """`fusion` has keywords of `estoc.grouped_matmul`. is_new: rows of `out` past the last group become zeros."""
    return run_eagerly(Call(a, b, c, out, fusion=Fusion(**fusion), math=math_of_call(math, a)), out_is_new=is_new)
