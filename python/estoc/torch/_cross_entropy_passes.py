"""The cross-entropy of x @ weight.T and its gradients, from a part of the logits at a time."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc import epilogue
from estoc._errors import ArgumentError
from estoc.epilogue import Value, trace_once
from estoc.torch._direct import multiply
from estoc.torch._library import accumulator_type

_CHUNKS = 4  # Each rounds the weight's gradient once more. With more of them, that is summed in f32.
_LARGEST_EXPONENT = 50.0  # of an unnormalized probability. f32's is 88, and a sum of products must fit too.
_F16_SCALE = 2.0**14  # keeps small probabilities out of f16's subnormal range


def _capped(logit: Value, cap: Value | None) -> tuple[Value, Value | float]:
    """With its derivative."""
    if cap is None:
        return logit, 1.0
    unit = epilogue.tanh(logit * (1 / cap))
    return unit * cap, 1 - unit * unit


@trace_once
def _statistics(logit: Value, target: Value, cap: Value | None = None) -> dict[str, Any]:
    logit, _ = _capped(logit, cap)
    picked = epilogue.sum(epilogue.where(epilogue.column() == target, logit, 0), axis=-1)
    return {"logsumexp": epilogue.logsumexp(logit, axis=-1), "picked": picked}


@trace_once
def _logit_gradients(logit: Value, target: Value, logsumexp: Value, factor: Value, cap: Value | None = None) -> Value:
    logit, derivative = _capped(logit, cap)
    return (epilogue.exp(logit - logsumexp) - (epilogue.column() == target)) * factor * derivative


@trace_once
def _exponentials(logit: Value, target: Value, shift: Value, cap: Value | None = None) -> dict[str, Any]:
    """Of all classes but the target."""
    logit, derivative = _capped(logit, cap)
    exponent = epilogue.where(epilogue.column() == target, -torch.inf, logit - shift)
    value = epilogue.exp(exponent)
    stored = value if cap is None else value * derivative
    return {"stored": stored, "sum": epilogue.sum(value, axis=-1), "max": epilogue.max(exponent, axis=-1)}


@trace_once
def _x_gradient(others: Value, of_others: Value, row: Value, of_target: Value) -> Value:
    return others * of_others + row * of_target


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

    def validity(self) -> Tensor:
        """1, or 0 if the token is ignored. On a GPU, which cannot raise, NaN if its target is no class."""
        is_ignored, is_class = self.target == self.ignore_index, (self.target >= 0) & (self.target < len(self.weight))
        if not self.target.is_cuda and len(wrong := self.target[~(is_ignored | is_class)]):
            raise ArgumentError(
                f"target has {int(wrong[0])}, which is neither ignore_index nor one of {len(self.weight)} classes"
            )
        return torch.where(is_ignored, 0.0, torch.where(is_class, 1.0, torch.nan)).to(accumulator_type(self.x))


def _weighted(values: Tensor, factors: Tensor) -> Tensor:
    return torch.where(factors == 0, 0, values * factors)


def losses(loss: Loss) -> tuple[Tensor, Tensor]:
    """Those of the tokens, and the logsumexp of their logits, none of which is stored."""
    validity, inputs = loss.validity(), {"target": loss.target[:, None], **loss.cap}
    results = multiply(loss.x, loss.weight.T, loss.math, epilogue=_statistics, inputs=inputs)
    return _weighted(results["logsumexp"] - results["picked"], validity), results["logsumexp"]


def recomputed_gradients(loss: Loss, logsumexp: Tensor, dlosses: Tensor, wanted: list[bool]) -> list[Tensor]:
    """Those of x and of the weight that are wanted. It takes a range of classes at a time, at the cost of a product."""
    x, weight, target, *_, math = loss
    factor, scale = _weighted(dlosses, loss.validity()), None
    if x.dtype is torch.float16 and len(x):
        scale = factor.abs().amax().clamp(min=2.0**-100) / _F16_SCALE
        factor = factor / scale
    dx = x.new_zeros(x.shape, dtype=accumulator_type(x)) if wanted[0] else None
    dweight = torch.empty_like(weight) if wanted[1] else None
    step = max(-(-len(weight) // (256 * _CHUNKS * max(1, len(x) // max(1, x.shape[1])))), 1) * 256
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


def gains_from_one_pass(x: Tensor) -> bool:
    """With few tokens, each chunk's pass over the weight's gradient would cost more than a fourth product."""
    return x.dtype is not torch.float16 and 4 * x.shape[0] > x.shape[1]  # f16 lacks the range


class OnePass:
    """Computes sum(factors * losses) and its gradients together, in three products for each chunk of tokens.

    A chunk holds exp(logit - the target's logit). Each row is normalized later, through the other operand.
    """

    def __init__(self, loss: Loss, factors: Tensor, wanted: list[bool]) -> None:
        x, weight = loss.x, loss.weight
        self._loss, self._classes = loss, loss.target.clamp(0, len(weight) - 1)
        self._dx = x.new_empty(x.shape) if wanted[0] else None
        self._dweight = torch.empty_like(weight) if wanted[1] else None
        self._sums: Tensor | None = None  # of the chunks before the last
        self._last: tuple[Tensor, Tensor] | None = None  # the operands of that one's product
        factors = _weighted(factors, loss.validity())
        self._of_targets, losses = torch.empty_like(factors), torch.empty_like(factors)
        rows = min(-(-len(x) // _CHUNKS), max(2 * x.shape[1], 1024))
        self._sums_type = x.dtype if rows * _CHUNKS >= len(x) else accumulator_type(x)
        chunk = x.new_empty(rows, -(-len(weight) // 64) * 64)[:, : len(weight)]
        for first in range(0, len(x), rows):
            tokens = slice(first, first + rows)
            losses[tokens] = self._add(tokens, chunk[: len(x) - first], factors[tokens])
        self.value = _weighted(losses, factors).sum()

    def _add(self, tokens: slice, chunk: Tensor, factors: Tensor) -> Tensor:
        loss, x = self._loss, self._loss.x[tokens]
        if self._last is not None:
            if self._sums is None:
                self._sums = (
                    torch.empty_like(loss.weight, dtype=self._sums_type)
                    if self._sums_type != x.dtype
                    else self._dweight
                )
                multiply(*self._last, loss.math, self._sums)
            else:
                multiply(*self._last, loss.math, self._sums, c=self._sums)
        rows = loss.weight.index_select(0, self._classes[tokens])
        logit = multiply(x[:, None], rows[:, :, None], loss.math, factors.new_empty(len(x), 1, 1)).flatten()
        if loss.softcap is not None:
            unit = torch.tanh(logit / loss.softcap)
            logit = unit * loss.softcap
        others, excess = self._store_exponentials(tokens, chunk, logit)
        total = others + torch.exp(-excess)
        of_others = factors / total
        of_target = self._of_targets[tokens].copy_(
            -of_others * others * (1 if loss.softcap is None else 1 - unit * unit)
        )
        if self._dx is not None:
            inputs = {"of_others": of_others[:, None], "row": rows, "of_target": of_target[:, None]}
            multiply(chunk, loss.weight, loss.math, self._dx[tokens], epilogue=_x_gradient, inputs=inputs)
        if self._dweight is not None:
            self._last = chunk.T, torch.mul(x, of_others[:, None], out=rows)
        return excess + torch.log1p(others + torch.expm1(-excess))

    def _store_exponentials(self, tokens: slice, chunk: Tensor, logit: Tensor) -> tuple[Tensor, Tensor]:
        """Returns their sums, and by how much each row's shift exceeds the target's logit."""
        loss, x = self._loss, self._loss.x[tokens]
        inputs = {"target": loss.target[tokens, None], "shift": logit[:, None], **loss.cap}
        out = multiply(x, loss.weight.T, loss.math, {"stored": chunk}, epilogue=_exponentials, inputs=inputs)
        # If a row comes near overflow, the chunk is computed again. The host does not know, so it is a group of all
        # rows or of none.
        overflows = out["max"] > _LARGEST_EXPONENT
        excess, offsets = torch.where(overflows, out["max"], 0), overflows.any().view(1) * len(x)
        inputs["shift"] = (logit + excess)[:, None]
        multiply(x, loss.weight.T[None], loss.math, out, epilogue=_exponentials, inputs=inputs, offsets=offsets)
        return out["sum"], inputs["shift"][:, 0] - logit

    def gradients(self, scale: Tensor | None) -> list[Tensor]:
        """Those that are wanted, times `scale`, which the last product applies. Call it once."""
        if self._dx is not None and scale is not None:
            self._dx *= scale
        if self._last is not None:
            multiply(*self._last, self._loss.math, self._dweight, c=self._sums, scale_d=scale)
            self._last = self._sums = None
            self._add_targets(self._of_targets if scale is None else self._of_targets * scale)
        return [gradient for gradient in (self._dx, self._dweight) if gradient is not None]

    def _add_targets(self, factors: Tensor) -> None:
        """These terms are the largest, so they are rounded only once. index_put adds in a fixed order on a GPU."""
        dweight: Any = self._dweight
        ordered = self._classes.sort().values
        places = torch.searchsorted(ordered, self._classes)  # the same for all the tokens of a class
        sums = dweight.index_select(0, ordered).to(factors.dtype)
        sums.index_put_((places,), self._loss.x * factors[:, None], accumulate=True)
        dweight.index_copy_(0, self._classes.long(), sums.to(dweight.dtype).index_select(0, places))
