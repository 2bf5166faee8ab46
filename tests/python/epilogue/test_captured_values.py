"""Values that an epilogue captures, and values that f32 arithmetic would lose."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import estoc
from estoc.epilogue import floor, trace_once, where
from support import DEVICES, F16, F32, F64, REAL_DEVICES, S8, S32, assert_exact, integers, poisoned, reference

A, B = np.ones((2, 8), F32), np.ones((8, 2), F32)
settings = SimpleNamespace(t=1.0, table={"t": 1.0}, array=np.ones(1))


def temperature():
    return settings.t


class Cooled:
    def __call__(self, x):
        return x / settings.t

    def method(self, x):
        return x / settings.table["t"]


@pytest.mark.parametrize(
    "epilogue",
    [
        lambda x: x / settings.t,
        lambda x: x / temperature(),
        lambda x: x / settings.array[0],
        lambda x: x if settings.t == 1 else x / 2,
        partial(lambda x, of: x / of.t, of=settings),
        Cooled(),
        Cooled().method,
    ],
)
def test_an_epilogue_sees_changes_to_captured_values(epilogue):
    for t in (1.0, 2.0, 1.0):
        settings.t = settings.table["t"] = settings.array[0] = t
        assert (estoc.matmul(A, B, epilogue=epilogue) == 8 / t).all()


def test_trace_once_calls_the_function_once():
    calls = []
    epilogue = trace_once(lambda x, t: calls.append(t) or x / t + len(calls))
    assert [estoc.matmul(A, B, epilogue=epilogue, inputs={"t": t})[0, 0] for t in (1, 2)] == [9, 5]
    assert estoc.matmul(A, B, epilogue=lambda x: -epilogue(x, 4))[0, 0] == -4


@pytest.mark.parametrize("device", DEVICES[1:])
def test_new_numbers_need_no_new_kernel(device):
    kernels = set()
    for t in (1, 1.0, 2, 0.5, -4.0, np.float32(8)):
        options = {"epilogue": lambda v, t=t: v / t + 1, "device": device}
        assert (estoc.matmul(A, B, **options) == 8 / t + 1).all()
        kernels.add(estoc.explain(A, B, **options).kernels)
    assert len(kernels) == 1


@pytest.mark.parametrize("device", ["cpu", *DEVICES[1::2]])
def test_many_numbers(device, random):
    terms = integers(random, 100, F64)
    assert (
        estoc.matmul(A, B, epilogue=lambda x: sum(x * term for term in terms), device=device) == 8 * terms.sum()
    ).all()


BIG = 20_000_000


@pytest.mark.parametrize("device", DEVICES)
def test_int32_inputs_stay_exact(device, random):
    a, b = integers(random, (24, 16)), integers(random, (16, 40))
    rows, columns = (BIG + random.integers(0, 3, shape).astype(S32) for shape in ((24, 1), (40,)))

    def epilogue(x, rows, columns, label, other):
        is_odd = columns - 2 * floor(columns / 2)
        return where(rows == columns, x, 50) + (rows - columns) + 100 * (rows > label) + 200 * is_odd + (label == other)

    inputs = {"rows": rows, "columns": columns, "label": np.int32(BIG + 1), "other": BIG}
    expected = (
        np.where(rows == columns, reference(a, b), 50) + (rows - columns) + 100 * (rows > BIG + 1) + 200 * (columns % 2)
    )
    assert_exact(
        estoc.matmul(a, b, epilogue=epilogue, inputs=inputs, out=poisoned((24, 40), F16), device=device), expected
    )


@pytest.mark.parametrize("device", ["cpu", *DEVICES[1::2]])
def test_integer_sums_stay_exact(device, random):
    a, b = random.integers(100, 128, (16, 2048), S8), random.integers(100, 128, (2048, 16), S8)
    accumulators = reference(a, b)
    assert accumulators.min() > 2**24
    assert_exact(estoc.matmul(a, b, epilogue=lambda x: abs(x) + 1, device=device), accumulators + 1)
    assert_exact(estoc.matmul(a, b, alpha=0.5, device=device), accumulators / 2)
    assert_exact(
        estoc.matmul(a, b, bias=-accumulators[0].astype(S32), out_dtype=F32, device=device),
        accumulators - accumulators[0],
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [float, partial(np.array, dtype=F32)], ids=["numbers", "arrays"])
def test_scales_whose_product_is_out_of_range(kind, device):
    for size, scale_a, scale_b in [
        (1e18, 1e-24, 1e-24),
        (1e-18, 1e24, -1e24),
        (1e18, 1e10, 1e-20),
        (1e-18, 1e-20, 1e30),
    ]:
        a = np.full((1, 1), size, F32)
        result = estoc.matmul(a, a, scale_a=kind(scale_a), scale_b=kind(scale_b), device=device)
        np.testing.assert_allclose(result, size * size * scale_a * scale_b, rtol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_a_row_scale_may_cancel_a_column_scale(device):
    a, rows = np.array([[1e18], [1e-15]], F32), np.array([[1e24], [1e-24]], F32)
    result = estoc.matmul(a, a.T, scale_a=rows, scale_b=1 / rows.T, device=device)
    np.testing.assert_allclose(result.diagonal(), [1e36, 1e-30], rtol=1e-6)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_other_factors_out_of_range(device):
    a, tiny = np.full((2, 1), 1e18, F32), np.full((2, 1), 1e-24, F32)
    for options in (
        {"alpha": 1e-24, "scale_a": tiny},
        {"scale_a": tiny, "scale_b": tiny.T},
        {"scale_a": tiny, "scale_d": tiny[0]},
        {"activation": "relu", "scale_d": 1e-48},
        {"alpha": 0, "c": a @ a.T, "beta": 1e-48},
    ):
        np.testing.assert_allclose(estoc.matmul(a, a.T, device=device, **options), 1e-12, rtol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_alpha_0_ignores_nan_in_the_product(device, random):
    a, b, c = poisoned((8, 16), F16), np.full((16, 8), np.inf, F16), integers(random, (8, 8))
    options = {"alpha": 0, "beta": 2, "device": device}
    assert_exact(estoc.matmul(a, b, c=c, scale_a=poisoned((8, 1), F32), out=poisoned((8, 8), F16), **options), 2 * c)
    if device == "emulator:sm80":
        return
    assert_exact(estoc.matmul(a, b, alpha=0, out=poisoned((8, 8), F16), device=device), 0 * c)
    assert_exact(estoc.grouped_matmul(a, b[None], np.array([8]), c=c, **options), 2 * c)
    assert_exact(estoc.conv2d(a[None, None], b[None, None, :1, :1].repeat(9, 3), c=c, **options)[0, 0], 2 * c)
