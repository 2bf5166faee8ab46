"""What the operators share: their entry points into the C++ library, and the types that they take."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from estoc import _core
from estoc._calls.frameworks.torch_tensors import TORCH
from estoc._calls.fusion import LIBRARY_ACTIVATIONS, parse_activation
from estoc._errors import ArgumentError, DTypeError
from estoc.torch._inductor import register_lowering

CALLS = _core.TorchCalls(TORCH.entry_points, True)  # under `precompile`, they may leave a call to PyTorch
LIBRARY = torch.library.Library("estoc", "DEF")
FLOAT_TYPES = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))


def define_operator(
    name: str,
    schema: str,
    compute: Callable[..., Any],
    fake: Callable[..., Any],
    backward: Any = None,
    setup_context: Any = None,
    constrain_layouts: Callable[..., Any] | None = None,
) -> Any:
    """Like torch.library.custom_op, whose checks would cost the host more than a layer of experts does."""

    def refuse(*_: Any) -> None:
        raise ArgumentError(f"estoc::{name} has no derivative; for a second derivative, build the layer from matmul")

    def fake_with_lowering(*arguments: Any) -> Any:
        register_lowering(operator, constrain_layouts)
        return fake(*arguments)

    LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(torch.ops.estoc, name).default
    LIBRARY.impl(operator, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(operator, fake_with_lowering, lib=LIBRARY)
    torch.library.register_autograd(operator, backward or refuse, setup_context=setup_context, lib=LIBRARY)
    return operator


def check_types(a_name: str, a: Tensor, b_name: str, b: Tensor) -> None:
    dtype = a.dtype
    if dtype not in FLOAT_TYPES:
        raise DTypeError(
            f"{a_name} is {dtype}, but must be float16, bfloat16, float32 or float64; "
            "for FP8 and integers, use the calls of estoc itself"
        )
    if b.dtype is not dtype:
        raise DTypeError(f"{a_name} is {dtype} but {b_name} is {b.dtype}; convert one, or use torch.autocast")


def accumulator_type(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype is torch.float64 else torch.float32


def library_activation(name: str) -> _core.Activation:
    return LIBRARY_ACTIVATIONS[name if name in LIBRARY_ACTIVATIONS else parse_activation(name)[0]]
