"""Products with quantized weights, on every device."""

import numpy as np
import pytest

import estoc
from estoc import Config
from estoc.epilogue import relu
from formula import swiglu
from support import (
    BF16,
    CUDA,
    DEVICES,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    GPU_LIKE,
    HOPPERS,
    Embedded,
    assert_exact,
    in_ci,
    integers,
    poisoned,
    stored,
)
from tile_candidates import label, quantized_candidates
from weights import INT4, MXFP4, NVFP4, SCHEMES, Scheme, assert_close_to_product, random_weight

GFX942 = pytest.param("emulator:gfx942", marks=in_ci)
WITH_ZEROS = SCHEMES[1]
ACT_ORDER = SCHEMES[3]


def product(a, w, device, **options):
    out = poisoned((*np.broadcast_shapes(a.shape[:-2], w.shape[:-2]), *a.shape[-2:-1], w.shape[-1]), F32)
    return estoc.matmul(a, w, out=out, device=device, **options)


@pytest.mark.parametrize("device", [*DEVICES, GFX942])
@pytest.mark.parametrize("dtype", [BF16, pytest.param(F16, marks=in_ci)], ids=str)
@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_every_format_on_ragged_shapes(random, scheme, dtype, device):
    k, n = 416, 150
    config = Config(tile=(16, 64), split_k=1)
    w, values = random_weight(random, scheme, (k, n))
    a = integers(random, (19, k), dtype)
    if scheme.format != "nf4":
        assert_exact(product(a, w, device, config=config), a.astype(F64) @ values)
    w, values = random_weight(random, scheme, (k, n), exact=False)
    a = random.standard_normal((19, k)).astype(dtype)
    assert_close_to_product(product(a, w, device, config=config), a, values)


@pytest.mark.parametrize("device", GPU_LIKE)
@pytest.mark.parametrize("scheme", [INT4, WITH_ZEROS], ids=str)
def test_a_weight_is_rounded_only_once_to_the_type_of_a(random, scheme, device):
    w, values = random_weight(random, scheme, (256, 72), exact=False)
    result = product(np.eye(256, dtype=BF16), w, device, config=Config(tile=(16, 64), split_k=1))
    assert_exact(result, values.astype(BF16))


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90", CUDA])
@pytest.mark.parametrize("format", ["int4", "mxfp4", "nvfp4"])
def test_f16_activations_take_columns_far_outside_its_range(random, format, device):
    b = random.standard_normal((256, 40)) * 10.0 ** np.linspace(-12, 12, 40)
    w, a = estoc.quantize(b, format), random.standard_normal((5, 256)).astype(F16)
    assert_close_to_product(product(a, w, device), a, w.dequantize().astype(F64))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("m", "n", "k"),
    [
        (1, 1, 1),
        (1, 300, 1100),
        (3, 17, 50),
        *[pytest.param(*each, marks=in_ci) for each in [(70, 264, 520), (300, 130, 200)]],
    ],
)
def test_default_plans(random, m, n, k, device):
    w, values = random_weight(random, INT4, (k, n))
    a = integers(random, (m, k), BF16)
    assert_exact(product(a, w, device), a.astype(F64) @ values)


HOPPER_CONFIGS = [
    Config(tile=(8, 64, 256), split_k=2, reduction="cluster"),
    Config(tile=(16, 128, 256), split_k=3, reduction="cluster"),
    Config(tile=(64, 256, 128), split_k=2, reduction="cluster"),
    Config(tile=(256, 128, 64), cluster=(1, 2)),
    Config(tile=(128, 256, 64), reduction="stream_k"),
    Config(tile=(128, 128, 64), schedule="pingpong", cluster=(2, 2)),
    Config(tile=(64, 128, 128), split_k=2, reduction="parallel"),
]
MULTISTAGE_CONFIGS = [
    Config(tile=(128, 128), schedule="multistage"),
    Config(tile=(16, 128, 128), schedule="multistage", split_k=3, reduction="serial"),
    Config(tile=(32, 32, 128), warps=(1, 2, 2)),
    Config(tile=(64, 64), schedule="multistage", reduction="stream_k"),
]


