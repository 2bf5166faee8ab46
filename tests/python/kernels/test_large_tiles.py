"""Hopper's large tiles: those that fit M, split-K within a cluster, and 16-byte vector loads of C."""

import numpy as np
import pytest

import estoc
from estoc import Config
from support import BF16, F16, F32, Embedded, assert_exact, in_ci, integers, needs_hopper, poisoned, reference

HOPPER = [pytest.param("emulator:sm90", marks=in_ci), pytest.param("cuda", marks=needs_hopper)]


def check(random, batch, m, n, k, output, padding=8, **call):
    a, b = integers(random, (batch, m, k)), integers(random, (batch, n, k)).swapaxes(1, 2)
    c, bias = Embedded(integers(random, (batch, m, n), F16), padding=8), integers(random, n)
    out = Embedded(poisoned((batch, m, n), output), padding=padding)
    estoc.matmul(a, b, c=c.view, beta=2, bias=bias, out=out.view, **call)
    assert_exact(out.view, reference(a, b, c.view, beta=2) + bias)
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("tile", [(128, 128), (64, 192), (128, 192), (192, 192), (192, 64)])
@pytest.mark.parametrize("device", HOPPER)
def test_split_k_in_a_cluster(device, tile, random):
    for slices in range(1, 9) if device == "cuda" else (2, 5):
        k_tiles = 12 if device == "cuda" or slices == 2 else 2  # more K tiles than stages, or fewer
        config = Config(tile=tile, schedule="cooperative", split_k=slices, reduction="cluster")
        check(random, 1 + slices % 2, 150, 136, 64 * (k_tiles * slices - 1) - 8, F32, config=config, device=device)


@pytest.mark.parametrize("m", [90, 150, 185, 250, 380])
@pytest.mark.parametrize("device", HOPPER)
def test_the_tiles_that_fit_a_few_hundred_rows(device, m, random):
    def by_tile(rows):
        a, b = np.empty((rows, 4096), F16), np.empty((4096, 4096), F16).T
        found = estoc.explain(a, b, device="emulator:sm90").candidates
        return {(config.tile, config.split_k > 1): config for config, _ in reversed(found)}

    usual = {tile for tile, _ in by_tile(1024)}
    tailored = [config for (tile, _), config in by_tile(m).items() if tile not in usual]
    assert tailored
    for config in tailored:
        check(random, 1, m, 264, 520, BF16, config=config, device=device)


@pytest.mark.parametrize("device", HOPPER)
def test_the_tile_that_spares_a_wave(device, random):
    a, b = np.empty((1340, 8192), F16), np.empty((4096, 8192), F16).T
    with estoc.emulator.options(multiprocessors=132):
        config = estoc.explain(a, b, device="emulator:sm90").config
    assert -(-1340 // config.tile[0]) * -(-4096 // config.tile[1]) <= 132
    check(random, 1, 350, 264, 200, BF16, config=config, device=device)


@pytest.mark.parametrize(
    ("tile", "schedule", "output", "padding"),
    [
        ((128, 256), "cooperative", BF16, 8),
        ((128, 96), "pingpong", F32, 8),
        ((128, 192), "pingpong", F16, 8),
        ((128, 128), "pingpong", F16, 3),
    ],
)
@pytest.mark.parametrize("device", HOPPER)
def test_vector_loads_of_c(device, tile, schedule, output, padding, random):
    for m, n in [(9, 8), (140, 40), (70, tile[1] + 24), (270, 2 * tile[1])]:
        config = Config(tile=tile, schedule=schedule, split_k=1)
        check(random, 2, m, n, 72, output, padding, config=config, device=device)
