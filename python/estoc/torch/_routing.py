"""The steps around the products of a layer of experts. A slot is one of the experts that a token has chosen."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc import _core
from estoc._calls.frameworks.torch_tensors import TORCH


class Routing(NamedTuple):
    offsets: Tensor  # the end of each expert's rows
    slots: Tensor  # of each row. The skipped ones come last
    tokens: Tensor  # of each row, or -1 if its slot is skipped
    positions: Tensor  # (T, top): the row of each slot, or -1

    @classmethod
    def of(cls, offsets: Tensor, indices: Tensor, shape: Any) -> "Routing":
        slots, tokens, positions = indices.unbind()
        return cls(offsets, slots, tokens, positions.view(shape))


def _stream_of(tensor: Tensor) -> int:
    return TORCH.current_stream(tensor.get_device()) if tensor.is_cuda else 0


def new_routing(experts: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The uninitialized arguments of `Routing.of`."""
    return experts.new_empty(count, dtype=torch.int32), experts.new_empty(3, experts.numel(), dtype=torch.int32)


def sort_slots(experts: Tensor, offsets: Tensor, indices: Tensor) -> None:
    given, ends, order = (TORCH.view("experts", each, None) for each in (experts.contiguous(), offsets, indices))
    _core.sort_slots(given, ends, order, _stream_of(experts))


def weighted_sum(rows: Tensor, positions: Tensor, weights: Tensor | None) -> Tensor:
    """Of each token's rows, in the order of its slots."""
    result = rows.new_empty(len(positions), rows.shape[1])
    _core.weighted_sum(
        TORCH.view("rows", rows, None),
        TORCH.view("positions", positions, None),
        None if weights is None else TORCH.view("weights", weights.contiguous(), None),
        TORCH.view("out", result, None),
        _stream_of(rows),
    )
    return result
