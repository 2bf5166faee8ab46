"""Reads the experts of a model of transformers from a checkpoint, which may keep each expert as layers of its own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from estoc._errors import ArgumentError
from estoc._quantized.checkpoints import joined_parts, packed_parts
from estoc._quantized.quantization import Quantization
from estoc._quantized.weight import QuantizedWeight
from estoc.torch._checkpoint_folder import Scheme
from estoc.torch._experts import weight_names, weights_of
from estoc.torch._quantized_experts import PROJECTIONS
from estoc.torch._quantized_parameter import stored_weight

_LAYER_NAMES = {"gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}  # most models', and Mixtral's
_OF_ACTIVATIONS = re.compile(r"(input|output|activation)_(global_)?(scale|zero_point)")


class StoredExperts:
    """The tensors of one module. Each projection has layers for each expert, or one layer for them all."""

    def __init__(self, name: str, module: Any, tensors: Mapping[str, Tensor]) -> None:
        self._name, self._module, self._tensors = name, module, tensors
        self._layers: dict[str, dict[str, str]] = {}  # the checkpoint's name of each tensor, by its own
        pattern = re.compile(rf"{re.escape(name)}\.(\d+\.\w+|w_in|w_out|(?:gate_up|up|down)_proj)(?:[._](.+))?")
        for found in filter(None, map(pattern.fullmatch, tensors)):
            layer, own = found[1], found[2] or "weight"
            own = f"weight_{own}" if own == "scale_inv" else own
            if layer[0].isdigit() or own != "bias":  # a stacked bias is loaded as it is
                self._layers.setdefault(layer, {})[own] = found[0]

    @property
    def names(self) -> set[str]:
        return {stored for layer in self._layers.values() for stored in layer.values()}

    def _layers_of(self, side: int) -> list[list[str]]:
        """For each expert, or once for all, those whose columns lie side by side."""
        name = weight_names(self._module)[side]
        if stacked := [each for each in (PROJECTIONS[side], name) if each in self._layers]:
            return [stacked[:1]]
        parts: tuple[str, ...] = ("gate_proj", "up_proj") if name == "gate_up_proj" else (name,)
        if f"0.{parts[0]}" not in self._layers and "0.w2" in self._layers:
            parts = tuple(_LAYER_NAMES[part] for part in parts)
        layers = [[f"{expert}.{part}" for part in parts] for expert in range(len(getattr(self._module, name)))]
        if missing := [layer for each in layers for layer in each if layer not in self._layers]:
            raise ArgumentError(f"the checkpoint lacks {self._name}.{missing[0]}; check that all its shards are there")
        return layers

    def _read(self, layer: str) -> dict[str, Tensor]:
        """The tensors of its weight."""
        return {
            name: self._tensors[stored]
            for name, stored in self._layers[layer].items()
            if name != "bias" and not _OF_ACTIVATIONS.fullmatch(name)
        }

    @property
    def has_biases(self) -> bool:
        """Whether the module's biases are stored with each expert's layers."""
        return self._module.has_bias and all("bias" in layer for layer in self._layers.values())

    def joined(self, side: int, name: str) -> Tensor:
        """The weights or the biases of each expert's layers, as (E, columns, ...)."""
        layers, axis = self._layers_of(side), 0 if self._module.is_concatenated else 1
        stored = [[self._tensors[self._layers[layer][name]] for layer in each] for each in layers]
        return torch.stack([torch.stack(each, axis).flatten(0, 1) for each in stored])

    def check(self) -> None:
        used = {layer for side in (0, 1) for each in self._layers_of(side) for layer in each}
        if unused := sorted(self._layers.keys() - used):
            raise ArgumentError(f"the checkpoint has {self._name}.{unused[0]}, for which the model has no place")
        for layer, own in self._layers.items():
            if "bias" in own and not self.has_biases and self._tensors[own["bias"]].any():  # GPTQ's tools store zeros
                raise ArgumentError(f"{self._name}.{layer} has a bias, for which the model has no place")

    @property
    def is_quantized(self) -> bool:
        return any(layer.keys() - {"weight", "bias"} for layer in self._layers.values())

    def plain(self, side: int) -> Tensor:
        """As the module holds it."""
        layers = self._layers_of(side)
        if not layers[0][0][0].isdigit():
            return self._read(layers[0][0])["weight"]
        stacked = self.joined(side, "weight")
        return stacked.mT.contiguous() if self._module.is_transposed else stacked

    def quantized(self, side: int, scheme: Scheme) -> QuantizedWeight:
        layers = self._layers_of(side)
        if layers[0][0] in PROJECTIONS:
            own = self._read(layers[0][0])
            weight = stored_weight(f"{self._name}.{layers[0][0]}.", own.get("weight"), own.get("quantization"))
            weight = QuantizedWeight(weight.data.clone(), weight.quantization)  # safetensors does not align bytes
        else:
            weight = self._packed(layers, scheme)
        if weight.shape != (needed := tuple(weights_of(self._module)[side].shape)):
            raise ArgumentError(
                f"{self._name} holds a weight of {weight.shape}, but the model's config makes it {needed}"
            )
        return weight

    def _packed(self, layers: Sequence[Sequence[str]], scheme: Scheme) -> QuantizedWeight:
        parts = [[scheme.parts_of(f"{self._name}.{layer}", self._read(layer)) for layer in each] for each in layers]
        is_stacked, interleaved = not layers[0][0][0].isdigit(), not self._module.is_concatenated
        quantization, data = packed_parts(parts[0][0] if is_stacked else joined_parts(self._name, parts, interleaved))
        return QuantizedWeight(torch.from_numpy(data), Quantization.of_library(quantization))
