"""A folder of safetensors files with a quantized model, and what its configs say of each layer."""

import importlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch import Tensor

from estoc._errors import ArgumentError, DTypeError
from estoc._quantized.checkpoints import Kind, Parts, read_parts

_SEPARATE_CONFIGS = ("quantize_config.json", "quantization_config.json", "quant_config.json", "hf_quant_config.json")
_KINDS: dict[str, Kind] = {
    "gptq": "gptq",
    "awq": "awq",
    "compressed-tensors": "compressed-tensors",
    "fp8": "fp8",
    "mxfp4": "mxfp4",
    "bitsandbytes": "nf4",
}
_AUTO_ROUND_KINDS: dict[str, Kind] = {
    "auto_round": "gptq_v2",
    "auto_round:gptqmodel": "gptq_v2",
    "auto_round:auto_gptq": "gptq",
    "auto_round:auto_awq": "awq",
}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ArgumentError(f"{path} cannot be read: {error}") from None


class Tensors(Mapping[str, Tensor]):
    """Those of all the shards. Each is read when it is asked for."""

    def __init__(self, folder: Path, files: ExitStack, rename: Callable[[str], str]) -> None:
        safetensors = importlib.import_module("safetensors")
        index = folder / "model.safetensors.index.json"
        if (folder / "model.safetensors").exists() or not index.exists():
            paths = [*folder.glob("model.safetensors")] or sorted(folder.glob("*.safetensors"))
        else:
            paths = [folder / name for name in sorted(set(_read_json(index).get("weight_map", {}).values()))]
        if not paths:
            raise ArgumentError(f"{folder} has no .safetensors file; save the model in that format")
        self._files: dict[str, Any] = {}
        for path in paths:
            try:
                file = files.enter_context(safetensors.safe_open(path, "pt"))
            except (OSError, safetensors.SafetensorError) as error:
                raise ArgumentError(f"{path} cannot be read: {error}") from None
            self._files |= {rename(name): (file, name) for name in file.keys()}  # noqa: SIM118 (it is no dict)

    def __getitem__(self, name: str) -> Tensor:
        file, stored_name = self._files[name]
        return file.get_tensor(stored_name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __contains__(self, name: object) -> bool:
        return name in self._files


class Scheme:
    """The folder's quantization config, which older tools keep in a file of its own."""

    def __init__(self, folder: Path) -> None:
        whole = _read_json(folder / "config.json")
        separate = (_read_json(folder / name) for name in _SEPARATE_CONFIGS if (folder / name).exists())
        own = whole.get("quantization_config") or whole.get("text_config", {}).get("quantization_config")
        self._config: dict[str, Any] = own or next(separate, {})
        self._config = self._config | self._config.get("quantization", {})  # ModelOpt's
        if self._config.get("transform_config"):
            raise ArgumentError(f"{folder} rotates its activations (transform_config), which is not supported")

    def _kind(self, names: Mapping[str, Any]) -> Kind:
        """Of a layer with these tensors."""
        config = self._config
        method = str(config.get("quant_method", "")).lower()
        stored = config.get("checkpoint_format") or config.get("format")
        if method.startswith("modelopt") or "quant_algo" in config:
            return "nvfp4" if "weight_scale_2" in names else "fp8"
        if method == "auto-round" and config.get("packing_format") in _AUTO_ROUND_KINDS:
            return _AUTO_ROUND_KINDS[config["packing_format"]]
        if not method and {"bits", "w_bit"} & config.keys():
            method = "gptq" if "bits" in config else "awq"
        if method == "gptq" and stored not in (None, "gptq"):
            if stored == "gptq_v2":
                return "gptq_v2"
            method = f"gptq, stored as {stored}"
        if method not in _KINDS:
            raise ArgumentError(
                f"the checkpoint's quant_method is {method or 'missing'}, but must be one of {', '.join(_KINDS)}, "
                "modelopt or auto-round"
            )
        return _KINDS[method]

    def parts_of(self, layer: str, tensors: Mapping[str, Tensor]) -> Parts:
        kind, errors = self._kind(tensors), []
        for config in self._layer_configs():
            try:
                return read_parts(kind, tensors, config)[0]
            except (ArgumentError, DTypeError) as error:
                errors.append(error)
        raise type(errors[0])(f"{layer}: {errors[0]}")

    def _layer_configs(self) -> list[dict[str, Any]]:
        """Those that a layer may have. Some layers can have other bits or groups, which their shapes tell."""
        config = self._config
        groups = [group.get("weights") or {} for group in config.get("config_groups", {}).values()]
        has_exceptions = config.get("dynamic") or config.get("extra_config") or "quant_algo" in config
        shared = {name: config[name] for name in ("version",) if name in config}
        return [*(groups or [config]), *([shared] if has_exceptions else [])]
