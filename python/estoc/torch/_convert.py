"""Moves a model's layers to estoc by changing their classes, which keeps their parameters, buffers and hooks."""

import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from estoc._errors import ArgumentError, DTypeError
from estoc.torch._experts import activation_in, deselect, is_experts, select
from estoc.torch._fp8_linear import Fp8Linear, make_unquantized
from estoc.torch._layers import CONVERTED, Converted
from estoc.torch._library import FLOAT_TYPES
from estoc.torch._math import Math, check_math
from estoc.torch._messages import first_names
from estoc.torch._quantize_layers import layers_to_quantize, quantize_layers
from estoc.torch._quantized_experts import QuantizedExperts, make_plain_experts
from estoc.torch._quantized_linear import QuantizedLinear, make_plain
from estoc.torch._quantized_parameter import QuantizedParameter
from estoc.torch._sharding import DISTRIBUTED_TYPES

ModelT = TypeVar("ModelT", bound=nn.Module)
_originals: dict[type, type] = {ours: original for original, ours in CONVERTED.items()}  # of the converted classes
_OTHER_PRODUCTS = nn.modules.conv._ConvNd | nn.Bilinear | nn.RNNBase | nn.RNNCellBase
_NO_PRODUCTS = (
    QuantizedParameter | nn.Embedding | nn.EmbeddingBag | nn.LayerNorm | nn.RMSNorm | parametrize.ParametrizationList
)
_NOT_MULTIPLIED = re.compile("bias|embed|pos|token|table")


class ConversionWarning(UserWarning):
    """`convert` left layers alone. `left_alone` lists them."""


def convert(
    model: ModelT,
    *,
    math: Math | None = None,
    quantize: str | None = None,
    group_size: int | None = None,
    zero_point: bool = False,
) -> ModelT:
    """Makes the model's nn.Linear layers, convolutions and experts run on estoc, in place, and returns it.

    Parameters, hooks and checkpoint keys stay as they were. The products and convolutions that it cannot take are left
    alone, and named in one ConversionWarning.

    math: "exact", "tf32" or "tf32x3" for float32. None follows PyTorch's TF32 switches at each call.
    quantize: "int4", "int8", "mxfp4", "nvfp4" or "nf4" quantizes the weights of the linear layers and the experts,
        except those that another kind of layer shares. group_size and zero_point are as in `estoc.quantize`.
        "fp8" multiplies the linear layers in e4m3, with scales for each row, or with a group_size of 128 for blocks.
        A layer in training mode keeps its weight as it is; one that is frozen or in evaluation mode stores it in FP8.
    """
    check_math(math)
    if quantize is None and (group_size is not None or zero_point):
        raise ArgumentError("group_size or zero_point is given, but quantize is not; name a format")
    refused: dict[str, list[str]] = {}
    taken = {}
    for name, layer, reason in _layers(model):
        if reason is None:
            taken[name] = layer
        else:
            refused.setdefault(reason, []).append(name or "the model itself")
    options = {"format": quantize, "group_size": group_size, "zero_point": zero_point}
    quantized = [] if quantize is None else layers_to_quantize(model, taken, options)
    if refused:  # first, so that nothing has changed if warnings are errors
        lines = (f"{first_names(names)}: {reason}" for reason, names in refused.items())
        heading = "these layers stay with PyTorch, unless estoc.torch.enable() is called:"
        warnings.warn("\n  ".join((heading, *lines)), ConversionWarning, stacklevel=2)
    if quantized:
        quantize_layers(model, quantized, options)
    for layer in taken.values():
        if is_experts(layer):
            select(layer)
        elif not isinstance(layer, Converted | QuantizedExperts):
            _set_class(layer, _converted_class(parametrize.type_before_parametrizations(layer)))
        layer._estoc_math = math
    return model


def restore(model: ModelT) -> ModelT:
    """Undoes `convert`, in place, and returns the model. Quantized weights stay rounded."""
    _check_model(model)
    for layer in list(model.modules()):
        if isinstance(layer, QuantizedLinear):
            make_plain(layer)
        if isinstance(layer, Fp8Linear):
            make_unquantized(layer)
        if isinstance(layer, QuantizedExperts):
            make_plain_experts(layer)
        deselect(layer)
        if original := _originals.get(parametrize.type_before_parametrizations(layer)):
            _set_class(layer, original)
        layer.__dict__.pop("_estoc_math", None)
    return model


def left_alone(model: nn.Module) -> dict[str, str]:
    """The names of the modules whose products or convolutions `convert` does not take, each with the reason."""
    return {name: reason for name, _, reason in _layers(model) if reason is not None}


