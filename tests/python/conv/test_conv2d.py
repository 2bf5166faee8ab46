"""The convolution calls: arguments, frameworks, memory formats, explanations, hard cases and errors."""

import itertools

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem
from convolutions import PASSES, TO_NCHW, call, explain, geometry_of, operands, reference
from estoc import ArgumentError, Config, DTypeError
from support import (
    DEVICES,
    F16,
    F32,
    REAL_DEVICES,
    S8,
    S32,
    Embedded,
    OnlyDLPack,
    assert_exact,
    in_ci,
    integers,
    poisoned,
)

PROBLEM = Problem(2, (7, 6), 4, 6, (3, 2), (1, 0), (2, 1), (1, 2), groups=2)
every_pass = pytest.mark.parametrize("kind", PASSES)


def nchw(array, channels_last=True):
    return array.transpose(TO_NCHW) if channels_last else np.ascontiguousarray(array.transpose(TO_NCHW))


@every_pass
@pytest.mark.parametrize(("a_is_last", "b_is_last"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("framework", ["numpy", "torch", "dlpack"])
def test_a_new_result_follows_the_memory_format(framework, a_is_last, b_is_last, kind, random, request):
    a, b = operands(random, kind, PROBLEM)
    expected = nchw(reference(kind, PROBLEM, a, b))
    wrap = {"numpy": np.asarray, "dlpack": lambda array: OnlyDLPack(array, versioned=True)}.get(framework)
    wrap = wrap or request.getfixturevalue("torch").from_numpy
    a, b = wrap(nchw(a, a_is_last)), wrap(nchw(b, b_is_last))
    for out_dtype in (None, F32):
        result = call(kind, a, b, expected.shape, out_dtype=out_dtype, **geometry_of(PROBLEM))
        assert isinstance(result, np.ndarray) == (framework != "torch")
        result = np.asarray(result)
        assert result.dtype == (out_dtype or F16)
        assert_exact(result, expected)
        is_last = b_is_last if kind == "wgrad" else a_is_last
        assert (result.transpose(0, 2, 3, 1) if is_last else result).flags.c_contiguous


@pytest.mark.parametrize(("x_shape", "w_shape"), [((2, 1, 5, 5), (4, 1, 3, 3)), ((2, 3, 1, 1), (4, 3, 2, 2))])
@pytest.mark.parametrize(("x_is_last", "w_is_last"), list(itertools.product([False, True], repeat=2)))
def test_an_input_that_fits_both_formats_is_treated_as_pytorch_does(torch, x_shape, w_shape, x_is_last, w_is_last):
    formats = {False: torch.contiguous_format, True: torch.channels_last}
    x = torch.empty(x_shape, memory_format=formats[x_is_last]).random_(4)
    w = torch.empty(w_shape, memory_format=formats[w_is_last]).random_(4)
    result, expected = estoc.conv2d(x, w, padding=1), torch.nn.functional.conv2d(x, w, padding=1)
    assert torch.equal(result, expected)
    assert result.stride() == expected.stride()


@every_pass
def test_jax(kind, random):
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    a, b = operands(random, kind, PROBLEM, F32)
    expected = reference(kind, PROBLEM, a, b)
    on_host = (jax.device_put(array, jax.devices("cpu")[0]) for array in (a, b))
    result = call(kind, *on_host, expected.shape, layout="nhwc", **geometry_of(PROBLEM))
    assert isinstance(result, jax.Array)
    assert_exact(np.asarray(result), expected)


@pytest.mark.parametrize(
    ("keywords", "meaning"),
    [
        ({}, {}),
        ({"stride": 2, "padding": 1, "dilation": 2}, {"stride": (2, 2), "padding": (1, 1), "dilation": (2, 2)}),
        ({"stride": np.int64(2), "padding": [0, np.int32(1)]}, {"stride": (2, 2), "padding": (0, 1)}),
        ({"padding": "valid", "dilation": np.array([1, 2])}, {"dilation": (1, 2)}),
        ({"padding": "same", "dilation": (3, 2)}, {"padding": (3, 1), "dilation": (3, 2)}),
    ],
)
@every_pass
def test_spellings_of_the_geometry(kind, keywords, meaning, random):
    problem = Problem(1, (8, 9), 2, 3, (3, 2), **meaning)
    a, b = operands(random, kind, problem)
    expected = reference(kind, problem, a, b)
    assert_exact(call(kind, a, b, expected.shape, layout="nhwc", **keywords), expected)
    assert_exact(call(kind, nchw(a), nchw(b), list(nchw(expected).shape), **keywords), nchw(expected))


def test_integers_give_int32(random):
    x, w = operands(random, "fprop", PROBLEM, S8)
    result = estoc.conv2d(x, w, layout="nhwc", **geometry_of(PROBLEM))
    assert result.dtype == S32
    assert_exact(result, reference("fprop", PROBLEM, x, w))


@pytest.mark.parametrize("device", [*REAL_DEVICES, "emulator:sm90"])
def test_empty_work(device):
    x, w, dy = np.ones((0, 8, 5, 5), F16), np.ones((16, 8, 3, 3), F16), np.ones((0, 16, 3, 3), F16)
    assert estoc.conv2d(x, w, device=device).shape == dy.shape
    assert estoc.conv2d_dgrad(x.shape, w, dy, device=device).shape == x.shape
    dw = estoc.conv2d_wgrad(x, w.shape, dy, c=3 * w, beta=2, out=poisoned(w.shape, F16), device=device)
    assert_exact(dw, np.full(w.shape, 6))


@pytest.mark.parametrize("device", [*REAL_DEVICES, pytest.param("emulator:sm80", marks=in_ci)])
def test_rows_with_a_pitch(device):
    x, out = (Embedded(np.full((1, 1, 10, 10), value, F32), padding=118) for value in (1, np.nan))
    estoc.conv2d(x.view, np.ones((1, 1, 1, 5), F32), padding=(0, 2), out=out.view, device=device)
    assert_exact(out.view, np.broadcast_to([3, 4, 5, 5, 5, 5, 5, 5, 4, 3], (1, 1, 10, 10)))
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", DEVICES)
def test_dgrad_writes_the_pixels_that_no_window_touches(device):
    out, expected = Embedded(poisoned((1, 2, 2, 8), F16)), np.zeros((1, 2, 2, 8))
    expected[0, 0, 0] = 8
    w, dy = np.ones((8, 1, 1, 8), F16), np.ones((1, 1, 1, 8), F16)
    config = Config(tile=(64, 64))
    estoc.conv2d_dgrad(expected.shape, w, dy, stride=2, layout="nhwc", out=out.view, config=config, device=device)
    assert_exact(out.view, expected)
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_f32_is_not_rounded_to_tf32(device):
    x = np.arange(2 * 46 * 46, dtype=F32).reshape(1, 2, 46, 46)
    assert_exact(estoc.conv2d(x, np.eye(46, dtype=F32).reshape(46, 1, 1, 46), layout="nhwc", device=device), x)


@every_pass
@pytest.mark.parametrize("device", ["emulator:sm90", "emulator:sm80"])
def test_explain(device, kind):
    problem = Problem(8, (28, 28), 128, 128, (3, 3), (1, 1))
    explanation = explain(device, kind, problem)
    assert explanation.device == device
    assert all(name in str(explanation) for name in explanation.kernels)
    assert explain(device, kind, problem, config=explanation.config).kernels == explanation.kernels
    unsplit, split = (explain(device, kind, problem, config=Config(split_k=n, reduction="parallel")) for n in (1, 3))
    assert split.workspace_bytes - unsplit.workspace_bytes >= 3 * 4 * np.prod(problem.shapes(kind)[2])


@every_pass
def test_explain_names_the_depthwise_schedule(kind):
    problem = Problem(8, (28, 28), 96, 96, (3, 3), (1, 1), groups=96)
    assert explain("emulator:sm90", kind, problem).config.schedule == "depthwise"
    assert explain("cpu", kind, problem).config is None


X, W, DY = np.ones((1, 4, 4, 4), F16), np.ones((6, 4, 3, 3), F16), np.ones((1, 6, 2, 2), F16)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"dilation": 2}, ArgumentError, r"5.*4|4.*5"),
        ({"w": W[:, :3]}, ArgumentError, r"4.*3|3.*4"),
        ({"groups": 4}, ArgumentError, "groups"),
        ({"x": X[0]}, ArgumentError, r"x .*\(4, 4, 4\)"),
        ({"out": poisoned((1, 6, 2, 3), F16)}, ArgumentError, r"out .*\(1, 6, 2, 3\).*\(1, 6, 2, 2\)"),
        ({"c": np.ones((1, 5, 2, 2), F16)}, ArgumentError, r"c .*\(1, 5, 2, 2\)"),
        ({"bias": np.ones(2, F16)}, ArgumentError, "bias .*6"),
        ({"activation": "swiglu"}, ArgumentError, "a gate"),
        ({"w": W.astype(F32)}, DTypeError, "x is f16 but w is f32"),
        ({"w": W.astype(np.int16)}, DTypeError, "w is int16"),
        ({"x": [1]}, DTypeError, "x is a list"),
        ({"stride": 0}, ArgumentError, "stride is 0, but must be at least 1"),
        ({"stride": 1.5}, DTypeError, "stride is 1.5, but must be an integer or a pair"),
        ({"stride": (1, 1, 1)}, ArgumentError, "one number or a pair"),
        ({"padding": (0, -1)}, ArgumentError, r"padding\[1\] is -1"),
        ({"dilation": 2**70}, ArgumentError, "dilation .* below 2"),
        ({"groups": 0}, ArgumentError, "groups is 0"),
        ({"layout": "NCHW"}, ArgumentError, "'nchw' or 'nhwc'"),
        ({"padding": "full"}, ArgumentError, "'valid' or 'same'"),
        ({"padding": "same", "stride": 2}, ArgumentError, "needs a stride of 1"),
        ({"padding": (0, (1, 2, 3))}, ArgumentError, r"padding\[1\] .* a pair \(before, after\)"),
    ],
)
@pytest.mark.parametrize("function", [estoc.conv2d, estoc.explain_conv2d])
def test_refusals_write_nothing(function, changes, error, message):
    arguments = {"x": X, "w": W, "out": poisoned(DY.shape, F16)} | changes
    with pytest.raises(error, match=message):
        function(**arguments)
    assert np.isnan(arguments["out"]).all()


