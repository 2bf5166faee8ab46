"""A module that holds a quantized weight, and how a state_dict stores that."""

from typing import Any

import torch
from torch import Tensor, nn

from estoc._errors import ArgumentError
from estoc._quantized.quantization import FORMATS, SCALE_TYPES, Quantization, library_quantization
from estoc._quantized.weight import QuantizedWeight

STATE_VERSION = 1  # of the state_dict; docs/quantization.md describes it
KERNEL_TYPES = (torch.float16, torch.bfloat16)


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
    if data.dtype != torch.uint8 or data.dim() > 2 or data.shape[-1:] != (size,):
        raise ArgumentError(
            f"{name}weight is {data.dtype} {tuple(data.shape)}, but {name}quantization makes it {size} bytes of uint8"
        )
    return QuantizedWeight(data, quantization)


class QuantizedParameter(nn.Module):  # type: ignore[misc]
    """`weight` holds the packed bytes."""

    def _hold(self, weight: QuantizedWeight, dtype: torch.dtype) -> None:
        self.quantization = weight.quantization
        data = torch.as_tensor(weight.data)
        self.weight = data if isinstance(data, nn.Parameter) else nn.Parameter(data, requires_grad=False)
        # It has no elements, and only follows the model's changes of type.
        self.register_buffer("_float_type", torch.empty(0, dtype=dtype, device=data.device), persistent=False)

    @property
    def quantized_weight(self) -> QuantizedWeight:
        return QuantizedWeight(self.weight, self.quantization)

    def _dequantized(self) -> Tensor:
        dtype = self._float_type.dtype
        return self.quantized_weight.dequantize(dtype if dtype in KERNEL_TYPES else torch.float32).to(dtype)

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
            if weight.shape != self.quantized_weight.shape:
                raise ArgumentError(
                    f"{prefix}weight is {weight.shape}, but the layer needs {self.quantized_weight.shape}"
                )
        except ArgumentError as error:
            return errors.append(str(error))  # type: ignore[no-any-return]
        if self.weight.shape != weight.data.shape:
            self.weight = nn.Parameter(self.weight.new_empty(weight.data.shape), requires_grad=False)
        if metadata.get("assign_to_params_buffers") and weight.data.data_ptr() % 16 != 0:
            state[prefix + "weight"] = weight.data.clone()  # a safetensors file does not align bytes
        self.quantization = weight.quantization
        return super()._load_from_state_dict(state, prefix, metadata, *rest)  # type: ignore[no-any-return]


QuantizedParameter.__module__ = "estoc.torch"  # pickled models name it
