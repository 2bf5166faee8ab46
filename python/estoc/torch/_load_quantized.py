"""Loads a quantized checkpoint into a model of transformers."""

import importlib
import os
import re
from collections.abc import Callable, Container, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from estoc._calls.frameworks.torch_tensors import TORCH_DTYPES
from estoc._errors import ArgumentError, DTypeError
from estoc._progress import progress_bar
from estoc._quantized.checkpoints import packed_parts
from estoc._quantized.quantization import Quantization
from estoc._quantized.weight import QuantizedWeight
from estoc._types import library_type
from estoc.torch._checkpoint_folder import Scheme, Tensors
from estoc.torch._experts import activation_in, is_experts, select, weight_names
from estoc.torch._load_experts import StoredExperts
from estoc.torch._messages import first_names
from estoc.torch._quantized_experts import make_quantized_experts
from estoc.torch._quantized_linear import make_plain, make_quantized
from estoc.torch._quantized_parameter import stored_weight
from estoc.torch._weight_readers import layers_read_by_parents

_OF_WEIGHT = re.compile(
    r"qweight|qzeros|scales?|g_idx|quantization|weight\.[\w.]+|"
    r"weight_(packed|shape|scale|scale_inv|scale_2|global_scale|zero_point|g_idx)"
)
# Activations and the key-value cache keep their 16 bits, and rotary embeddings are computed anew.
_UNUSED = re.compile(r".*\.((input|output|[qkv]|kv)_(global_)?(scale|zero_point)|rotary_emb\.inv_freq)")
_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only")


def _folder_of(folder_or_name: str | os.PathLike[str], hub_options: Mapping[str, Any]) -> Path:
    if (folder := Path(folder_or_name).expanduser()).is_dir():
        return folder
    if not isinstance(folder_or_name, str) or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", folder_or_name):
        raise ArgumentError(f"{folder_or_name} is neither a folder nor the name of a model on the Hugging Face Hub")
    download = importlib.import_module("huggingface_hub").snapshot_download
    return Path(download(folder_or_name, allow_patterns=["*.json", "*.safetensors", "*.py"], **hub_options))


def _without_memory(module: nn.Module, name: str, parameter: nn.Parameter) -> nn.Parameter | None:
    """Buffers are left alone, since the checkpoint lacks those that a model computes."""
    return None if parameter.is_meta else nn.Parameter(parameter.to("meta"), parameter.requires_grad)


