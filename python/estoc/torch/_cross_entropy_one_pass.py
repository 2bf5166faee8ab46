"""A sum of cross-entropies together with its gradients, in three products for each chunk of tokens.

A chunk holds exp(logit - the target's logit). Its rows are normalized later, through the other operand of each product.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc import epilogue
from estoc.epilogue import Value, trace_once
from estoc.torch._cross_entropy_passes import CHUNKS, Loss, capped, weighted
from estoc.torch._direct import multiply
from estoc.torch._library import accumulator_type

_LARGEST_EXPONENT = 50.0  # f32's is 88, and a sum of products must fit too
_ALIGNMENT = 64  # of a chunk's rows, in elements


@trace_once
def _exponentials(logit: Value, target: Value, shift: Value, cap: Value | None = None) -> dict[str, Any]:
    """Of all classes but the target."""
    logit, derivative = capped(logit, cap)
    exponent = epilogue.where(epilogue.column() == target, -torch.inf, logit - shift)
    value = epilogue.exp2(exponent * math.log2(math.e))  # a quarter of exp's instructions
    stored = value if cap is None else value * derivative
    return {"stored": stored, "sum": epilogue.sum(value, axis=-1), "max": epilogue.max(exponent, axis=-1)}


@trace_once
def _x_gradient(others: Value, of_others: Value, row: Value, of_target: Value) -> Value:
    return others * of_others + row * of_target


@trace_once
def _scaled(_zero: Value, rows: Value, factors: Value | float = 1.0) -> Value:
    return rows * factors


@trace_once
def _target_term(_zero: Value, x: Value, factors: Value, is_first: Value, row: Value) -> Value:
    return x * factors + epilogue.where(is_first, row, 0)


def gains_from_one_pass(x: Tensor) -> bool:
    """With few tokens, the passes over the weight's gradient would cost more than a fourth product."""
    return x.dtype is not torch.float16 and 4 * x.shape[0] > x.shape[1]  # f16 lacks the range


class _Part(NamedTuple):
    """Of a chunk."""

    classes: slice
    values: Tensor


