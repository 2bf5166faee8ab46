"""Lets programs written for CUTLASS's Python interface import estoc under CUTLASS's names.

No package named `cutlass` is installed, since NVIDIA's CuTe DSL owns that name.
"""

import sys
from types import ModuleType
from typing import Any

import estoc
from estoc._errors import ArgumentError
from estoc._types import FRAMEWORK_NAMES, DataType
from estoc.compat import _test_utils

__all__ = ["install"]

_ALIASES = ("cutlass", "cutlass_cppgen")


def _torch_type(dtype: DataType) -> Any:
    """The matching torch dtype, or None."""
    try:
        import torch
    except ImportError:
        return None
    return getattr(torch, FRAMEWORK_NAMES.get(dtype, ""), None)


# Modules that CUTLASS has and estoc does not, parents first.
_MODULES: dict[str, dict[str, object]] = {
    "backend": {},
    "backend.utils": {},
    "backend.utils.device": {"device_cc": estoc.device_cc},
    "backend.test": {},
    "backend.test.utils": {
        "LayoutCombination": _test_utils.LayoutCombination,
        "add_test_gemm": _test_utils.add_test_gemm,
    },
    "utils": {},
    "utils.datatypes": {"torch_type": _torch_type},
}


def install() -> None:
    """From now on `import cutlass` and `import cutlass_cppgen` give estoc."""
    for alias in _ALIASES:
        if sys.modules.get(alias, estoc) is not estoc:
            raise ArgumentError(f"another {alias} is already imported; call estoc.compat.install() before that")
    modules: dict[str, ModuleType] = {"": estoc, "epilogue": estoc.epilogue, "op": estoc.op, "swizzle": estoc.swizzle}
    for path, members in _MODULES.items():
        parent, _, name = path.rpartition(".")
        module = modules[path] = vars(modules[parent]).setdefault(name, ModuleType(f"cutlass.{path}"))
        vars(module).update(members, __path__=[])
    for alias in _ALIASES:
        sys.modules.update({f"{alias}.{path}".rstrip("."): module for path, module in modules.items()})
