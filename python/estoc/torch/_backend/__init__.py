"""The backend of torch.compile: Inductor, with one more pass over its forward and backward graphs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, GraphModule

from estoc import _core
from estoc.torch._backend.rewrite import move_to_estoc
from estoc.torch._enable import enabled_settings

_HOOK = "post_grad_custom_post_pass"


class FusionPass(CustomGraphPass):  # type: ignore[misc]
    """Runs the user's own passes first, since Inductor may have room for only one."""

    def __init__(self, users_passes: list[Callable[[Graph], None]]) -> None:
        self._users_passes = users_passes

    def __call__(self, graph: Graph) -> None:
        for users_pass in self._users_passes:
            users_pass(graph)
        move_to_estoc(graph, fuses=not config.emulate_precision_casts)

    def uuid(self) -> Any:
        """Part of the key in Inductor's cache. With None, nothing is cached."""
        theirs = [each.uuid() if isinstance(each, CustomGraphPass) else None for each in self._users_passes]
        sources = (_core.__file__, *sorted(map(str, Path(__file__).parents[2].rglob("*.py"))))
        return None if None in theirs else (get_hash_for_files(sources), *theirs)


class Backend:
    __name__ = "estoc"

    def __call__(
        self, module: GraphModule, inputs: list[Any], mode: str | None = None, options: Mapping[str, Any] | None = None
    ) -> Any:
        inductor = torch._TorchCompileInductorWrapper(mode, options, None)
        # What is fused depends on the shapes, and it changes the rounding.
        if not any(settings.batch_invariant for settings in enabled_settings.values()):
            given = inductor.config.get(_HOOK, getattr(config, _HOOK)) or []
            inductor.config[_HOOK] = FusionPass([*given] if isinstance(given, list | tuple) else [given])
            inductor.config.setdefault("shape_padding", False)  # estoc's kernels take odd sizes as they are
        return inductor(module, inputs)

    def reset(self) -> None:
        """For torch.compiler.reset, which frees the CUDA graphs."""
        torch._TorchCompileInductorWrapper("reduce-overhead", None, None).reset()


backend = Backend()
