"""`moe` as the experts implementation "estoc" of transformers."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from estoc.torch._autograd import is_in_forward_mode
from estoc.torch._feed_forward import moe
from estoc.torch._feed_forward_epilogues import Activation
from estoc.torch._gate_translation import translated
from estoc.torch._layers import takes_tensors
from estoc.torch._sharding import DISTRIBUTED_TYPES

NAME = "estoc"
_MODULE = "transformers.integrations.moe"


def is_experts(module: nn.Module) -> bool:
    """Whether it has transformers' decorator use_experts_implementation, and its weights."""
    has_fields = {"config", "has_gate", "has_bias", "is_transposed"} <= vars(module).keys()
    return has_fields and all(isinstance(getattr(module, name, None), Tensor) for name in weight_names(module))


def weight_names(module: Any) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def weights_of(module: Any) -> list[Tensor]:
    """As `moe` takes them."""
    return [
        getattr(module, name) if module.is_transposed else getattr(module, name).mT for name in weight_names(module)
    ]


def _gate_settings(module: Any) -> list[Any]:
    return [module._modules.get("act_fn"), *[value for value in vars(module).values() if type(value) is float]]


def _translate_gate(module: Any) -> None:
    gate, has_norm = (
        module._apply_gate if module.has_gate else module.act_fn,
        getattr(module, "has_post_expert_norm", False),
    )
    module._estoc_gate = _gate_settings(module), None if has_norm else translated(gate, weights_of(module)[0].shape[-1])


def activation_in(module: Any) -> Activation | None:
    """None if no epilogue can do what it does between and after its products."""
    is_translated = hasattr(module, "_estoc_gate")
    if not is_translated or (
        not torch.compiler.is_dynamo_compiling() and module._estoc_gate[0] != _gate_settings(module)
    ):
        torch._disable_dynamo(_translate_gate)(module)
    return module._estoc_gate[1]  # type: ignore[no-any-return]


def apply_experts(
    module: Any, x: Tensor, w_in: Any, w_out: Any, experts: Tensor, weights: Tensor, activation: Activation
) -> Tensor:
    bias_in, bias_out = [getattr(module, f"{name}_bias") if module.has_bias else None for name in weight_names(module)]
    math = getattr(module, "_estoc_math", None)
    y = moe(x, w_in, w_out, experts, weights, activation=activation, bias_in=bias_in, bias_out=bias_out, math=math)  # type: ignore[arg-type]
    return y.to(x.dtype)


def _forward(module: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    (w_in, w_out), activation = weights_of(module), activation_in(module)
    is_transformed = not torch.compiler.is_dynamo_compiling() and (
        torch._C._are_functorch_transforms_active() or is_in_forward_mode()
    )
    has_type = hidden_states.dtype == w_in.dtype or torch.is_autocast_enabled(hidden_states.device.type)
    is_local = not isinstance(w_in, DISTRIBUTED_TYPES)
    if (
        activation is None
        or is_transformed
        or not (is_local and has_type and takes_tensors(hidden_states, w_in, w_out))
    ):
        theirs = sys.modules[_MODULE].ALL_EXPERTS_FUNCTIONS["grouped_mm"]
        return theirs(module, hidden_states, top_k_index, top_k_weights)
    return apply_experts(module, hidden_states, w_in, w_out, top_k_index, top_k_weights, activation)


def select(module: Any) -> None:
    if module.config._experts_implementation != NAME:
        module._estoc_implementation = module.config._experts_implementation
        module.config._experts_implementation_internal = NAME  # the property would set the configs within it too


def deselect(module: Any) -> None:
    vars(module).pop("_estoc_gate", None)
    if "_estoc_implementation" in vars(module):
        module.config._experts_implementation_internal = vars(module).pop("_estoc_implementation")


def _register(module: ModuleType) -> None:
    module.ALL_EXPERTS_FUNCTIONS.register(NAME, _forward)


class _RegisterOnImport:
    """Importing transformers takes seconds, so that is left to the program."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register(module)

            loader.exec_module = execute_and_register
        return spec


if _MODULE in sys.modules:
    _register(sys.modules[_MODULE])
else:
    sys.meta_path.insert(0, _RegisterOnImport())
