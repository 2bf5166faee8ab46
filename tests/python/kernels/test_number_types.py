"""The C++ number types against ml_dtypes: every bit pattern, and floats at every boundary between two of them."""

import ctypes
import os
import subprocess

import ml_dtypes
import numpy as np
import pytest

from support import ROOT

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
INTEGERS = {"s4": ml_dtypes.int4, "u4": ml_dtypes.uint4}

SOURCE = """
#include <estoc/core/number.hpp>
using namespace estoc;
#define EACH(name, From, To, value) \\
  extern "C" void name(const From* from, To* to, int count) { for (int i = 0; i < count; ++i) to[i] = value; }
#define BOTH_WAYS(T, Wide) EACH(to_##T, Wide, T, T(from[i])) EACH(from_##T, T, Wide, element(from, i))
BOTH_WAYS(f16, float) BOTH_WAYS(bf16, float) BOTH_WAYS(tf32, float) BOTH_WAYS(e4m3, float) BOTH_WAYS(e5m2, float)
BOTH_WAYS(s4, int) BOTH_WAYS(u4, int)
EACH(saturate_e4m3, float, e4m3, convert<e4m3>(from[i])) EACH(saturate_e5m2, float, e5m2, convert<e5m2>(from[i]))
"""

pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered:RuntimeWarning")


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "numbers.so"
    options = ["-std=c++20", "-O2", "-shared", "-fPIC", "-I", ROOT / "include", "-x", "c++", "-", "-o", path]
    subprocess.run([os.environ.get("ESTOC_CXX") or "c++", *options], input=SOURCE, text=True, check=True)
    library = ctypes.CDLL(str(path))

    def call(name, values, dtype, count=None):
        result = np.empty(count or values.size, dtype)
        library[name](ctypes.c_void_p(values.ctypes.data), ctypes.c_void_p(result.ctypes.data), result.size)
        return result

    return call


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


def hard_floats(values, random):
    """The values, the ties between neighbours and past the largest, the floats next to each, and random bits."""
    steps = np.unique(np.abs(values[np.isfinite(values)])).astype(np.float64)
    ties = (steps + np.append(steps[1:], 2 * steps[-1] - steps[-2])) / 2
    words = np.concatenate([steps, ties, [np.inf, np.nan]]).astype(np.float32).view(np.uint32)
    words = np.concatenate([words - 1, words, words + 1, random.integers(0, 2**32, 200_000, np.uint32)])
    return np.concatenate([words, words ^ np.uint32(2**31)]).view(np.float32)


def assert_same(actual, expected):
    """Bit for bit, except that any NaN stands for any other."""
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), nan)
    np.testing.assert_array_equal(actual.view(np.uint32)[~nan], expected.view(np.uint32)[~nan])


@pytest.mark.parametrize(("name", "dtype"), FLOATS.items())
def test_floats_both_ways(convert, random, name, dtype):
    values = every_value(dtype)
    assert_same(convert(f"from_{name}", values, np.float32), values)
    floats = hard_floats(values.astype(np.float32), random)
    assert_same(convert(f"to_{name}", floats, dtype), floats.astype(dtype))


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
def test_convert_saturates_fp8(convert, random, name):
    dtype = FLOATS[name]
    floats, largest = hard_floats(every_value(dtype).astype(np.float32), random), float(ml_dtypes.finfo(dtype).max)
    assert_same(convert(f"saturate_{name}", floats, dtype), floats.clip(-largest, largest).astype(dtype))


def test_tf32_both_ways(convert, random):
    """ml_dtypes has no tf32, so it is rounded in float64, and compared with f16 where their values are the same."""
    words = np.arange(2**19, dtype=np.uint32) << 13
    assert_same(convert("from_tf32", words | 0x1FFF, np.float32), words.view(np.float32))
    floats = hard_floats(words.view(np.float32), random)
    rounded = convert("to_tf32", floats, np.float32)
    spacing = np.ldexp(1.0, np.maximum(np.frexp(floats)[1], -125) - 11)
    assert_same(rounded, np.rint(floats / spacing) * spacing)
    in_f16 = (abs(floats) >= 2**-14) & (abs(floats) <= 65504)
    assert_same(rounded[in_f16], floats[in_f16].astype(np.float16))


@pytest.mark.parametrize(("name", "dtype"), INTEGERS.items())
def test_integers_of_four_bits_both_ways(convert, name, dtype):
    pairs = np.arange(256).astype(np.uint8)
    nibbles = np.stack([pairs & 15, pairs >> 4], axis=1).ravel()
    np.testing.assert_array_equal(convert(f"from_{name}", pairs, np.int32, 512), nibbles.view(dtype).astype(np.int32))
    integers = np.arange(-40, 40, dtype=np.int32)
    np.testing.assert_array_equal(convert(f"to_{name}", integers, np.uint8), integers.astype(dtype).view(np.uint8) & 15)
