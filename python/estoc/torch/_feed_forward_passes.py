"""activation(x @ w_in + bias_in) @ w_out + bias_out and its gradients, for one pair of weights or for experts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc._quantized.eager_rows import quantized_rows
from estoc._quantized.quantization import Quantization
from estoc._quantized.weight import QuantizedWeight
from estoc.epilogue._reductions import SCALE_BLOCK
from estoc.torch._direct import multiply
from estoc.torch._feed_forward_epilogues import Activation, backward_epilogue, forward_epilogue
from estoc.torch._library import accumulator_type
from estoc.torch._routing import Routing, new_routing, sort_slots, weighted_sum

FP8_TYPES = (torch.float8_e4m3fn, torch.float8_e5m2)


class Projection(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    scale: Tensor | None  # of an FP8 weight
    quantization: Sequence[int]  # if `weight` is a quantized one's bytes

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.weight.shape[:-1], *self.quantization[1:3]) if self.quantization else tuple(self.weight.shape)

    @property
    def has_block_scales(self) -> bool:
        return self.scale is not None and self.scale.dim() >= 2 and self.scale.shape[-2] != 1

    def multiply(self, a: Tensor, scale_a: Tensor | None, math: str | None, out: Any, **fusion: Any) -> None:
        if self.weight.dtype in FP8_TYPES and scale_a is None:
            a, scale_a = quantized_rows(a, "e4m3", SCALE_BLOCK if self.has_block_scales else 0)
        b = QuantizedWeight(self.weight, Quantization(*self.quantization)) if self.quantization else self.weight
        multiply(a, b, math, out, bias=self.bias, scale_a=scale_a, scale_b=self.scale, **fusion)


def new_saved(x: Tensor, first: Projection, experts: Tensor | None, saves: bool) -> list[Tensor]:
    """What the backward pass needs: the activation's input, and the routing, which is empty without experts."""
    z = x.new_empty((x.shape[0] if experts is None else experts.numel()) if saves else 0, first.shape[-1])
    return [z, x.new_empty(0), x.new_empty(0)] if experts is None else [z, *new_routing(experts, first.shape[0])]


def forward(
    x: Tensor,
    first: Projection,
    second: Projection,
    experts: Tensor | None,
    weights: Tensor | None,
    activation: Activation,
    math: str | None,
    saves: bool,
) -> list[Tensor]:
    """The result, and then those of `new_saved`. The rows of skipped slots are never written or read."""
    z, ends, indices = saved = new_saved(x, first, experts, saves)
    rows, offsets, tokens = len(x), None, None
    if experts is not None:
        sort_slots(experts, ends, indices)
        offsets, _, tokens, positions = Routing.of(ends, indices, experts.shape)
        rows = experts.numel()
    inner, columns = second.shape[-2:]
    quantizes = second.has_block_scales
    out = {"h": x.new_empty(rows, inner, dtype=torch.float8_e4m3fn if quantizes else x.dtype)}
    if quantizes:
        out["scales"] = x.new_empty(rows, -(-inner // SCALE_BLOCK), dtype=torch.float32)
    if saves:
        out["z"] = z
    epilogue = forward_epilogue(activation, saves, quantizes)
    first.multiply(x, None, math, out, epilogue=epilogue, offsets=offsets, rows=tokens)
    y = x.new_empty(rows, columns)
    second.multiply(out["h"], out.get("scales"), math, y, offsets=offsets)
    return [y if experts is None else weighted_sum(y, positions, weights), *saved]


class Inputs(NamedTuple):
    """Those that can have a gradient, with plain weights."""

    x: Any
    w_in: Any
    w_out: Any
    bias_in: Any
    bias_out: Any
    weights: Any


def new_gradients(inputs: Inputs, wanted: Inputs) -> Inputs:
    """A matrix's gradient has its layout, so that it can be accumulated without a copy."""

    def new(index: int, tensor: Tensor) -> Tensor:
        is_weight = index in (1, 2)
        return torch.empty_like(tensor) if is_weight else tensor.new_empty(tensor.shape)

    return Inputs(*(new(index, tensor) if wanted[index] else None for index, tensor in enumerate(inputs)))


def _in_slots(values: Tensor, routing: Routing) -> Tensor:
    return torch.where(routing.positions >= 0, values[routing.positions], 0)


def backward(
    dy: Tensor,
    inputs: Inputs,
    wanted: Inputs,
    z: Tensor,
    routing: Routing | None,
    activation: Activation,
    math: str | None,
) -> Inputs:
    """The experts' outputs are not needed: a weight's gradient is the dot product of h and its unweighted gradient."""
    x, w_in, w_out, _, bias_out, weights = inputs
    gradients = new_gradients(inputs, wanted._replace(x=wanted.x and routing is None))
    offsets, tokens = (None, None) if routing is None else (routing.offsets, routing.tokens)

    out, operands = {"dz": torch.empty_like(z)}, {"z": z}
    if wanted.w_out:
        out["h"] = z.new_empty(len(z), w_out.shape[-2])
    if routing is not None:
        operands["weight"] = weights.reshape(-1, 1).index_select(0, routing.slots)
    epilogue = backward_epilogue(activation, routing is not None, wanted.w_out)
    out = multiply(dy, w_out.mT, math, out, epilogue=epilogue, inputs=operands, offsets=offsets, rows=tokens)

    def sum_over_rows(of_tokens: Tensor, of_rows: Tensor, to: Tensor) -> None:
        multiply(of_tokens.T, of_rows, math, to, offsets=offsets, columns=tokens)

    if wanted.w_out:
        sum_over_rows(dy, out.pop("h"), gradients.w_out.mT)
    if wanted.bias_out:
        factors = dy.new_ones(len(z), 1) if routing is None else operands["weight"].to(dy.dtype)
        sum_over_rows(dy, factors, gradients.bias_out.unsqueeze(-1))
    if wanted.w_in:
        sum_over_rows(x, out["dz"], gradients.w_in)
    if wanted.bias_in:
        multiply(z.new_ones(1, len(z)), out["dz"], math, gradients.bias_in.unsqueeze(-2), offsets=offsets)
    if wanted.x:
        dx = gradients.x if routing is None else z.new_empty(len(z), x.shape[1])
        multiply(out["dz"], w_in.mT, math, dx, offsets=offsets)
        gradients = gradients._replace(x=dx if routing is None else weighted_sum(dx, routing.positions, None))
    if wanted.weights and routing is not None:
        if bias_out is not None:
            of_bias = dy.new_empty(len(z), 1, dtype=accumulator_type(dy))
            multiply(dy, bias_out.to(dy.dtype).unsqueeze(-1), math, of_bias, offsets=offsets, rows=tokens)
            out["dweight"] += of_bias[:, 0]
        gradients.weights.copy_(_in_slots(out["dweight"], routing))
    return gradients
