"""The depthwise kernel: its strips, its vectors in each memory format, and the planner's patches."""

import dataclasses

import numpy as np
import pytest

import convolutions
import estoc
from conv2d_reference import Problem, convolve
from convolutions import PASSES, expected_from, geometry_of
from estoc import ArgumentError, Config
from real_values import NOT_FINITE, reals
from support import BF16, CUDA, F16, F32, F64, S8, S32, Embedded, assert_exact, in_ci, integers, poisoned

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")
every_pass = pytest.mark.parametrize("kind", PASSES)
SM90, GFX942 = "emulator:sm90", "emulator:gfx942"


def layer(size, taps, padding=(), stride=(), dilation=(), images=2, channels=6):
    return Problem(images, size, channels, channels, taps, padding, stride, dilation, groups=channels)


def patch(m, n, alignment=1, **fields):
    return Config(schedule="depthwise", tile=(m, n), alignment=alignment, **fields)


def call(kind, problem, a, b, explain=False, **options):
    return convolutions.call(
        kind, a, b, problem.shapes(kind)[2], explain, layout="nhwc", **geometry_of(problem), **options
    )


def in_format(values, memory_format):
    order = (0, values.ndim - 1, *range(1, values.ndim - 1))
    return Embedded(
        values, **{"last": {}, "first": {"order": order}, "spaced": {"steps": [2] * values.ndim}}[memory_format]
    )


def check(device, kind, problem, random, formats=("last", "last"), dtype=F16, not_finite=0, **options):
    """Exactly, into a poisoned result between guards. `formats` are those of x and y."""
    a, b = (integers(random, shape, dtype) for shape in problem.shapes(kind)[:2])
    for array in (a, b) if not_finite else ():
        array.flat[random.integers(array.size, size=not_finite)] = random.choice(NOT_FINITE, not_finite)
    expected = expected_from(convolve(kind, problem, a.astype(F64), b.astype(F64)), **options)
    x, y = formats
    stored = {"fprop": (x, "first", y), "dgrad": (y, "last", x), "wgrad": (y, x, "first")}[kind]
    a, b, out = map(in_format, (a, b, poisoned(expected.shape, S32 if dtype == S8 else dtype)), stored)
    options |= {"device": device, "out": out.view}
    assert call(kind, problem, a.view, b.view, explain=True, **options).config.schedule == "depthwise"
    call(kind, problem, a.view, b.view, **options)
    try:
        assert_exact(out.view, expected)
        out.assert_only_the_view_was_written()
    except AssertionError as error:
        raise AssertionError(f"{kind} of {problem}") from error


