"""Classes of bug that users have met in other libraries, with inputs that expose them.

Those that need a GPU are in test_hard_cases_gpu.py, a cold cache is in jit/test_cache.py, and a second GPU is in
tests/cpp/runtime.
"""

import numpy as np
import pytest

import estoc
from estoc import Config, conv2d, conv2d_dgrad, conv2d_wgrad, grouped_matmul, matmul
from guarded import guarded_result
from support import BF16, CUDA, DEVICES, E4M3, F16, F32, S8, S32, Embedded, assert_exact, in_ci, output_of, poisoned

HOPPER, AMPERE = (pytest.param(f"emulator:{name}", marks=in_ci) for name in ("sm90", "sm80"))
everywhere = pytest.mark.parametrize("device", ["cpu", HOPPER, AMPERE, CUDA])
# On the emulator these would take minutes, or compile a kernel for each of many variants.
on_real_devices = pytest.mark.parametrize("device", ["cpu", CUDA])


def full(value, shape, dtype=F16, **placement):
    return Embedded(np.broadcast_to(value, shape).astype(dtype), **placement)


def blank(shape, dtype=F16, **placement):
    return Embedded(poisoned(shape, dtype), **placement)


def assert_gives(expected, device, function, **arguments):
    result = guarded_result(device, function, **arguments)
    assert_exact(result, np.broadcast_to(expected, result.shape))


@on_real_devices
@pytest.mark.parametrize("schedule", [None, "multistage", "gemv"])
def test_more_batches_than_the_limit_of_grid_y(device, schedule):
    batches = np.arange(65537).reshape(-1, 1, 1)
    a, b, out = full(batches, (65537, 16, 8), F32), full(1, (8, 16), F32), blank((65537, 16, 16), F32)
    b = full(1, (65537, 8, 16), F32) if schedule else b
    assert_gives(8 * batches, device, matmul, a=a, b=b, out=out, config=Config(schedule=schedule))


@on_real_devices
@pytest.mark.parametrize("channels", [1, 2])
def test_more_groups_than_the_limit_of_grid_y(device, channels):
    groups = np.arange(65537).repeat(channels)
    x, w = full(groups, (1, 2, 2, groups.size), F32), full(1, (groups.size, 2, 2, channels), F32)
    out = blank((1, 1, 1, groups.size), F32)
    assert_gives(4 * channels * groups, device, conv2d, x=x, w=w, out=out, groups=65537, layout="nhwc")


@everywhere
@pytest.mark.parametrize("shifted", ["a", "b", "c", "out", "bias"])
def test_one_array_is_offset_by_one_element(device, shifted):
    values = {"a": 1, "b": 1, "c": 0, "out": np.nan, "bias": np.arange(64)}
    arrays = {
        name: full(value, (64,) if name == "bias" else (64, 64), offset=int(name == shifted))
        for name, value in values.items()
    }
    assert_gives(64 + np.arange(64), device, matmul, **arrays)


@pytest.mark.parametrize("device", ["cpu", HOPPER, CUDA])
def test_views_of_larger_buffers(device):
    a, b = (full(1, (512, 512), E4M3, padding=512, guard=512 * 1024, filler=2) for _ in range(2))
    assert_gives(512, device, matmul, a=a, b=b, out=blank((512, 512), BF16, padding=512, guard=512 * 1024, filler=2))


@everywhere
def test_images_with_a_row_pitch(device):
    x, out = full(1, (1, 1, 10, 10), F32, padding=118), blank((1, 1, 10, 10), F32, padding=118)
    row = [3, 4, 5, 5, 5, 5, 5, 5, 4, 3]
    assert_gives(row, device, conv2d, x=x, w=full(1, (1, 1, 1, 5), F32), out=out, padding=(0, 2))


