"""Convolution's special kernels: every tile is correct, the workspace is bounded, and NaN does not spread."""

import dataclasses
import math

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem
from convolutions import PASSES, any_problem, call, check, explain, geometry_of, in_storage, operands, reference
from support import F16, F32, in_ci, integers, needs_hopper

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")
every_pass = pytest.mark.parametrize("kind", PASSES)
HOPPER = [pytest.param("emulator:sm90", marks=in_ci), pytest.param("cuda", marks=needs_hopper)]


@every_pass
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("device", HOPPER[1:])
def test_every_candidate_of_the_planner(device, stride, kind, random):
    problem = Problem(5, (21, 19), 136, 200, (3, 3), (1, 1), (stride, stride))
    for config, _ in explain(device, kind, problem).candidates:
        check(device, kind, problem, random, config=config)


@every_pass
@pytest.mark.parametrize("device", HOPPER)
def test_tap_reuse(device, kind, random):
    config = estoc.Config(tile=(64, 192) if kind == "wgrad" else (64, 64, 192), schedule="cooperative", split_k=1)
    for _ in range(6):
        problem = any_problem(random, (24, 64) if kind == "wgrad" else (24, 136), stride=(1, 1))
        problem = dataclasses.replace(
            problem, size=(problem.size[0], 18 + problem.size[1]), taps=(problem.taps[0], 3), dilation=(1, 1)
        )
        assert "serves three taps" in str(explain(device, kind, problem, config=config))
        check(device, kind, problem, random, config=config)


@pytest.mark.parametrize("kind", ["fprop", "wgrad"])
@pytest.mark.parametrize("device", HOPPER)
def test_few_channels_are_unfolded(device, kind, random):
    config = estoc.Config(tile=(64, 64), schedule="cooperative", split_k=1)
    for _ in range(12):
        taps = tuple(random.integers(2, 8, 2).tolist())
        problem = any_problem(random, (1, 3, 4, 8), largest=20, taps=taps, dilation=(int(random.integers(1, 3)), 1))
        problem = dataclasses.replace(problem, filters=16)
        assert "estoc_unfold_16" in explain(device, kind, problem, config=config).kernels
        check(device, kind, problem, random, config=config)


def one_tile(*tile):
    return estoc.Config(tile=tile, schedule="cooperative", split_k=1)


@every_pass
@pytest.mark.parametrize("storage", ["nhwc", "nchw"])
@pytest.mark.parametrize("device", HOPPER)
def test_small_groups_are_merged(device, storage, kind, random):
    for index in range(12):
        widths = (4, 8, 12, 16) if index < 3 else (4, 8, 12, 16, 24)
        shape = {"taps": (1, 1), "padding": (0, 0)} if index < 3 else {"padding": (1, index % 3)}
        problem = any_problem(random, widths, groups=(2, 3, 8, 17), largest=9, stride=(1, 1 + index % 2), **shape)
        assert "groups run as one" in str(explain(device, kind, problem, config=one_tile(64, 64)))
        check(device, kind, problem, random, storages=[storage] * 3, not_finite=index % 3, config=one_tile(64, 64))


@pytest.mark.parametrize(("rank", "storage", "dtype"), [(2, "nchw", F32), (2, "nhwc", F16), (3, "nchw", F16)])
@pytest.mark.parametrize("device", HOPPER)
def test_the_stride_phases_of_few_channels_are_merged(device, rank, storage, dtype, random):
    options = {"dtype": dtype, "config": one_tile(64, 16)} | ({"math": "tf32"} if dtype == F32 else {})
    for index in range(12):
        stride = (*random.integers(1, 4, rank - 1).tolist(), 2)
        taps = tuple(int(step + random.integers(0, 7 - 2 * rank + 1)) for step in stride)
        padding = tuple(tuple(random.integers(0, count + 1, 2).tolist()) for count in taps)
        size = tuple(int(count + random.integers(2, 9)) for count in taps)
        problem = Problem(2, size, int(random.choice([1, 3, 4])), 64, taps, padding, stride)
        assert "phases run as one" in str(explain(device, "dgrad", problem, **options))
        shape = problem.shapes("dgrad")[2]
        epilogue = {"bias": integers(random, shape[-1:], dtype), "c": integers(random, shape, dtype)}
        check(device, "dgrad", problem, random, storages=[storage] * 3, not_finite=index % 3, **options, **epilogue)


