"""Each epilogue function is within a few ulps, over the full range of its type."""

import math

import numpy as np
import pytest

import estoc
from estoc import epilogue as e
from support import F16, F32, F64, REAL_DEVICES, poisoned

WIDE = np.longdouble
COLUMNS = 256


def erf(x):
    return np.vectorize(math.erf)(x.astype(F64)).astype(WIDE)


def logistic(x, largest):
    """0 where the exponential overflows, as PyTorch's is."""
    return np.where(np.exp(-x) > largest, 0, 1 / (1 + np.exp(-x)))


# The function, its exact value from (x, y, the type's largest number), and the largest error in ulps.
FUNCTIONS = {
    "exp": (lambda x, y: e.exp(x), lambda x, y, _: np.exp(x), 3),
    "exp2": (lambda x, y: e.exp2(x), lambda x, y, _: np.exp2(x), 3),
    "log": (lambda x, y: e.log(x), lambda x, y, _: np.log(x), 2),
    "sqrt": (lambda x, y: e.sqrt(x), lambda x, y, _: np.sqrt(x), 2),
    "rsqrt": (lambda x, y: e.rsqrt(x), lambda x, y, _: 1 / np.sqrt(x), 3),
    "sin": (lambda x, y: e.sin(x), lambda x, y, _: np.sin(x), 3),
    "cos": (lambda x, y: e.cos(x), lambda x, y, _: np.cos(x), 3),
    "erf": (lambda x, y: e.erf(x), lambda x, y, _: erf(x), 3),
    "tanh": (lambda x, y: e.tanh(x), lambda x, y, _: np.tanh(x), 3),
    "floor": (lambda x, y: e.floor(x), lambda x, y, _: np.floor(x), 0),
    "ceil": (lambda x, y: e.ceil(x), lambda x, y, _: np.ceil(x), 0),
    "round": (lambda x, y: e.round(x), lambda x, y, _: np.rint(x), 0),
    "minimum": (e.minimum, lambda x, y, _: np.minimum(x, y), 0),
    "maximum": (e.maximum, lambda x, y, _: np.maximum(x, y), 0),
    "x / y": (lambda x, y: x / y, lambda x, y, _: x / y, 2),
    "x ** y": (lambda x, y: x**y, lambda x, y, _: x**y, 4),
    "3 ** x": (lambda x, y: 3**x, lambda x, y, _: 3**x, 4),
    "x ** 0.5": (lambda x, y: x**0.5, lambda x, y, _: np.sqrt(x), 2),
    "x ** -0.5": (lambda x, y: x**-0.5, lambda x, y, _: 1 / np.sqrt(x), 3),
    **{
        f"x ** {exponent}": (lambda x, y, p=exponent: x**p, lambda x, y, _, p=exponent: x**p, 4)
        for exponent in (-16, -3, -2, -1, 0, 3, 4, 5, 16, 1.5, 100_000)
    },
    "relu": (lambda x, y: e.relu(x), lambda x, y, _: np.maximum(x, 0), 0),
    "leaky_relu": (e.leaky_relu, lambda x, y, _: np.where(x > 0, x, x * y), 1),
    "sigmoid": (lambda x, y: e.sigmoid(x), lambda x, y, largest: logistic(x, largest), 5),
    "silu": (lambda x, y: e.silu(x), lambda x, y, largest: x * logistic(x, largest), 5),
    "hardswish": (lambda x, y: e.hardswish(x), lambda x, y, _: x * np.clip(x + 3, 0, 6) / 6, 4),
    "gelu": (lambda x, y: e.gelu(x), lambda x, y, _: x * (1 + erf(x / np.sqrt(WIDE(2)))) / 2, 3),
    "gelu_tanh": (
        lambda x, y: e.gelu_tanh(x),
        lambda x, y, _: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
        3,
    ),
}
# The error is measured in ulps of x: these add 1 to a value near -1, as PyTorch does.
MEASURED_BY_ARGUMENT = ("gelu", "gelu_tanh")


