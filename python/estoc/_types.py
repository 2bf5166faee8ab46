"""Element types: the public `DataType`, the library's `DType`, and each framework's. They are matched by name."""

import enum
from typing import Any

import ml_dtypes
import numpy as np

from estoc._core import DType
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
    c64 = 11
    c128 = 12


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
    DataType.c64: "complex64",
    DataType.c128: "complex128",
}

FP8_TYPES = (DataType.e4m3, DataType.e5m2)
INTEGER_TYPES = (DataType.s8, DataType.u8, DataType.s32)

# These tables hold the types that any array may have.
LIBRARY_TYPES = {kind: DType[kind.name] for kind in FRAMEWORK_NAMES}
PUBLIC_TYPES = {dtype: kind for kind, dtype in LIBRARY_TYPES.items()}
NUMPY_TYPES: dict[DataType, np.dtype[Any]] = {
    kind: np.dtype(getattr(ml_dtypes, name, name)) for kind, name in FRAMEWORK_NAMES.items()
}
_WIDER_RESULTS = dict.fromkeys(INTEGER_TYPES, DType.s32) | dict.fromkeys(FP8_TYPES, DType.bf16)
DEFAULT_RESULT_TYPES = {dtype: _WIDER_RESULTS.get(kind, dtype) for kind, dtype in LIBRARY_TYPES.items()}
_16_BIT_TYPES, _8_BIT_TYPES = (DType.f16, DType.bf16), (DType.s8, DType.u8, DType.e4m3, DType.e5m2)
_TO_NUMPY = {LIBRARY_TYPES[kind]: dtype for kind, dtype in NUMPY_TYPES.items()}
_FROM_NUMPY = {dtype: LIBRARY_TYPES[kind] for kind, dtype in NUMPY_TYPES.items()}
_BY_NAME = {name: dtype for kind, dtype in LIBRARY_TYPES.items() for name in (kind.name, FRAMEWORK_NAMES[kind])}

# Only indices, an epilogue's inputs and scales may have these.
SPECIAL_TYPES = {"float8_e8m0fnu": DType.e8m0, "int64": DType.s64}
_SPECIAL_ARGUMENTS = {
    **dict.fromkeys(("offsets", "rows", "columns", "out_rows", "experts", "inputs"), "int64"),
    **dict.fromkeys(("scale_a", "scale_b", "scale_d"), "float8_e8m0fnu"),
}


def default_result_type(a: DType, b: DType | None) -> DType:
    """Of a mixed pair, that of the wider input."""
    return b if b in _16_BIT_TYPES and a in _8_BIT_TYPES else DEFAULT_RESULT_TYPES[a]


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    return _TO_NUMPY[dtype]


def dtype_of_numpy(name: str, dtype: np.dtype[Any]) -> DType:
    """For the argument of this name."""
    known = _FROM_NUMPY.get(dtype)
    return special_type(name, dtype) if known is None else known


def special_type(name: str, dtype: object) -> DType:
    """For an argument whose type is not in LIBRARY_TYPES. Raises unless that argument may have it."""
    spelled = str(dtype).removeprefix("torch.")
    if _SPECIAL_ARGUMENTS.get(name.partition("[")[0]) != spelled:
        raise unsupported_type(name, dtype)
    return SPECIAL_TYPES[spelled]


def unsupported_type(name: str, dtype: object) -> DTypeError:
    if name in _SPECIAL_ARGUMENTS:
        taken = "int32 or int64" if name == "offsets" else "f32, f16, bf16 or e8m0"
        return DTypeError(f"{name} is {dtype}, but must be {taken}; convert it")
    integers = "s8 or u8" if name.removeprefix("element_").lower() in ("a", "b", "x", "w", "dy") else "s8, u8 or s32"
    return DTypeError(
        f"{name} is {dtype}, but must be f16, bf16, f32, f64, c64, c128, e4m3, e5m2, {integers}; "
        "convert it to one of them"
    )


def library_type(name: str, dtype: Any) -> DType:
    """From a DataType, a framework's dtype, or the name of either."""
    if isinstance(dtype, DataType):
        spelled = dtype.name
    elif isinstance(dtype, str) or type(dtype).__module__ == "torch":
        spelled = str(dtype).removeprefix("torch.")
    else:
        try:
            spelled = np.dtype(dtype).name
        except (TypeError, ValueError):
            spelled = repr(dtype)
    if spelled not in _BY_NAME:
        raise unsupported_type(name, spelled)
    return _BY_NAME[spelled]
