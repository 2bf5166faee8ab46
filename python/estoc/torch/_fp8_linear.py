"""A linear layer that multiplies in FP8."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled
from torch.nn import functional

from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._errors import ArgumentError
from estoc.torch._autocast import autocast
from estoc.torch._fp8_products import FP8, dequantized_weight, fp8_linear, quantized_weight
from estoc.torch._layers import Converted, takes_tensors
from estoc.torch._library import CALLS

STATE_VERSION = 1  # of a stored weight's state_dict; docs/fp8.md describes it


class Fp8Linear(Converted, nn.Linear):  # type: ignore[misc]
    """What `convert(quantize="fp8")` makes of an nn.Linear.

    For training, `weight` is as it was and `weight_scale` is None. For inference, `weight` is stored in e4m3.
    """

    group_size: int | None
    weight_scale: Tensor | None

    def forward(self, input: Tensor) -> Tensor:
        x = autocast(input, may_cache=False) if _is_any_autocast_enabled() else input
        weight, scale, bias = self.weight, self.weight_scale, self.bias
        if scale is not None and self.training and self._estoc_original[1] and torch.is_grad_enabled():
            raise ArgumentError(
                "this layer was converted for inference, so its FP8 weight cannot be trained; "
                "before convert, call model.train(), or freeze the weight with requires_grad_(False)"
            )
        if scale is not None and not is_traced():  # the general path would keep the GPU waiting
            result = CALLS.fast_fp8_product(x, weight, scale, bias, self.group_size or 0, torch.is_grad_enabled())
            if result is not None:
                return result
        if not takes_tensors(x) or x.dtype is torch.float64:
            values = weight if scale is None else dequantized_weight(weight, scale, self.group_size).to(x.dtype)
            return functional.linear(input, values, bias)
        if x.dim() == 0 or x.shape[-1] != self.in_features:
            raise ArgumentError(f"the input is {tuple(x.shape)}, but the layer takes {self.in_features} features")
        master = weight if scale is None else None
        if scale is None:
            weight, scale = quantized_weight(weight, self.group_size)
        rows = x.reshape(math.prod(x.shape[:-1]), self.in_features)
        return fp8_linear(rows, master, bias, weight, scale, self.group_size).view(*x.shape[:-1], self.out_features)

    def reset_parameters(self) -> None:
        if self.weight_scale is not None:
            raise ArgumentError("a layer whose weight is stored in FP8 cannot be initialized anew; restore it first")
        super().reset_parameters()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, fp8 for {'training' if self.weight_scale is None else 'inference'}"

    def _apply(self, function: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """A stored weight and its scales move with the model, but keep their types."""
        stored = () if self.weight_scale is None else (self.weight, self.weight_scale)

        def keeping_types(tensor: Tensor) -> Tensor:
            is_stored = any(tensor is each for each in stored)
            return function(tensor.view(torch.uint8)).view(tensor.dtype) if is_stored else function(tensor)

        return super()._apply(keeping_types, recurse)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.weight_scale is not None:
            destination[prefix + "fp8_version"] = torch.tensor(STATE_VERSION, device="cpu")

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Copying a weight without its scales would give wrong numbers, even where the keys need not match."""
        version, given = int(state.pop(prefix + "fp8_version", STATE_VERSION)), state.get(prefix + "weight")
        has_scale, is_stored = prefix + "weight_scale" in state, self.weight_scale is not None
        if version != STATE_VERSION:
            rest[-1].append(f"{prefix}fp8_version is {version}, but this release reads {STATE_VERSION}; upgrade estoc")
        elif given is not None and not (given.dtype is FP8) == has_scale == is_stored:
            wanted = "e4m3, with a weight_scale" if is_stored else "unquantized"
            rest[-1].append(
                f"{prefix}weight is {given.dtype}, but this layer's must be {wanted}; "
                "load an ordinary checkpoint before convert, and one in FP8 after model.eval() and convert"
            )
        else:
            super()._load_from_state_dict(state, prefix, *rest)


def is_for_training(layer: nn.Module) -> bool:
    return bool(layer.training and layer.weight.requires_grad)


def make_fp8(layers: list[nn.Module], group_size: int | None) -> None:
    """Changes the class of nn.Linears that share a weight, which keeps their biases and their hooks."""
    weight, scale = layers[0].weight, None
    float_type = torch.empty(0, dtype=weight.dtype, device=weight.device)  # it follows the model's changes of type
    if not any(map(is_for_training, layers)):
        values, scale = quantized_weight(weight, group_size, is_stored=True)
        weight = nn.Parameter(values, requires_grad=False)
    for layer in layers:
        layer._estoc_original = type(layer), layer.weight.requires_grad
        layer.__class__, layer.group_size, layer.weight = Fp8Linear, group_size, weight
        layer.register_buffer("weight_scale", scale)
        layer.register_buffer("_float_type", float_type, persistent=False)


def make_unquantized(layer: Fp8Linear) -> None:
    """The reverse, with the values that quantizing left."""
    original, requires_grad = layer.__dict__.pop("_estoc_original")
    if layer.weight_scale is not None:
        values = dequantized_weight(layer.weight, layer.weight_scale, layer.group_size)
        layer.weight = nn.Parameter(values.to(layer._float_type.dtype), requires_grad)
    del layer.group_size, layer.weight_scale, layer._float_type
    layer.__class__ = original


Fp8Linear.__module__ = "estoc.torch"  # pickled models name it