def _aligned(length: int) -> int:
    return -(-length // _ALIGNMENT) * _ALIGNMENT


def _new_part(x: Tensor, rows: int, classes: int) -> _Part:
    return _Part(slice(0, classes), x.new_empty(rows, _aligned(classes))[:, :classes])


def _parts_within(dweight: Tensor, rows: int) -> list[_Part]:
    """Each lies in the gradient of the classes before its own, and the first in new memory. So the gradient can replace
    them from the last on."""
    count, step = len(dweight), _aligned(-(-len(dweight) // CHUNKS))
    parts = [_new_part(dweight, rows, min(step, count))]
    for first in range(step, count, step):
        memory = dweight[first - step : first].view(-1)[: rows * step].view(rows, step)
        parts.append(_Part(slice(first, first + step), memory[:, : count - first]))
    return parts


class OnePass:
    """`value` is the sum of the losses, or their mean."""

    def __init__(self, loss: Loss, is_mean: bool, wanted: list[bool]) -> None:
        x, weight, self._wide = loss.x, loss.weight, accumulator_type(loss.x)
        self._loss, self._is_mean, self._classes = loss, is_mean, loss.target.clamp(0, len(weight) - 1).int()
        self._dx = x.new_empty(x.shape) if wanted[0] else None
        self._dweight = torch.empty_like(weight) if wanted[1] else None
        self._sums: Tensor | None = None  # of the weight's gradient, over the chunks so far
        self._pending: tuple[list[_Part], Tensor] | None = None  # the operands of the latest chunk's term of that
        self._of_targets, losses = x.new_empty(2, len(x), dtype=self._wide)
        rows = min(-(-len(x) // CHUNKS), max(2 * x.shape[1], 1024))
        # Each chunk rounds the sums once more, so many chunks get sums in f32.
        has_wide_sums = rows * CHUNKS < len(x) and x.dtype is not self._wide
        sums = torch.empty_like(weight, dtype=self._wide) if wanted[1] and has_wide_sums else self._dweight
        # Each chunk costs passes over the weight and its gradient, so the first takes all the room that the latter has.
        first = min(x.shape[1], len(x) - rows)
        if sums is not None and not has_wide_sums and sums.is_contiguous() and first > rows:
            losses[:first] = self._add(slice(0, first), _parts_within(sums, first))
        else:
            first = 0
        chunk = None
        for start in range(first, len(x), rows):
            if self._pending is not None:
                self._add_pending(sums, None)
            chunk = chunk or _new_part(x, rows, len(weight))
            tokens = slice(start, start + rows)
            losses[tokens] = self._add(tokens, [chunk._replace(values=chunk.values[: len(x) - start])])
        self.value = weighted(losses, self._factors).sum()

    @cached_property
    def _factors(self) -> Tensor:
        """Of the tokens' losses. The host launches these small kernels while the first product runs."""
        return self._loss.validity() / self._loss.divisor(self._is_mean).clamp(min=1)

    @cached_property
    def _zeros(self) -> Tensor:
        return self._loss.x.new_zeros(max(self._loss.x.shape), 8)

    def _add(self, tokens: slice, parts: list[_Part]) -> Tensor:
        """Returns the tokens' losses."""
        loss, x = self._loss, self._loss.x[tokens]
        rows = loss.weight.index_select(0, self._classes[tokens])
        logit = multiply(x[:, None], rows[:, :, None], loss.math, x.new_empty(len(x), 1, 1, dtype=self._wide)).view(-1)
        derivative: Any = 1
        if loss.softcap is not None:
            unit = torch.tanh(logit / loss.softcap)
            logit, derivative = unit * loss.softcap, 1 - unit * unit
        others, excess = self._store_exponentials(tokens, parts, logit)
        of_others = self._factors[tokens] / (others + torch.exp(-excess))
        of_target = torch.mul(of_others, others * -derivative, out=self._of_targets[tokens])
        if self._dx is not None:
            sums = None
            for classes, values in parts[:-1]:
                out = logit.new_empty(x.shape) if sums is None else sums
                sums = multiply(values, loss.weight[classes], loss.math, out, c=sums)
            inputs = {"of_others": of_others[:, None], "row": rows, "of_target": of_target[:, None]}
            classes, values = parts[-1]
            multiply(
                values, loss.weight[classes], loss.math, self._dx[tokens], c=sums, epilogue=_x_gradient, inputs=inputs
            )
        if self._dweight is not None:
            self._pending = parts, self._elementwise(_scaled, rows, rows=x, factors=of_others[:, None])
        return excess + torch.log1p(others + torch.expm1(-excess))

    def _store_exponentials(self, tokens: slice, parts: list[_Part], logit: Tensor) -> tuple[Tensor, Tensor]:
        """Returns their sums, and by how much each row's shift exceeds the target's logit."""
        loss, x = self._loss, self._loss.x[tokens]
        sums, maxima = logit.new_empty(2, len(parts), len(x))
        starts = torch.arange(0, len(loss.weight), parts[0].classes.stop, dtype=torch.int32, device=x.device)
        targets = self._classes[tokens, None] - starts[:, None, None]

        def store(shift: Tensor, offsets: Tensor | None) -> None:
            for index, (classes, values) in enumerate(parts):
                b, out = loss.weight[classes].T, {"stored": values, "sum": sums[index], "max": maxima[index]}
                inputs = {"target": targets[index], "shift": shift[:, None], **loss.cap}
                multiply(
                    x,
                    b if offsets is None else b[None],
                    loss.math,
                    out,
                    epilogue=_exponentials,
                    inputs=inputs,
                    offsets=offsets,
                )

        store(logit, None)
        # If a row comes near overflow, the chunk is computed again. The host does not know whether one does, so that is
        # a group of all the rows or of none.
        overflows = (largest := maxima.amax(0)) > _LARGEST_EXPONENT
        shift = torch.where(overflows, logit + largest, logit)
        store(shift, overflows.any().view(1) * len(x))
        return sums.sum(0), shift - logit

    def _add_pending(self, to: Any, scale: Tensor | None) -> None:
        assert self._pending is not None
        parts, scaled_x = self._pending
        for classes, values in reversed(parts):
            sums = None if self._sums is None else self._sums[classes]
            multiply(values.T, scaled_x, self._loss.math, to[classes], c=sums, scale_d=scale)
        self._pending, self._sums = None, to

    def gradients(self, scale: Tensor | None) -> list[Tensor]:
        """Those that are wanted, times `scale`, which the last product applies. Call it once."""
        if self._dx is not None and scale is not None:
            self._elementwise(_scaled, self._dx, rows=self._dx, factors=scale)
        if self._dweight is not None:
            self._add_pending(self._dweight, scale)
            self._add_targets(self._dweight, self._of_targets if scale is None else self._of_targets * scale)
        return [gradient for gradient in (self._dx, self._dweight) if gradient is not None]

    def _add_targets(self, dweight: Tensor, factors: Tensor) -> None:
        """These terms are the largest, so they are rounded only once. index_put adds in a fixed order on a GPU."""
        x, classes = self._loss.x, self._classes.long()
        tokens = torch.arange(len(x), device=x.device)
        firsts = tokens.new_empty(len(dweight)).scatter_reduce_(0, classes, tokens, "amin", include_self=False)[classes]
        is_first = firsts == tokens
        inputs = {
            "x": x,
            "factors": factors[:, None],
            "is_first": is_first[:, None],
            "row": dweight.index_select(0, classes),
        }
        terms = self._elementwise(_target_term, factors.new_empty(x.shape), None, **inputs)
        sums = torch.zeros_like(terms).index_put_((firsts,), terms, accumulate=True)
        self._elementwise(_scaled, dweight, torch.where(is_first, classes, -1), rows=sums)

    def _elementwise(self, function: Any, out: Tensor, out_rows: Tensor | None = None, **inputs: Tensor) -> Any:
        """As the epilogue of a short product of zeros, since PyTorch's kernels are slow where types are mixed."""
        a, b = self._zeros[: len(out if out_rows is None else out_rows)], self._zeros[: out.shape[1]].T
        return multiply(a, b, "exact", out, epilogue=function, inputs=inputs, out_rows=out_rows)