@everywhere
def test_empty_work(device):
    c = full(3, (4, 5))
    assert_gives(6, device, matmul, a=full(1, (4, 0)), b=full(1, (0, 5)), c=c, beta=2, out=blank((4, 5)))
    assert_gives(0, device, matmul, a=full(1, (0, 4)), b=full(1, (4, 5)), out=blank((0, 5)))
    sizes = np.array([0, 8, 8, 0, 16])
    arrays = {"a": full(1, (16, 32)), "b": full(1, (32, 16)), "offsets": full(sizes.cumsum(), (5,), S32)}
    assert_gives(sizes.reshape(5, 1, 1), device, grouped_matmul, **arrays, out=blank((5, 16, 16)))
    x, dy = full(1, (0, 8, 4, 4)), full(1, (0, 8, 2, 2))
    assert_gives(0, device, conv2d_wgrad, x=x, w_shape=(8, 8, 3, 3), dy=dy, out=blank((8, 8, 3, 3)))


@everywhere
@pytest.mark.parametrize("split_k", [1, 2])
def test_c_is_not_read_when_beta_is_zero(device, split_k):
    a, b, c, out = full(1, (256, 256)), full(1, (256, 256)), blank((256, 256)), blank((256, 256))
    assert_gives(256, device, matmul, a=a, b=b, c=c, beta=0, out=out, config=Config(split_k=split_k))


@pytest.mark.parametrize("device", DEVICES)
def test_a_result_that_overlaps_an_input_is_refused(device):
    x, offsets = np.ones((64, 64), F16), np.array([32, 64], S32)
    image = x.reshape(1, 64, 8, 8)
    for call in (
        lambda: matmul(x, x.T, out=x, device=device),
        lambda: matmul(x.copy(), x.copy(), bias=x[3], out=x, device=device),
        lambda: matmul(x.copy(), x.copy(), c=x.T, out=x, device=device),
        lambda: grouped_matmul(x, np.ones((2, 64, 64), F16), offsets, out=x, device=device),
        lambda: conv2d(image, np.ones((64, 64, 3, 3), F16), padding=1, out=image, device=device),
    ):
        with pytest.raises(estoc.ArgumentError, match="out overlaps"):
            call()
    assert (x == 1).all()


@everywhere
def test_the_result_may_be_c(device):
    c = full(5, (64, 64))
    assert_gives(69, device, matmul, a=full(1, (64, 64)), b=full(1, (64, 64)), c=c, out=c)


@everywhere
def test_f32_is_not_rounded_to_tf32(device):
    b = np.arange(46 * 46, dtype=F32).reshape(46, 46)
    assert_gives(b, device, matmul, a=Embedded(np.eye(46, dtype=F32)), b=Embedded(b), out=blank((46, 46), F32))


@everywhere
@pytest.mark.parametrize("reduction", [None, "parallel", "serial"])
def test_the_epilogue_runs_after_the_split_k_reduction(device, reduction):
    arrays = {"a": full(np.repeat([-1, 2], 128), (64, 256)), "b": full(1, (256, 64)), "bias": full(1, (64,))}
    config = Config(split_k=2, reduction=reduction)
    assert_gives(129, device, matmul, **arrays, activation="relu", out=blank((64, 64), F32), config=config)


@everywhere
@pytest.mark.parametrize("split_k", [None, 1])
def test_fp8_sums_keep_small_terms(device, split_k):
    values = np.ones(8192)
    values[0] = 256
    a, b = full(values, (64, 8192), E4M3), full(values[:, None], (8192, 64), E4M3, order=(1, 0))
    result = guarded_result(device, matmul, a=a, b=b, out=blank((64, 64), F32), config=Config(split_k=split_k))
    assert ((result >= 73600) & (result <= 73727)).all()


@everywhere
@pytest.mark.parametrize(("scale_d", "expected"), [(1 / 8, 128), (1, 448)])
def test_an_fp8_result_is_scaled_and_then_saturates(device, scale_d, expected):
    a, b = full(8, (16, 16), E4M3), full(8, (16, 16), E4M3)
    assert_gives(expected, device, matmul, a=a, b=b, scale_d=scale_d, out=blank((16, 16), E4M3))


