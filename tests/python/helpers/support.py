"""Arrays for tests: small random integers, so that every sum is exact and results can be compared bit for bit."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import estoc
from estoc._devices import gpu_count

ROOT = Path(__file__).resolve().parents[3]
F16, BF16, F32, F64 = (np.dtype(kind) for kind in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
S8, U8, S32 = (np.dtype(kind) for kind in (np.int8, np.uint8, np.int32))
E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)
C64, C128 = np.dtype(np.complex64), np.dtype(np.complex128)
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)

HAS_GPU = gpu_count() > 0
HAS_HOPPER = HAS_GPU and estoc.device_cc(0) == 90
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not HAS_GPU, reason="there is no NVIDIA GPU")]
needs_hopper = [pytest.mark.gpu, pytest.mark.skipif(not HAS_HOPPER, reason="there is no Hopper GPU")]

# For tests too slow for every run. Without the variable they are deselected, not skipped.
in_ci = [pytest.mark.thorough]
THOROUGH = os.environ.get("ESTOC_TEST_ALL_KERNELS") == "1"

CUDA = pytest.param("cuda", marks=needs_gpu)
HOPPERS = ["emulator:sm90", pytest.param("cuda", marks=needs_hopper)]
GPU_LIKE = ["emulator:sm90", "emulator:sm80", CUDA]
DEVICES = ["cpu", *GPU_LIKE]
# Each new kernel takes a second to compile for the emulator, so tests with many cases leave it out.
REAL_DEVICES = ["cpu", CUDA]
CPU_AND_HOPPER = ["cpu", HOPPERS[1]]


def integers(random, shape, dtype=F16):
    values = random.integers(-3, 4, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * random.integers(-3, 4, shape)
    if dtype == U8:  # a few have the top bit, which a kernel might take for a sign
        values = abs(values) + 128 * (random.integers(0, 16, shape) == 0)
    return values.astype(dtype)


def poisoned(shape, dtype):
    return np.full(shape, {"i": 0x5A, "u": 0x5A, "c": complex(np.nan, np.nan)}.get(np.dtype(dtype).kind, np.nan), dtype)


def stored(array, layout):
    """The same values, with each matrix stored by rows ("r") or by columns ("c")."""
    return (
        np.ascontiguousarray(array) if layout == "r" else np.ascontiguousarray(array.swapaxes(-1, -2)).swapaxes(-1, -2)
    )


def reference(a, b, c=None, alpha=1.0, beta=1.0):
    product = alpha * np.matmul(a.astype(F64), b.astype(F64))
    return product if c is None else product + (beta * c.astype(F64) if beta else np.zeros(c.shape))


def saturated(values, dtype):
    """FP8 results saturate, where ml_dtypes would give NaN or infinity."""
    largest = float(ml_dtypes.finfo(dtype).max) if dtype in (E4M3, E5M2) else np.inf
    return np.clip(values, -largest, largest)


def assert_exact(actual, expected):
    """`actual` is `expected` rounded once to its type."""
    assert actual.shape == np.shape(expected)
    if actual.dtype.kind == "c":
        actual, expected = (np.stack([np.real(each), np.imag(each)]) for each in (actual, expected))
    if actual.dtype.kind in "iu":
        expected = np.rint(expected).clip(np.iinfo(actual.dtype).min, np.iinfo(actual.dtype).max)
    np.testing.assert_array_equal(
        actual.astype(F64), saturated(np.asarray(expected), actual.dtype).astype(actual.dtype).astype(F64)
    )


class Embedded:
    """A view inside a larger buffer.

    order: its axes from the slowest to the fastest. padding: extra elements on the fastest axis.
    offset: elements before the first, from a 64-byte boundary. steps: each axis takes every step-th element.
    guard: elements on either side, at least; a multiple of 64.
    """

    FILLER = 80  # exact in every element type

    def __init__(self, values, order=None, padding=0, offset=0, steps=None, guard=64, filler=FILLER):
        order = list(range(values.ndim)) if order is None else list(order)
        steps = steps or [1] * values.ndim
        extents = [values.shape[axis] * abs(steps[axis]) for axis in order]
        padded = [*extents[:-1], extents[-1] + padding] if extents else []
        size = int(np.prod(padded))
        self._filler = np.full(1, filler, values.dtype)
        self.buffer = np.full(size + offset + 2 * guard + 64, filler, values.dtype)
        start = guard + -self.buffer.ctypes.data % 64 // values.itemsize + offset
        block = self.buffer[start : start + size].reshape(padded)[(*map(slice, extents), ...)]
        self.view = block.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
        self.view[...] = values

    def assert_only_the_view_was_written(self):
        self.view[...] = self._filler[0]
        bits = f"V{self.buffer.itemsize}"
        assert (self.buffer.view(bits) == self._filler.view(bits)).all(), "something was written outside the result"


class OnlyDLPack:
    def __init__(self, array, versioned):
        self._array, self._versioned = array, versioned

    def __dlpack__(self, **options):
        if options and not self._versioned:
            raise TypeError("unexpected keyword")
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def output_of(code, **environment):
    finished = run_python("-c", code, **environment)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout + finished.stderr
