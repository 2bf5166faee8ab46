"""On the CPU, sums over a long K neither drift nor wrap. Every code path computes the same dot product."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import estoc
from support import BF16, E4M3, F16, F32, F64, S8, U8


def twice(vector, axis):
    """Two copies along a new axis, as a broadcast view."""
    return np.broadcast_to(np.expand_dims(vector, axis), (2, len(vector)) if axis == 0 else (len(vector), 2))


def as_images(vector, channels, width=1000):
    step = vector.strides[0]
    return as_strided(
        vector, (len(vector) // width // 4, 4, width, channels), (4 * width * step, width * step, step, 0)
    )


def as_taps(vector, count):
    """Two rows of taps, each with half of the vector as its channels."""
    return np.broadcast_to(vector.reshape(2, 1, -1), (count, 2, 1, len(vector) // 2))


def wgrad(u, v, groups, **options):
    """The gradient of the middle tap, which sees every pixel."""
    x, dy = as_images(u, 2), as_images(v, 2)
    return estoc.conv2d_wgrad(x, (2, 3, 1, 2 // groups), dy, padding=(1, 0), groups=groups, layout="nhwc", **options)[
        :, 1
    ]


def dgrad(u, v, **options):
    dy = np.broadcast_to(u, (1, 1, 1, len(u)))
    w = np.broadcast_to(v[:, None, None, None], (len(v), 2, 1, 2))
    return estoc.conv2d_dgrad((1, 2, 1, 2), w, dy, layout="nhwc", **options)


def depthwise(u, v, **options):
    x, w = as_images(u, 2, 16).reshape(1, -1, 16, 2), as_images(v, 2, 16).reshape(1, -1, 16, 2).transpose(3, 1, 2, 0)
    return estoc.conv2d(x, w, groups=2, layout="nhwc", **options)


PATHS = {
    "packed": lambda u, v, **options: estoc.matmul(twice(u, 0), twice(v, 1), **options),
    "batch_invariant": lambda u, v, **options: estoc.matmul(u, v, batch_invariant=True, **options),
    "gemv_k_major": lambda u, v, **options: estoc.matmul(u, twice(v, 1), **options),
    "gemv_mn_major": lambda u, v, **options: estoc.matmul(u, np.stack([v, v], 1), **options),
    "groups_of_k": lambda u, v, **options: estoc.grouped_matmul(
        twice(u, 0), twice(v, 1), np.array([0, len(u)], np.int32), **options
    )[1],
    "fprop": lambda u, v, **options: estoc.conv2d(as_taps(u, 1), as_taps(v, 2), layout="nhwc", **options),
    "depthwise": depthwise,
    "dgrad": dgrad,
    "wgrad": lambda u, v, **options: wgrad(u, v, 1, **options),
    "depthwise_wgrad": lambda u, v, **options: wgrad(u, v, 2, **options),
}
FOR_INTEGERS = [name for name in PATHS if "grad" not in name]


@pytest.mark.parametrize("path", PATHS)
def test_twenty_million_ones(path):
    ones = np.ones(20_000_000, F32)
    assert (PATHS[path](ones, ones) == 20_000_000).all()


@pytest.mark.parametrize(
    ("path", "dtype"),
    [*itertools.product(PATHS, [F32, BF16, F16, F64]), ("packed", E4M3), ("gemv_mn_major", E4M3)],
    ids=str,
)
def test_a_million_positive_terms(path, dtype, random):
    u, v = random.random((2, 1_024_000)).astype(dtype)
    wide = F64 if dtype == F64 else F32
    exact = (u.astype(np.longdouble) * v.astype(np.longdouble)).sum()
    np.testing.assert_allclose(PATHS[path](u, v, out_dtype=wide), float(exact), rtol=8 * np.finfo(wide).eps)


@pytest.mark.parametrize("path", FOR_INTEGERS)
def test_integer_sums_do_not_wrap_before_conversion(path, random):
    pixels = np.full(50_176, 220, U8)
    assert (PATHS[path](pixels, pixels, out_dtype="f32") == np.float32(220 * 220 * 50_176)).all()
    u, v = random.integers(200, 256, 320_000).astype(U8), random.integers(-128, -100, 320_000).astype(S8)
    exact = u.astype(np.int64) @ v.astype(np.int64)
    assert (PATHS[path](u, v, out_dtype="f32", alpha=0.5) == np.float32(exact) / 2).all()
    assert (PATHS[path](u, v, out_dtype="s8") == -128).all()
    assert (PATHS[path](u, v) == exact.astype(np.int32)).all()


def test_many_long_sums_are_correct_and_batch_invariant(random, monkeypatch):
    a, b = random.standard_normal((31, 40_000), F32), random.standard_normal((40_000, 70), F32)
    together = estoc.matmul(a, b, activation="relu", batch_invariant=True)
    np.testing.assert_allclose(together, np.maximum(a.astype(F64) @ b.astype(F64), 0), atol=1e-3)
    monkeypatch.setenv("ESTOC_NUM_THREADS", "3")
    for rows in (slice(None), slice(30, 31), slice(3, 17)):
        np.testing.assert_array_equal(estoc.matmul(a[rows], b, activation="relu", batch_invariant=True), together[rows])


def test_a_group_of_k_does_not_depend_on_the_others(random):
    a, b = random.standard_normal((5, 1500), F32), random.standard_normal((1500, 9), F32)
    grouped = estoc.grouped_matmul(a, b, np.array([100, 1100, 1500], np.int32), batch_invariant=True)
    np.testing.assert_array_equal(grouped[1], estoc.matmul(a[:, 100:1100], b[100:1100], batch_invariant=True))
