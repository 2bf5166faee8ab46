"""Random calls for the campaign.

A family fixes what decides a kernel: the operation, the types, the layouts, the epilogue and the config. Its calls
differ in everything else, so one compilation serves many of them. Most families multiply small integers, whose sums
are exact. The others multiply real values, with infinities and NaN among them.
"""

import dataclasses
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

import estoc
from conv2d_reference import Problem, convolve
from convolutions import TO_NCHW, expected_from, geometry_of
from estoc import Config
from formula import blocks, expected_of, scales
from guarded import host_views
from real_values import magnitudes, reals, relative_error
from support import BF16, E4M3, E5M2, E8M0, F16, F32, F64, S8, S32, U8, Embedded, integers, poisoned

OPERATIONS = ["matmul"] * 4 + ["groups_of_rows", "groups_of_k", "fprop", "fprop", "dgrad", "wgrad"]
FLOATS = [(F16, F16), (BF16, BF16), (BF16, BF16), (F32, F32), (F32, F32), (F64, F64)]
FP8 = [(E4M3, E4M3), (E4M3, E4M3), (E5M2, E4M3)]
INTEGERS = [(S8, S8), (U8, S8)]
EXACT = ["identity"] * 4 + ["relu", ("leaky_relu", 0.25)]
ROUNDING = ["gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "hardswish"]
PARTIAL_CONFIGS = [{}] * 7 + [
    {"schedule": "multistage"},
    {"schedule": "multistage", "alignment": 1},
    {"schedule": "gemv"},
    {"cores": "simt"},
    {"split_k": 3},
    {"split_k": 3, "reduction": "serial"},
    {"split_k": 3, "reduction": "cluster", "schedule": "cooperative"},
    {"reduction": "stream_k"},
    {"cluster": (2, 2), "swizzle": 2},
    {"stages": 3, "schedule": "pingpong"},
]


def gated_floor(x, gate, floor):
    return np.maximum(x * gate, floor)


def chosen_by_gate(x, gate, floor):
    return np.where(gate > 0, x + floor, abs(x) - gate)


@dataclasses.dataclass
class Call:
    function: Callable
    arguments: dict  # with an Embedded for each array
    expected: np.ndarray
    is_exact: bool
    error: np.ndarray | None = None  # for real values, the bound on each result's error before rounding


class Draw:
    """The random choices of one call. `trait` and `has` give the same answer for every call of a family."""

    def __init__(self, seed, family, index, largest):
        self._family, self.largest = (seed, family), largest
        self.random = np.random.default_rng([seed, family, index])
        self.aligned = self.has("aligned", 0.6)

    def _for_trait(self, name):
        return np.random.default_rng([*self._family, 0, zlib.crc32(name.encode())])

    def trait(self, name, choices):
        return choices[self._for_trait(name).integers(len(choices))]

    def has(self, name, probability):
        return self._for_trait(name).random() < probability

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def up_to(self, most, least=1):
        return int(self.random.integers(least, max(most, least) + 1))

    def extent(self, name, largest):
        largest = self.trait(f"range of {name}", [largest] * 5 + [max(largest // 8, 4), 4])
        near_an_edge = self.one_of(*range(16, max(largest, 16) + 1, 16)) + self.one_of(-1, 0, 1)
        size = near_an_edge if self.chance(0.3) and largest > 16 else self.up_to(largest)
        return -(-size // 16) * 16 if self.aligned and self.has(f"whole {name}", 0.7) else size

    def matrix_order(self, name, rank):
        order = list(range(rank))
        return [*order[:-2], *order[:-3:-1]] if rank > 1 and self.has(f"{name} by columns", 0.4) else order

    def placed(self, name, values, order=None):
        """Embeds the values among NaN, so that an out-of-bounds read shows even if it is multiplied by zero."""
        order = self.matrix_order(name, values.ndim) if order is None else order
        vector, steps = 16 // values.itemsize, [1] * values.ndim
        if self.aligned or self.has(f"{name} aligned", 0.3):
            padding = -values.shape[order[-1]] % vector + vector * self.one_of(0, 0, 1, 3)
            offset = vector * self.up_to(3, 0)
            steps[order[0]] = self.one_of(1, 1, 1, 2) if values.ndim > 1 else 1
        else:
            padding, offset = self.up_to(3, 0), self.one_of(1, 1, 3, 7)
            if self.has(f"{name} scattered", 0.25):
                steps = [self.one_of(1, 1, -1, 2) for _ in steps]
        filler = Embedded.FILLER if values.dtype.kind in "iu" else np.nan
        filler = Embedded.FILLER if name == "out" else filler
        return Embedded(values, order, padding, offset, steps, guard=8192 if name == "out" else 256, filler=filler)

    def array(self, name, dtype, shape, order=None):
        return self.placed(name, integers(self.random, shape, dtype), order)

    def is_real(self, dtype):
        return dtype.kind not in "iu" and self.has("real", 0.4)

    def factor(self, name, dtype, shape, order=None):
        if not self.is_real(dtype):
            return self.array(name, dtype, shape, order)
        return self.placed(name, reals(self.random, shape, dtype, self.one_of(0, 1, 1, 2, 5)), order)

    def broadcast(self, batch):
        kept = batch[self.up_to(len(batch), 0) :] if self.chance(0.2) else batch
        return tuple(1 if self.chance(0.15) else extent for extent in kept)


def _activation(draw, a_type, may_gate):
    rounding = [*ROUNDING, *["swiglu"] * 3 * may_gate]
    return draw.trait("activation", rounding if draw.has("rounds", 0.25) and not draw.is_real(a_type) else EXACT)


def _with_epilogue(draw, arguments, a_type, activation, result_shape, c_shape, bias_shape, order=None):
    """Adds the epilogue arguments that products and convolutions share, and returns the poisoned result."""
    is_integer, is_exact = a_type in (S8, U8), activation in EXACT
    results = [F64, F64, F32] if a_type == F64 else [F32, F32, BF16, F16]
    if is_exact and a_type != F64:
        results = [*results, *([S32, S32, S32, S8, U8] if is_integer else [E4M3, E5M2])]
    out_type = draw.trait("result", results)
    addends = [S32, F32] if is_integer else [F32, BF16, F16]
    if not is_exact:
        arguments["alpha"] = draw.one_of(1 / 16, -1 / 32)
    elif draw.has("alpha", 0.3):
        arguments["alpha"] = draw.one_of(2, -3) if is_integer else draw.one_of(-2, 0.5)
    elif "x" not in arguments and "dy" not in arguments and draw.has("alpha of 0", 0.03):
        arguments["alpha"] = 0
    if draw.has("bias", 0.35):
        arguments["bias"] = draw.array("bias", draw.trait("type of bias", addends), bias_shape)
    if draw.has("scale_d", 0.15):
        on_device = draw.has("scale_d is an array", 0.5)
        arguments["scale_d"] = draw.placed("scale_d", scales(draw.random, 1)) if on_device else 2.0
    if activation == "identity" and draw.has("traced", 0.25):
        kept = [extent if draw.has(f"gate along {-back}", 0.6) else 1 for back, extent in enumerate(result_shape[::-1])]
        arguments["epilogue"] = draw.trait("function", [gated_floor, chosen_by_gate])
        gate = draw.array("gate", draw.trait("type of gate", [F32, BF16, S8]), kept[::-1] or [1], order)
        arguments["inputs"] = {"gate": gate if result_shape else 2.0, "floor": draw.one_of(-5.0, 1.0)}
    else:
        arguments["activation"] = activation
    if a_type == F32:
        arguments["math"] = draw.trait("math", [None, "tf32", "tf32x3"])
    elif a_type in (E4M3, E5M2) and draw.has("fast", 0.2):
        arguments["math"] = "fp8_fast"

    in_place = activation != "swiglu" and draw.has("in place", 0.12)
    start = integers(draw.random, result_shape, out_type) if in_place else poisoned(result_shape, out_type)
    out = draw.placed("out", start, order)
    if in_place:
        arguments["c"] = out
    elif draw.has("c", 0.3):
        c_type, unread = draw.trait("type of c", addends), draw.has("unread c", 0.2)
        values = poisoned(c_shape, c_type) if unread else integers(draw.random, c_shape, c_type)
        arguments["c"] = draw.placed("c", values, order)
        arguments["beta"] = 0 if unread else draw.one_of(2, -1)
    if draw.has("batch invariant", 0.05) and "w_shape" not in arguments:
        arguments["batch_invariant"] = True
    return out


def _reference_arguments(arguments):
    views = host_views(arguments)
    if views.get("beta") == 0:
        del views["c"]
    return views


def _error(formula, arguments, a_type, terms):
    """The error bound for real values. `formula` is the reference, applied here to the magnitudes of all terms."""
    given = _reference_arguments(arguments)
    numbers = ["a", "b", "c", "alpha", "beta", "bias", "scale_a", "scale_b", "scale_d"]
    positive = {name: magnitudes(value) for name, value in given.items() if name in numbers}
    if "epilogue" in given:  # gates are at most 3 in size, and floors 5
        positive |= {"epilogue": lambda x: 3 * x + 5, "inputs": {}}
    if "offsets" in given:
        positive["offsets"] = given["offsets"]
    return relative_error(a_type, terms, given.get("math")) * formula(**positive)


def _product(draw, operation):
    a_type, b_type = draw.trait("inputs", FLOATS + FP8 + INTEGERS)
    activation = _activation(draw, a_type, may_gate=True)
    by_blocks = a_type in (E4M3, E5M2) and operation != "groups_of_k" and draw.has("block scales", 0.4)
    groups = draw.one_of(1, 2, 3, 7)
    batch = ()
    if operation == "matmul" and draw.has("batched", 0.35):
        batch = draw.one_of((2,), (3,), (draw.up_to(40),), (2, 3), (2, 2, 2))
    side = max(int(draw.largest / np.prod(batch) ** 0.5), 8)
    m, n, k = draw.extent("m", side), draw.extent("n", side), draw.extent("k", 2 * side)
    if not by_blocks and draw.chance(0.03):
        m, n, k = draw.one_of((0, n, k), (m, 0, k), (m, n, 0), (m, n, 0))
    columns = n
    if activation == "swiglu":
        columns = 128 * blocks(n) if by_blocks else n
        n = 2 * columns

    of_a, of_b = draw.broadcast(batch), (groups,) if operation == "groups_of_rows" else draw.broadcast(batch)
    of_result = (groups,) if operation == "groups_of_k" else np.broadcast_shapes(of_a, of_b) if batch else ()
    arguments = {"a": draw.factor("a", a_type, (*of_a, m, k)), "b": draw.factor("b", b_type, (*of_b, k, n))}
    if operation != "matmul":
        offsets = draw.random.integers(0, 1.2 * (m if operation == "groups_of_rows" else k) + 1, groups)
        arguments["offsets"] = draw.placed(
            "offsets", np.sort(offsets).astype(draw.trait("offsets", [S32, np.dtype(np.int64)]))
        )
    if by_blocks or draw.has("scales", 0.3):
        dtype = draw.trait("type of scales", [F32, F32, BF16, F16, E8M0])
        across = n if not by_blocks or draw.has("blocks of 1x128 in b", 0.3) else blocks(n)
        down = blocks(k) if by_blocks else 1
        arguments["scale_a"] = draw.placed("scale_a", scales(draw.random, *of_a * by_blocks, m, down, dtype=dtype))
        arguments["scale_b"] = draw.placed("scale_b", scales(draw.random, *of_b, down, across, dtype=dtype))
    c_shape = (*draw.broadcast(of_result), 1 if draw.has("c is a row", 0.15) else m, n)
    bias_shape = (groups, n) if operation != "matmul" and draw.has("bias by group", 0.5) else (n,)
    out = _with_epilogue(draw, arguments, a_type, activation, (*of_result, m, columns), c_shape, bias_shape)

    expected = expected_of(**_reference_arguments(arguments))
    error = _error(expected_of, arguments, a_type, k) if draw.is_real(a_type) else None
    in_no_group = np.isnan(expected if error is None else error)  # such rows stay as they were
    expected = np.where(in_no_group, out.view.astype(F64), expected)
    function = estoc.matmul if operation == "matmul" else estoc.grouped_matmul
    return Call(
        function,
        arguments | {"out": out},
        expected,
        activation in EXACT,
        None if error is None else np.nan_to_num(error),
    )


def _convolution_problem(draw):
    def pair(name, choices):
        first = draw.trait(name, choices)
        return first, first if draw.has(f"square {name}", 0.7) else draw.trait(f"second {name}", choices)

    taps, stride = pair("taps", [1, 2, 3, 3, 3, 3, 5, 7]), pair("stride", [1, 1, 1, 1, 2, 2, 3])
    dilation = pair("dilation", [1, 1, 1, 1, 2, 3])
    kind = draw.trait("groups", ["one"] * 6 + ["several", "depthwise"])
    groups = {"one": 1, "several": draw.up_to(4, 2), "depthwise": draw.extent("groups", draw.largest // 4)}[kind]
    widest = draw.largest // (2 if kind == "one" else 6)
    channels, filters = (1, 1) if kind == "depthwise" else (draw.extent(name, widest) for name in "ck")
    padding = tuple(draw.one_of(0, count // 2, count // 2, count + 1) for count in taps)
    spans = [(count - 1) * gap + 1 - 2 * pad for count, gap, pad in zip(taps, dilation, padding, strict=True)]
    size = tuple(max(span, 1) + draw.up_to(draw.largest // 20 + 6, 0) for span in spans)
    size = (size[0], size[1] + 16 * draw.has("long rows", 0.2))  # for tap reuse in wgrad
    images = 0 if draw.chance(0.01) else draw.up_to(3)
    return Problem(images, size, groups * channels, groups * filters, taps, padding, stride, dilation, groups)


def _convolution(draw, kind):
    a_type, b_type = draw.trait("inputs", [(F16, F16), *FLOATS, *(INTEGERS if kind == "fprop" else [])])
    activation, problem = _activation(draw, a_type, may_gate=False), _convolution_problem(draw)
    a_shape, b_shape, result_shape = problem.shapes(kind)

    def order(name):
        return TO_NCHW if draw.has(f"{name} is planar", 0.15) else range(4)

    a, b = draw.factor("a", a_type, a_shape, order("a")), draw.factor("b", b_type, b_shape, order("b"))
    arguments = {
        "fprop": {"x": a, "w": b},
        "dgrad": {"x_shape": result_shape, "w": b, "dy": a},
        "wgrad": {"x": b, "w_shape": result_shape, "dy": a},
    }[kind]
    if draw.has("scales", 0.2):
        arguments["scale_b"] = draw.placed("scale_b", scales(draw.random, result_shape[3]))
    out = _with_epilogue(draw, arguments, a_type, activation, result_shape, result_shape, result_shape[3:], order("d"))
    expected = expected_from(
        convolve(kind, problem, a.view.astype(F64), b.view.astype(F64)), **_reference_arguments(arguments)
    )
    error = None
    if draw.is_real(a_type):
        accumulators = convolve(kind, problem, magnitudes(a.view), magnitudes(b.view))
        terms = np.prod(a_shape[:3]) if kind == "wgrad" else np.prod(problem.taps) * a_shape[3] // problem.groups
        error = _error(partial(expected_from, accumulators), arguments, a_type, terms)
    function = getattr(estoc, "conv2d" if kind == "fprop" else f"conv2d_{kind}")
    arguments |= geometry_of(problem) | {"layout": "nhwc", "out": out}
    return Call(function, arguments, expected, activation in EXACT, error)


def explain(call, device, config):
    name = call.function.__name__
    function = estoc.explain if name.endswith("matmul") else getattr(estoc, f"explain_{name}")
    return function(**host_views(call.arguments), config=config, device=device)


@np.errstate(invalid="ignore")
def random_call(seed, family, index, largest):
    draw = Draw(seed, family, index, largest)
    operation = draw.trait("operation", OPERATIONS)
    return (_convolution if operation in ("fprop", "dgrad", "wgrad") else _product)(draw, operation)


def config_of(seed, family, largest, device):
    """One of the planner's candidates for the family's first call, or None to let it choose for each call."""
    draw = Draw(seed, family, 0, largest)
    if draw.has("planned", 0.12):
        return None
    call = random_call(seed, family, 0, largest)
    for fields in (draw.trait("partial config", PARTIAL_CONFIGS), {}):
        try:
            candidates = explain(call, device, Config(**fields)).candidates
        except estoc.ArgumentError:  # not every config suits every call
            continue
        return draw.trait("candidate", candidates)[0] if candidates else None
    return None
