"""Random convolutions, and a check of a call against float64. Values are NHWC until a call is made."""

import dataclasses
import importlib.util
from functools import partial

import numpy as np

import estoc
from conv2d_reference import Problem, convolve
from formula import ACTIVATIONS, assert_close
from real_values import NOT_FINITE
from support import F16, F64, Embedded, assert_exact, integers, poisoned

PASSES = ["fprop", "dgrad", "wgrad"]
HAS_TORCH = importlib.util.find_spec("torch") is not None
TO_NCHW = (0, 3, 1, 2)

# Memory layouts for NHWC values, as arguments of Embedded.
STORAGES = {
    "nhwc": {},
    "nchw": {"order": TO_NCHW},
    "padded": {"padding": 16, "steps": [1, 2, 1, 1]},
    "misaligned": {"padding": 3, "offset": 1},
    "scrambled": {"order": (2, 3, 0, 1), "steps": [1, -1, 1, 2]},
}


def in_storage(values, name):
    """Only "nhwc", "nchw" and "misaligned" serve for other than two axes."""
    if name == "nchw":
        return Embedded(values, order=(0, values.ndim - 1, *range(1, values.ndim - 1)))
    return Embedded(values, **STORAGES[name])


def geometry_of(problem):
    return {name: getattr(problem, name) for name in ("stride", "padding", "dilation", "groups")}


def torch_pass(kind, problem, a, b):
    """Runs a pass in PyTorch, on tensors with their channels first. The padding must be equal on both sides."""
    import torch

    first, *axes, channels = problem.shapes(kind)[2]
    shape, rank = (first, channels, *axes), len(axes)
    function, arguments = {
        "fprop": (getattr(torch, f"conv{rank}d"), (a, b)),
        "dgrad": (getattr(torch.nn.grad, f"conv{rank}d_input"), (shape, b, a)),
        "wgrad": (getattr(torch.nn.grad, f"conv{rank}d_weight"), (b, shape, a)),
        "transpose": (partial(getattr(torch, f"conv_transpose{rank}d"), output_padding=problem.output_padding), (a, b)),
    }[kind]
    return function(*arguments, **geometry_of(problem))


def with_torch(kind, problem, a, b):
    """In float64. Where the two sides' padding may differ, x is padded beforehand, and its gradient is cropped."""
    import torch

    if any(isinstance(pad, tuple) for pad in problem.padding):
        padded, widths = (
            dataclasses.replace(problem, size=problem.padded_size, padding=()),
            [(0, 0), *problem.sides, (0, 0)],
        )
        if kind == "fprop":
            return with_torch(kind, padded, np.pad(a.astype(F64), widths), b)
        if kind == "wgrad":
            return with_torch(kind, padded, a, np.pad(b.astype(F64), widths))
        return with_torch(kind, padded, a, b)[problem.unpadded]
    a, b = (torch.from_numpy(np.moveaxis(array, -1, 1).astype(F64, order="C")) for array in (a, b))
    return torch_pass(kind, problem, a, b).movedim(1, -1).numpy()


def reference(kind, problem, a, b):
    return with_torch(kind, problem, a, b) if HAS_TORCH else convolve(kind, problem, a.astype(F64), b.astype(F64))


def call(kind, a, b, result_shape, explain=False, **keywords):
    """Calls the pass named `kind`, with its inputs in the order of Problem.shapes."""
    name = (
        "explain_" * explain
        + ("conv2d" if getattr(a, "ndim", 4) == 4 else "conv")
        + ("" if kind == "fprop" else f"_{kind}")
    )
    arguments = {"fprop": (a, b), "dgrad": (result_shape, b, a), "wgrad": (b, result_shape, a)}[kind]
    return getattr(estoc, name)(*arguments, **keywords)


def explain(device, kind, problem, dtype=F16, **keywords):
    a, b, shape = problem.shapes(kind)
    keywords |= geometry_of(problem) | {"layout": "nhwc", "device": device}
    return call(kind, np.empty(a, dtype), np.empty(b, dtype), shape, explain=True, **keywords)


def operands(random, kind, problem, dtype=F16):
    return [integers(random, shape, dtype) for shape in problem.shapes(kind)[:2]]


def any_problem(random, channels=range(1, 21), groups=(1,), largest=12, **fixed):
    """`channels` holds the choices for one group's channels and filters. `fixed` sets fields of the Problem."""

    def two(*choices):
        return tuple(random.choice(choices, 2).tolist())

    count = int(random.choice(groups))
    problem = Problem(
        int(random.integers(1, 4)),
        two(*range(1, largest + 1)),
        *(count * each for each in two(*channels)),
        taps=two(1, 1, 2, 3, 3, 4, 5),
        padding=two(0, 0, 1, 1, 2, 5),
        stride=two(1, 1, 1, 2, 2, 3, 4),
        dilation=two(1, 1, 1, 2, 3),
        groups=count,
    )
    problem = dataclasses.replace(problem, **fixed)
    return problem if all(problem.outputs) else any_problem(random, channels, groups, largest, **fixed)


def expected_from(
    accumulators, c=0, alpha=1, beta=1, bias=0, scale_a=1, scale_b=1, scale_d=1, activation="identity", **rest
):
    def wide(value):
        return np.asarray(value).astype(F64)

    x = alpha * wide(scale_a) * wide(scale_b) * accumulators + (beta * wide(c) if beta else 0) + wide(bias)
    if "epilogue" in rest:
        return wide(scale_d) * rest["epilogue"](x, **{name: wide(value) for name, value in rest["inputs"].items()})
    name, *slope = activation if isinstance(activation, tuple) else (activation,)
    return wide(scale_d) * ACTIVATIONS[name](x, *slope)


def check(
    device,
    kind,
    problem,
    random,
    *,
    dtype=F16,
    out_dtype=None,
    storages=("nhwc",) * 3,
    layout="nhwc",
    in_place=False,
    not_finite=0,
    **arguments,
):
    """Runs a pass into a poisoned result between guards. It must be exact unless its epilogue rounds.

    storages: keys of STORAGES for a, for b, and for both c and the result. in_place: the result is c.
    not_finite: how many infinities or NaN each input gets.
    """

    def logical(array):
        return np.moveaxis(array, -1, 1) if layout == "nchw" and np.ndim(array) > 2 else array

    a, b = operands(random, kind, problem, dtype)
    for array in (a, b) if not_finite else ():
        array.flat[random.integers(array.size, size=not_finite)] = random.choice(NOT_FINITE, not_finite)
    sums = convolve(kind, problem, a.astype(F64), b.astype(F64)) if not_finite else reference(kind, problem, a, b)
    expected = expected_from(sums, **arguments)
    start = arguments["c"] if in_place else poisoned(expected.shape, out_dtype or dtype)
    a, b, out = map(in_storage, (a, b, start), storages)
    result = logical(out.view)
    if "c" in arguments:
        arguments["c"] = result if in_place else logical(in_storage(arguments["c"], storages[2]).view)
    if "inputs" in arguments:
        arguments["inputs"] = {name: logical(value) for name, value in arguments["inputs"].items()}
    arguments |= geometry_of(problem) | {"layout": layout, "device": device}
    rounds = "epilogue" in arguments or arguments.get("activation", "identity") not in ("identity", "relu")
    try:
        assert call(kind, logical(a.view), logical(b.view), result.shape, out=result, **arguments) is result
        (assert_close if rounds else assert_exact)(out.view, expected)
        out.assert_only_the_view_was_written()
    except (AssertionError, estoc.Error) as error:
        raise AssertionError(f"{kind} of {problem}, {layout} stored as {storages}") from error
