"""Epilogues that are traced from a Python function."""

import gc
import math
import weakref

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, Config, _core
from estoc import epilogue as e
from estoc._calls.call import Call
from estoc._calls.fusion import Fusion
from estoc._calls.lowering import lower_for_planning
from estoc.epilogue._tracing import program_of
from formula import ACTIVATIONS, ELEMENTWISE, check, erf
from support import (
    BF16,
    DEVICES,
    E4M3,
    F16,
    F32,
    F64,
    HOPPERS,
    REAL_DEVICES,
    S8,
    S32,
    assert_exact,
    integers,
    reference,
)

# Each epilogue, followed by its NumPy reference unless NumPy can run the epilogue itself.
FUNCTIONS = {
    "arithmetic": (lambda x, y: (2 - x) * y / 4 + 3 / (1 + abs(-y)) - (+x) + 0.5 * x,),
    "integer powers": (lambda x, y: x**3 + y**2 + x**1 + x**0 + (abs(y) + 1) ** -2 + (y / 4) ** 7,),
    "other powers": (lambda x, y: abs(x) ** 0.5 + abs(x) ** 1.5 + 2**y + (abs(x) + 1) ** (y / 2),),
    "comparisons": (
        lambda x, y: 1.0 * (x < y) + 2 * (x <= y) + 4 * (x > y) + 8 * (x >= 1) + 16 * (x == y) + 32 * (x != 0),
    ),
    "logic": (
        lambda x, y: 1.0 * ((x > 0) & (y > 0)) + 2 * ((x > 0) | (y > 0)) + 4 * ~(x > y) + 8 * ((x > 0) ^ (y > 0)),
    ),
    "ufuncs": (lambda x, y: np.exp(-np.square(y)) + np.maximum(np.float32(0.5) * x, np.sin(y)) + np.greater(x, y),),
    "numpy": (lambda x, y: np.where(np.logical_and(x, y), np.clip(x, -1, None), np.round(x)) + x.clip(0, 1),),
    "the sum": (lambda x, y: x,),
    "an input": (lambda x, y: y,),
    "a constant": (lambda x, y: 2.5,),
    "infinity": (lambda x, y: np.where(y > 0, x, -math.inf),),
    "exp": (lambda x, y: e.exp(x), lambda x, y: np.exp(x)),
    "exp2": (lambda x, y: e.exp2(x) + np.exp2(y), lambda x, y: 2**x + 2**y),
    "log": (lambda x, y: e.log(abs(x) + 0.5), lambda x, y: np.log(abs(x) + 0.5)),
    "sqrt": (lambda x, y: e.sqrt(e.abs(x)), lambda x, y: np.sqrt(abs(x))),
    "rsqrt": (lambda x, y: e.rsqrt(abs(x) + 1), lambda x, y: (abs(x) + 1) ** -0.5),
    "erf": (lambda x, y: e.erf(x), lambda x, y: erf(x)),
    "sin": (lambda x, y: e.sin(x), lambda x, y: np.sin(x)),
    "cos": (lambda x, y: e.cos(x), lambda x, y: np.cos(x)),
    "floor": (lambda x, y: e.floor(x), lambda x, y: np.floor(x)),
    "ceil": (lambda x, y: e.ceil(x), lambda x, y: np.ceil(x)),
    "round": (lambda x, y: e.round(x) + round(x / 2), lambda x, y: np.rint(x) + np.rint(x / 2)),
    "minimum": (lambda x, y: e.minimum(y, x), lambda x, y: np.minimum(y, x)),
    "maximum": (lambda x, y: e.maximum(y, x), lambda x, y: np.maximum(y, x)),
    "clip": (lambda x, y: e.clip(x, -1, abs(y)), lambda x, y: np.clip(x, -1, abs(y))),
    "where": (lambda x, y: e.where(y, x, 7), lambda x, y: np.where(y, x, 7)),
    "slope": (lambda x, y: e.leaky_relu(x, slope=y), lambda x, y: ACTIVATIONS["leaky_relu"](x, slope=y)),
    **{
        name: (lambda x, y, name=name: getattr(e, name)(x), lambda x, y, name=name: ACTIVATIONS[name](x))
        for name in ELEMENTWISE
    },
}


