"""The gradients of a call with `rows`, `columns` or `out_rows`, from those of the same call without them."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from estoc.torch._fused_call import FusedCall
from estoc.torch._fused_gradients import COLUMNS, OUT_ROWS, ROWS, SCALE_A, A, Gradients


def clamped(indices: Tensor, extent: int) -> Tensor:
    """`extent` in place of each index that lies outside it."""
    return torch.where((indices >= 0) & (indices < extent), indices, extent).long()


def _gathered(tensor: Tensor, indices: Tensor, axis: int) -> Tensor:
    along = tensor.movedim(axis, 0)
    return torch.cat((along, along.new_zeros(1, *along.shape[1:])))[clamped(indices, len(along))].movedim(0, axis)


def _scattered(gradient: Tensor, indices: Tensor, axis: int, extent: int) -> Tensor:
    """Unlike index_add, index_put adds in a fixed order on a GPU."""
    along = gradient.movedim(axis, 0).to(torch.float64 if gradient.dtype is torch.float64 else torch.float32)
    sums = along.new_zeros(extent + 1, *along.shape[1:]).index_put((clamped(indices, extent),), along, accumulate=True)
    return sums[:-1].movedim(0, axis)


class GradientsWithIndices(Gradients):
    def __init__(self, call: FusedCall, result_type: torch.dtype, apply: Callable[[FusedCall], Tensor]) -> None:
        super().__init__(call, result_type, apply)
        self._extents: dict[int, int] = {}  # of each tensor that is gathered, along that axis
        self._axis = -2 if call.columns is None else -1
        if call.rows is not None or call.columns is not None:
            self._extents[A] = call.a.shape[self._axis]
        if call.rows is not None and call.scale_a is not None and call.scale_a.numel() != 1:
            self._extents[SCALE_A] = call.scale_a.shape[-2]
            shape = *call.scale_a.shape[:-2], call.rows.numel(), call.scale_a.shape[-1]
            self._metadata[SCALE_A] = self._metadata[SCALE_A]._replace(shape=shape)
        rank = 0 if call.out_rows is None else len(call.shape_of_product)
        self._row_axes = [call.row_axis_of(result, rank) for result in call.program.results or [None]] if rank else []

    def of(self, dys: Sequence[Tensor], saved: Sequence[Any], wanted: Sequence[bool]) -> list[Tensor | None]:
        tensors, indices = list(saved), saved[COLUMNS] if saved[ROWS] is None else saved[ROWS]
        tensors[ROWS] = tensors[COLUMNS] = tensors[OUT_ROWS] = None
        for index in self._extents:
            tensors[index] = None if saved[index] is None else _gathered(saved[index], indices, self._axis)

        def in_order(result: Tensor | None, axis: int | None) -> Any:
            return result if result is None or axis is None else _gathered(result, saved[OUT_ROWS], axis)

        tensors[-1] = in_order(saved[-1], next(iter(self._row_axes), None))
        gradients = super().of([in_order(*each) for each in zip_longest(dys, self._row_axes)], tensors, wanted)
        for index, extent in self._extents.items():
            if (gradient := gradients[index]) is not None:
                gradients[index] = _scattered(gradient, indices, self._axis, extent)
        return gradients
