"""The calls for one to three axes: their values, spellings, memory formats and errors."""

import inspect
import pickle

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, DTypeError
from support import F32, OnlyDLPack, assert_exact, integers, poisoned

every_rank = pytest.mark.parametrize("rank", [1, 2, 3])
SIZES, TAPS = (5, 7, 9), (2, 3, 4)
STRIDE, DILATION, PADDING = (2, 1, 3), (1, 2, 2), ((0, 1), (2, 2), (3, 0))


def geometry(rank):
    return {"stride": STRIDE[-rank:], "padding": PADDING[-rank:], "dilation": DILATION[-rank:], "groups": 2}


def operands(random, rank):
    return integers(random, (2, 4, *SIZES[-rank:]), F32), integers(random, (6, 2, *TAPS[-rank:]), F32)


def channels_last(array):
    return np.moveaxis(array, 1, -1)


def stored_channels_last(array):
    return np.moveaxis(np.ascontiguousarray(channels_last(array)), -1, 1)


def pytorchs(torch, x, w, padding, **options):
    sides = [side for pair in reversed(padding) for side in pair]
    return getattr(torch, f"conv{w.dim() - 2}d")(torch.nn.functional.pad(x, sides), w, **options)


def pytorchs_transposed(torch, x, w, padding, **options):
    whole = getattr(torch, f"conv_transpose{w.dim() - 2}d")(x, w, **options)
    return torch.nn.functional.pad(whole, [-side for pair in reversed(padding) for side in pair])


def in_float64(torch, *arrays):
    return [torch.from_numpy(array).double().requires_grad_() for array in arrays]


@every_rank
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_three_passes(torch, rank, layout, random):
    x, w = operands(random, rank)
    exact = in_float64(torch, x, w)
    y = pytorchs(torch, *exact, **geometry(rank))
    dy = integers(random, tuple(y.shape), F32)
    dx, dw = torch.autograd.grad(y, exact, torch.from_numpy(dy).double())
    ordered = channels_last if layout == "nhwc" else np.asarray
    x, w, dy, y, dx, dw = (ordered(np.asarray(array)) for array in (x, w, dy, y.detach(), dx, dw))
    options = geometry(rank) | {"layout": layout}
    assert_exact(estoc.conv(x, w, out=poisoned(y.shape, F32), **options), y)
    assert_exact(estoc.conv_dgrad(x.shape, w, dy, out=poisoned(x.shape, F32), **options), dx)
    assert_exact(estoc.conv_wgrad(x, w.shape, dy, out=poisoned(w.shape, F32), **options), dw)


@every_rank
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("output_padding", [(0, 0, 0), (1, 1, 2)])  # the middle one is a whole stride
def test_the_transposed_convolution(torch, rank, layout, output_padding, random):
    x, w = integers(random, (2, 6, *SIZES[-rank:]), F32), operands(random, rank)[1]
    options, bias = geometry(rank) | {"output_padding": output_padding[-rank:]}, integers(random, (4,), F32)
    expected = pytorchs_transposed(torch, *in_float64(torch, x, w), **options).detach().numpy()
    expected = np.maximum(expected + bias.reshape(-1, *[1] * rank), 0)
    if layout == "nhwc":
        x, w, expected = map(channels_last, (x, w, expected))
    assert_exact(estoc.conv_transpose(x, w, bias=bias, activation="relu", layout=layout, **options), expected)


def test_output_padding_beyond_the_padding_gets_only_the_epilogue(torch, random):
    x, w = integers(random, (1, 2, 3), F32), integers(random, (2, 3, 2), F32)
    options = {"dilation": 4, "output_padding": 3, "padding": 1}
    expected = torch.conv_transpose1d(*in_float64(torch, x, w), **options).detach().numpy()
    result = estoc.conv_transpose(x, w, out=poisoned(expected.shape, F32), **options)
    assert_exact(result, expected)
    assert not result[..., -2:].any()


@every_rank
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_same_puts_the_odd_pixel_after(torch, rank, random):
    x, w = operands(random, rank)
    expected = getattr(torch, f"conv{rank}d")(*in_float64(torch, x, w), padding="same", groups=2).detach().numpy()
    assert_exact(estoc.conv(x, w, padding="same", groups=2), expected)