@pytest.mark.parametrize(
    ("kind", "b", "name", "shape"), [("dgrad", W, "x_shape", X.shape), ("wgrad", X, "w_shape", W.shape)]
)
@pytest.mark.parametrize("explained", [False, True])
def test_refused_shapes_of_gradients(explained, kind, b, name, shape):
    wider = (*shape[:3], shape[3] + 1)
    for wrong, keywords, error, message in [
        (wider, {}, ArgumentError, r"\(1, 6, 2, 2\)"),
        (shape, {"out": poisoned(wider, F16)}, ArgumentError, f"out has shape .* but {name} is"),
        (shape[1:], {}, ArgumentError, f"{name} .* four extents"),
        ((-1, *shape[1:]), {}, ArgumentError, rf"{name}\[0\] is -1"),
        (X, {}, DTypeError, f"{name} is a ndarray"),
    ]:
        with pytest.raises(error, match=message):
            call(kind, DY, b, wrong, explained, **keywords)


def test_the_result_may_not_overlap_an_input(random):
    x = integers(random, X.shape)
    before = x.copy()
    with pytest.raises(ArgumentError, match="overlap"):
        estoc.conv2d(x, W[:4], padding=1, out=x)
    assert_exact(x, before)


def test_refused_configs_and_keywords():
    with pytest.raises(ArgumentError, match="addressing is 'fast'"):
        Config(addressing="fast")
    with pytest.raises(ArgumentError, match="addressing"):
        estoc.explain(X, X, config=Config(addressing="analytic"), device="emulator:sm80")
    with pytest.raises(ArgumentError, match="depthwise"):
        estoc.conv2d(X, W, config=Config(schedule="depthwise"), device="emulator:sm80")
    with pytest.raises(DTypeError, match="no keyword 'strides'"):
        estoc.explain_conv2d(X, W, strides=2)