def _check_model(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise DTypeError(f"model is a {type(model).__name__}, but must be a torch.nn.Module")


def _layers(model: Any) -> Iterator[tuple[str, nn.Module, str | None]]:
    _check_model(model)
    never_called = {module.out_proj for module in model.modules() if _is_pytorchs_attention(module)}
    for name, layer in model.named_modules():
        if layer in never_called:
            yield name, layer, "nn.MultiheadAttention does all its products itself, and never calls it"
        elif isinstance(layer, tuple(CONVERTED)):
            yield name, layer, None if isinstance(layer, Converted) else _refusal(layer)
        elif isinstance(layer, QuantizedExperts) or is_experts(layer):
            yield name, layer, _refusal_of_experts(layer) if is_experts(layer) else None
        elif _multiplies_by_itself(layer):
            kind = parametrize.type_before_parametrizations(layer).__name__
            yield name, layer, f"{kind} is neither an nn.Linear nor one of nn's convolutions"


def _multiplies_by_itself(module: nn.Module) -> bool:
    """Any module may call a product, so this goes by its class, or by its holding a matrix of weights."""
    if isinstance(module, _OTHER_PRODUCTS):
        return True
    if isinstance(module, _NO_PRODUCTS) or _is_pytorchs_attention(module):  # attention is listed by its out_proj
        return False
    return any(
        not nn.parameter.is_lazy(weight)
        and weight.dim() >= 2
        and weight.shape[0] > 1
        and weight.shape[1:].numel() > 1
        and not _NOT_MULTIPLIED.search(name)
        for name, weight in module.named_parameters(recurse=False)
    )


def _is_pytorchs_attention(module: nn.Module) -> bool:
    return isinstance(module, nn.MultiheadAttention) and type(module).forward is nn.MultiheadAttention.forward


def _base_of(layer_class: type) -> type:
    return next(base for base in CONVERTED if issubclass(layer_class, base))


def _refusal(layer: nn.Module) -> str | None:
    base = _base_of(type(layer))
    for method in ("forward", "_conv_forward"):
        if hasattr(base, method) and method in vars(layer):
            return f"its {method} has been replaced"
        if hasattr(base, method) and getattr(type(layer), method) is not getattr(base, method):
            return f"{parametrize.type_before_parametrizations(layer).__name__} has a {method} of its own"
    if isinstance(layer, nn.modules.lazy.LazyModuleMixin):
        return "it is lazy; run the model once, and convert it again"
    # Reading a parametrized weight would compute it, which can change the parametrization's state.
    weights = [*layer.parameters(), *([] if parametrize.is_parametrized(layer, "weight") else [layer.weight])]
    return next(filter(None, map(_refusal_of_weight, weights)), None)


def _refusal_of_experts(module: nn.Module) -> str | None:
    if reason := next(filter(None, map(_refusal_of_weight, module.parameters())), None):
        return reason
    return (
        None
        if activation_in(module)
        else f"{type(module).__name__} has an activation or a norm that no epilogue can apply"
    )


def _refusal_of_weight(weight: Tensor) -> str | None:
    if type(weight) not in (Tensor, nn.Parameter, *DISTRIBUTED_TYPES):
        return f"it has weights of the class {type(weight).__name__}"
    if weight.dtype not in FLOAT_TYPES:
        return f"it has weights of {weight.dtype}"
    if weight.layout != torch.strided:
        return f"it has weights in the layout {weight.layout}"
    if weight.device.type not in ("cpu", "cuda", "meta") or (weight.is_cuda and torch.version.hip):
        return f"it has weights on {weight.device}, which is neither the CPU nor an NVIDIA GPU"
    return None


def _set_class(layer: nn.Module, new: type) -> None:
    # PyTorch keeps a layer's parametrizations in a class of their own, whose first base it restores on their removal.
    is_parametrized = parametrize.is_parametrized(layer)
    layer.__class__ = type(type(layer).__name__, (new,), dict(vars(type(layer)))) if is_parametrized else new


@cache
def _converted_class(original: type) -> type:
    ours = CONVERTED[_base_of(original)]
    if original in CONVERTED:
        return ours

    def reduce(layer: nn.Module, protocol: int) -> tuple[Any, ...]:
        return new_layer, (original,), layer.__getstate__()  # pickle cannot find this class by its name

    converted = type(original.__name__, (original, ours), {"__reduce_ex__": reduce, "__module__": original.__module__})
    _originals[converted] = original
    return converted


def new_layer(original: type) -> Any:
    """Pickled models name this function, so it must stay where it is."""
    converted: Any = _converted_class(original)
    return converted.__new__(converted)
