"""estoc.quantize, and what a QuantizedWeight can do."""

import pickle

import numpy as np
import pytest

import estoc
from support import BF16, E4M3, F16, F32, F64, ROOT, S8, needs_gpu, stored
from weights import E2M1, NF4, assert_close_to_product

FORMATS = ["int4", "int8", "fp8", "mxfp4", "nvfp4", "nf4"]
# The largest error, over the largest weight of its group; the group's default size; and the bits of a weight.
EXPECTED = {
    "int4": (1.01 / 15, 128, 4.125),
    "int8": (1.01 / 255, 512, 8),
    "fp8": (1 / 28, 512, 8),
    "mxfp4": (1 / 4, 32, 4.25),
    "nvfp4": (1.07 / 6, 16, 4.5),
    "nf4": (0.154, 64, 4.25),
}


def by_group(array, size):
    return array.astype(F64).reshape(-1, size, array.shape[-1])


@pytest.mark.parametrize("format", FORMATS)
def test_errors_and_sizes(random, format):
    error, size, bits = EXPECTED[format]
    b = (random.standard_normal((512, 48)) * 10.0 ** random.uniform(-6, 6, 48)).astype(F32)
    w = estoc.quantize(b, format)
    assert (w.format, w.shape, w.device) == (format, (512, 48), "cpu")
    assert w.nbytes == b.size * bits / 8 + 8 * 48
    assert (abs(by_group(w.dequantize() - b, size)) <= error * abs(by_group(b, size)).max(1, keepdims=True)).all()


@pytest.mark.parametrize(
    ("format", "values"), [("mxfp4", E2M1), ("nf4", NF4), ("fp8", np.arange(127, dtype=np.uint8).view(E4M3))]
)
def test_each_weight_goes_to_the_nearest_value(random, format, values):
    values = values.astype(F64)
    b = random.uniform(values.min(), values.max(), (32, 200)).astype(F32)
    b[0] = values.max()  # so that the scale is 1
    nearest = values[abs(b[..., None] - values).argmin(-1)]
    np.testing.assert_array_equal(estoc.quantize(b, format).dequantize(), nearest)


@pytest.mark.parametrize(("format", "steps"), [("int4", 15), ("int8", 255)])
@pytest.mark.parametrize("size", [16, 48, 256, -1])
def test_zero_points_and_group_sizes(random, format, steps, size):
    b = random.uniform(-0.1, 1, (768, 9)) * random.choice([-1, 1], 9)
    grouped = by_group(b, 768 if size < 0 else size)
    ranges = np.maximum(grouped.max(1), 0) - np.minimum(grouped.min(1), 0)
    errors = by_group(estoc.quantize(b, format, group_size=size, zero_point=True).dequantize() - b, grouped.shape[1])
    assert (abs(errors).max(1) <= 0.505 * ranges / steps).all()


@pytest.mark.parametrize("format", FORMATS)
def test_any_layout_type_and_extent(random, format):
    b = random.standard_normal((3, 77, 21)).astype(BF16)
    b[1, :, 4] = b[2, :32] = 0
    w = estoc.quantize(b, format)
    assert w.shape == w.dequantize().shape == b.shape
    assert not w.dequantize()[b == 0].any()
    for same in (stored(b, "c"), b.astype(F64), b[::-1, ::-1].copy()[::-1, ::-1]):
        np.testing.assert_array_equal(estoc.quantize(same, format).data, w.data)
    np.testing.assert_array_equal(estoc.quantize(b[2], format).data, w[2].data)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(w[1:])).dequantize(), w.dequantize()[1:])


@pytest.mark.parametrize(
    ("b", "format", "options", "message"),
    [
        (np.ones((32, 4)), "int3", {}, "format is 'int3', but must be one of int4, int8"),
        (np.ones(32), "int4", {}, r"b has shape \(32,\), but must be a matrix"),
        (np.ones((32, 4), S8), "int4", {}, "b is s8, but must be f16, bf16, f32 or f64"),
        (np.full((32, 4), np.nan), "nf4", {}, "b holds NaN"),
        (np.full((32, 4), 1e300), "int8", {}, "b holds NaN, an infinity or"),
        (np.ones((32, 4)), "int4", {"group_size": 8}, "group_size is 8, but must be at least 16"),
        (np.ones((32, 4)), "int4", {"group_size": 32.0}, "must be an integer"),
        (np.ones((32, 4)), "nvfp4", {"group_size": 32}, "nvfp4 has groups of 16"),
        (np.ones((32, 4)), "fp8", {"zero_point": True}, "zero_point is set, but fp8 has none"),
    ],
)
def test_what_quantize_refuses(b, format, options, message):
    with pytest.raises((estoc.ArgumentError, estoc.DTypeError), match=message):
        estoc.quantize(b, format, **options)