def operands(random, dtype=F16, m=70, n=48):
    return integers(random, (2, m, 40), dtype), integers(random, (2, n, 40), dtype).swapaxes(1, 2)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(device, dtype, name, random):
    a, b = operands(random, dtype)
    traced = {
        "epilogue": FUNCTIONS[name][0],
        "numpy_epilogue": FUNCTIONS[name][-1],
        "inputs": {"y": integers(random, 48)},
    }
    check(device, a, b, alpha=1 / 16, out_dtype=dtype, **traced)


@pytest.mark.parametrize("device", HOPPERS)
def test_all_functions_in_one_kernel(device, random):
    distinct = [
        versions for name, versions in FUNCTIONS.items() if name not in ("ufuncs", "numpy", "logic", "identity")
    ]

    def chosen(side):
        return lambda x, y, column: sum(
            np.where(column == index, versions[side](x, y), 0) for index, versions in enumerate(distinct)
        )

    inputs = {"y": integers(random, (70, 1)), "column": np.arange(48, dtype=S32)}
    check(device, *operands(random), alpha=1 / 16, epilogue=chosen(0), numpy_epilogue=chosen(-1), inputs=inputs)


def every_kind_of_input(random, m, n):
    return {
        "number": 0.5,
        "scalar": np.array(2, F32),
        "row": integers(random, n, BF16),
        "column": integers(random, (m, 1), S8),
        "matrix": integers(random, (2, m, n)),
        "transposed": integers(random, (n, m), F32).T,
        "batch": integers(random, (2, 1, 1), E4M3),
        "mask": integers(random, (m, n)) > 0,
    }


def mixture(x, number, scalar, row, column, matrix, transposed, batch, mask):
    return np.where(mask, x * number + row * scalar, column - matrix) + transposed * batch


@pytest.mark.parametrize("device", DEVICES)
def test_kinds_of_input_after_bias_and_c(device, random):
    a, b = operands(random, m=150, n=136)
    addends = {"bias": integers(random, 136), "c": integers(random, (150, 136)), "scale_d": 2}
    check(device, a, b, epilogue=mixture, inputs=every_kind_of_input(random, 150, 136), out_dtype=F16, **addends)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
@pytest.mark.parametrize(("m", "config"), [(1, None), (13, None), (70, Config(split_k=2))], ids=str)
@pytest.mark.parametrize("dtype", [E4M3, S8], ids=str)
def test_kinds_of_input_in_other_kernels(device, dtype, m, config, order, random):
    inputs = every_kind_of_input(random, m, 45)
    check(device, *operands(random, dtype, m, 45), epilogue=mixture, inputs=inputs, config=config, out_order=order)


X = np.ones((8, 8), F32)


def source_of(epilogue, inputs):
    call = Call(X, X, out=X.copy(), fusion=Fusion(epilogue=epilogue, inputs=inputs), device="emulator:sm90")
    return _core.sources(lower_for_planning(call), load=False)


def test_names_and_numbers_never_reach_the_source():
    def total(x, /, **inputs):
        return x + sum(inputs.values())

    names = ['"); #error', "x\n}", "*/ float", "\0é\ud800", "x"]
    hostile = dict(zip(names, (X, X[0], X[:, :1], 123.25, 7), strict=True))
    plain = dict(zip("abcde", (X, X[0], X[:, :1], 2, 3), strict=True))
    expected = source_of(total, plain)
    total.__name__ = total.__qualname__ = names[0]
    assert source_of(total, hostile) == expected != source_of(total, {})
    assert_exact(estoc.matmul(X, X, epilogue=total, inputs=hostile), reference(X, X) + 133.25)


