"""f16 or bf16 beside an ordinary array of 8-bit elements."""

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import swiglu
from support import (
    BF16,
    DEVICES,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    HOPPERS,
    S8,
    U8,
    assert_exact,
    in_ci,
    integers,
    poisoned,
    reference,
    stored,
)

GFX942 = pytest.param("emulator:gfx942", marks=in_ci)
PAIRS = [(BF16, S8), (E4M3, F16)]
OTHER_PAIRS = [(F16, S8), (F16, U8), (BF16, U8), (BF16, E4M3), (F16, E5M2), (E5M2, BF16), (U8, BF16), (S8, F16)]


@pytest.mark.parametrize("device", [*DEVICES, GFX942])
@pytest.mark.parametrize(
    ("a_type", "b_type"), PAIRS + [pytest.param(*each, marks=in_ci) for each in OTHER_PAIRS], ids=str
)
def test_every_byte_keeps_its_value(a_type, b_type, device):
    narrow, wide = sorted((a_type, b_type), key=lambda dtype: dtype.itemsize)
    values = np.arange(256, dtype=np.uint8).view(narrow)
    # Each is alone in its row or column, at every place along K.
    spread = np.zeros((256, 64), narrow)
    spread[np.arange(256), np.arange(256) % 64] = values
    ones = np.ones((3, 64), wide)
    a, b = (spread, ones.T) if a_type == narrow else (ones, spread.T)
    result = estoc.matmul(a, b, device=device)
    assert result.dtype == wide
    assert_exact(result if a_type == narrow else result.T, values.astype(F64)[:, None].repeat(3, 1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["rr", *(pytest.param(each, marks=in_ci) for each in ("rc", "cr", "cc"))])
@pytest.mark.parametrize(("a_type", "b_type"), PAIRS, ids=str)
def test_layouts_on_ragged_shapes(random, a_type, b_type, layout, device):
    for m, n, k in [(64, 128, 192), (37, 75, 301)]:
        a, b = (
            stored(integers(random, (2, m, k), a_type), layout[0]),
            stored(integers(random, (k, n), b_type), layout[1]),
        )
        scale, bias = 2.0 ** random.integers(-2, 2, (1, n)).astype(F32), integers(random, (n,), F32)
        result = estoc.matmul(a, b, scale_b=scale, bias=bias, out=poisoned((2, m, n), F32), device=device)
        assert_exact(result, reference(a, b) * scale + bias)


@pytest.mark.thorough
@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    "config",
    [
        Config(tile=(128, 128, 64), cluster=(2, 2)),
        Config(tile=(64, 64, 256), split_k=2, reduction="cluster"),
        Config(tile=(128, 128, 128), schedule="pingpong"),
        Config(tile=(64, 64), schedule="multistage", alignment=1),
    ],
    ids=str,
)
@pytest.mark.parametrize(("a_type", "b_type"), PAIRS, ids=str)
def test_configs(random, a_type, b_type, config, device):
    a, b = integers(random, (200, 720), a_type), integers(random, (720, 272), b_type)
    assert_exact(estoc.matmul(a, b, out=poisoned((200, 272), F32), config=config, device=device), reference(a, b))


@pytest.mark.thorough
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("a_type", "b_type"), PAIRS, ids=str)
def test_groups_and_swiglu(random, a_type, b_type, device):
    a, b, offsets = integers(random, (50, 150), a_type), integers(random, (3, 150, 74), b_type), np.array([9, 9, 50])
    options = {"out_dtype": F32, "device": device}
    by_rows = np.concatenate([reference(a[:9], b[0]), reference(a[9:], b[2])])
    assert_exact(estoc.grouped_matmul(a, b, offsets, **options), by_rows)
    by_k = [reference(a[:, first:end], b[0, first:end]) for first, end in [(0, 9), (9, 9), (9, 50)]]
    assert_exact(estoc.grouped_matmul(a, b[0], offsets, **options), np.stack(by_k))
    gated = estoc.matmul(a, b[0], alpha=1 / 16, activation="swiglu", **options)
    np.testing.assert_allclose(gated, swiglu(reference(a, b[0]) / 16), rtol=1e-5, atol=1e-5)
    gated_by_k = estoc.grouped_matmul(a, b[0], offsets, alpha=1 / 16, activation="swiglu", **options)
    np.testing.assert_allclose(gated_by_k, swiglu(np.stack(by_k) / 16), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("a_type", "b_type"), PAIRS, ids=str)
def test_plans(random, a_type, b_type):
    a, b = integers(random, (20, 70), a_type), integers(random, (70, 30), b_type)
    c, d = integers(random, (20, 30), F32), poisoned((20, 30), F32)
    estoc.Gemm(A=a, B=b, C=c, D=d, element_accumulator=F32).run(a, b, c, d, beta=2)
    assert_exact(d, reference(a, b, c, beta=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out_dtype": "s32"}, "out is s32, but bf16 inputs give"),
        ({"math": "fp8_fast"}, "math is fp8_fast, which is for FP8 inputs, but b is bf16"),
        ({"scale_a": np.ones((4, 2), F32)}, "block scales need FP8 inputs and b is bf16"),
        ({"config": Config(schedule="gemv")}, "no mixed inputs"),
        ({"config": Config(tile=(64, 64, 32))}, "tile K must be 64, 128 or 256"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(estoc.Error, match=message):
        estoc.matmul(np.ones((4, 256), E4M3), np.ones((256, 8), BF16), device="emulator:sm90", **options)


def test_a_convolution_takes_no_mixed_pair():
    with pytest.raises(estoc.DTypeError, match="x is f16 but w is s8"):
        estoc.conv2d(np.ones((1, 4, 5, 5), F16), np.ones((2, 4, 1, 1), S8))
