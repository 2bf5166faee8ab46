"""Convolutions give infinities and NaN where a direct sum does, even in kernels that pad with zeros."""

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem, convolve
from convolutions import PASSES, call, explain, geometry_of, with_torch
from estoc import Config
from real_values import assert_within, magnitudes, reals, relative_error
from support import BF16, CUDA, F16, F32, F64, HOPPERS, assert_exact, in_ci, needs_hopper, poisoned

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")
HOPPER_IN_CI = [pytest.param("emulator:sm90", marks=in_ci), pytest.param("cuda", marks=needs_hopper)]


def check(device, kind, problem, random, dtype=F16, **options):
    """With non-finite values in the first input, in the second, and in both."""
    a_shape, b_shape, shape = problem.shapes(kind)
    terms = np.prod(a_shape[:3]) if kind == "wgrad" else np.prod(problem.taps) * a_shape[3]
    options |= geometry_of(problem) | {"layout": "nhwc", "device": device}
    for in_a, in_b in [(4, 0), (0, 12), (2, 2)]:
        a, b = reals(random, a_shape, dtype, in_a), reals(random, b_shape, dtype, in_b)
        result = call(kind, a, b, shape, out=poisoned(shape, F64 if dtype == F64 else F32), **options)
        scale = convolve(kind, problem, magnitudes(a), magnitudes(b))
        expected = convolve(kind, problem, a.astype(F64), b.astype(F64))
        assert_within(result, expected, relative_error(dtype, terms, options.get("math")) * scale)


@pytest.mark.parametrize("kind", PASSES)
def test_the_reference_is_pytorchs_in_float64(kind, torch, random):
    problem = Problem(2, (7, 6), 4, 6, (3, 3), (1, 2), (2, 1), groups=2)
    a, b = (reals(random, shape, F64, 3) for shape in problem.shapes(kind)[:2])
    np.testing.assert_allclose(convolve(kind, problem, a, b), with_torch(kind, problem, a, b), atol=1e-12)


@pytest.mark.parametrize("device", ["cpu", *HOPPERS])
def test_an_infinite_pixel_of_few_channels_stays_infinite(device):
    problem = Problem(1, (22, 16), 3, 16, (5, 5), stride=(2, 2))
    x, w = (np.ones(shape, F16) for shape in problem.shapes("fprop")[:2])
    x[0, 10, 7] = -np.inf
    options = {
        "stride": 2,
        "layout": "nhwc",
        "activation": "relu",
        "config": Config(tile=(64, 64), schedule="cooperative"),
    }
    assert device == "cpu" or "estoc_unfold_16" in explain(device, "fprop", problem, config=options["config"]).kernels
    expected = convolve("fprop", problem, x.astype(F64), w.astype(F64))
    assert_exact(estoc.conv2d(x, w, device=device, **options), np.maximum(expected, 0))


DENSE = Problem(2, (6, 7), 24, 72, (3, 3), (1, 1))
STRIDED = Problem(2, (9, 8), 16, 24, (3, 5), (1, 0), (2, 3), (1, 1))
GROUPS = Problem(1, (5, 18), 128, 128, (2, 3), (0, 1), dilation=(2, 1), groups=2)
LONG_ROWS = Problem(2, (5, 19), 24, 40, (3, 3), (1, 1))
FEW_CHANNELS = Problem(2, (15, 17), 3, 5, (7, 7), (3, 3), (2, 2))
DEPTHWISE = Problem(2, (7, 9), 8, 8, (3, 3), (1, 1), groups=8)
STRIDED_DEPTHWISE = Problem(2, (8, 11), 6, 6, (3, 2), (0, 1), (2, 2), groups=6)
PROBLEMS = [DENSE, STRIDED, GROUPS, LONG_ROWS, FEW_CHANNELS, DEPTHWISE, STRIDED_DEPTHWISE]


@pytest.mark.parametrize("kind", PASSES)
@pytest.mark.parametrize("dtype", [F16, F32, F64], ids=str)
def test_on_the_cpu(dtype, kind, random):
    for problem in PROBLEMS:
        check("cpu", kind, problem, random, dtype)