@pytest.mark.parametrize(
    ("function", "padding", "meaning"),
    [
        (estoc.conv, (2, 0), [(2, 0)]),
        (estoc.conv, [[2, 0]], [(2, 0)]),
        (estoc.conv, (2,), [(2, 2)]),
        (estoc.conv, (2, 0), [(2, 2), (0, 0)]),
        (estoc.conv2d, (1, (0, 1)), [(1, 1), (0, 1)]),
        (estoc.conv, np.array([[1, 0], [0, 0], [1, 2]]), [(1, 0), (0, 0), (1, 2)]),
    ],
)
def test_spellings_of_the_padding(torch, function, padding, meaning, random):
    x, w = operands(random, len(meaning))
    expected = pytorchs(torch, *in_float64(torch, x, w), meaning, groups=2).detach().numpy()
    assert_exact(function(x, w, padding=padding, groups=2), expected)


@pytest.mark.parametrize(("rank", "first", "last"), [(1, "ncw", "nwc"), (1, "ncl", "nlc"), (3, "ncdhw", "ndhwc")])
def test_spellings_of_the_layout(rank, first, last, random):
    x, w = operands(random, rank)
    expected = estoc.conv(x, w, groups=2)
    assert_exact(estoc.conv(x, w, groups=2, layout=first), expected)
    assert_exact(estoc.conv(channels_last(x), channels_last(w), groups=2, layout=last), channels_last(expected))


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_epilogues_arrays_broadcast_in_the_layout(rank, layout, random):
    x, w = map(channels_last if layout == "nhwc" else np.asarray, operands(random, rank))
    y = estoc.conv(x, w, groups=2, layout=layout)
    c, gain = integers(random, y.shape[1:], F32), integers(random, y.shape[-1:], F32)
    fused = estoc.conv(x, w, groups=2, layout=layout, c=c, epilogue=lambda z, gain: z * gain, inputs={"gain": gain})
    assert_exact(fused, (y + c) * gain)


@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("framework", ["numpy", "torch", "dlpack"])
def test_a_new_result_follows_the_memory_format(framework, is_last, rank, random, request):
    x, w = operands(random, rank)
    y = estoc.conv(x, w, groups=2)
    wrap = {"numpy": np.asarray, "dlpack": lambda array: OnlyDLPack(array, versioned=True)}.get(framework)
    wrap = wrap or request.getfixturevalue("torch").from_numpy

    def results(images, filters, outputs):
        yield estoc.conv(images, filters, groups=2)
        yield estoc.conv_dgrad(x.shape, filters, outputs, groups=2)
        yield estoc.conv_wgrad(images, w.shape, outputs, groups=2)
        yield estoc.conv_transpose(outputs, filters, groups=2)

    stored = stored_channels_last if is_last else np.asarray
    given = results(wrap(stored(x)), wrap(w), wrap(stored(y)))
    for result, expected in zip(map(np.asarray, given), results(x, w, y), strict=True):
        assert_exact(result, expected)
        assert (channels_last(result) if is_last else result).flags.c_contiguous


def test_explanations_show_the_callers_axes():
    x, w = np.empty((2, 8, 30), F32), np.empty((8, 8, 3), F32)
    options = {"padding": (2, 0), "device": "emulator:sm90"}
    sizes = "x (2, 8, 30), w (8, 8, 3), y (2, 8, 30), stride (1,), padding ((2, 0),)"
    assert f"conv1d fprop, {sizes}" in str(estoc.explain_conv(x, w, **options))
    assert f"conv1d dgrad, {sizes}" in str(estoc.explain_conv_dgrad(x.shape, w, x, **options))
    assert f"conv1d wgrad, {sizes}" in str(estoc.explain_conv_wgrad(x, w.shape, x, **options))
    assert f"conv_transpose as conv1d dgrad, {sizes}" in str(estoc.explain_conv_transpose(x, w, **options))


