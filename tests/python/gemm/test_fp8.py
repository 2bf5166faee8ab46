"""FP8 inputs and results, and scales of every kind."""

import itertools

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import blocks, check, scales
from support import (
    BF16,
    CUDA,
    DEVICES,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    HOPPERS,
    REAL_DEVICES,
    S8,
    S32,
    assert_exact,
    in_ci,
    integers,
    stored,
)

FP8 = [E4M3, E5M2]


def operands(random, m, n, k, batch=(), types=(E4M3, E4M3), layout="rc"):
    a, b = integers(random, (*batch, m, k), types[0]), integers(random, (*batch, k, n), types[1])
    return stored(a, layout[0]), stored(b, layout[1])


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("layout", ["rr", "rc", "cr", "cc"])
@pytest.mark.parametrize("types", list(itertools.product(FP8, FP8)), ids=str)
def test_mixes_and_layouts(device, layout, types, random):
    check(device, *operands(random, 70, 45, 300, (2,), types, layout))


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("result", [*FP8, F16, BF16, F32], ids=str)
@pytest.mark.parametrize("kind", [E4M3, BF16], ids=str)
def test_results(device, kind, result, order, random):
    a, b = operands(random, 80, 48, 144, types=(kind, kind))
    check(device, a, b, c=integers(random, (80, 48), result), beta=2, out_dtype=result, out_order=order)


@pytest.mark.parametrize("kind", FP8, ids=str)
def test_every_value_is_read_exactly_and_the_default_result_is_bf16(kind):
    values = np.arange(256, dtype=np.uint8).view(kind)[:, None]
    result = estoc.matmul(values, np.ones((1, 1), kind))
    assert result.dtype == BF16
    assert_exact(result, values.astype(F64))


@pytest.mark.parametrize(
    ("device", "result", "scale"),
    [
        *((device, E4M3, 16.0) for device in ("cpu", "emulator:sm90")),
        ("cpu", E5M2, 2048.0),
        *(pytest.param("cuda", *case, marks=CUDA.marks) for case in ((E4M3, 16.0), (E5M2, 2048.0))),
    ],
    ids=str,
)
def test_results_saturate_and_keep_nan(device, result, scale, random):
    a, b = operands(random, 70, 48, 144, types=(E5M2, E4M3))
    a[3, 5] = np.nan
    check(device, a, b, scale_d=np.array([scale], F32), out_dtype=result)


SCALES = {
    "number": lambda random, shapes: 0.5,
    "scalar": lambda random, shapes: np.array(0.25, F32),
    "element": lambda random, shapes: np.array([2], F32),
    "rowwise": lambda random, shapes: scales(random, *shapes[0]),
    "batched rowwise": lambda random, shapes: scales(random, 2, *shapes[0]),
    "blocks": lambda random, shapes: scales(random, *shapes[1]),
    "batched blocks by columns": lambda random, shapes: stored(scales(random, 2, *shapes[1]), "c"),
}


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize(("of_a", "of_b"), list(itertools.product(SCALES, SCALES)))
def test_kinds_of_scale(device, of_a, of_b, random):
    m, n, k = 70, 264, 400
    scale_a = SCALES[of_a](random, ((m, 1), (m, blocks(k))))
    scale_b = SCALES[of_b](random, ((1, n), (blocks(k), blocks(n))))
    check(device, *operands(random, m, n, k, (2,)), scale_a=scale_a, scale_b=scale_b, scale_d=2, alpha=-1)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize(
    ("kind", "result"), [(S8, BF16), (S8, S8), (S8, S32), (F16, F16), (F32, F32), (F64, F64)], ids=str
)
def test_scales_of_other_types(device, kind, result, random):
    a, b = operands(random, 70, 48, 144, types=(kind, kind))
    check(device, a, b, scale_a=scales(random, 70, 1), scale_b=scales(random, 1, 48), out_dtype=result)


