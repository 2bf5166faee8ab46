"""A module of transformers' experts whose weights are quantized."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from estoc._quantized.weight import QuantizedWeight
from estoc.torch._experts import activation_in, apply_experts, weight_names
from estoc.torch._quantized_parameter import QuantizedParameter

PROJECTIONS = ("w_in", "w_out")  # not the model's own names, whose tensors transformers would split to save them


class QuantizedExperts(nn.Module):  # type: ignore[misc]
    """What `convert(quantize=...)` and `load_quantized` make of the experts of a model of transformers.

    The weights are frozen, but gradients reach the input, the router and the biases.
    """

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        w_in, w_out = self.w_in.quantized_weight, self.w_out.quantized_weight
        return apply_experts(self, hidden_states, w_in, w_out, top_k_index, top_k_weights, self._estoc_activation)


def make_quantized_experts(module: Any, weights: Sequence[QuantizedWeight]) -> None:
    """Changes its class, which keeps its biases and its hooks."""
    dtype, module._estoc_activation = module.down_proj.dtype, activation_in(module)
    module._estoc_original = type(module), [getattr(module, name).requires_grad for name in weight_names(module)]
    module.__class__ = QuantizedExperts
    for name, projection, weight in zip(weight_names(module), PROJECTIONS, weights, strict=True):
        delattr(module, name)
        module.add_module(projection, holder := QuantizedParameter())
        holder._hold(weight, dtype)


def make_plain_experts(module: Any) -> None:
    """The reverse, with the values that quantizing left."""
    module.__class__, requires_grad = vars(module).pop("_estoc_original")
    del module._estoc_activation
    for name, projection, is_trained in zip(weight_names(module), PROJECTIONS, requires_grad, strict=True):
        weight = module._modules.pop(projection)._dequantized()
        module.register_parameter(
            name, nn.Parameter((weight if module.is_transposed else weight.mT).contiguous(), is_trained)
        )


QuantizedExperts.__module__ = "estoc.torch"  # pickled models name it