def test_what_a_product_refuses():
    w, a = estoc.quantize(np.ones((64, 8)), "int4"), np.ones((2, 64), F16)
    shifted = np.zeros(w.nbytes + 1, np.uint8)[1:]
    refusals = [
        (lambda: estoc.matmul(a.astype(F32), w), "a is f32, but beside a quantized b it must be f16, bf16"),
        (lambda: estoc.matmul(a[:, :32], w), r"has 32 columns but b \(64, 8\) has 64 rows"),
        (lambda: estoc.matmul(w, a.T), "a is a QuantizedWeight"),
        (lambda: estoc.conv2d(np.ones((1, 64, 2, 2), F16), w), "QuantizedWeight"),
        (lambda: estoc.grouped_matmul(a, w, np.array([32, 64])), "offsets cannot split its K"),
        (lambda: estoc.matmul(a, estoc.QuantizedWeight(w.data[:-16], w.quantization)), "pass the bytes that came"),
        (lambda: estoc.matmul(a, estoc.QuantizedWeight(shifted, w.quantization)), "start at a multiple of 16"),
        (lambda: estoc.matmul(a, w, out=w.data[:32].view(F16).reshape(2, 8)), "out overlaps b"),
        (lambda: estoc.matmul(a, w, config=estoc.Config(tile=(64, 32)), device="emulator:sm90"), "multiple of 64"),
        (lambda: w.dequantize("s8"), "must be f16, bf16 or f32"),
        (lambda: w[0], "can be indexed only along G"),
    ]
    for call, message in refusals:
        with pytest.raises((estoc.ArgumentError, estoc.DTypeError), match=message):
            call()


def test_explain_names_the_format_and_each_step():
    w = estoc.quantize(np.ones((240, 64)), "int4", group_size=24, zero_point=True)
    text = str(estoc.explain(np.ones((3, 240), E4M3), w, device="emulator:sm90"))
    for words in (
        "e4m3 x int4_g32_bf16_zeros -> bf16",
        "b is decoded to bf16 in registers",
        "estoc_gather_e4m3_reorder",
    ):
        assert words in text


def test_stored_bytes_keep_their_meaning():
    """Checkpoints hold these bytes, so every later release must read them the same."""
    stored_weights = np.load(ROOT / "tests/data/quantized-v1.npz")
    names = [name.removesuffix(".weight") for name in stored_weights if name.endswith(".weight")]
    assert len(names) == 10
    for name in names:
        version, *numbers = stored_weights[f"{name}.quantization"].tolist()
        assert version == 1
        w = estoc.QuantizedWeight(
            stored_weights[f"{name}.weight"], estoc._quantized.quantization.Quantization(*numbers)
        )
        np.testing.assert_array_equal(w.dequantize(), stored_weights[f"{name}.values"])


def test_jax_arrays(random):
    jnp = pytest.importorskip("jax.numpy", reason="JAX is not installed")
    b, a = (
        jnp.asarray(random.standard_normal((64, 24)), "bfloat16"),
        jnp.asarray(random.standard_normal((3, 64)), "bfloat16"),
    )
    w = estoc.quantize(b, "nvfp4")
    assert type(w.data) is type(w.dequantize()) is type(b)
    assert_close_to_product(np.asarray(estoc.matmul(a, w.to(b.device))), np.asarray(a), np.asarray(w.dequantize(), F64))


@pytest.mark.parametrize("format", [pytest.param("int4", marks=needs_gpu)])
def test_cupy_arrays(random, format):
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    b, a = random.standard_normal((256, 24)).astype(F16), random.standard_normal((3, 256)).astype(F16)
    w = estoc.quantize(cupy.asarray(b), format)
    np.testing.assert_array_equal(w.to("cpu").data, estoc.quantize(b, format).data)
    assert_close_to_product(estoc.matmul(cupy.asarray(a), w.to("cuda:0")).get(), a, w.dequantize().get().astype(F64))