@pytest.mark.parametrize("device", DEVICES)
def test_rowwise_scales_with_everything_else(device, random):
    m, n, k = (40, 48, 144) if device == "emulator:sm80" else (150, 136, 304)  # mma.sync is slow to emulate
    a, b = operands(random, m, n, k, (2,), (E4M3, E5M2), "rr")
    fused = {"bias": integers(random, n, BF16), "c": integers(random, (2, m, n), BF16), "activation": "relu"}
    check(device, a, b, scale_a=scales(random, 2, m, 1), scale_b=scales(random, 1, n), out_dtype=BF16, **fused)


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    ("m", "config"),
    [(200, Config(tile=(128, 128), cluster=(2, 1))), (13, Config(split_k=2))],
    ids=["large", "narrow and split"],
)
def test_block_scales(device, m, config, random):
    n, k = 264, 656
    scale_a, scale_b = scales(random, 2, m, blocks(k)), scales(random, 2, blocks(k), blocks(n))
    check(device, *operands(random, m, n, k, (2,)), scale_a=scale_a, scale_b=scale_b, config=config)


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    ("tile", "more"),
    [
        ((128, 192), {"cluster": (2, 1)}),
        pytest.param((256, 128), {"stages": 2}, marks=in_ci),
        pytest.param((64, 112), {"stages": 3, "split_k": 2, "reduction": "cluster"}, marks=in_ci),
        pytest.param((128, 200), {}, marks=in_ci),
        pytest.param((32, 64), {"schedule": "pingpong", "stages": 3}, marks=in_ci),
        pytest.param((256, 128), {"reduction": "stream_k"}, marks=in_ci),
    ],
    ids=str,
)
def test_block_scales_in_shared_memory(device, tile, more, random):
    """With several tiles for each block, and steps that wrap around the slots, in either layout of the scales."""
    config = Config(**{"tile": tile, "schedule": "cooperative"} | more)
    m, n, k = (tile[0] + 20, 408, 11 * 128 - 16) if device != "cuda" else (3 * tile[0] + 20, 9048, 27 * 128 - 16)
    a, b = operands(random, m, n, k)
    for layout in "rc":
        scale_a, scale_b = scales(random, m, blocks(k)), scales(random, blocks(k), blocks(n))
        with estoc.emulator.options(multiprocessors=2):
            check(device, a, b, scale_a=stored(scale_a, layout), scale_b=stored(scale_b, layout), config=config)


def test_block_scales_may_take_the_place_of_a_stage(random):
    config = Config(tile=(64, 64), schedule="cooperative", stages=12, split_k=2, reduction="cluster")
    arguments = {"scale_a": scales(random, 64, 8), "scale_b": scales(random, 8, 64), "device": "emulator:sm90"}
    assert estoc.explain(*operands(random, 64, 64, 1024), config=config, **arguments).config.stages == 11


def test_block_scales_without_hopper(random):
    scale_a, scale_b = scales(random, 40, 3), scales(random, 3, 2)
    check("emulator:gfx942", *operands(random, 40, 135, 301), scale_a=scale_a, scale_b=scale_b, out_dtype=E5M2)


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    ("config", "math"),
    [
        (Config(tile=(128, 128), cluster=(1, 4), schedule="pingpong"), None),
        (Config(tile=(128, 256), cluster=(2, 2), schedule="cooperative"), "fp8_fast"),
        (Config(tile=(64, 32, 16), cores="simt", alignment=1, stages=2), None),
    ],
    ids=["pingpong", "fast", "simt"],
)
def test_kernels_on_less_than_a_tile_and_on_several(device, config, math, random):
    for m, n in ((16, 16), (144, 272)):
        check(device, *operands(random, m, n, 272), config=config, math=math, out_dtype=E4M3, out_order=(1, 0))


@pytest.mark.parametrize("device", ["cpu", *HOPPERS])
def test_accumulators_are_promoted(device):
    """Without promotion to f32, the tensor cores would drop small products that follow a large partial sum."""
    a, b = np.ones((64, 1024), E4M3), np.ones((64, 1024), E4M3)
    a[:, :128] = b[:, :128] = 32
    check(device, a, b.T, config=Config(split_k=1))