def _empty_model(folder: Path, dtype: Any, options: dict[str, Any]) -> Any:
    transformers = importlib.import_module("transformers")
    trust = options.pop("trust_remote_code", False)
    config, unknown = transformers.AutoConfig.from_pretrained(
        folder, return_unused_kwargs=True, trust_remote_code=trust, **options
    )
    if unknown := sorted(options.keys() & unknown.keys()):
        raise ArgumentError(
            f"{first_names(unknown)} is neither an option of load_quantized nor a field of the model's config"
        )
    vars(config).pop("quantization_config", None)  # or other packages would look for their own layers
    if dtype in (None, "auto"):
        dtype = torch.float16 if config.dtype == torch.float16 else torch.bfloat16
    dtype = TORCH_DTYPES[library_type("dtype", dtype)]
    if dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise DTypeError(f"dtype is {dtype}, but must be float16, bfloat16, float32 or float64")
    named = getattr(transformers, (config.architectures or [""])[0], None)
    with register_module_parameter_registration_hook(_without_memory):
        if named is not None:
            model = named._from_config(config, dtype=dtype)
        else:
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, trust_remote_code=trust)
    if model.can_generate() and (folder / "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model


def _split(name: str, linear: Container[str]) -> tuple[str, str] | None:
    """If it is a tensor of a quantized weight: its layer, and its name within that."""
    parts = ((name[: dot.start()], name[dot.end() :]) for dot in re.finditer(r"\.", name))
    return next(((layer, own) for layer, own in parts if layer in linear and _OF_WEIGHT.fullmatch(own)), None)


def _renamer(model: Any, linear: Container[str]) -> Callable[[str], str]:
    """From a checkpoint's names to the model's. Many models keep an older release's names in their files."""
    renaming = importlib.import_module("transformers.core_model_loading").WeightRenaming
    changes = importlib.import_module("transformers.conversion_mapping").get_model_conversion_mapping(model)
    state = model.state_dict()

    def rename(stored: str) -> str:
        name = stored
        for change in changes:
            name = change.rename_source_key(name)[0] if isinstance(change, renaming) else name
        choices = name, f"{model.base_model_prefix}.{name}", stored
        return next((choice for choice in choices if choice in state or _split(choice, linear)), name)

    return rename


def _quantized_layers(tensors: Tensors, linear: Container[str]) -> dict[str, list[str]]:
    """The names of each one's tensors, apart from its bias."""
    layers: dict[str, list[str]] = {}
    for layer, own in filter(None, (_split(name, linear) for name in tensors)):
        layers.setdefault(layer, ["weight"] * (f"{layer}.weight" in tensors)).append(own)
    return layers


def _weight_of(layer: str, own: Mapping[str, Tensor], scheme: Scheme) -> QuantizedWeight:
    if "quantization" in own:
        stored = stored_weight(layer + ".", own.get("weight"), own["quantization"])
        return QuantizedWeight(stored.data.clone(), stored.quantization)  # a safetensors file does not align bytes
    quantization, data = packed_parts(scheme.parts_of(layer, own))
    return QuantizedWeight(torch.from_numpy(data), Quantization.of_library(quantization))


def _sources(
    model: nn.Module, tensors: Tensors, layers: Mapping[str, list[str]], experts: Mapping[str, StoredExperts]
) -> dict[str, str]:
    """The checkpoint's name for each of the model's other tensors. Raises unless each side has what the other needs."""
    state = model.state_dict(keep_vars=True)
    for layer in layers:
        del state[f"{layer}.weight"]
    for owner, stored in experts.items():
        stored.check()
        for own in weight_names(model.get_submodule(owner)):
            del state[f"{owner}.{own}"]
            if stored.has_biases:
                del state[f"{owner}.{own}_bias"]
    stored_as = {id(tensor): name for name, tensor in state.items() if name in tensors}  # tied weights are stored once
    sources = {name: name if name in tensors else stored_as.get(id(tensor), "") for name, tensor in state.items()}
    used = {*sources.values(), *(f"{layer}.{own}" for layer, names in layers.items() for own in (*names, "bias"))}
    used = used.union(*(stored.names for stored in experts.values()))
    if unused := [name for name in tensors if name not in used and not _UNUSED.fullmatch(name)]:
        raise ArgumentError(
            f"the checkpoint has {first_names(unused)}, for which {type(model).__name__} has no place; "
            "only experts, and layers with the forward of nn.Linear, can be quantized"
        )
    if missing := [name for name, source in sources.items() if not source]:
        raise ArgumentError(f"the checkpoint lacks {first_names(missing)}; check that all its shards are there")
    return sources


def _load_plain(model: nn.Module, name: str, stored: Tensor, device: torch.device) -> Tensor:
    owner, _, own = name.rpartition(".")
    empty = getattr(model.get_submodule(owner), own)
    if (
        stored.shape != empty.shape
        or stored.is_floating_point() != empty.is_floating_point()
        or (stored.itemsize == 1 < empty.itemsize)
    ):
        raise ArgumentError(
            f"{name} is {stored.dtype} {tuple(stored.shape)}, but the model needs {empty.dtype} {tuple(empty.shape)}; "
            "if it is quantized, its scales are missing"
        )
    loaded = stored.to(device, empty.dtype, copy=True)
    return nn.Parameter(loaded, empty.requires_grad) if isinstance(empty, nn.Parameter) else loaded


def _load_layer(layer: nn.Linear, name: str, weight: QuantizedWeight, bias: Tensor | None) -> None:
    if weight.shape != (layer.in_features, layer.out_features):
        needed = layer.in_features, layer.out_features
        raise ArgumentError(f"{name} holds a weight of {weight.shape}, but the model's config makes it {needed}")
    if layer.bias is None and bias is not None and bias.any():  # GPTQ's tools store zeros for a layer that has none
        layer.bias = nn.Parameter(bias.to(weight.device, layer.weight.dtype, copy=True))
    make_quantized(layer, weight)


def _load_experts(model: nn.Module, name: str, stored: StoredExperts, scheme: Scheme, device: torch.device) -> None:
    module = model.get_submodule(name)
    for side, own in enumerate(weight_names(module) if stored.has_biases else ()):
        setattr(module, f"{own}_bias", _load_plain(model, f"{name}.{own}_bias", stored.joined(side, "bias"), device))
    if not stored.is_quantized:
        for side, own in enumerate(weight_names(module)):
            setattr(module, own, _load_plain(model, f"{name}.{own}", stored.plain(side), device))
        return select(module)
    if activation_in(module) is None:
        raise ArgumentError(f"{name} is quantized, but has an activation or a norm that no epilogue can apply")
    return make_quantized_experts(module, [stored.quantized(side, scheme).to(device) for side in (0, 1)])


def load_quantized(
    folder_or_name: str | os.PathLike[str], *, device: Any = None, dtype: Any = None, **options: Any
) -> Any:
    """A model of transformers, ready to generate, whose quantized layers are QuantizedLinear or QuantizedExperts.

    The checkpoint is in safetensors files, and in a format that `QuantizedWeight.from_checkpoint` reads, or was saved
    from such a model. One layer is repacked at a time. Only a weight that the model reads itself is expanded.

    device: default "cuda" if there is a GPU, else "cpu".
    dtype: of the activations and the other weights. Default: float16 if the checkpoint says so, else bfloat16.
    options: the hub's revision, token, cache_dir and local_files_only; trust_remote_code; and fields of the model's
        config, such as attn_implementation.
    """
    folder = _folder_of(folder_or_name, {name: options.pop(name) for name in _HUB_OPTIONS if name in options})
    place = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if device is None else device)
    scheme = Scheme(folder)
    with ExitStack() as files, progress_bar() as progress:
        model = _empty_model(folder, dtype, options)
        linear = {name for name, module in model.named_modules() if type(module).forward is nn.Linear.forward}
        tensors = Tensors(folder, files, _renamer(model, linear))
        layers = _quantized_layers(tensors, linear)
        experts = {name: StoredExperts(name, each, tensors) for name, each in model.named_modules() if is_experts(each)}
        sources = _sources(model, tensors, layers, experts)
        if not layers and not any(stored.is_quantized for stored in experts.values()):
            raise ArgumentError(
                f"{folder_or_name} has no quantized layer; load it with transformers, and pass quantize to convert"
            )
        task = progress.add_task("Loading", total=len(layers) + len(experts) + len(sources))
        for name, stored in experts.items():
            _load_experts(model, name, stored, scheme, place)
            progress.advance(task)
        read = layers_read_by_parents(model)
        for name, own in layers.items():
            weight = _weight_of(name, {each: tensors[f"{name}.{each}"] for each in own}, scheme)
            _load_layer(layer := model.get_submodule(name), name, weight.to(place), tensors.get(f"{name}.bias"))
            if layer in read:
                make_plain(layer)
            progress.advance(task)
        loaded: dict[str, Tensor] = {}
        for name, source in sources.items():
            if source not in loaded:
                loaded[source] = _load_plain(model, name, tensors[source], place)
            owner, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(owner), attribute, loaded[source])
            progress.advance(task)
    return model.to(place).eval()