def arguments(random, dtype, count):
    """Pairs (x, y): `count` of each random kind, and all pairs of the special numbers."""
    info = np.finfo(dtype)
    edges = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.00001, 2, 3, 7, 49, 1e5, 1e11, info.max, np.inf, np.nan]
    edges.append(16367173 * 2.0**72)  # the float that is nearest to a multiple of pi / 2
    special = np.meshgrid(*[np.array([*edges, *np.negative(edges)], dtype)] * 2)

    def any_bits():
        return np.frombuffer(random.bytes(count * dtype.itemsize), dtype)

    def within(size):
        return random.uniform(-size, size, count)

    near_one = 1 + within(1) * 2.0 ** -random.integers(0, 20, count)
    kinds = [
        special,
        (any_bits(), any_bits()),
        (any_bits(), within(1.2)),
        (within(info.tiny), within(info.tiny)),
        (within(4), within(12).round()),
        (within(12), within(12)),
        (within(1.2 * math.log(info.max)), within(4)),
        (near_one, within(math.log(info.max)) / np.log(near_one)),
        (within(1e5).round() * (np.pi / 2), within(1e5).round()),
    ]
    return [
        np.concatenate([np.ravel(pair[side]).astype(dtype) for pair in kinds]).reshape(-1, COLUMNS) for side in (0, 1)
    ]


def computed(device, function, **inputs):
    shape, dtype = inputs["x"].shape, inputs["x"].dtype
    a, b = (np.ones(extents, F64 if dtype == F64 else F16) for extents in ((shape[0], 8), (8, shape[1])))
    out = np.full(shape, 12345, dtype)

    def epilogue(_, **given):
        return function(*(given[name] for name in inputs))

    return estoc.matmul(a, b, epilogue=epilogue, inputs=inputs, out=out, device=device)


def ulps_of_error(name, actual, x, y):
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name][1](x.astype(WIDE), y.astype(WIDE), info.max)
        rounded = exact.astype(actual.dtype)
        size = np.minimum(abs(x if name in MEASURED_BY_ARGUMENT else rounded), info.max / 2)
        ulps = np.nan_to_num(abs(actual - exact) / np.spacing(size), nan=np.inf)
    is_flushed = (name == "exp2") & (actual == 0) & (exact < info.tiny)
    return np.where((actual == rounded) | (np.isnan(actual) & np.isnan(exact)) | is_flushed, 0, ulps)


def check(name, actual, x, y):
    ulps = ulps_of_error(name, actual, x, y)
    at = np.unravel_index(ulps.argmax(), ulps.shape)
    assert ulps[at] <= FUNCTIONS[name][2], f"{name} of {x[at]!r}, {y[at]!r} is {actual[at]!r}"


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_whole_range(device, dtype, name, random):
    x, y = arguments(random, dtype, 2048)
    check(name, computed(device, FUNCTIONS[name][0], x=x, y=y), x, y)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_whole_range_in_the_emulator(dtype, random):
    """In one kernel, since each takes a second to compile."""

    def chosen(x, y, which):
        result = x
        for index, (function, *_) in enumerate(FUNCTIONS.values()):
            result = e.where(which == index, function(x, y), result)
        return result

    x, y = arguments(random, dtype, 256)
    for index, name in enumerate(FUNCTIONS):
        check(name, computed("emulator:sm90", chosen, x=x, y=y, which=index), x, y)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_an_exponent_in_inputs(device):
    a, b = np.full((4, 1), 1.00001, F32), np.ones((1, 8), F32)
    out = estoc.matmul(a, b, epilogue=lambda x, p: x**p, inputs={"p": 1e5}, out=poisoned((4, 8), F32), device=device)
    np.testing.assert_allclose(out, float(a[0, 0]) ** 1e5, rtol=4e-7)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_integer_roots_and_quotients_are_exact(device):
    integers = np.arange(1, 4097, dtype=F32).reshape(-1, COLUMNS)
    np.testing.assert_array_equal(computed(device, e.sqrt, x=integers * integers), integers)
    np.testing.assert_array_equal(
        computed(device, lambda x, y: x / y, x=integers * integers[::-1], y=integers[::-1]), integers
    )
