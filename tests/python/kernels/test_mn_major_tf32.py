"""MN-major tf32. wgmma reads tf32 from shared memory only K-major, so the kernel transposes it in registers."""

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem
from convolutions import check
from estoc import Config
from strategies import aligned_products, for_all
from support import F32, in_ci, integers, needs_hopper, stored

HOPPER = [pytest.param("emulator:sm90", marks=in_ci), pytest.param("cuda", marks=needs_hopper)]


@pytest.mark.parametrize(
    ("layouts", "tile", "cluster", "schedule"),
    [
        ("rrr", (256, 128), (2, 1), "cooperative"),
        ("ccr", (128, 72), (1, 2), "pingpong"),
        ("crc", (16, 64), (1, 1), "cooperative"),
    ],
)
@pytest.mark.parametrize("device", HOPPER)
def test_tiles(device, layouts, tile, cluster, schedule):
    config = Config(tile=tile, cluster=cluster, schedule=schedule, split_k=1)
    products = aligned_products(layouts, F32, F32, tile, F32)
    for_all(products, 20 if device == "cuda" else 4, device=device, config=config, math="tf32")


@pytest.mark.parametrize("device", HOPPER)
def test_every_layout_rounds_alike_and_only_one_needs_a_copy(device, random):
    a, b = random.standard_normal((72, 200), F32), random.standard_normal((200, 88), F32)
    call = {"math": "tf32", "config": Config(tile=(64, 64), schedule="cooperative", split_k=1), "device": device}
    k_major = estoc.matmul(a, stored(b, "c"), **call)
    for layouts in ("rr", "cc", "cr"):
        operands = stored(a, layouts[0]), stored(b, layouts[1])
        assert (estoc.explain(*operands, **call).workspace_bytes != 0) == (layouts == "cr")
        np.testing.assert_array_equal(estoc.matmul(*operands, **call), k_major)


@pytest.mark.parametrize(("tile", "split_k"), [((64, 128), 1), ((128, 256), 3)])
@pytest.mark.parametrize("device", HOPPER)
def test_wgrad(device, tile, split_k, random):
    call = {"dtype": F32, "math": "tf32", "config": Config(tile=tile, schedule="cooperative", split_k=split_k)}
    for problem in (
        Problem(2, (9, 11), 64, 72, (3, 3), (1, 1)),
        Problem(3, (13, 7), 43, 21, (2, 3), (0, 2), (2, 1)),
        Problem(2, (9, 10), 64, 128, (3, 1), (1, 0), groups=2),
    ):
        c = integers(random, problem.shapes("wgrad")[2], F32)
        check(device, "wgrad", problem, random, c=c, beta=2, **call)
        check(device, "wgrad", problem, random, storages=("padded", "misaligned", "nchw"), **call | {"config": None})
