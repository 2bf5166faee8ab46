"""Checks and converts the arguments that are not arrays."""

import numbers
from typing import Any, Literal, get_args

import numpy as np

from estoc import _core
from estoc._config import Config
from estoc._errors import ArgumentError, DTypeError

Math = Literal["tf32", "tf32x3", "fp8_fast"]
_LEGACY_STREAM = 1  # CU_STREAM_LEGACY is the stream 0 under a handle that PyTorch does not know
_LIBRARY_MATH = {name: _core.Math[name] for name in get_args(Math)}


def real_number(name: str, value: Any) -> float:
    if type(value) is not float and not isinstance(value, numbers.Real):  # the first test is far quicker
        raise DTypeError(f"{name} is a {type(value).__name__}, but must be a real number; use float({name})")
    return float(value)


def complex_number(name: str, value: Any) -> tuple[float, float]:
    """Its real and its imaginary part."""
    if type(value) is not float and isinstance(value, complex | np.complexfloating):
        return float(value.real), float(value.imag)
    return real_number(name, value), 0.0


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise DTypeError(f"{name} is {value!r}, but must be True or False")
    return bool(value)


def library_math(math: Any) -> _core.Math:
    if not isinstance(math, str) or math not in _LIBRARY_MATH:
        raise ArgumentError(
            f"math is {math!r}, but must be 'tf32' or 'tf32x3' for f32, or 'fp8_fast' for FP8; "
            "leave it out for exact products"
        )
    return _LIBRARY_MATH[math]


def checked_config(config: Any) -> Config:
    if not isinstance(config, Config):
        raise DTypeError(f"config is a {type(config).__name__}, but must be an estoc.Config")
    return config


def stream_handle(stream: Any) -> int:
    """The CUstream of PyTorch's, CuPy's or cuda-python's stream object, or of a plain integer."""
    if getattr(getattr(stream, "device", None), "type", "cuda") != "cuda":
        raise ArgumentError(f"stream is on {stream.device}, but must be a CUDA stream")
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "native_handle"):
        handle = stream.native_handle
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif hasattr(stream, "__int__") and not isinstance(stream, float):
        handle = stream
    else:
        raise DTypeError(f"stream is a {type(stream).__name__}, but must be a CUDA stream or its handle")
    if not 0 <= int(handle) < 2**64:
        raise ArgumentError(f"stream is {handle}, which is no CUDA stream's handle")
    return 0 if int(handle) == _LEGACY_STREAM else int(handle)
