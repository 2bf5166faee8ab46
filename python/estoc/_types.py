"""Element types, and the names that frameworks give them."""

import enum
from typing import Any

import ml_dtypes
import numpy as np

from estoc._errors import DTypeError


class DataType(enum.Enum):
    """Element types. tf32 and void are for plans: no array has them."""

    f16 = 0
    bf16 = 1
    f32 = 2
    f64 = 3
    tf32 = 4
    e4m3 = 5
    e5m2 = 6
    s8 = 7
    u8 = 8
    s32 = 9
    void = 10


# What NumPy, PyTorch, CuPy and JAX all call them.
FRAMEWORK_NAMES = {
    DataType.f16: "float16",
    DataType.bf16: "bfloat16",
    DataType.f32: "float32",
    DataType.f64: "float64",
    DataType.e4m3: "float8_e4m3fn",
    DataType.e5m2: "float8_e5m2",
    DataType.s8: "int8",
    DataType.u8: "uint8",
    DataType.s32: "int32",
}

# Those that an array may have. A type's value is the library's code for it.
ARRAY_TYPES = tuple(FRAMEWORK_NAMES)
FP8_TYPES = (DataType.e4m3, DataType.e5m2)
INTEGER_TYPES = (DataType.s8, DataType.u8, DataType.s32)
NUMPY_TYPES: dict[int, np.dtype[Any]] = {
    kind.value: np.dtype(getattr(ml_dtypes, FRAMEWORK_NAMES[kind], FRAMEWORK_NAMES[kind])) for kind in ARRAY_TYPES
}
_WIDER_RESULTS = dict.fromkeys(INTEGER_TYPES, DataType.s32) | dict.fromkeys(FP8_TYPES, DataType.bf16)
DEFAULT_RESULT_CODES = {kind.value: _WIDER_RESULTS.get(kind, kind).value for kind in ARRAY_TYPES}

_CODES_BY_NAME = {name: kind.value for kind in ARRAY_TYPES for name in (kind.name, FRAMEWORK_NAMES[kind])}


# The library's codes for the types that only offsets and scales may have.
SPECIAL_CODES = {"float8_e8m0fnu": 13, "int64": 14}
_SPECIAL_TYPES = {"offsets": "int64"} | dict.fromkeys(("scale_a", "scale_b", "scale_d"), "float8_e8m0fnu")


def special_code(name: str, dtype: object) -> int:
    """For an argument whose type is none of ARRAY_TYPES."""
    spelled = str(dtype).removeprefix("torch.")
    if _SPECIAL_TYPES.get(name) != spelled:
        raise unsupported_type(name, dtype)
    return SPECIAL_CODES[spelled]


def unsupported_type(name: str, dtype: object) -> DTypeError:
    if name in _SPECIAL_TYPES:
        taken = "int32 or int64" if name == "offsets" else "f32, f16, bf16 or e8m0"
        return DTypeError(f"{name} is {dtype}, but must be {taken}; convert it")
    integers = "s8 or u8" if name.removeprefix("element_").lower() in ("a", "b", "x", "w", "dy") else "s8, u8 or s32"
    return DTypeError(
        f"{name} is {dtype}, but must be f16, bf16, f32, f64, e4m3, e5m2, {integers}; convert it to one of them"
    )


def type_code(name: str, dtype: Any) -> int:
    """The library's code for a DataType, a framework's dtype, or the name of either."""
    if isinstance(dtype, DataType):
        spelled = dtype.name
    elif isinstance(dtype, str) or type(dtype).__module__ == "torch":
        spelled = str(dtype).removeprefix("torch.")
    else:
        try:
            spelled = np.dtype(dtype).name
        except (TypeError, ValueError):
            spelled = repr(dtype)
    if spelled not in _CODES_BY_NAME:
        raise unsupported_type(name, spelled)
    return _CODES_BY_NAME[spelled]
