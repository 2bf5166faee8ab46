"""Quantizes the linear layers and the experts of a model, for `convert`."""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import nn
from torch.nn.utils import parametrize

from estoc._errors import ArgumentError
from estoc._progress import progress_bar
from estoc._quantized.weight import QuantizedWeight, quantize
from estoc.epilogue._reductions import SCALE_BLOCK
from estoc.torch._experts import is_experts, weight_names, weights_of
from estoc.torch._fp8_linear import Fp8Linear, is_for_training, make_fp8
from estoc.torch._quantized_experts import make_quantized_experts
from estoc.torch._quantized_linear import QuantizedLinear, make_quantized
from estoc.torch._weight_readers import layers_read_by_parents

_FORMATS = ("int4", "int8", "mxfp4", "nvfp4", "nf4", "fp8")


def _check_options(format: Any, group_size: Any, zero_point: Any) -> None:
    if not isinstance(format, str) or format not in _FORMATS:
        raise ArgumentError(f"quantize is {format!r}, but must be None or one of {', '.join(_FORMATS)}")
    if format != "fp8":
        quantize(torch.ones(32, 1, device="cpu"), cast(Any, format), group_size=group_size, zero_point=zero_point)
    elif zero_point:
        raise ArgumentError("zero_point is set, but fp8 has none; leave it out")
    elif group_size is not None and (type(group_size) is not int or group_size != SCALE_BLOCK):
        raise ArgumentError(f"group_size is {group_size!r}, but for fp8 must be {SCALE_BLOCK}, or None for whole rows")


def layers_to_quantize(model: nn.Module, taken: Mapping[str, nn.Module], options: Mapping[str, Any]) -> list[nn.Module]:
    """Of the layers that `convert` takes. This makes every check, so that no model is left half quantized."""
    _check_options(**options)
    is_fp8 = options["format"] == "fp8"
    kept, read = {*(getattr(model, "_keep_in_fp32_modules", None) or ())}, layers_read_by_parents(model)
    linear = {
        name: layer
        for name, layer in taken.items()
        if isinstance(layer, nn.Linear)
        and not isinstance(layer, QuantizedLinear | Fp8Linear)
        and kept.isdisjoint(name.split("."))
        and layer not in read
        and not parametrize.is_parametrized(layer)
        and type(layer._parameters.get("weight")) is nn.Parameter
    }
    # An output head that shares its weight with an embedding would only gain a copy.
    others = set(model.modules()) - set(linear.values())
    tied = {weight for module in others for weight in module.parameters(recurse=False)}
    chosen = {name: layer for name, layer in linear.items() if layer.weight not in tied}
    chosen |= {
        name: module
        for name, module in taken.items()
        if is_experts(module)
        and not is_fp8
        and all(type(module._parameters.get(each)) is nn.Parameter for each in weight_names(module))
    }
    for name, layer in chosen.items():
        if is_fp8 and is_for_training(layer):
            continue
        for weight in weights_of(layer) if is_experts(layer) else [layer.weight]:
            if weight.is_meta or not weight.isfinite().all():
                fault = "is on the meta device; load it first" if weight.is_meta else "holds NaN or an infinity"
                raise ArgumentError(f"the weight of {name or 'the model'} cannot be quantized, since it {fault}")
    return list(chosen.values())


def _leave_input(layer: nn.Module, inputs: Any) -> None:
    """An encoder layer reads its linear layers' weights by itself, unless one has a hook."""


def quantize_layers(model: nn.Module, layers: list[nn.Module], options: Mapping[str, Any]) -> None:
    sharing: dict[int, list[nn.Module]] = {}
    for layer in layers:
        sharing.setdefault(id(layer if is_experts(layer) else layer.weight), []).append(layer)
    with progress_bar() as progress:
        for first, *others in progress.track(sharing.values(), description="Quantizing"):
            if options["format"] == "fp8":
                make_fp8([first, *others], options["group_size"])
                continue
            if is_experts(first):
                make_quantized_experts(first, [quantize(weight.detach(), **options) for weight in weights_of(first)])
                continue
            weight = quantize(first.weight.detach().T, **options)
            make_quantized(first, weight)
            for layer in others:
                make_quantized(layer, QuantizedWeight(first.weight, weight.quantization))
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and {module.linear1, module.linear2} & set(layers):
            module.linear1.register_forward_pre_hook(_leave_input)