@pytest.mark.parametrize("config", [one_tile(64, 16, 192), estoc.Config(tile=(64, 16), split_k=3)])
@pytest.mark.parametrize("device", HOPPER)
def test_merged_stride_phases_with_tap_reuse_or_split_k(device, config, random):
    for taps, padding, not_finite in [(4, 1, 0), (6, 2, 0), (5, 2, 2)]:
        problem = Problem(3, (13, 18), 3, 64, (taps, taps), (padding, padding), (2, 2))
        check(device, "dgrad", problem, random, not_finite=not_finite, config=config)


@pytest.mark.parametrize("kind", ["fprop", "dgrad"])
@pytest.mark.parametrize(("channels", "tile_k"), [(16, 16), (32, 32), (96, 48), (32, 96), (48, 144)])
@pytest.mark.parametrize("device", HOPPER)
def test_a_stage_may_hold_less_than_a_row_of_tma(device, channels, tile_k, kind, random):
    problem = Problem(2, (9, 20), channels, channels, (3, 3), (1, 1))
    check(device, kind, problem, random, config=one_tile(64, 32, tile_k))


@pytest.mark.parametrize("kind", ["fprop", "dgrad"])
@pytest.mark.parametrize(
    "problem",
    [
        Problem(3, (8, 16), 64, 72, (3, 3), (1, 1)),
        Problem(5, (7, 7), 64, 72, (3, 3), (1, 1), (2, 1)),
        Problem(2, (3, 5, 6), 64, 72, (3, 3, 3), (1, 1, 1)),
    ],
    ids=["aligned", "odd", "volume"],
)
@pytest.mark.parametrize("device", [*HOPPER, pytest.param("emulator:sm80", marks=in_ci)])
def test_a_channels_first_result_is_stored_by_the_main_kernel(device, problem, kind, random):
    a, b, out = (in_storage(np.empty(shape, F16), "nchw").view for shape in problem.shapes(kind))
    config = estoc.Config(tile=(64, 64), split_k=1)
    keywords = geometry_of(problem) | {"layout": "nhwc", "device": device, "out": out, "config": config}
    assert kind in call(kind, a, b, out.shape, explain=True, **keywords).kernels[-1]
    c = integers(random, out.shape)
    check(device, kind, problem, random, storages=["nchw"] * 3, c=c, bias=c[(0,) * (c.ndim - 1)], config=config)


@pytest.mark.parametrize("device", HOPPER)
def test_a_pointwise_wgrad_reads_channels_first_images_in_place(device, random):
    problem = Problem(5, (10, 12), 72, 40, (1, 1))
    dy, x, dw = (in_storage(np.empty(shape, F16), "nchw").view for shape in problem.shapes("wgrad"))
    explanation = call("wgrad", dy, x, dw.shape, explain=True, layout="nhwc", device=device, config=one_tile(64, 64))
    assert (len(explanation.kernels), explanation.workspace_bytes) == (1, 0)
    check(device, "wgrad", problem, random, storages=["nchw"] * 3, config=one_tile(64, 64))


@pytest.mark.parametrize(
    "problem",
    [
        Problem(1, (20, 22), 3, 16, (7, 7), (3, 3), (2, 2)),
        Problem(1, (9, 11), 24, 16, (3, 3), (1, 1)),
        Problem(1, (9, 11), 128, 128, (3, 3), (1, 1), groups=2),
    ],
    ids=["stem", "ragged_channels", "groups"],
)
@pytest.mark.parametrize("device", ["cpu", *HOPPER])
def test_a_nan_reaches_only_the_windows_that_hold_it(device, problem, random):
    x, w = operands(random, "fprop", problem)
    marker = np.zeros_like(x)
    x[0, 4, 6, -1], marker[0, 4, 6, -1] = np.nan, 1
    reached = reference("fprop", problem, marker, np.ones_like(w)) != 0
    config = estoc.Config(tile=(64, 64), schedule="cooperative", split_k=1)
    y = estoc.conv2d(x, w, **geometry_of(problem), layout="nhwc", device=device, config=config)
    np.testing.assert_array_equal(np.isnan(y), reached)


@every_pass
@pytest.mark.parametrize("device", HOPPER)
def test_very_large_padding_and_dilation(device, kind, random):
    far = 1 << 27
    problem = Problem(2, (5, 4), 8, 8, (3, 3), (far, far), dilation=(far, far))
    a, b = operands(random, kind, problem)
    # Only the middle tap falls inside the image.
    middle = Problem(2, (5, 4), 8, 8, (1, 1))
    expected = reference(kind, middle, a, b if kind == "wgrad" else b[:, 1:2, 1:2])
    if kind == "wgrad":
        expected = np.pad(expected, [(0, 0), (1, 1), (1, 1), (0, 0)])
    keywords = geometry_of(problem) | {"layout": "nhwc", "device": device, "config": estoc.Config(tile=(64, 64))}
    np.testing.assert_array_equal(call(kind, a, b, expected.shape, **keywords), expected)