def varied(problem, random):
    """Another problem for the same kernel: only the last axis, the taps, strides and dilations stay."""
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(problem.taps, problem.dilation, strict=True)][:-1]
    padding = [tuple(random.choice([0, span // 2, span // 2, span + 1], 2).tolist()) for span in spans]
    size = [
        max(int(random.integers(1, 24 // len(spans))), span - sum(pad))
        for span, pad in zip(spans, padding, strict=True)
    ]
    channels = int(random.choice([4, 12, 72]))
    return dataclasses.replace(
        problem,
        images=int(random.integers(1, 6)),
        size=(*size, problem.size[-1]),
        padding=(*padding, problem.padding[-1]),
        channels=channels,
        filters=channels,
        groups=channels,
    )


LAST, FIRST = ("last", "last"), ("first", "first")
KERNELS = {
    "7x7": (layer((9, 9), (7, 7), (3, 3)), LAST, BF16, patch(1, 7)),
    "vectors_of_pixels": (layer((9, 16), (3, 3), (1, 1), (2, 2)), FIRST, F16, patch(2, 4)),
    "three_axes": (layer((4, 5, 6), (3, 3, 3), (1, 1, 1), (2, 1, 2)), LAST, F32, patch(1, 2, 2)),
    "causal": (layer((24,), (4,), ((3, 0),)), FIRST, BF16, patch(2, 8)),
    "5x5_strided": (layer((9, 11), (5, 5), (2, 2), (2, 2), channels=12), LAST, F16, patch(2, 2, 4)),
    "odd_width": (layer((7, 7), (3, 3), (1, 1)), FIRST, F32, patch(4, 2)),
    "dilated": (layer((9, 12), (3, 2), (2, 5), (1, 3), (3, 2)), FIRST, F64, patch(3, 2)),
    "stride_past_the_window": (layer((9, 12), (2, 1), (0, 2), (4, 3)), FIRST, F16, patch(2, 2)),
    "31_taps": (layer((40,), (31,), (15,)), LAST, F16, patch(1, 16, 2)),
    "x_first": (layer((6, 8), (3, 3), (1, 1)), ("first", "last"), F32, patch(1, 4)),
    "y_first": (layer((6, 8), (3, 3), (1, 1)), ("last", "first"), F16, patch(2, 8)),
    "spaced": (layer((3, 4, 5), (2, 3, 3), (1, 1, 1), dilation=(2, 1, 1)), ("spaced", "first"), F16, patch(1, 1)),
}


def kernel_cases():
    for index, name in enumerate(KERNELS):
        yield pytest.param(SM90, name, marks=in_ci * (index >= 3))
        yield pytest.param("cuda", name, marks=CUDA.marks)
    yield pytest.param(GFX942, "vectors_of_pixels", marks=in_ci)


@every_pass
@pytest.mark.parametrize(("device", "name"), list(kernel_cases()))
def test_strips_of_any_height_with_any_padding(device, name, kind, random):
    problem, formats, dtype, config = KERNELS[name]
    for example in range(40 if device == "cuda" else 6):
        split = dataclasses.replace(config, split_k=int(random.integers(1, 5))) if kind == "wgrad" else config
        with estoc.emulator.options(multiprocessors=int(random.choice([1, 16]))):  # more of them get lower strips
            check(device, kind, varied(problem, random), random, formats, dtype, 2 * (example % 2), config=split)


@pytest.mark.parametrize("device", [SM90, CUDA])
@pytest.mark.parametrize("padding", [3, 7])
def test_an_infinite_gradient_meets_the_padding(device, padding):
    problem = layer((3, 9), (7, 7), (padding, 3), images=1, channels=1)
    for row in (0, -1):
        dy, x = (np.ones(shape, BF16) for shape in problem.shapes("wgrad")[:2])
        dy[0, row, 4] = np.inf
        expected = convolve("wgrad", problem, dy.astype(F64), x.astype(F64))
        assert np.isnan(expected).any()
        assert_exact(call("wgrad", problem, dy, x, device=device, config=patch(1, 7)), expected)


@pytest.mark.parametrize(
    ("device", "name"),
    [
        (SM90, "vectors_of_pixels"),
        *(pytest.param(SM90, name, marks=in_ci) for name in ("three_axes", "causal")),
        *(pytest.param("cuda", name, marks=CUDA.marks) for name in KERNELS),
    ],
)
@pytest.mark.parametrize("kind", ["fprop", pytest.param("dgrad", marks=in_ci)])
def test_c_broadcast_along_any_dimension(device, name, kind, random):
    """A thread keeps what is the same along a row, and must notice when that differs in the next row."""
    problem, formats, dtype, config = KERNELS[name]
    shape = problem.shapes(kind)[2]
    for kept in [(-1,), (0, -1), (-3, -1), (1, -1), range(len(shape))]:
        c_shape = [extent if axis in np.mod(kept, len(shape)) else 1 for axis, extent in enumerate(shape)]
        fused = {
            "c": integers(random, c_shape, dtype),
            "bias": integers(random, shape[-1:], dtype),
            "activation": "relu",
        }
        check(device, kind, problem, random, formats, dtype, config=config, **fused)


@pytest.mark.parametrize("device", [pytest.param(SM90, marks=in_ci), CUDA])
@pytest.mark.parametrize("formats", [LAST, FIRST], ids=["last", "first"])
def test_bytes(device, formats, random):
    check(device, "fprop", layer((6, 16), (3, 3), (1, 1), channels=16), random, formats, S8)


@pytest.mark.parametrize("device", [pytest.param(SM90, marks=in_ci), CUDA])
@pytest.mark.parametrize("kind", ["fprop", "dgrad"])
def test_the_bits_depend_on_neither_the_patch_nor_the_batch(device, kind, random):
    problem = layer((20, 12), (5, 3), (2, 1), images=3)
    a, b = (reals(random, shape, F32) for shape in problem.shapes(kind)[:2])
    b[0, 0, 0] = np.inf  # its thread adds term by term, for the next channel too
    together = call(kind, problem, a, b, device=device, config=patch(1, 4))
    alone = call(kind, dataclasses.replace(problem, images=1), a[2:], b, device=device, config=patch(2, 2, 2))
    np.testing.assert_array_equal(alone, together[2:])


@every_pass
@pytest.mark.parametrize("device", [CUDA])
def test_the_planners_patches(device, kind, random):
    for _ in range(12):
        rank, taps, stride = (int(random.choice(choices)) for choices in ([1, 2, 2, 3], [3, 3, 4, 5], [1, 1, 2]))
        size = tuple(random.integers(taps, [400, 60, 14][rank - 1], rank).tolist())
        images, channels = int(random.integers(1, 9)), int(random.choice([3, 32, 72]))
        problem = layer(size, (taps,) * rank, (taps // 2,) * rank, (stride,) * rank, (), images, channels)
        check(device, kind, problem, random, [LAST, FIRST][random.integers(2)], F32)


@every_pass
@pytest.mark.parametrize("name", KERNELS)
def test_each_candidate_can_be_given_as_a_config(name, kind):
    problem, (x, y), dtype, _ = KERNELS[name]
    stored = {"fprop": (x, "last"), "dgrad": (y, "last"), "wgrad": (y, x)}[kind]
    a, b = (
        in_format(np.zeros(shape, dtype), each).view for shape, each in zip(problem.shapes(kind), stored, strict=False)
    )
    for config, _ in call(kind, problem, a, b, explain=True, device=SM90).candidates:
        assert config.schedule == "depthwise"
        assert call(kind, problem, a, b, explain=True, device=SM90, config=config).config == config


def test_a_window_that_is_too_wide():
    problem = layer((40,), (33,))
    a, b = (np.zeros(shape, F16) for shape in problem.shapes("fprop")[:2])
    assert call("fprop", problem, a, b, explain=True, device=SM90).config.schedule != "depthwise"
    with pytest.raises(ArgumentError, match="windows up to 32 wide"):
        call("fprop", problem, a, b, explain=True, device=SM90, config=Config(schedule="depthwise"))
