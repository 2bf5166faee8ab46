"""Gathered rows and columns of a, and scattered rows of the result."""

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, Config, DTypeError
from formula import scales
from guarded import EmbeddedWeight, guarded_result
from several_results import assert_result, check_named, check_results, expected_product
from support import (
    BF16,
    CUDA,
    DEVICES,
    E4M3,
    F32,
    F64,
    HOPPERS,
    REAL_DEVICES,
    S8,
    Embedded,
    in_ci,
    integers,
    poisoned,
    stored,
)
from weights import INT4, Scheme, random_weight

EVERYWHERE = [*DEVICES, pytest.param("emulator:gfx942", marks=in_ci)]
MOSTLY_REAL = [*REAL_DEVICES, pytest.param("emulator:sm90", marks=in_ci), pytest.param("emulator:sm80", marks=in_ci)]


def indices(random, count, limit, dtype=np.int64):
    """With repeats, and some that are negative."""
    return random.integers(-limit // 8 - 1, limit, count).astype(dtype)


def places(random, count, limit, dtype=np.int32):
    return np.where(random.random(count) < 0.1, -1, random.permutation(limit)[:count]).astype(dtype)


def check(device, a, b, out_dtype=F32, out_order=None, **arguments):
    """Into a poisoned result between guards, with no epilogue."""
    options = {name: arguments.pop(name) for name in ("config", "math") if name in arguments}
    expected = expected_product(a, getattr(b, "values", b), **arguments)

    def embedded(array):
        return Embedded(array, order=np.argsort([-abs(step) for step in array.strides], kind="stable"))

    arrays = {
        name: embedded(value) if isinstance(value, np.ndarray) else value
        for name, value in {"a": a, "b": b, **arguments}.items()
    }
    call = estoc.grouped_matmul if "offsets" in arguments else estoc.matmul
    assert_result(
        guarded_result(device, call, out=Embedded(poisoned(expected.shape, out_dtype), out_order), **arrays, **options),
        expected,
    )


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("axis", ["rows", "columns"])
@pytest.mark.parametrize("layout", ["r", pytest.param("c", marks=in_ci)])
def test_gathers(device, axis, layout, random):
    """Along K, it is the column-major a that the kernel gathers itself."""
    a = stored(integers(random, (136, 200), BF16), layout if axis == "rows" else "c" if layout == "r" else "r")
    chosen = indices(random, 173, 136, np.int32) if axis == "rows" else indices(random, 173, 200)
    check(device, a, integers(random, (200 if axis == "rows" else 173, 72), BF16), **{axis: chosen})


CONFIGS = {
    "cooperative": Config(tile=(128, 256), schedule="cooperative", cluster=(2, 1)),
    "cluster_along_n": Config(tile=(128, 64), schedule="cooperative", cluster=(1, 2)),
    "pingpong": Config(tile=(128, 128), schedule="pingpong"),
    "stream_k": Config(tile=(128, 128), schedule="cooperative", reduction="stream_k"),
    "cluster": Config(tile=(64, 64), schedule="cooperative", reduction="cluster", split_k=3),
    "parallel": Config(tile=(64, 64), schedule="cooperative", reduction="parallel", split_k=2),
}


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    "config", [name if name in ("cooperative", "pingpong") else pytest.param(name, marks=in_ci) for name in CONFIGS]
)
@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_hopper_gathers_in_its_kernel(device, config, axis, random):
    a = stored(integers(random, (304, 456), BF16), "r" if axis == "rows" else "c")
    chosen = {axis: indices(random, 421, a.shape[axis == "columns"])}
    b = integers(random, (456 if axis == "rows" else 421, 264), BF16)
    kernels = estoc.explain(a, b, config=CONFIGS[config], device=device, **chosen).kernels
    assert not any("repack" in name for name in kernels)
    check(device, a, b, BF16, config=CONFIGS[config], **chosen)


@pytest.mark.parametrize("device", HOPPERS)
def test_the_transposed_product_gathers_its_b(device, random):
    a, b = integers(random, (64, 200), BF16), stored(integers(random, (200, 136), BF16), "c")
    check(device, a, b, rows=indices(random, 37, 64), config=Config(tile=(16, 64)))
    config = Config(tile=(64, 128), schedule="cooperative")
    check(device, stored(a, "c"), b[:77], out_order=(1, 0), columns=indices(random, 77, 200), config=config)


@pytest.mark.parametrize("device", EVERYWHERE)
def test_the_products_of_a_layer_of_experts(device, random):
    x, tokens, offsets = (
        integers(random, (48, 72), BF16),
        indices(random, 190, 48, np.int32),
        np.array([0, 9, 150, 181]),
    )
    check(
        device, x, stored(integers(random, (4, 72, 96), BF16), "c"), offsets=offsets, rows=tokens, activation="swiglu"
    )
    check(device, x.T, integers(random, (190, 96), BF16), offsets=offsets, columns=tokens)


