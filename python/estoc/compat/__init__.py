"""Lets programs written for CUTLASS's Python interface import estoc under CUTLASS's names.

No package named `cutlass` is installed, since NVIDIA's CuTe DSL owns that name.
"""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import estoc
from estoc._errors import ArgumentError
from estoc._types import DataType
from estoc.compat import _backend, _datatypes, _library, _profiler, _shape, _test_utils
from estoc.epilogue._visitor import KNOWN_FUNCTIONS
from estoc.op._plan import Plan

__all__ = ["install"]

_ALIASES = ("cutlass", "cutlass_cppgen")
_SOURCE_PATH = str(Path(__file__).parent)  # its `include` has the C++ headers of estoc and of estoc::compat


def _names(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


_LIBRARY, _BACKEND = _names(_library), _names(_backend)
_ACTIVATIONS = {function.__name__: function for function in Plan.activations()}
_DEVICE = {"device_cc": estoc.device_cc}

# Modules that CUTLASS has and estoc does not, parents first.
_MODULES: dict[str, dict[str, Any]] = {
    "backend": _LIBRARY | _BACKEND | _DEVICE | _names(_shape) | _ACTIVATIONS | {"np": np},
    "backend.epilogue": _ACTIVATIONS,
    "backend.evt": {},
    "backend.gemm_operation": _BACKEND,
    "backend.library": _LIBRARY,
    "backend.reduction_operation": _BACKEND,
    "backend.test": {},
    "backend.test.utils": {
        "LayoutCombination": _test_utils.LayoutCombination,
        "add_test_gemm": _test_utils.add_test_gemm,
    },
    "backend.utils": _DEVICE,
    "backend.utils.device": _DEVICE,
    "op.conv": _names(estoc.op),
    "op.gemm": _names(estoc.op),
    "op.gemm_grouped": _names(estoc.op),
    "shape": _names(_shape),
    "utils": {},
    "utils.datatypes": _names(_datatypes),
    "utils.profiler": _names(_profiler),
}


def _module(name: str, members: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members, __path__=[])
    return module


def install() -> None:
    """From now on `import cutlass` and `import cutlass_cppgen` give estoc, and `cutlass_library` has its names."""
    for alias in _ALIASES:
        if sys.modules.get(alias, estoc) is not estoc:
            raise ArgumentError(f"another {alias} is already imported; call estoc.compat.install() before that")
    modules: dict[str, ModuleType] = {"": estoc, "emit": estoc.emit, "op": estoc.op, "swizzle": estoc.swizzle}
    for path, members in _MODULES.items():
        parent, _, name = path.rpartition(".")
        modules[path] = vars(modules[parent]).setdefault(name, _module(f"cutlass.{path}", members))
    # `import *` must not hide Python's abs, min and round, which CUTLASS's epilogue does not have.
    own = {"get_activations": Plan.activations, "trace": estoc.epilogue.trace}
    vars(estoc.epilogue).update(own)
    members = _names(estoc.epilogue) | own | {"__all__": [*KNOWN_FUNCTIONS, *own]}
    modules["epilogue"] = _module("cutlass.epilogue", members)
    for alias in _ALIASES:
        sys.modules.update({f"{alias}.{path}".rstrip("."): module for path, module in modules.items()})
    if "cutlass_library" not in sys.modules:
        library = _module("cutlass_library.library", _LIBRARY)
        sys.modules[library.__name__] = library
        sys.modules["cutlass_library"] = _module(
            "cutlass_library", _LIBRARY | {"library": library, "source_path": _SOURCE_PATH}
        )
    vars(estoc).update(TileDescription=_library.TileDescription, OperationBase=Plan, pytorch=estoc.emit.pytorch)
    vars(estoc).update(CUTLASS_PATH=_SOURCE_PATH)
    for missing in _library.MissingType:
        if not hasattr(DataType, missing.name):
            setattr(DataType, missing.name, missing)
