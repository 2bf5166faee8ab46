"""The kernels for a short K, and for batches of small matrices with odd sides."""

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import check
from support import BF16, E4M3, F16, F32, HOPPERS, S8, S32, in_ci, integers


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    ("dtype", "tile", "more"),
    [
        (BF16, (256, 32, 32), {}),
        (F16, (128, 40, 16), {"schedule": "pingpong"}),
        pytest.param(F16, (128, 256, 16), {"cluster": (2, 2)}, marks=in_ci),
        pytest.param(BF16, (24, 64, 32), {"split_k": 2, "reduction": "cluster"}, marks=in_ci),
        pytest.param(E4M3, (128, 256, 64), {}, marks=in_ci),
        pytest.param(S8, (64, 48, 32), {}, marks=in_ci),
        pytest.param(F32, (64, 64, 8), {}, marks=in_ci),
    ],
    ids=str,
)
def test_stages_of_32_and_64_bytes(device, dtype, tile, more, random):
    config = Config(**{"tile": tile, "schedule": "cooperative"} | more)
    math, out_dtype = "tf32" if dtype == F32 else None, S32 if dtype == S8 else F32
    for k in (tile[2], 15 * tile[2] - 3):
        a, b = integers(random, (2, 270, k), dtype), integers(random, (2, 88, k), dtype).swapaxes(1, 2)
        check(device, a, b, config=config, math=math, out_dtype=out_dtype)


@pytest.mark.parametrize(("k", "tile_k"), [(8, 16), (16, 16), (24, 32), (32, 32), (40, 64)])
def test_a_stage_is_as_short_as_k_allows(k, tile_k):
    a, b = np.empty((20000, k), BF16), np.empty((2048, k), BF16).T
    assert estoc.explain(a, b, device="emulator:sm90").config.tile[2] == tile_k


def test_a_short_stage_needs_k_major_operands():
    a, b = np.empty((256, 32), BF16), np.empty((32, 256), BF16)
    with pytest.raises(estoc.ArgumentError, match="K-major operands also takes a half"):
        estoc.explain(a, b, config=Config(tile=(128, 128, 32), schedule="pingpong"), device="emulator:sm90")


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(("m", "n", "k"), [(17, 19, 21), pytest.param(45, 35, 9, marks=in_ci)])
def test_one_warp_for_each_small_odd_matrix(device, m, n, k, random):
    found = estoc.explain(np.empty((9000, m, k), F16), np.empty((9000, k, n), F16), device="emulator:sm90").candidates
    config = next(config for config, _ in found if config.warps == (1, 1, 1) and config.tile[2] == 16)
    assert 0 <= config.tile[0] - m < 16
    assert 0 <= config.tile[1] - n < 8
    check(device, integers(random, (5, m, k)), integers(random, (5, k, n)), out_dtype=F16, config=config)
