"""PyTorch's memory formats, for channels-first shapes with one to three spatial axes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from estoc._calls.frameworks.base import channels_last_strides


def is_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """PyTorch's rule for `suggest_memory_format`. One axis counts as two, with a height of 1."""
    if strides[1] == 0:
        return False
    least = strides[1] * shape[1]
    for axis in range(len(shape) - 1, 1, -1):
        if strides[axis] < least:
            return False
        least = strides[axis] * shape[axis]
    return bool(strides[0] >= least and least != strides[1])


def new_images(like: Tensor, shape: tuple[int, ...], channels_last: bool, dtype: torch.dtype | None = None) -> Tensor:
    if channels_last:
        return like.new_empty_strided(shape, channels_last_strides(shape), dtype=dtype)
    return like.new_empty(*shape, dtype=dtype)
