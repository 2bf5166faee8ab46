"""`cutlass.utils.datatypes`."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from estoc._types import FRAMEWORK_NAMES, NUMPY_TYPES, DataType
from estoc.op._enums import LayoutType
from estoc.op._operands import array_type, resolve

__all__ = [
    "cupy_type",
    "get_datatype_and_layout",
    "is_cupy_available",
    "is_cupy_tensor",
    "is_numpy_available",
    "is_numpy_tensor",
    "is_torch_available",
    "is_torch_tensor",
    "library_type",
    "numpy_type",
    "torch_type",
]


def is_numpy_available() -> bool:
    return True


def is_cupy_available() -> bool:
    return find_spec("cupy") is not None


def is_torch_available() -> bool:
    return find_spec("torch") is not None


def is_numpy_tensor(inp: Any) -> bool:
    return isinstance(inp, np.ndarray)


def is_cupy_tensor(inp: Any) -> bool:
    return isinstance(inp, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_torch_tensor(inp: Any) -> bool:
    return isinstance(inp, getattr(sys.modules.get("torch"), "Tensor", ()))


def numpy_type(inp: DataType) -> Any:
    """The matching scalar type, or None."""
    return NUMPY_TYPES[inp].type if inp in NUMPY_TYPES else None


cupy_type = numpy_type


def torch_type(inp: DataType) -> Any:
    """The matching torch dtype, or None."""
    return getattr(import_module("torch"), FRAMEWORK_NAMES.get(inp, ""), None) if is_torch_available() else None


def library_type(inp: Any) -> DataType:
    return inp if isinstance(inp, DataType) else array_type("the type", inp)


def get_datatype_and_layout(tensor: Any) -> tuple[DataType, LayoutType]:
    operand = resolve("tensor", tensor, None, None, (None, None))
    return operand.element, operand.layout
