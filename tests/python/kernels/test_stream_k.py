"""Stream-K in both main loops. The emulated GPU has few SMs, so that small products fill its waves."""

from contextlib import nullcontext

import numpy as np
import pytest

import estoc
from estoc import Config
from support import (
    BF16,
    CUDA,
    E4M3,
    F16,
    F32,
    F64,
    S8,
    S32,
    Embedded,
    assert_exact,
    in_ci,
    integers,
    needs_hopper,
    poisoned,
    reference,
)

SM80, SM90, AMD = "emulator:sm80", "emulator:sm90", "emulator:gfx942"


def stream_k(tile, schedule, **fields):
    return Config(tile=tile, schedule=schedule, reduction="stream_k", **fields)


QUICK = {
    "pairs": (F16, F32, stream_k((64, 64), "cooperative", cluster=(2, 1)), SM90),
    "multistage": (F16, F32, stream_k((32, 32), "multistage"), SM80),
}
MORE = {
    "large": (BF16, BF16, stream_k((128, 256), "cooperative", cluster=(1, 2)), SM90),
    "pingpong": (S8, S32, stream_k((128, 64), "pingpong", cluster=(1, 1)), SM90),
    "swapped-fp8": (E4M3, F32, stream_k((16, 64), "cooperative", cluster=(1, 1)), SM90),
    "doubles": (F64, F64, stream_k((32, 32), "multistage"), AMD),
}


def cases():
    for name, (*case, emulator) in (QUICK | MORE).items():
        yield pytest.param(*case, emulator, id=f"{name}-{emulator}", marks=[] if name in QUICK else in_ci)
        yield pytest.param(*case, "cuda", id=f"{name}-cuda", marks=needs_hopper if emulator == SM90 else CUDA.marks)


def few_multiprocessors(device):
    return nullcontext() if device == "cuda" else estoc.emulator.options(multiprocessors=14)


@pytest.mark.parametrize(("dtype", "output", "config", "device"), list(cases()))
def test_any_count_of_tiles(dtype, output, config, device, random):
    rows, columns = (side * blocks for side, blocks in zip(config.tile, config.cluster or (1, 1), strict=True))
    shapes = [(1, 1, 1), (1, 3, 1), (2, 1, 2), (1, 5, 1), (1, 3, 3), (1, 1, 17)]
    shapes += [(1, 9, 8), (3, 5, 7), (2, 9, 9), (1, 23, 13)] * (device == "cuda")
    stream_k_plans = 0
    for batch, tiles_m, tiles_n in shapes[: 4 if device != "cuda" and rows * columns > 128 * 128 else None]:
        m, n, k = tiles_m * rows - 3, tiles_n * columns - 8, 7680 // dtype.itemsize - 16
        a, b = integers(random, (batch, m, k), dtype), integers(random, (batch, n, k), dtype).swapaxes(1, 2)
        c = integers(random, (batch, m, n), output)
        out = Embedded(poisoned(c.shape, output), padding=16)
        call = {"c": c, "beta": 2, "out": out.view, "config": config, "device": device}
        with few_multiprocessors(device):
            stream_k_plans += "stream-K" in str(estoc.explain(a, b, **call))
            estoc.matmul(a, b, **call)
        assert_exact(out.view, reference(a, b, c, beta=2))
        out.assert_only_the_view_was_written()
    assert stream_k_plans >= 3


@pytest.mark.parametrize("device", [SM80, CUDA])
def test_the_bits_do_not_depend_on_the_order_of_blocks(device, random):
    size = 700 if device == "cuda" else 64
    a, b = (random.standard_normal((rows, 8192)).astype(F16) for rows in (size, 96))
    call = {"c": np.zeros((size, 96), F32), "out_dtype": F32, "config": QUICK["multistage"][2], "device": device}
    results = []
    for seed in range(20 if device == "cuda" else 2):
        with estoc.emulator.options(multiprocessors=14, seed=seed, schedules=2):
            results.append(estoc.matmul(a, b.T, beta=2, **call))
    np.testing.assert_allclose(results[0], reference(a, b.T), atol=0.01)
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (stream_k((64, 64), "cooperative", split_k=2), "chooses its own slices"),
        (stream_k((1, 4), "gemv"), "not for the gemv"),
        (stream_k((32, 32), "multistage", warps=(1, 1, 2)), "warps along K"),
    ],
)
def test_refusals_say_why(config, reason):
    with pytest.raises(estoc.ArgumentError, match=reason):
        estoc.explain(np.zeros((64, 640), F16), np.zeros((64, 640), F16).T, config=config, device=SM90)
