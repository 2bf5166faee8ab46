"""Finds the framework of an array. None but NumPy is imported before one of its arrays is seen."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from estoc import _core
from estoc._calls.frameworks.base import Framework
from estoc._calls.frameworks.cupy_arrays import CuPy
from estoc._calls.frameworks.dlpack_arrays import DLPack
from estoc._calls.frameworks.meta_arrays import MetaArray, MetaArrays
from estoc._calls.frameworks.numpy_arrays import NUMPY
from estoc._errors import DTypeError

if TYPE_CHECKING:
    from estoc._calls.frameworks.torch_tensors import Torch

_FRAMEWORKS_BY_TYPE: dict[type, Framework] = {MetaArray: MetaArrays()}


def register_framework(kind: type, framework: Framework) -> None:
    _FRAMEWORKS_BY_TYPE[kind] = framework


@cache
def torch_framework() -> "Torch":
    from estoc._calls.frameworks.torch_tensors import TORCH

    return TORCH


_MAKERS = (("numpy", "ndarray", lambda: NUMPY), ("torch", "Tensor", torch_framework), ("cupy", "ndarray", cache(CuPy)))


def framework_of(name: str, array: Any) -> Framework:
    kind = type(array)
    known = _FRAMEWORKS_BY_TYPE.get(kind)
    if known is not None:
        return known
    for module, base, make in _MAKERS:
        if issubclass(kind, getattr(sys.modules.get(module), base, ())):
            return _FRAMEWORKS_BY_TYPE.setdefault(kind, make())
    if issubclass(kind, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        raise DTypeError(
            f"{name} is a JAX tracer, which has no memory to read under jit, grad or vmap; "
            "call estoc outside them, or through jax.pure_callback"
        )
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        return _FRAMEWORKS_BY_TYPE.setdefault(kind, DLPack())
    raise DTypeError(f"{name} is a {kind.__name__}, but must be a NumPy, PyTorch, CuPy or JAX array, or support DLPack")


def view_of(name: str, array: Any, stream: int | None = None) -> _core.View:
    """`name` is the argument's, for messages. A framework that must hand its array over orders that on `stream`."""
    return (_FRAMEWORKS_BY_TYPE.get(type(array)) or framework_of(name, array)).view(name, array, stream)
