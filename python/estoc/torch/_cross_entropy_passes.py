"""The cross-entropy of x @ weight.T from no stored logits, and its gradients from a part of them at a time."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc import epilogue
from estoc._errors import ArgumentError
from estoc.epilogue import Value, trace_once
from estoc.torch._direct import multiply
from estoc.torch._library import accumulator_type

CHUNKS = 4  # the fewest that the logits are computed in
_F16_SCALE = 2.0**14  # keeps small probabilities out of f16's subnormal range


def capped(logit: Value, cap: Value | None) -> tuple[Value, Value | float]:
    """With its derivative."""
    if cap is None:
        return logit, 1.0
    unit = epilogue.tanh(logit * (1 / cap))
    return unit * cap, 1 - unit * unit


@trace_once
def _statistics(logit: Value, target: Value, cap: Value | None = None) -> dict[str, Any]:
    logit, _ = capped(logit, cap)
    picked = epilogue.sum(epilogue.where(epilogue.column() == target, logit, 0), axis=-1)
    return {"logsumexp": epilogue.logsumexp(logit, axis=-1), "picked": picked}


@trace_once
def _logit_gradients(logit: Value, target: Value, logsumexp: Value, factor: Value, cap: Value | None = None) -> Value:
    logit, derivative = capped(logit, cap)
    return (epilogue.exp(logit - logsumexp) - (epilogue.column() == target)) * factor * derivative


class Loss(NamedTuple):
    x: Tensor  # (T, H)
    weight: Tensor
    target: Tensor  # (T,)
    ignore_index: int
    softcap: float | None
    math: str | None

    @property
    def cap(self) -> dict[str, float]:
        return {} if self.softcap is None else {"cap": self.softcap}

    def divisor(self, is_mean: bool) -> Tensor:
        """Of the sum of the losses."""
        dtype = accumulator_type(self.x)
        return (self.target != self.ignore_index).sum(dtype=dtype) if is_mean else self.x.new_ones((), dtype=dtype)

    def validity(self) -> Tensor:
        """1, or 0 if the token is ignored. On a GPU, which cannot raise, NaN if its target is no class."""
        is_ignored, is_class = self.target == self.ignore_index, (self.target >= 0) & (self.target < len(self.weight))
        if not self.target.is_cuda and len(wrong := self.target[~(is_ignored | is_class)]):
            raise ArgumentError(
                f"target has {int(wrong[0])}, which is neither ignore_index nor one of {len(self.weight)} classes"
            )
        return torch.where(is_ignored, 0.0, torch.where(is_class, 1.0, torch.nan)).to(accumulator_type(self.x))


def weighted(values: Tensor, factors: Tensor) -> Tensor:
    return torch.where(factors == 0, 0, values * factors)


def losses(loss: Loss) -> tuple[Tensor, Tensor]:
    """Those of the tokens, and the logsumexp of their logits, none of which is stored."""
    validity, inputs = loss.validity(), {"target": loss.target[:, None], **loss.cap}
    results = multiply(loss.x, loss.weight.T, loss.math, epilogue=_statistics, inputs=inputs)
    return weighted(results["logsumexp"] - results["picked"], validity), results["logsumexp"]


def recomputed_gradients(loss: Loss, logsumexp: Tensor, dlosses: Tensor, wanted: list[bool]) -> list[Tensor]:
    """Those of x and of the weight that are wanted. It takes a range of classes at a time, at the cost of a product."""
    x, weight, target, *_, math = loss
    factor, scale = weighted(dlosses, loss.validity()), None
    if x.dtype is torch.float16 and len(x):
        scale = factor.abs().amax().clamp(min=2.0**-100) / _F16_SCALE
        factor = factor / scale
    dx = x.new_zeros(x.shape, dtype=accumulator_type(x)) if wanted[0] else None
    dweight = torch.empty_like(weight) if wanted[1] else None
    step = max(-(-len(weight) // (256 * CHUNKS * max(1, len(x) // max(1, x.shape[1])))), 1) * 256
    chunk = x.new_empty(len(x), min(step, len(weight)))
    for first in range(0, len(weight), step):
        classes = weight[first : first + step]
        inputs = {"target": target[:, None] - first, "logsumexp": logsumexp[:, None], "factor": factor[:, None]}
        dlogits = multiply(
            x, classes.T, math, chunk[:, : len(classes)], epilogue=_logit_gradients, inputs=inputs | loss.cap
        )
        if dx is not None:
            multiply(dlogits, classes, math, dx, c=dx)
        if dweight is not None:
            multiply(dlogits.T, x, math, dweight[first : first + step], scale_d=scale)
    if dx is not None:
        dx = (dx if scale is None else dx * scale).to(x.dtype)
    return [gradient for gradient in (dx, dweight) if gradient is not None]