def stated_bound(problem, kind, element_bytes, multiprocessors):
    """The workspace bound that docs/convolution.md states."""

    def rounded(channels, multiple=128):
        return math.ceil(channels * element_bytes / multiple) * multiple // element_bytes

    x = problem.images * math.prod(problem.padded_size) * rounded(problem.channels)
    filters = problem.filters if problem.groups == 1 else max(problem.filters, problem.channels)
    w = rounded(filters) * math.prod(problem.taps) * rounded(problem.channels // problem.groups, 256)
    y = problem.images * math.prod(problem.outputs) * rounded(problem.filters)
    result = {"fprop": y, "dgrad": x, "wgrad": w}[kind]
    return (x + w + y - result) * element_bytes + 4 * result + (260 << 10) * multiprocessors


@pytest.mark.full_size_emulator
@every_pass
@pytest.mark.parametrize(("device", "multiprocessors"), [("emulator:sm90", 132), ("emulator:sm80", 108)])
def test_workspace_keeps_to_its_bound(device, multiprocessors, kind, random):
    def empty(shape, dtype, channels_last):
        n, *axes, c = shape
        return np.empty(shape, dtype) if channels_last else np.moveaxis(np.empty((n, c, *axes), dtype), 1, -1)

    for index in range(240):
        widths, groups = ((1, 4, 13, 48), (32, 600)) if index % 4 == 0 else ((1, 3, 8, 30, 64, 250), (1, 1, 1, 4))
        problem = any_problem(random, widths, groups, largest=30 if groups[0] > 1 else 120)
        axes = {name: getattr(problem, name) for name in ("size", "taps", "padding", "stride", "dilation")}
        if index % 3 != 0:
            axes = {name: pair[1:] if index % 3 == 1 else (pair[0], *pair) for name, pair in axes.items()}
        images = int(random.choice([1, 2] if index % 3 == 2 else [1, 7, 32]))
        problem = dataclasses.replace(problem, images=images, output_padding=(), **axes)
        dtype, channels_last = random.choice([F16, F32]), random.random() < 0.5
        a, b, out = (empty(shape, dtype, channels_last) for shape in problem.shapes(kind))
        keywords = geometry_of(problem) | {"layout": "nhwc", "device": device, "out": out}
        used = call(kind, a, b, out.shape, explain=True, **keywords).workspace_bytes
        assert used <= stated_bound(problem, kind, a.itemsize, multiprocessors), problem


@pytest.mark.full_size_emulator
@pytest.mark.parametrize("kind", ["fprop", "dgrad"])
def test_a_large_channels_last_layer_needs_no_workspace(kind):
    assert explain("emulator:sm90", kind, Problem(64, (28, 28), 256, 256, (3, 3), (1, 1), (2, 2))).workspace_bytes == 0


@pytest.mark.parametrize("storage", ["nhwc", "nchw"])
@pytest.mark.parametrize("device", HOPPER)
def test_the_threads_that_reduce_a_large_gradient_take_several_channels(device, storage, random):
    problem = Problem(1, (8, 16), 300, 250, (3, 3), (1, 1))
    config = estoc.Config(tile=(128, 256), split_k=2)
    check(device, "wgrad", problem, random, storages=[storage] * 3, bias=integers(random, 300), config=config)


@pytest.mark.full_size_emulator
def test_slices_that_accuracy_needs_fill_their_last_wave():
    problem = Problem(2, (64, 64, 64), 64, 64, (3, 3, 3), (1, 1, 1))
    tiles = 3 * 3
    splits = {
        config.split_k
        for config, _ in explain("emulator:sm90", "wgrad", problem).candidates
        if config.tile[:2] == (64, 192)
    }
    assert min(splits) * tiles > 132
    assert max(splits) == 2 * 132 // tiles


@pytest.mark.parametrize("device", HOPPER)
def test_a_tf32_pointwise_dgrad_transposes_the_filter_and_not_the_images(device, random):
    problem, options = Problem(3, (12, 20), 64, 72, (1, 1)), {"math": "tf32", "config": one_tile(128, 64)}
    dy, w, dx = (in_storage(np.empty(shape, F32), "nchw").view for shape in problem.shapes("dgrad"))
    explanation = call("dgrad", dy, w, dx.shape, explain=True, layout="nhwc", device=device, out=dx, **options)
    assert 0 < explanation.workspace_bytes < 2 * w.nbytes
    check(device, "dgrad", problem, random, dtype=F32, storages=["nchw"] * 3, **options)
