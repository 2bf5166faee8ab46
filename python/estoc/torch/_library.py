"""The library, as the operators call it, and the types that they take."""

from types import SimpleNamespace

import torch
from torch import Tensor

from estoc import _core
from estoc._errors import DTypeError
from estoc._frameworks import Torch
from estoc._fusion import ACTIVATION_CODES, parse_activation

_framework = Torch()
# Compiled graphs allocate with these, which skip the dispatcher.
_allocators = torch._C._dynamo.guards
CALLS = _core.TorchCalls(
    SimpleNamespace(
        tensor_type=Tensor,
        parameter_type=torch.nn.Parameter,
        exchange=getattr(Tensor, "__dlpack_c_exchange_api__", None),
        view=_framework.view,
        current_gpu=getattr(torch._C, "_cuda_getDevice", None),
        current_stream=_framework.raw_stream,
        empty_on_host=_allocators._empty_strided_cpu,
        empty_on_gpu=_allocators._empty_strided_cuda,
        allocate_workspace=_framework.allocate_workspace,
    )
)
FLOAT_TYPES = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))


def check_types(a_name: str, a: Tensor, b_name: str, b: Tensor) -> None:
    dtype = a.dtype
    if dtype not in FLOAT_TYPES:
        raise DTypeError(
            f"{a_name} is {dtype}, but must be float16, bfloat16, float32 or float64; "
            "for FP8 and integers, which have no gradient, use the calls of estoc itself"
        )
    if b.dtype is not dtype:
        raise DTypeError(f"{a_name} is {dtype} but {b_name} is {b.dtype}; convert one, or use torch.autocast")


def activation_code(name: str) -> int:
    return ACTIVATION_CODES[name if name in ACTIVATION_CODES else parse_activation(name)[0]]