@pytest.mark.thorough
@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize("config", HOPPER_CONFIGS + MULTISTAGE_CONFIGS, ids=str)
@pytest.mark.parametrize("scheme", [INT4, NVFP4], ids=str)
def test_tiles_and_splits(random, scheme, config, device):
    w, values = random_weight(random, scheme, (1120, 300))
    a = integers(random, (min(config.tile[0] * 2 + 3, 270), 1120), BF16)
    assert_exact(product(a, w, device, config=config), a.astype(F64) @ values)


@pytest.mark.thorough
@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize("config", quantized_candidates(), ids=label)
def test_every_tile_of_the_planner(random, config, device):
    w, values = random_weight(random, INT4, (608, config.tile[1] + 24))
    a = integers(random, (config.tile[0] + 3, 608), BF16)
    assert_exact(product(a, w, device, config=config), a.astype(F64) @ values)


@pytest.mark.parametrize("device", DEVICES)
def test_strided_activations_and_results(random, device):
    w, values = random_weight(random, INT4, (200, 37))
    a = Embedded(integers(random, (21, 200), BF16), order=(1, 0), padding=3, offset=1)
    out = Embedded(poisoned((21, 37), BF16), padding=5, offset=3)
    estoc.matmul(a.view, w, out=out.view, device=device)
    assert_exact(out.view, a.view.astype(F64) @ values)
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("scheme", [INT4, pytest.param(ACT_ORDER, marks=in_ci)], ids=str)
def test_batches_and_vectors(random, scheme, device):
    w, values = random_weight(random, scheme, (3, 192, 40))
    for shape in [(2, 1, 5, 192), (3, 5, 192), (192,)]:
        a = integers(random, shape, BF16)
        assert_exact(estoc.matmul(a, w, out_dtype=F32, device=device), a.astype(F64) @ values)
        assert_exact(estoc.matmul(a, w[1], out_dtype=F32, device=device), a.astype(F64) @ values[1])


@pytest.mark.parametrize("device", DEVICES)
def test_empty_extents(random, device):
    w = estoc.quantize(np.zeros((0, 5), F32), "int4")
    bias = integers(random, (5,), F32)
    assert_exact(product(np.zeros((3, 0), BF16), w, device, bias=bias), np.broadcast_to(bias, (3, 5)))
    assert product(np.zeros((0, 32), BF16), estoc.quantize(np.ones((32, 5), F32), "nvfp4"), device).shape == (0, 5)
    assert product(np.zeros((2, 32), BF16), estoc.quantize(np.ones((32, 0), F32), "int8"), device).shape == (2, 0)


@pytest.mark.parametrize("device", DEVICES)
def test_the_whole_epilogue(random, device):
    m, n, k = 21, 72, 256
    w, values = random_weight(random, WITH_ZEROS, (k, n))
    a, c, bias, gate = (integers(random, shape, BF16) for shape in [(m, k), (m, n), (n,), (m, 1)])
    scale_a, scale_b = (2.0 ** random.integers(-1, 2, shape).astype(F32) for shape in [(m, 1), (1, n)])
    options = {"c": c, "alpha": 2, "beta": -1, "bias": bias, "scale_a": scale_a, "scale_b": scale_b, "scale_d": 0.5}
    result = product(a, w, device, **options, epilogue=lambda x, gate: relu(x) * gate, inputs={"gate": gate})
    linear = 2 * scale_a * scale_b * (a.astype(F64) @ values) - c + bias.astype(F64)
    assert_exact(result, 0.5 * np.maximum(linear, 0) * gate.astype(F64))