@pytest.mark.parametrize("suffix", ["", "_dgrad", "_wgrad"])
def test_conv2d_is_conv_for_two_axes(suffix):
    general, fixed = getattr(estoc, f"conv{suffix}"), getattr(estoc, f"conv2d{suffix}")
    assert list(inspect.signature(fixed).parameters) == list(inspect.signature(general).parameters)
    assert pickle.loads(pickle.dumps(fixed)) is fixed
    x = np.ones((1, 1, 1), F32)
    arguments = {"": (x, x), "_dgrad": (x.shape, x, x), "_wgrad": (x, x.shape, x)}[suffix]
    assert_exact(general(*arguments), x)
    for function in (fixed, getattr(estoc, f"explain_conv2d{suffix}")):
        with pytest.raises(ArgumentError, match=r"4 dimensions|four extents"):
            function(*arguments)


X, W = np.ones((1, 4, 2, 4, 4), F32), np.ones((4, 4, 2, 3, 3), F32)
SHARED_REFUSALS = [
    ({"w": W[0, 0, 0]}, ArgumentError, "w has 2 dimensions, but must have 3, 4 or 5"),
    ({"w": [1]}, DTypeError, "w is a list"),
    ({"x": X[0]}, ArgumentError, r"x \(4, 2, 4, 4\) must have 5 dimensions, \(N, C, D, H, W\)"),
    ({"x": X[:, :, :0]}, ArgumentError, "depth of 0"),
    ({"x": X[:, :3]}, ArgumentError, r"x \(1, 3, 2, 4, 4\) has 3 channels but w \(4, 4, 2, 3, 3\) has 4"),
    ({"groups": 3}, ArgumentError, "4 channels, but groups is 3"),
    ({"stride": (1, 1)}, ArgumentError, r"stride is \(1, 1\), but must be one number or a triple"),
    ({"padding": (0, (0, -1), 0)}, ArgumentError, r"padding\[1\] is -1"),
    ({"padding": (0, (0, 0.5), 0)}, DTypeError, r"padding\[1\] is 0.5"),
    ({"layout": "nlc"}, ArgumentError, "layout is 'nlc', but must be .* 'ndhwc'"),
    ({"stride": 2}, ArgumentError, r"out has shape \(1, 4, 9, 9, 9\)"),
]


def assert_refused(function, changes, error, message):
    arguments = {"x": X, "w": W, "out": poisoned((1, 4, 9, 9, 9), F32)} | changes
    with pytest.raises(error, match=message):
        function(**arguments)
    assert np.isnan(arguments["out"]).all()


@pytest.mark.parametrize(
    "refusal",
    [
        *SHARED_REFUSALS,
        ({"dilation": (3, 1, 1), "padding": ((1, 0), 0, 0)}, ArgumentError, r"depth of 4.*padding \(1, 0\) has only 3"),
    ],
)
@pytest.mark.parametrize("function", [estoc.conv, estoc.explain_conv])
def test_refusals_write_nothing(function, refusal):
    assert_refused(function, *refusal)


@pytest.mark.parametrize(
    "refusal",
    [
        *SHARED_REFUSALS,
        ({"output_padding": (0, 2, 0), "stride": 2}, ArgumentError, "output_padding is 2 along the height.*stride, 2"),
        ({"output_padding": -1}, ArgumentError, "output_padding is -1"),
        ({"padding": ((1, 2), 0, 0)}, ArgumentError, r"depth of 3, of which padding \(1, 2\) leaves nothing"),
        ({"stride": 2**29}, ArgumentError, r"below 2\^30"),
    ],
)
@pytest.mark.parametrize("function", [estoc.conv_transpose, estoc.explain_conv_transpose])
def test_refused_transposed_convolutions_write_nothing(function, refusal):
    assert_refused(function, *refusal)


def test_refused_shapes_of_gradients():
    dy = np.ones((1, 4, 1, 2, 2), F32)
    with pytest.raises(ArgumentError, match=r"x_shape is .* five extents"):
        estoc.conv_dgrad(X.shape[1:], W, dy)
    with pytest.raises(DTypeError, match="w_shape is a ndarray"):
        estoc.conv_wgrad(X, W, dy)
    with pytest.raises(ArgumentError, match=r"dy has shape \(1, 4, 1, 2, 2\).*\(1, 4, 1, 2, 3\)"):
        estoc.conv_wgrad(X, W.shape, dy, padding=(0, 0, (0, 1)))
