"""The arrays of a case, as PyTorch's tensors."""

from functools import lru_cache
from typing import Any

import torch

from estoc._cli.benchmark.operands import (
    Operands,
    Specification,
    group_ends,
    integer_range,
    packed_bytes,
    poison,
    specifications,
    with_gram,
)
from estoc._cli.workloads.cases import AnyCase


@lru_cache(maxsize=2)
def _packed_on_gpu(case: AnyCase, wanted: Specification, device: str) -> Any:
    """Packing runs on the host, so the sets of a case have copies of one weight."""
    return torch.from_numpy(packed_bytes(case, wanted)).to(device)


def torch_operands(case: AnyCase, device: str) -> Operands:
    def array(wanted: Specification) -> Any:
        dtype = getattr(torch, wanted.dtype.name)
        if wanted.values == "offsets":
            return torch.tensor(group_ends(case), device=device, dtype=dtype)
        if wanted.values == "rows":
            return torch.randperm(wanted.shape[0], device=device, dtype=dtype) // case.top
        if wanted.values == "packed":
            return _packed_on_gpu(case, wanted, device).clone()
        if wanted.values == "poison":
            values = torch.empty(wanted.stored_shape, device=device, dtype=dtype).fill_(poison(case))
        elif wanted.values == "scales":
            values = torch.rand(wanted.stored_shape, device=device) / 2 + 0.5
        elif case.is_integer or wanted.dtype.kind in "iu":
            values = torch.randint(*integer_range(case), wanted.stored_shape, device=device, dtype=torch.int16).to(
                dtype
            )
        else:
            drawn = dtype if dtype.itemsize > 1 else torch.float16
            values = torch.randn(wanted.stored_shape, device=device, dtype=drawn).to(dtype)
        return wanted.view_of(values)

    return with_gram(case, {name: array(wanted) for name, wanted in specifications(case).items()})