def test_trace_once_traces_for_each_kind_of_input_and_is_not_kept_alive():
    traces = []

    @e.trace_once
    def shifted(x, shift):
        traces.append(shift)
        return x + shift

    for shift in (1, 2.5, X, X[0], 3):
        assert_exact(estoc.matmul(X, X, epilogue=shifted, inputs={"shift": shift}), reference(X, X) + shift)
    assert len(traces) == 2
    alive = weakref.ref(shifted)
    del shifted
    gc.collect()
    assert alive() is None


def test_a_captured_number_may_change():
    def scaled(x):
        return x * factor

    for factor in (2, 3):
        assert_exact(estoc.matmul(X, X, epilogue=scaled), reference(X, X, alpha=factor))


def test_callables_other_than_functions():
    assert_exact(estoc.matmul(X, X, epilogue=np.negative), -reference(X, X))
    assert_exact(estoc.matmul(X, X, epilogue=e.leaky_relu, alpha=-1, inputs={"slope": 2}), -2 * reference(X, X))


def test_dead_steps_are_dropped_and_equal_ones_shared():
    def wasteful(x, used, unused):
        e.log(x + unused)
        return e.exp(x * used) + e.exp(x * used)

    program = program_of(wasteful, {"unused": "array", "used": "array"})
    assert (len(program.steps), program.arrays) == (5, ["used"])
    assert len(program_of(lambda x: x * 0.0 + x * -0.0, {}).steps) == 6


def long_chain(x):
    for _ in range(5000):
        x = x + 1
    return x


@pytest.mark.parametrize(
    ("epilogue", "inputs", "message"),
    [
        (lambda x: x if x > 0 else 0, {}, "branches on a value.*use estoc.epilogue.where"),
        (lambda x: max(x, 0), {}, "branches on a value.*maximum"),
        (math.exp, {}, "into a Python number.*functions of estoc.epilogue"),
        (lambda x, y: x * float(y), {"y": 2}, "into a Python number"),
        (lambda x: x[0], {}, "indexes a value"),
        (lambda x: x - x.mean(), {}, r"\.mean of a value.*a reduction needs other elements"),
        (np.sum, {}, "numpy.sum.*a reduction"),
        (np.add.reduce, {}, "numpy.add.reduce.*a reduction"),
        (np.arctan, {}, "numpy.arctan.*no such step"),
        (lambda x: np.round(x, 2), {}, "numpy.round with options"),
        (np.asarray, {}, "a function for arrays"),
        (lambda x: x % 2, {}, "uses // or %"),
        (lambda x: x & 1, {}, "only comparisons"),
        (lambda x: x + X, {}, "an array that is not one of its arguments.*pass it in inputs"),
        (lambda x: X * x, {}, "an array that is not one of its arguments"),
        (lambda x: x * 1j, {}, "computes with a complex"),
        (lambda x, y: x + y, {}, r"takes \(x, y\), but inputs has \[\]: missing .* 'y'"),
        (lambda x: x, {"y": 1}, "unexpected keyword argument 'y'"),
        (lambda x: None, {}, "returns None"),
        (lambda x: (x, x), {}, "returns a tuple"),
        (long_chain, {}, "needs 10001 steps"),
        (lambda x, **all: x + sum(all.values()), {f"a{i}": X for i in range(21)}, "needs 21 arrays"),
    ],
)
def test_what_cannot_be_traced(epilogue, inputs, message):
    with pytest.raises(estoc.Error, match=message):
        estoc.matmul(X, X, epilogue=epilogue, inputs=inputs)


def test_pytorch_in_an_epilogue(torch):
    captured = torch.ones(8)
    for epilogue, message in [
        (torch.sigmoid, "calls PyTorch's sigmoid"),
        (torch.nn.functional.relu, "calls PyTorch's relu"),
        (lambda x: captured * x, "an array that is not one of its arguments"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            estoc.matmul(X, X, epilogue=epilogue)


def test_value_of_another_trace():
    kept = []
    estoc.matmul(X, X, epilogue=lambda x, y: kept.append(y) or x, inputs={"y": X})
    with pytest.raises(ArgumentError, match="from another trace"):
        estoc.matmul(X, X, epilogue=lambda x: x + kept[0])
