"""The random choices that the campaign's products and convolutions share.

A family fixes what decides a kernel: the operation, the types, the layouts, the epilogue and the config. Its calls
differ in everything else, so one compilation serves many of them. Most families multiply small integers, whose sums
are exact. The others multiply real values, with infinities and NaN among them.
"""

import dataclasses
import zlib
from collections.abc import Callable

import numpy as np

import estoc
from formula import scales
from guarded import EmbeddedWeight, host_views
from real_values import magnitudes, reals, relative_error
from support import BF16, E4M3, E5M2, F16, F32, F64, S8, S32, U8, Embedded, integers, poisoned
from weights import SCHEMES, Scheme, random_weight, two_of_four

FLOATS = [(F16, F16), (BF16, BF16), (BF16, BF16), (F32, F32), (F32, F32), (F64, F64)]
FP8 = [(E4M3, E4M3), (E4M3, E4M3), (E5M2, E4M3)]
INTEGERS = [(S8, S8), (U8, S8)]
MIXED = [(BF16, S8), (F16, U8), (BF16, E4M3), (F16, E5M2), (S8, F16), (E4M3, BF16)]
EXACT = ["identity"] * 4 + ["relu", ("leaky_relu", 0.25)]
ROUNDING = ["gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "hardswish"]


GATES = ["swiglu", "swiglu", "geglu", "geglu_tanh"]


def gated_floor(x, gate, floor):
    return np.maximum(x * gate, floor)


def chosen_by_gate(x, gate, floor):
    return np.where(gate > 0, x + floor, abs(x) - gate)


@dataclasses.dataclass
class Call:
    function: Callable
    arguments: dict  # with an Embedded for each array
    expected: np.ndarray | dict
    is_exact: bool
    error: np.ndarray | None = None  # for real values, the bound on each result's error before rounding


def surroundings(name, dtype):
    """Arguments of Embedded."""
    if name == "out":
        return {"guard": 8192, "filler": Embedded.FILLER}
    return {"guard": 256, "filler": Embedded.FILLER if dtype.kind in "iu" else np.nan}


class Draw:
    """The random choices of one call. `trait` and `has` give the same answer for every call of a family.

    `fixed` holds answers of those two, by name.
    """

    def __init__(self, seed, family, index, largest, fixed=None):
        self._family, self.largest, self._fixed = (seed, family), largest, fixed or {}
        self.random = np.random.default_rng([seed, family, index])
        self.aligned = self.has("aligned", 0.6)

    def _for_trait(self, name):
        return np.random.default_rng([*self._family, 0, zlib.crc32(name.encode())])

    def trait(self, name, choices):
        return self._fixed.get(name, choices[self._for_trait(name).integers(len(choices))])

    def has(self, name, probability):
        return self._fixed.get(name, self._for_trait(name).random() < probability)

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
        return Embedded(values, order, padding, offset, steps, **surroundings(name, values.dtype))

    def array(self, name, dtype, shape):
        return self.placed(name, integers(self.random, shape, dtype))

    def indices(self, name, values):
        return self.placed(name, values.astype(self.trait(name, [S32, np.dtype(np.int64)])))

    def is_real(self, dtype):
        return dtype.kind not in "iu" and self.has("real", 0.4)

    def factor(self, name, dtype, shape):
        if not self.is_real(dtype):
            return self.array(name, dtype, shape)
        return self.placed(name, reals(self.random, shape, dtype, self.one_of(0, 1, 1, 2, 5)))

    def weight(self, shape, is_real):
        """A quantized b. Its K is even, and it has at most one batch axis."""
        scheme = self.trait("scheme", SCHEMES)
        if self.has("any groups", 0.3):
            format, size = self.trait("integers", ["int4", "int8"]), self.trait("group", [None, 16, 24, 48, 64, 256])
            scheme = Scheme(format, size, self.trait("type of groups", [F16, BF16, F32]), self.has("zero points", 0.5))
        if scheme.format == "nf4" and not (is_real and len(shape) == 2 and shape[0] >= 16):  # its sums are not exact
            scheme = SCHEMES[0]
        weight, values = random_weight(self.random, scheme, shape, exact=not is_real)
        return EmbeddedWeight(weight, values, padding=16 * self.up_to(2, 0), offset=16 * self.up_to(3, 0), guard=256)

    def sparse_weight(self, dtype, shape):
        values = two_of_four(self.random, shape, dtype)
        return EmbeddedWeight(estoc.sparsify(values), values, padding=16 * self.up_to(2, 0), guard=256)

    def broadcast(self, batch):
        kept = batch[self.up_to(len(batch), 0) :] if self.chance(0.2) else batch
        return tuple(1 if self.chance(0.15) else extent for extent in kept)


def drawn_activation(draw, a_type, may_gate):
    rounding = [*ROUNDING, *GATES * may_gate]
    return draw.trait("activation", rounding if draw.has("rounds", 0.25) and not draw.is_real(a_type) else EXACT)


def with_epilogue(draw, arguments, a_type, activation, result_shape, c_shape, bias_shape):
    """Adds the epilogue arguments that products and convolutions share, and returns the poisoned result."""
    is_integer, is_exact = a_type in (S8, U8), activation in EXACT
    results = [F64, F64, F32] if a_type == F64 else [F32, F32, BF16, F16]
    if is_exact and a_type != F64:
        results = [*results, *([S32, S32, S32, S8, U8] if is_integer else [E4M3, E5M2])]
    out_type = draw.trait("result", results)
    if activation == "identity" and out_type in (F32, BF16) and draw.has("only accumulates", 0.2):
        arguments["c"] = draw.placed("out", integers(draw.random, result_shape, out_type))
        return arguments["c"]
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
        gate = draw.array("gate", draw.trait("type of gate", [F32, BF16, S8]), kept[::-1] or [1])
        arguments["inputs"] = {"gate": gate if result_shape else 2.0, "floor": draw.one_of(-5.0, 1.0)}
    else:
        arguments["activation"] = activation
    if a_type == F32:
        arguments["math"] = draw.trait("math", [None, "tf32", "tf32x3"])
    elif a_type in (E4M3, E5M2) and draw.has("fast", 0.2):
        arguments["math"] = "fp8_fast"

    in_place = activation not in GATES and draw.has("in place", 0.12)
    start = integers(draw.random, result_shape, out_type) if in_place else poisoned(result_shape, out_type)
    out = draw.placed("out", start)
    if in_place:
        arguments["c"] = out
    elif draw.has("c", 0.3):
        c_type, unread = draw.trait("type of c", addends), draw.has("unread c", 0.2)
        values = poisoned(c_shape, c_type) if unread else integers(draw.random, c_shape, c_type)
        arguments["c"] = draw.placed("c", values)
        arguments["beta"] = 0 if unread else draw.one_of(2, -1)
    if draw.has("batch invariant", 0.05) and "w_shape" not in arguments:
        arguments["batch_invariant"] = True
    return out


def reference_arguments(arguments):
    views = host_views(arguments)
    if isinstance(arguments.get("b"), EmbeddedWeight):
        views["b"] = arguments["b"].values
    if views.get("beta") == 0:
        del views["c"]
    return views


def error_bound(formula, arguments, a_type, terms):
    """The error bound for real values. `formula` is the reference, applied here to the magnitudes of all terms."""
    given = reference_arguments(arguments)
    numbers = ["a", "b", "c", "alpha", "beta", "bias", "scale_a", "scale_b", "scale_d"]
    positive = {name: magnitudes(value) for name, value in given.items() if name in numbers}
    if "epilogue" in given:  # gates are at most 3 in size, and floors 5
        positive |= {"epilogue": lambda x: 3 * x + 5, "inputs": {}}
    positive |= {name: given[name] for name in ("offsets", "rows", "columns") if name in given}
    rounding_of_weights = 2.0**-8 * isinstance(arguments.get("b"), EmbeddedWeight)
    return (relative_error(a_type, terms, given.get("math")) + rounding_of_weights) * formula(**positive)