@pytest.mark.parametrize("device", [*DEVICES, GFX942])
@pytest.mark.parametrize(("m", "n"), [(5, 2 * 144), (5, 2 * 37), pytest.param(140, 2 * 272, marks=in_ci)])
def test_swiglu(random, m, n, device):
    w, values = random_weight(random, INT4, (384, n))
    a, bias = integers(random, (m, 384), BF16), integers(random, (n,), F32)
    out = estoc.matmul(a, w, alpha=2**-6, bias=bias, activation="swiglu", out=poisoned((m, n // 2), F32), device=device)
    np.testing.assert_allclose(out, swiglu(a.astype(F64) @ values / 64 + bias), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("activation", [None, pytest.param("swiglu", marks=in_ci)])
@pytest.mark.parametrize("scheme", [MXFP4, pytest.param(ACT_ORDER, marks=in_ci)], ids=str)
def test_experts(random, scheme, activation, device):
    sizes, k, n = [3, 0, 40, 1, 17], 320, 96
    w, values = random_weight(random, scheme, (len(sizes), k, n))
    a, bias = integers(random, (sum(sizes) + 2, k), BF16), integers(random, (len(sizes), n), F32)
    options = {"alpha": 2**-5, "bias": bias, "activation": activation, "out_dtype": F32, "device": device}
    result = estoc.grouped_matmul(a, w, np.cumsum(sizes), **options)
    groups = np.repeat(range(len(sizes)), sizes)
    exact = np.einsum("mk,mkn->mn", a[:-2].astype(F64), values[groups]) / 32 + bias[groups]
    np.testing.assert_allclose(result[:-2], swiglu(exact) if activation else exact, rtol=1e-5, atol=1e-5)
    assert not result[-2:].any()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("scheme", "dtype"), [(INT4, E4M3), (MXFP4, E5M2), (ACT_ORDER, E4M3)], ids=str)
def test_fp8_activations(random, scheme, dtype, device):
    m, k = 9, 300
    w, values = random_weight(random, scheme, (k, 40))
    a = stored(integers(random, (m, k), dtype), "c")
    rows, blocks = (2.0 ** random.integers(-1, 2, (m, count)).astype(F32) for count in (1, 3))
    assert_exact(product(a, w, device, scale_a=rows), a.astype(F64) * rows @ values)
    assert_exact(product(a, w, device, scale_a=blocks), a.astype(F64) * blocks.repeat(128, 1)[:, :k] @ values)
    assert estoc.matmul(a, w).dtype == BF16


@pytest.mark.parametrize("device", ["cpu", *(pytest.param(name, marks=in_ci) for name in GPU_LIKE[:2]), CUDA])
def test_batch_invariance(random, device):
    w = estoc.quantize(random.standard_normal((1024, 200)), "int4")
    a = random.standard_normal((150, 1024)).astype(BF16)
    whole = product(a, w, device, batch_invariant=True)
    for first, rows in [(0, 1), (7, 16), (60, 70)]:
        part = product(a[first : first + rows], w, device, batch_invariant=True)
        np.testing.assert_array_equal(part, whole[first : first + rows])


@pytest.mark.parametrize("device", DEVICES)
def test_a_nan_or_an_infinity_stays_in_its_row(random, device):
    w, values = random_weight(random, INT4, (150, 40))
    a = integers(random, (4, 150), BF16)
    a[1, 149], a[2, 0] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_exact(product(a, w, device), (a.astype(F64)[:, :, None] * values).sum(1))


@pytest.mark.parametrize("device", [*DEVICES, GFX942])
@pytest.mark.parametrize("scheme", [SCHEMES[0], *(pytest.param(each, marks=in_ci) for each in SCHEMES[1:])], ids=str)
def test_dequantize(random, scheme, device):
    for shape in [(208, 37), (42, 20)]:
        w, values = random_weight(random, scheme, shape, exact=False)
        for dtype in (F32, BF16):
            weights = w.dequantize(dtype, device=device)
            assert weights.dtype == dtype
            assert_exact(weights, values.astype(F32))


def test_groups_that_are_no_multiple_of_16_are_padded(random):
    w, values = random_weight(random, Scheme("int4", 24, zero_points=True), (100, 20))
    a = integers(random, (3, 100), F16)
    assert_exact(w.dequantize(), values)
    for device in ("cpu", "emulator:sm90"):
        assert_exact(product(a, w, device), a.astype(F64) @ values)
