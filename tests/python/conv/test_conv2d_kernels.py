"""Convolution's special kernels: every tile is correct, the workspace is bounded, and NaN does not spread."""

import dataclasses
import math

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem
from convolutions import PASSES, any_problem, call, check, explain, geometry_of, operands, reference
from support import F16, F32, in_ci, needs_hopper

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

    def rounded(channels):
        return math.ceil(channels * element_bytes / 128) * 128 // element_bytes

    padded = [size + 2 * padding for size, padding in zip(problem.size, problem.padding, strict=True)]
    x = problem.images * math.prod(padded) * rounded(problem.channels)
    w = rounded(problem.filters) * math.prod(problem.taps) * rounded(problem.channels // problem.groups)
    y = problem.images * math.prod(problem.outputs) * rounded(problem.filters)
    result = {"fprop": y, "dgrad": x, "wgrad": w}[kind]
    return (x + w + y - result) * element_bytes + 4 * result + (260 << 10) * multiprocessors


@pytest.mark.full_size_emulator
@every_pass
@pytest.mark.parametrize(("device", "multiprocessors"), [("emulator:sm90", 132), ("emulator:sm80", 108)])
def test_workspace_keeps_to_its_bound(device, multiprocessors, kind, random):
    def empty(shape, dtype, channels_last):
        n, h, w, c = shape
        return np.empty(shape, dtype) if channels_last else np.empty((n, c, h, w), dtype).transpose(0, 2, 3, 1)

    for _ in range(150):
        problem = any_problem(random, (1, 3, 8, 30, 64, 250), groups=(1, 1, 1, 4), largest=120)
        problem = dataclasses.replace(problem, images=int(random.choice([1, 7, 32])))
        dtype, channels_last = random.choice([F16, F32]), random.random() < 0.5
        a, b, out = (empty(shape, dtype, channels_last) for shape in problem.shapes(kind))
        keywords = geometry_of(problem) | {"layout": "nhwc", "device": device, "out": out}
        used = call(kind, a, b, out.shape, explain=True, **keywords).workspace_bytes
        assert used <= stated_bound(problem, kind, a.itemsize, multiprocessors), problem


@pytest.mark.full_size_emulator
@pytest.mark.parametrize("kind", ["fprop", "dgrad"])
def test_a_large_channels_last_layer_needs_no_workspace(kind):
    assert explain("emulator:sm90", kind, Problem(64, (28, 28), 256, 256, (3, 3), (1, 1), (2, 2))).workspace_bytes == 0
