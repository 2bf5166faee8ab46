"""A linear layer whose weight is quantized."""

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled
from torch.nn import functional

from estoc._calls.call import Call
from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._calls.fusion import Fusion
from estoc._errors import ArgumentError
from estoc._quantized.quantization import library_quantization
from estoc._quantized.weight import QuantizedWeight
from estoc.torch._autocast import autocast
from estoc.torch._functions import linear
from estoc.torch._layers import Converted
from estoc.torch._library import CALLS
from estoc.torch._quantized_parameter import KERNEL_TYPES, QuantizedParameter
from estoc.torch._recorded_call import record


class QuantizedLinear(Converted, QuantizedParameter, nn.Linear):  # type: ignore[misc]
    """What `convert(quantize=...)` and `load_quantized` make of an nn.Linear. `weight` holds the packed bytes.

    The weight is frozen, but gradients reach the input and the bias.
    """

    def __init__(self, weight: QuantizedWeight, bias: Tensor | None = None, dtype: torch.dtype | None = None) -> None:
        """weight: (K, N), which is the transpose of an nn.Linear's. dtype: the one that `restore` gives it."""
        if not isinstance(weight, QuantizedWeight) or len(weight.shape) != 2:
            raise ArgumentError(f"weight is {weight!r}, but must be a QuantizedWeight of one matrix")
        nn.Module.__init__(self)
        self.in_features, self.out_features = weight.shape
        self.bias: Tensor | None
        self.register_parameter("bias", bias if bias is None or isinstance(bias, nn.Parameter) else nn.Parameter(bias))
        self._hold(weight, dtype or (torch.get_default_dtype() if bias is None else bias.dtype))

    def forward(self, input: Tensor) -> Tensor:
        x = autocast(input, may_cache=False) if _is_any_autocast_enabled() else input
        if not is_traced():  # decoding is host-bound
            quantization = library_quantization(self.quantization)
            result = CALLS.fast_quantized_product(x, self.weight, quantization, self.bias, torch.is_grad_enabled())
            if result is not None:
                return result
        if isinstance(x, torch.fx.Proxy) or (x.dtype in KERNEL_TYPES and not x.is_nested):
            return record(Call(x, self.quantized_weight, fusion=Fusion(self.bias)))
        if not x.is_floating_point():
            raise ArgumentError(f"the input of a quantized layer is {x.dtype}, but must be floating-point")
        # The kernels would round the input to 16 bits.
        weight = self.quantized_weight.dequantize().mT.to(x.dtype)
        bias = None if self.bias is None else self.bias.to(x.dtype)
        return functional.linear(x, weight, bias) if x.is_nested else linear(x, weight, bias, math=self._estoc_math)

    def reset_parameters(self) -> None:
        raise ArgumentError("a quantized layer cannot be initialized anew; restore the model first")

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self.quantized_weight.format}"


def make_quantized(layer: nn.Module, weight: QuantizedWeight) -> None:
    """Changes the class of an nn.Linear, which keeps its bias and its hooks."""
    dtype, layer._estoc_original = layer.weight.dtype, (type(layer), layer.weight.requires_grad)
    layer.__class__ = QuantizedLinear
    layer._hold(weight, dtype)


def make_plain(layer: QuantizedLinear) -> None:
    """The reverse, with the values that quantizing left."""
    weight = layer._dequantized().mT
    original, requires_grad = layer.__dict__.pop("_estoc_original", (nn.Linear, True))
    layer.__class__ = original
    del layer.quantization, layer._float_type
    layer.weight = nn.Parameter(weight, requires_grad)


QuantizedLinear.__module__ = "estoc.torch"  # pickled models name it