@everywhere
def test_scales_are_not_read_past_their_ends(device):
    """Host arrays are copied to allocations of their exact size, which the emulator and compute-sanitizer watch."""
    a, b, rows, columns = np.ones((33, 128), E4M3), np.ones((128, 128), E4M3), np.ones((33, 1)), np.ones((1, 128))
    result = matmul(a, b.T, scale_a=rows.astype(F32), scale_b=columns.astype(F32), device=device)
    assert_exact(result, np.full((33, 128), 128))


@pytest.mark.parametrize(("device", "side"), [("cpu", 1408), pytest.param("emulator:sm90", 192, marks=in_ci)])
def test_groups_with_an_odd_count_of_tiles(device, side):
    """Two neighbouring tiles then belong to different groups, with different K."""
    arrays = {"a": full(1, (side, 640), BF16), "b": full(1, (640, side), BF16), "offsets": full([384, 640], (2,), S32)}
    assert_gives([[[384]], [[256]]], device, grouped_matmul, **arrays, out=blank((2, side, side), BF16))


@everywhere
def test_dgrad_writes_the_pixels_that_no_window_touches(device):
    w, dy, out = full(1, (8, 8, 1, 1)), full(1, (1, 8, 1, 1)), blank((1, 8, 2, 2))
    assert_gives([[8, 0], [0, 0]], device, conv2d_dgrad, x_shape=(1, 8, 2, 2), w=w, dy=dy, stride=2, out=out)


@pytest.mark.parametrize("device", DEVICES)
def test_a_filter_that_does_not_fit_is_refused_with_the_sizes(device):
    x, w, dy = np.ones((1, 8, 4, 4), F16), np.ones((8, 8, 3, 3), F16), np.ones((1, 8, 1, 1), F16)
    for function, arrays in ((conv2d, (x, w)), (conv2d_dgrad, (x.shape, w, dy)), (conv2d_wgrad, (x, w.shape, dy))):
        with pytest.raises(estoc.ArgumentError, match=r"(?=.*\b3\b)(?=.*\b4\b)(?=.*\b5\b).*dilation"):
            function(*arrays, dilation=2, device=device)


def test_offsets_past_32_bits_on_the_cpu():
    """The pages between the rows are never touched, so they take no memory."""
    pitch = 2**31 + 8
    a = np.lib.stride_tricks.as_strided(np.zeros(2 * pitch + 8, S8), (3, 8), (pitch, 1))
    a[:] = [[1], [2], [3]]
    for b in (np.ones((8, 1), S8), np.ones((8, 40), S8)):
        assert (matmul(a, b) == [[8], [16], [24]]).all()
        assert (matmul(a[:, None], b) == [[[8]], [[16]], [[24]]]).all()
        assert (matmul(a.T, np.ones((3, b.shape[1]), S8)) == 6).all()
    assert (conv2d(a.reshape(1, 1, 3, 8), np.ones((1, 1, 3, 3), S8)) == 18).all()


def test_import_loads_no_driver_and_a_fork_can_multiply():
    code = """
import os, sys, numpy as np, estoc
a = np.ones((300, 300), np.float32)
for _ in range(2):  # after the import alone, and after a product
    if os.fork() == 0:
        os._exit(0 if (estoc.matmul(a, a) == 300).all() else 1)
    assert os.wait()[1] == 0
    assert (estoc.matmul(a, a) == 300).all()
maps = open("/proc/self/maps").read()
print("libcuda" in maps, "libnvrtc" in maps, "torch" in sys.modules)
"""
    assert "False False False" in output_of(code, ESTOC_NUM_THREADS="3")


@pytest.mark.parametrize("device", ["cpu", HOPPER, CUDA])
def test_planning_does_not_run_an_in_place_product(device):
    """No call times its candidates: only `estoc tune` does, on arrays of its own."""
    a, c = np.ones((64, 64), F16), np.ones((64, 64), F16)
    estoc.explain(a, a, c=c, out=c, device=device)
    assert (matmul(a, a, c=c, out=c, device=device) == 65).all()
