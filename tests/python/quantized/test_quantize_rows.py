"""estoc.quantize_rows, against float64."""

import itertools

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, DTypeError
from several_results import assert_result, quantized_rows
from support import BF16, DEVICES, E4M3, E5M2, F16, F32, F64, REAL_DEVICES, S8, Embedded, in_ci

TYPES = {"e4m3": (E4M3, 448), "e5m2": (E5M2, 57344), "int8": (S8, 127)}


def check(device, x, dtype="e4m3", block=None):
    q, scale = estoc.quantize_rows(x, dtype, block, device=device)
    exact_q, exact_scale = quantized_rows(x.astype(F64), block, TYPES[dtype][1])
    assert (q.dtype, scale.dtype) == (TYPES[dtype][0], F32)
    np.testing.assert_allclose(scale, exact_scale, rtol=2e-7)
    assert_result(q, exact_q)


def rows(random, shape, dtype=BF16):
    """Of very different sizes, and one of zeros."""
    x = random.standard_normal(shape) * 2.0 ** random.integers(-8, 8, (*shape[:-1], 1))
    x[..., :1, :] = 0
    return x.astype(dtype)


@pytest.mark.parametrize("device", [*DEVICES, pytest.param("emulator:gfx942", marks=in_ci)])
@pytest.mark.parametrize("block", [None, 128])
def test_aligned_rows(device, block, random):
    check(device, rows(random, (37, 520)), block=block)


@pytest.mark.parametrize("device", [*REAL_DEVICES, pytest.param("emulator:sm90", marks=in_ci)])
@pytest.mark.parametrize(("dtype", "to"), [(BF16, "e5m2"), (F16, "int8"), (F32, "e4m3")], ids=str)
@pytest.mark.parametrize(
    ("shape", "block"),
    [
        ((3, 70001), None),
        ((2, 40960), None),
        ((2, 3, 5, 45), 7),
        ((9, 1), 128),
        ((0, 8), None),
        ((3, 0), None),
        ((3, 0), 16),
    ],
    ids=str,
)
def test_shapes_types_and_strides(device, dtype, to, shape, block, random):
    x = rows(random, shape, dtype)
    check(device, x, to, block)
    check(device, Embedded(x, range(x.ndim)[::-1], padding=1).view, to, block)


@pytest.mark.parametrize("device", [*REAL_DEVICES, "emulator:sm90", pytest.param("emulator:gfx942", marks=in_ci)])
@pytest.mark.parametrize(
    ("dtype", "to", "columns"), [(BF16, "e4m3", 2320), pytest.param(F32, "int8", 1101, marks=in_ci)], ids=str
)
def test_transposed_arrays(device, dtype, to, columns, random):
    for shape, block in itertools.product(
        [(40, columns), (8, 4 * columns), (2, 8, columns % 400)], [None, 128, 16, 1024]
    ):
        x = rows(random, shape, dtype)
        check(device, np.ascontiguousarray(x.swapaxes(-1, -2)).swapaxes(-1, -2), to, block)


@pytest.mark.parametrize("device", [*REAL_DEVICES, "emulator:sm90"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_extreme_values(device, order):
    x = np.ones((16, 16), BF16, order)
    x[0], x[1], x[2, 3], x[14, 3], x[15, 3] = 1e-37, 3e38, 3e38, np.inf, np.nan
    check(device, x[:8])
    _, scale = estoc.quantize_rows(x, device=device)
    np.testing.assert_array_equal(scale[14:, 0], [np.inf, np.nan])


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_under_torch_compile(torch, device):
    x = torch.randn(5, 200, device=device, requires_grad=True)
    compiled = torch.compile(lambda x: estoc.quantize_rows(x, block=128), backend="aot_eager", fullgraph=True)
    for actual, expected in zip(compiled(x), estoc.quantize_rows(x), strict=True):
        assert not actual.requires_grad
        assert actual.dtype == expected.dtype
    q, scale = compiled(x)
    torch.testing.assert_close(q.float() * scale.repeat_interleave(128, 1)[:, :200], x.detach(), rtol=0.07, atol=1e-4)


@pytest.mark.parametrize(
    ("x", "keywords", "error", "message"),
    [
        (np.ones((2, 2), F64), {}, DTypeError, "x is f64"),
        (np.ones((), F32), {}, ArgumentError, "x is a scalar"),
        (np.ones((2, 2), F32), {"dtype": "f16"}, DTypeError, "must be e4m3, e5m2 or int8"),
        (np.ones((2, 2), F32), {"block": 0}, ArgumentError, "block is 0"),
    ],
)
def test_refusals(x, keywords, error, message):
    with pytest.raises(error, match=message):
        estoc.quantize_rows(x, **keywords)