@pytest.mark.parametrize("device", MOSTLY_REAL)
@pytest.mark.parametrize(
    ("dtype", "math"), [(S8, None), (F32, None), (F32, "tf32"), (F32, "tf32x3"), (F64, None), (E4M3, None)]
)
@pytest.mark.parametrize(("m", "k"), [(1, 1), (3, 131), (70, 64)])
@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_types_and_odd_extents(device, dtype, math, m, k, axis, random):
    a = integers(random, (40, k) if axis == "rows" else (m, 40), dtype)
    check(
        device,
        a,
        integers(random, (k, 33), dtype),
        math=math,
        **{axis: indices(random, m if axis == "rows" else k, 40)},
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("blocks", [1, 3])
def test_the_scales_of_a_are_gathered_with_it(device, blocks, random):
    a, b = integers(random, (50, 320), E4M3), stored(integers(random, (320, 64), E4M3), "c")
    check(device, a, b, rows=indices(random, 50, 50), scale_a=scales(random, 50, blocks))


@pytest.mark.parametrize("device", MOSTLY_REAL)
@pytest.mark.parametrize(("dtype", "scheme"), [(BF16, INT4), (BF16, Scheme("int4", 32, act_order=True)), (E4M3, INT4)])
def test_quantized_weights(device, dtype, scheme, random):
    weight, values = random_weight(random, scheme, (256, 96))
    block_scales = {"scale_a": scales(random, 30, 2)} if dtype == E4M3 else {}
    check(
        device,
        integers(random, (30, 256), dtype),
        EmbeddedWeight(weight, values),
        rows=indices(random, 19, 30),
        **block_scales,
    )


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize(
    "name", ["add_and_measure", *(pytest.param(name, marks=in_ci) for name in ("rotate_pairs", "every_reduction"))]
)
@pytest.mark.parametrize("m", [150, pytest.param(9, marks=in_ci)])
def test_scattered_rows(device, name, m, random):
    a, b = integers(random, (m, 40), BF16), stored(integers(random, (40, 144), BF16), "c")
    check_named(device, random, name, a, b, out_rows=places(random, m, 200), out_count=200)


@pytest.mark.parametrize("device", MOSTLY_REAL)
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("config", [Config(), Config(split_k=2, reduction="parallel")])
def test_gather_and_scatter_in_groups(device, order, config, random):
    a, b = integers(random, (20, 256), BF16), integers(random, (3, 256, 72), BF16)
    arguments = {
        "rows": indices(random, 90, 20),
        "out_rows": places(random, 90, 96, np.int64),
        "offsets": np.array([40, 41, 83]),
    }
    check_results(
        device,
        lambda _, x: {"y": x},
        a,
        b,
        {"y": BF16},
        out_count=96,
        embed=lambda values: Embedded(values, order),
        config=config,
        **arguments,
    )


@pytest.mark.parametrize("device", DEVICES)
def test_a_new_result_has_zeros_where_no_row_is_stored(device, random):
    a, b, out_rows = integers(random, (5, 8), BF16), integers(random, (8, 8), BF16), np.array([4, -1, 0, 1, -7])
    expected = np.zeros((5, 8))
    expected[[4, 0, 1]] = (a.astype(F64) @ b.astype(F64))[[0, 2, 3]]
    np.testing.assert_array_equal(estoc.matmul(a, b, out_rows=out_rows, device=device).astype(F64), expected)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_index_past_the_end_is_no_stray_access_on_a_gpu(device, dtype, random):
    a, b = integers(random, (64, 64), BF16), integers(random, (64, 64), BF16)
    wild = np.array(
        [64, 3, np.iinfo(dtype).max, np.iinfo(dtype).min, 2**32 + 1 if dtype == np.int64 else 65] + [1] * 59, dtype
    )
    for layout in "rc":
        check(device, stored(a, layout), b, rows=wild)
        check(device, stored(a, layout), b, columns=wild)
    check_results(device, lambda _, x: {"y": x}, a[:6], b, {}, out_rows=wild[:6], out_count=64)


A, B, THREE = np.ones((4, 8), F32), np.ones((8, 3), F32), np.arange(3)


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90"])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"rows": np.array([0, 4, 1, 1])}, ArgumentError, r"rows\[1\] is 4, but there are only 4 rows in a"),
        ({"columns": np.arange(8) + 1}, ArgumentError, r"columns\[7\] is 8"),
        ({"out_rows": np.arange(4) + 1}, ArgumentError, r"out_rows\[3\] is 4"),
        ({"out_rows": np.array([0, 2, -1, 2])}, ArgumentError, "has 2 twice"),
        ({"out_rows": THREE}, ArgumentError, "has 3 elements, but the product has 4 rows"),
        ({"rows": np.zeros((4, 1), int)}, ArgumentError, "one dimension"),
        ({"rows": np.zeros(4, F32)}, DTypeError, "int32 or int64"),
        ({"rows": np.arange(4), "columns": np.arange(8)}, ArgumentError, "both rows and columns"),
        ({"rows": np.arange(4), "a": A[None]}, ArgumentError, "reshape it to one matrix"),
        ({"rows": np.arange(4), "b": B[None]}, ArgumentError, "batch dimensions"),
        (
            {"rows": np.arange(4), "a": np.ones((6, 8), F32), "scale_a": np.ones((4, 1), F32)},
            ArgumentError,
            r"\(6, 1\)",
        ),
    ],
)
def test_refusals_write_nothing(device, arguments, error, message):
    out = poisoned((4, 3), F32)
    with pytest.raises(error, match=message):
        estoc.matmul(**{"a": A, "b": B, **arguments}, out=out, device=device)
    assert np.isnan(out).all()
