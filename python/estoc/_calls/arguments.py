"""Checks and converts the arguments that are not arrays."""

import numbers
from typing import Any, Literal

import numpy as np

from estoc._config import Config
from estoc._errors import ArgumentError, DTypeError

Math = Literal["tf32", "tf32x3", "fp8_fast"]
_LEGACY_STREAM = 1  # another name of the stream 0, which PyTorch does not know
_MATH_CODES = {"tf32": 1, "tf32x3": 2, "fp8_fast": 3}


def real_number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise DTypeError(f"{name} is a {type(value).__name__}, but must be a real number; use float({name})")
    return float(value)


def truth(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise DTypeError(f"{name} is {value!r}, but must be True or False")
    return bool(value)


def math_code(math: Any) -> int:
    if math is None:
        return 0
    if not isinstance(math, str) or math not in _MATH_CODES:
        raise ArgumentError(
            f"math is {math!r}, but must be 'tf32' or 'tf32x3' for f32, or 'fp8_fast' for FP8; "
            "leave it out for exact products"
        )
    return _MATH_CODES[math]


def call_options(
    alpha: Any, beta: Any, config: Any, device: Any, math: Any
) -> tuple[float, float | None, tuple[int, ...] | None, str, int]:
    """The five as the library takes them."""
    if config is not None and not isinstance(config, Config):
        raise DTypeError(f"config is a {type(config).__name__}, but must be an estoc.Config")
    return (
        alpha if type(alpha) is float else real_number("alpha", alpha),
        beta if beta is None or type(beta) is float else real_number("beta", beta),
        None if config is None else config._fields,
        "" if device is None else str(device),
        0 if math is None else math_code(math),
    )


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
