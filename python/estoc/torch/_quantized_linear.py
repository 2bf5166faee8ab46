"""A linear layer whose weight is quantized."""

from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled
from torch.nn import functional

from estoc._calls.call import Call
from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._calls.fusion import Fusion
from estoc._errors import ArgumentError
from estoc._quantized.quantization import FORMATS, SCALE_TYPES, Quantization, library_quantization
from estoc._quantized.weight import QuantizedWeight
from estoc.torch._autocast import autocast
from estoc.torch._functions import linear
from estoc.torch._layers import Converted
from estoc.torch._library import CALLS
from estoc.torch._recorded_call import record

STATE_VERSION = 1  # of the state_dict; docs/quantization.md describes it
_KERNEL_TYPES = (torch.float16, torch.bfloat16)


def stored_weight(name: str, data: Any, numbers: Any) -> QuantizedWeight:
    """From the entries `weight` and `quantization` of the layer with this prefix."""
    if numbers is None or data is None:
        raise ArgumentError(f"a quantized layer needs both {name}weight and {name}quantization, but has only one")
    version, *fields = numbers.reshape(-1).tolist() or [None]
    if version != STATE_VERSION:
        raise ArgumentError(
            f"{name}quantization is of version {version}, but this release reads version {STATE_VERSION}; upgrade estoc"
        )
    try:
        quantization = Quantization(*fields)
        if not (0 <= quantization.format < len(FORMATS) and 0 <= quantization.scale_type < len(SCALE_TYPES)):
            raise ArgumentError("it has an unknown format")
        size = library_quantization(quantization).bytes()
    except (TypeError, ArgumentError):
        raise ArgumentError(f"{name}quantization is {fields}, which describes no weight; check the file") from None
    if data.dtype != torch.uint8 or data.shape != (size,):
        raise ArgumentError(
            f"{name}weight is {data.dtype} {tuple(data.shape)}, but {name}quantization makes it {size} bytes of uint8"
        )
    return QuantizedWeight(data, quantization)


class QuantizedLinear(Converted, nn.Linear):  # type: ignore[misc]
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

    def _hold(self, weight: QuantizedWeight, dtype: torch.dtype) -> None:
        self.quantization = weight.quantization
        data = torch.as_tensor(weight.data)
        self.weight = data if isinstance(data, nn.Parameter) else nn.Parameter(data, requires_grad=False)
        # It has no elements, and only follows the model's changes of type.
        self.register_buffer("_float_type", torch.empty(0, dtype=dtype, device=data.device), persistent=False)

    @property
    def quantized_weight(self) -> QuantizedWeight:
        return QuantizedWeight(self.weight, self.quantization)

    def forward(self, input: Tensor) -> Tensor:
        x = autocast(input, may_cache=False) if _is_any_autocast_enabled() else input
        if not is_traced():  # decoding is host-bound
            quantization = library_quantization(self.quantization)
            result = CALLS.fast_quantized_product(x, self.weight, quantization, self.bias, torch.is_grad_enabled())
            if result is not None:
                return result
        if isinstance(x, torch.fx.Proxy) or (x.dtype in _KERNEL_TYPES and not x.is_nested):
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

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + "quantization"] = torch.tensor([STATE_VERSION, *self.quantization], device="cpu")

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, metadata: Any, *rest: Any) -> None:
        """The stored weight may have another format than this one."""
        _, missing, _, errors = rest
        data, numbers = state.get(prefix + "weight"), state.pop(prefix + "quantization", None)
        if data is numbers is None:
            missing.append(prefix + "quantization")
            return super()._load_from_state_dict(state, prefix, metadata, *rest)  # type: ignore[no-any-return]
        try:
            weight = stored_weight(prefix, data, numbers)
            if weight.shape != (self.in_features, self.out_features):
                raise ArgumentError(
                    f"{prefix}weight is {weight.shape}, but the layer needs {(self.in_features, self.out_features)}"
                )
        except ArgumentError as error:
            return errors.append(str(error))  # type: ignore[no-any-return]
        if self.weight.shape != weight.data.shape:
            self.weight = nn.Parameter(self.weight.new_empty(weight.data.shape), requires_grad=False)
        if metadata.get("assign_to_params_buffers") and weight.data.data_ptr() % 16 != 0:
            state[prefix + "weight"] = weight.data.clone()  # a safetensors file does not align bytes
        self.quantization = weight.quantization
        return super()._load_from_state_dict(state, prefix, metadata, *rest)  # type: ignore[no-any-return]


def make_quantized(layer: nn.Module, weight: QuantizedWeight) -> None:
    """Changes the class of an nn.Linear, which keeps its bias and its hooks."""
    dtype, layer._estoc_original = layer.weight.dtype, (type(layer), layer.weight.requires_grad)
    layer.__class__ = QuantizedLinear
    layer._hold(weight, dtype)


def make_plain(layer: QuantizedLinear) -> None:
    """The reverse, with the values that quantizing left."""
    dtype = layer._float_type.dtype
    weight = layer.quantized_weight.dequantize(dtype if dtype in _KERNEL_TYPES else torch.float32).mT.to(dtype)
    original, requires_grad = layer.__dict__.pop("_estoc_original", (nn.Linear, True))
    layer.__class__ = original
    del layer.quantization, layer._float_type
    layer.weight = nn.Parameter(weight, requires_grad)


QuantizedLinear.__module__ = "estoc.torch"  # pickled models name it
