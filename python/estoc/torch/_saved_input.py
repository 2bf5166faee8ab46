"""Keeps an activation fused in training, by storing its input as the product's second result."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from estoc._calls.fusion import FUNCTIONS
from estoc.epilogue._program import Program
from estoc.epilogue._tracing import program_of
from estoc.torch._activations import times_derivative_at
from estoc.torch._autograd import dense


@cache
def storing_input(activation: str) -> Program:
    """An epilogue that gives "y" and "z"."""
    return program_of(lambda z: {"y": FUNCTIONS[activation](z), "z": z}, {})


class EstocActivation(torch.autograd.Function):  # type: ignore[misc]
    """Records y = activation(z), where both exist already. y comes in a list, or autograd would return a view of it."""

    @staticmethod
    def forward(context: Any, z: Tensor, y: list[Tensor], activation: str) -> Tensor:
        context.activation = activation
        context.save_for_backward(z)
        return y.pop()

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return times_derivative_at(dense(dy), context.saved_tensors[0], context.activation), None, None
