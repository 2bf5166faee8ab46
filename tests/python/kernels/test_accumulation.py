"""Products that add a matrix: by TMA's reducing store, and with C in the registers of the deferred stores."""

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import blocks, expected_of, scales
from support import BF16, E4M3, F16, F32, HOPPERS, S32, Embedded, assert_exact, in_ci, integers, reference, stored

LARGE = Config(tile=(128, 256), cluster=(2, 1), schedule="cooperative", split_k=1)


def adds_by_store(*operands, **arguments):
    return "_reduceadd" in "".join(estoc.explain(*operands, **arguments).kernels)


def several_tiles_for_each_block(device):
    return (2500, 4360) if device == "cuda" else (300, 520)


@pytest.fixture(autouse=True)
def few_multiprocessors():
    with estoc.emulator.options(multiprocessors=2):
        yield


@pytest.mark.parametrize(
    ("config", "order"),
    [
        (LARGE, None),
        pytest.param(Config(tile=(128, 128), schedule="pingpong", split_k=1), (1, 0), marks=in_ci),
        pytest.param(Config(tile=(16, 64), split_k=3, reduction="cluster"), None, marks=in_ci),
        pytest.param(Config(tile=(128, 128), schedule="cooperative", reduction="stream_k"), None, marks=in_ci),
    ],
    ids=["deferred", "column-major", "cluster", "stream-K"],
)
@pytest.mark.parametrize("device", HOPPERS)
def test_in_place_in_f32(device, config, order, random):
    m, n = (20, 136) if config.tile[0] == 16 else several_tiles_for_each_block(device)
    a, b, c = integers(random, (m, 200), BF16), integers(random, (200, n), BF16), integers(random, (m, n), F32)
    out = Embedded(c, order, padding=4)
    arguments = {"c": out.view, "out": out.view, "config": config, "device": device}
    assert adds_by_store(a, b, **arguments)
    estoc.matmul(a, b, **arguments)
    assert_exact(out.view, reference(a, b, c))
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", HOPPERS)
def test_the_store_adds_as_the_epilogue_does(device, random):
    a, b = (random.standard_normal(shape).astype(BF16) for shape in ((70, 64), (64, 72)))
    a[:8] *= BF16.type(2.0**-126)
    a[8] = 0
    c = (random.standard_normal((70, 72)) * 10.0 ** random.integers(-44, 8, (70, 72))).astype(F32)
    c[20, :4] = np.inf, -np.inf, np.nan, -0.0
    arguments = {"c": c, "config": LARGE, "device": device}
    assert not adds_by_store(a, b, out_dtype=F32, **arguments)
    apart = estoc.matmul(a, b, out_dtype=F32, **arguments)
    np.testing.assert_array_equal(apart[8], c[8])
    np.testing.assert_array_equal(estoc.matmul(a, b, out=c, **arguments), apart)


@pytest.mark.parametrize(
    ("n", "dtype", "more"),
    [
        (64, F32, {"alpha": 2}),
        (64, F32, {"beta": 2}),
        (64, F32, {"activation": "relu"}),
        (64, BF16, {}),
        (63, F32, {}),
        (64, F32, {"config": Config(split_k=2, reduction="parallel")}),
        (64, F32, {"config": Config(schedule="multistage")}),
    ],
    ids=str,
)
def test_what_a_store_cannot_add(n, dtype, more, random):
    a, b, c = integers(random, (64, 256)), integers(random, (256, n)), integers(random, (64, n), dtype)
    assert not adds_by_store(a, b, c=c, out=c, device="emulator:sm90", **more)


@pytest.mark.parametrize("device", [pytest.param(HOPPERS[0], marks=in_ci), HOPPERS[1]])
def test_in_place_with_groups_and_block_scales(device, random):
    a, b = integers(random, (72, 304), E4M3), stored(integers(random, (304, 136), E4M3), "c")
    factors = {"scale_a": scales(random, 72, blocks(304)), "scale_b": scales(random, blocks(304), blocks(136))}
    offsets = np.array([40, 40, 72], S32)
    calls = [
        (estoc.matmul, (a, b), factors, (72, 136)),
        (estoc.grouped_matmul, (a.astype(F16), b.astype(F16), offsets), {}, (3, 72, 136)),
        (estoc.grouped_matmul, (a.astype(F16), np.stack([b] * 3).astype(F16), offsets), {}, (72, 136)),
    ]
    for function, operands, more, shape in calls:
        c = integers(random, shape, F32)
        expected = expected_of(*operands, c=c, **more)
        config = Config(schedule="cooperative", split_k=1)
        assert_exact(function(*operands, c=c, out=c, config=config, device=device, **more), expected)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("device", HOPPERS)
def test_a_residual_beside_deferred_stores(device, in_place, random):
    m, n = several_tiles_for_each_block(device)
    for k in (64, 200, 584)[: 3 if in_place or device == "cuda" else 1]:  # fewer steps than subtiles, and more
        a, b, c = integers(random, (m, k), BF16), integers(random, (k, n), BF16), integers(random, (m, n), BF16)
        out = Embedded(c if in_place else np.full_like(c, np.nan), padding=8)
        estoc.matmul(a, b, c=out.view if in_place else c, out=out.view, config=LARGE, device=device)
        assert_exact(out.view, reference(a, b, c))
        out.assert_only_the_view_was_written()