@pytest.mark.parametrize("kind", PASSES)
@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("device", [CUDA])
def test_with_default_plans(device, problem, kind, random):
    check(device, kind, problem, random, BF16)


def hopper(*tile, **fields):
    return {"config": Config(**{"tile": tile, "schedule": "cooperative", "split_k": 1} | fields)}


@pytest.mark.parametrize(
    ("kind", "problem", "options"),
    [("dgrad", STRIDED, hopper(64, 64)), ("wgrad", LONG_ROWS, hopper(64, 192, split_k=2))],
)
@pytest.mark.parametrize("device", HOPPERS)
def test_wgmma(device, kind, problem, options, random):
    check(device, kind, problem, random, **options)


@pytest.mark.parametrize(
    ("kind", "problem", "options"),
    [
        ("fprop", FEW_CHANNELS, hopper(64, 64)),
        ("fprop", FEW_CHANNELS, hopper(64, 64) | {"dtype": F32, "math": "tf32"}),
        ("fprop", FEW_CHANNELS, hopper(256, 64, schedule="pingpong")),
        ("fprop", FEW_CHANNELS, hopper(128, 64, split_k=2, reduction="cluster")),
        ("fprop", FEW_CHANNELS, hopper(128, 64)),
        ("fprop", GROUPS, hopper(64, 64, 192)),
        ("dgrad", GROUPS, hopper(128, 64, 192, schedule="pingpong")),
        ("dgrad", DENSE, hopper(64, 64, 192, split_k=2)),
        ("dgrad", DENSE, hopper(64, 64, split_k=3, reduction="cluster")),
        ("dgrad", DENSE, hopper(128, 128, reduction="stream_k")),
        ("dgrad", DENSE, hopper(64, 64, 96) | {"dtype": F32, "math": "tf32"}),
        ("dgrad", FEW_CHANNELS, hopper(256, 16, schedule="pingpong")),
        ("wgrad", FEW_CHANNELS, hopper(64, 64)),
        ("wgrad", GROUPS, hopper(128, 192)),
    ],
)
@pytest.mark.parametrize("device", HOPPER_IN_CI)
def test_more_wgmma_configs(device, kind, problem, options, random):
    check(device, kind, problem, random, **options)


def multistage(*tile, **fields):
    return {"config": Config(tile=tile, schedule="multistage", **{"split_k": 1} | fields)}


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        (DENSE, multistage(32, 32, 64, warps=(1, 1, 2), split_k=2)),
        pytest.param(STRIDED, multistage(32, 32, addressing="few_channels"), marks=in_ci),
        pytest.param(GROUPS, multistage(64, 64, split_k=3, reduction="serial") | {"dtype": F32}, marks=in_ci),
        pytest.param(FEW_CHANNELS, multistage(32, 32) | {"dtype": F64}, marks=in_ci),
    ],
)
@pytest.mark.parametrize("device", ["emulator:sm80", pytest.param("emulator:gfx942", marks=in_ci), CUDA])
def test_dgrad_on_multistage(device, problem, options, random):
    check(device, "dgrad", problem, random, **options)


@pytest.mark.parametrize("kind", ["dgrad", "wgrad"])
@pytest.mark.parametrize("problem", [DEPTHWISE, pytest.param(STRIDED_DEPTHWISE, marks=in_ci)])
def test_depthwise(problem, kind, random):
    assert explain("emulator:sm80", kind, problem).config.schedule == "depthwise"
    check("emulator:sm80", kind, problem, random)


@pytest.mark.parametrize("device", ["cpu", *HOPPER_IN_CI])
def test_dgrad_stays_batch_invariant(device, random):
    dy_shape, w_shape, shape = DENSE.shapes("dgrad")
    dy, w = reals(random, dy_shape, F16), reals(random, w_shape, F16, 12)
    dy[0, 0, 0, 0] = np.nan
    options = {"padding": 1, "layout": "nhwc", "batch_invariant": True, "out_dtype": "f32", "device": device}
    alone = estoc.conv2d_dgrad((1, *shape[1:]), w, dy[1:], **options)
    np.testing.assert_array_equal(alone, estoc.conv2d_dgrad(shape, w, dy, **options)[1:])
