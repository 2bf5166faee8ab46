"""The multistage and GEMV kernels, in configs that the planner never picks."""

import numpy as np
import pytest

import estoc
from estoc import Config
from strategies import aligned_products, for_all
from support import BF16, CUDA, F16, F32, F64, S8, S32, U8, in_ci

SM80, SM90, AMD = "emulator:sm80", "emulator:sm90", "emulator:gfx942"


def multistage(tile, warps=None, **fields):
    return Config(tile=tile, warps=warps, schedule="multistage", **fields)


# Layouts of A, B and the result; types of the inputs, the result and C; the config; its emulator.
QUICK = {
    "odd-tile": ("crc", F16, F16, F16, multistage((48, 72, 48), (1, 3), stages=5, instruction=(16, 8, 8)), SM80),
    "warps-along-k": ("rrr", BF16, F32, None, multistage((32, 32, 64), (2, 1, 4), stages=2, alignment=2), SM80),
    "single-bytes": ("crr", (U8, S8), S8, S32, multistage((32, 32, 32), instruction=(8, 8, 16), alignment=1), SM80),
    "serial": ("rcr", F32, F32, F32, multistage((32, 16, 8), (1, 1), split_k=3, reduction="serial", swizzle=2), SM80),
    "simt-halves": ("rrc", F16, F16, None, multistage((64, 32, 8), (4, 2), cores="simt", alignment=1), SM80),
    "mfma-32": ("crr", F16, F32, F16, multistage((64, 32, 16), (2, 1), instruction=(32, 32, 8), split_k=2), AMD),
    "gemv-k-major": ("rcr", BF16, BF16, F32, Config(schedule="gemv", tile=(1, 3, 16), alignment=8, split_k=2), SM80),
    "gemv-of-a": ("ccc", F64, F64, None, Config(schedule="gemv", tile=(4, 1, 2), alignment=2), AMD),
}
MORE = {
    "long-k-doubles": ("ccr", F64, F64, F64, multistage((32, 24, 32), (2, 1), instruction=(16, 8, 16)), SM90),
    "small-doubles": ("rrc", F64, F32, None, multistage((8, 8, 4), (1, 1), instruction=(8, 8, 4), stages=2), SM80),
    "simt-doubles": ("rrr", F64, F64, None, multistage((32, 32, 8), cores="simt", alignment=1), SM80),
    "short-k-tile": ("rcr", F16, F32, None, multistage((32, 32, 2), cores="simt"), SM80),
    "simt-bytes": ("rrr", (S8, U8), S32, None, multistage((32, 64, 16), cores="simt", alignment=4), SM80),
    "floats-in-pairs": ("rcc", F32, BF16, BF16, multistage((40, 24, 12), (1, 3), alignment=2), SM80),
    "many-warps": ("rcr", F16, F16, None, multistage((128, 128, 32), (4, 8), stages=4), SM80),
    "serial-along-k": ("ccc", S8, S32, S32, multistage((32, 32, 64), (2, 1, 2), split_k=5, reduction="serial"), AMD),
    "wide-lanes": ("rrr", F32, F32, None, multistage((32, 64, 8), (1, 2), cores="simt", alignment=1), AMD),
    "gemv-bytes": ("rrr", U8, U8, U8, Config(schedule="gemv", tile=(1, 16, 8), alignment=16), SM80),
    "gemv-elements": ("rcc", F32, F32, None, Config(schedule="gemv", tile=(5, 1, 3), alignment=1), SM90),
}


def cases():
    for name, (*case, emulator) in (QUICK | MORE).items():
        yield pytest.param(*case, emulator, id=f"{name}-{emulator}", marks=[] if name in QUICK else in_ci)
        if name != "mfma-32":
            yield pytest.param(*case, "cuda", id=f"{name}-cuda", marks=CUDA.marks)


@pytest.mark.parametrize(("layouts", "dtype", "output", "addend", "config", "device"), list(cases()))
def test_config(layouts, dtype, output, addend, config, device):
    if device == "cuda" and config.instruction == (16, 8, 16) and estoc.device_cc() < 90:
        pytest.skip("this instruction needs sm_90")
    on_gpu = device == "cuda"
    tile = (12, 12) if config.schedule == "gemv" else [side * (8 if on_gpu else 1) for side in config.tile[:2]]
    for_all(aligned_products(layouts, dtype, output, tile, addend), 20 if on_gpu else 4, device=device, config=config)


@pytest.mark.parametrize("device", [CUDA])
def test_serial_split_k_is_deterministic(device, random):
    """Far more blocks than can be resident, and values for which the order of summation matters."""
    a, b = random.standard_normal((1500, 3000), F32), random.standard_normal((3000, 1100), F32)
    config = multistage((64, 64), split_k=37, reduction="serial")
    first = estoc.matmul(a, b, config=config, device=device)
    np.testing.assert_allclose(first, a.astype(F64) @ b.astype(F64), atol=1e-3)
    np.testing.assert_array_equal(estoc.matmul(a, b, config=multistage((64, 64), split_k=37), device=device), first)


@pytest.mark.parametrize(
    ("dtype", "config", "reason"),
    [
        (F16, multistage((100, 64)), "instruction's shape must divide"),
        (F16, multistage((64, 64), (3, 1)), "warps along each side must divide"),
        (F16, multistage((256, 256), (8, 8)), "at most 1024 threads"),
        (F16, multistage((256, 256), (1, 1)), "too many registers"),
        (F16, multistage((64, 64), instruction=(32, 32, 8)), "no instruction of that shape"),
        (F16, multistage((64, 64), alignment=3), "power of two"),
        (F16, multistage((64, 64), split_k=2, reduction="cluster"), "cluster reduction"),
        (F32, multistage((64, 64), cores="tensor"), "no tensor cores"),
        (F16, multistage((64, 64, 4), cores="simt", alignment=8), "multiple of the alignment"),
        (F32, Config(schedule="cooperative"), "need Hopper, and"),
        (F16, Config(schedule="pingpong", warps=(2, 2)), "only multistage has"),
        (F16, Config(schedule="gemv", tile=(4, 4)), "M or N is 1"),
        (F16, Config(schedule="gemv", stages=3), "gemv schedule has no"),
    ],
)
def test_refusals_say_why(dtype, config, reason):
    with pytest.raises(estoc.ArgumentError, match=reason):
        estoc.explain(np.zeros((64, 64), dtype), np.zeros((64, 64), dtype).T, config=config, device=SM90)
