"""Hopper's promoted tiles of two parts, and the buffers from which they store a whole tile late."""

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import blocks, check, scales
from support import BF16, E4M3, F32, HOPPERS, in_ci, integers


def operands(random, m, n, k, groups=()):
    return integers(random, (m, k), E4M3), integers(random, (*groups, n, k), E4M3).swapaxes(-1, -2)


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    ("tile", "more", "by_blocks"),
    [
        ((128, 256), {"stages": 3, "cluster": (2, 1)}, True),
        ((128, 256), {"stages": 3}, False),
        pytest.param((128, 256), {"reduction": "stream_k"}, False, marks=in_ci),
        pytest.param((128, 256), {"split_k": 2, "reduction": "cluster"}, False, marks=in_ci),
        pytest.param((256, 128), {"stages": 2}, False, marks=in_ci),
        pytest.param((128, 192), {"stages": 4}, True, marks=in_ci),
        pytest.param((64, 256), {"schedule": "pingpong", "stages": 3}, True, marks=in_ci),
    ],
    ids=str,
)
def test_several_tiles_for_each_block(device, tile, more, by_blocks, random):
    """With fewer steps than subtiles to store, and with more."""
    config = Config(**{"tile": tile, "schedule": "cooperative"} | more)
    m, n = (150, 600) if device != "cuda" else (1100, 9048)
    for k in (112, 256, 752):
        scaled = {"scale_a": scales(random, m, blocks(k)), "scale_b": scales(random, blocks(k), blocks(n))}
        with estoc.emulator.options(multiprocessors=2):
            check(device, *operands(random, m, n, k), out_dtype=BF16, config=config, **(scaled if by_blocks else {}))


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize("cluster", [(2, 1), pytest.param((1, 2), marks=in_ci)])
def test_groups_that_end_inside_a_buffered_tile(device, cluster, random):
    offsets, n, k = np.array([5, 5, 141, 400], np.int32), 264, 384
    scaled = {"scale_a": scales(random, 400, 3), "scale_b": scales(random, 4, 3, blocks(n))}
    config = Config(tile=(128, 256), schedule="cooperative", stages=3, cluster=cluster)
    with estoc.emulator.options(multiprocessors=2):
        check(device, *operands(random, 400, n, k, (4,)), offsets, out_dtype=BF16, config=config, **scaled)


@pytest.mark.parametrize("device", HOPPERS)
def test_each_half_of_the_columns_meets_an_extreme_scale(device, random):
    a, b = operands(random, 70, 512, 384)
    scale_a, scale_b = scales(random, 70, 3) * F32.type(2.0**70), scales(random, 3, 4) * F32.type(2.0**-70)
    config = Config(tile=(128, 256), schedule="cooperative")
    check(device, a, b, scale_a=scale_a, scale_b=scale_b, config=config)


def test_a_short_k_trades_a_stage_for_the_buffers():
    def stages(k):
        a, b = np.empty((4096, k), E4M3), np.empty((8192, k), E4M3).T
        return estoc.explain(a, b, config=Config(tile=(128, 256)), device="emulator:sm90").config.stages

    assert (stages(1024), stages(8192)) == (3, 4)
