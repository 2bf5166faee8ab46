"""Epilogues with several results, written once for estoc and for a float64 reference, and a check of a call."""

from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np

import estoc
from formula import ACTIVATIONS, expected_of
from guarded import guarded_result, host_views, replaced
from support import BF16, E4M3, F16, F32, F64, S32, Embedded, integers, poisoned, saturated


class Traced(SimpleNamespace):
    def __repr__(self):
        return "TRACED"


TRACED = Traced(
    **{name: getattr(estoc.epilogue, name) for name in estoc.epilogue.__all__},
    row_of=lambda _value: estoc.epilogue.row(),
    column_of=lambda _value: estoc.epilogue.column(),
)


class Reduction(np.ndarray):
    """`keeps_rows` is for a product of two dimensions. `magnitude` bounds what rounding can change."""


def quantized_rows(x, block=None, largest=448):
    """The unrounded quotients, and the scales."""
    length = block or max(x.shape[-1], 1)
    parts = [x[..., first : first + length] for first in range(0, max(x.shape[-1], block is None), length)]
    amax = np.stack([abs(part).max(-1, initial=0) for part in parts], -1) if parts else x
    scales = np.where(amax == 0, 1, np.maximum(amax / largest, 2.0**-126))
    return x / scales.repeat(length, -1)[..., : x.shape[-1]], scales


class Reference:
    """The functions of estoc.epilogue, on whole arrays."""

    where, maximum, exp, tanh = map(staticmethod, (np.where, np.maximum, np.exp, np.tanh))
    silu, gelu, relu = (staticmethod(ACTIVATIONS[name]) for name in ("silu", "gelu", "relu"))

    def __init__(self, channel_axis=-1):
        self.axis = channel_axis

    def halves(self, x):
        return np.split(x, 2, self.axis)

    def pairs(self, x):
        return [x.take(range(first, x.shape[self.axis], 2), self.axis) for first in (0, 1)]

    def from_halves(self, left, right):
        return np.concatenate([left, right], self.axis)

    def from_pairs(self, even, odd):
        order = np.arange(2 * even.shape[self.axis]).reshape(2, -1).T.ravel()
        return self.from_halves(even, odd).take(order, self.axis)

    def row_of(self, value):
        return np.arange(value.shape[-2])[:, None]

    def column_of(self, value):
        return np.arange(value.shape[-1])

    def _reduce(self, function, identity, value, axis=None):
        if axis == "channels":
            axis = tuple(each for each in range(value.ndim) if each != self.axis % value.ndim)
        result = np.asarray(function.reduce(value, axis, initial=identity)).view(Reduction)
        result.keeps_rows = axis == -1
        result.magnitude = (np.add if function is np.add else np.maximum).reduce(
            np.nan_to_num(abs(value), posinf=0), axis, initial=0
        )
        return result

    def __getattr__(self, name):
        reductions = {"sum": (np.add, 0), "max": (np.maximum, -np.inf), "min": (np.minimum, np.inf)}
        return partial(self._reduce, *(reductions | {"logsumexp": (np.logaddexp, -np.inf)})[name])

    def quantize_rows(self, value):
        return quantized_rows(value, 128)


def three_stores(ep, x, residual, gain):
    h = x + residual
    return {"scaled": h * gain, "h": h, "rectified": ep.relu(h)}


def add_and_measure(ep, x, residual, gain):
    h = x + residual
    return {"scaled": h * gain, "h": h, "squares": ep.sum(h * h, axis=-1)}


def row_sum(ep, x):
    return {"x": x, "sums": ep.sum(x, axis=-1)}


def every_reduction(ep, x):
    """Padding would show in each: as a zero, or as what the function makes of a zero."""
    return {
        "sum": ep.sum(x + 1, axis=-1),
        "column_sum": ep.sum(x + 1, axis=-2),
        "max": ep.max(-abs(x) - 1, axis=-2),
        "min": ep.min(abs(x) + 1, axis=-1),
        "logsumexp": ep.logsumexp(-abs(x) - 5, axis=-1),
        "column_logsumexp": ep.logsumexp(-abs(x) - 5, axis=-2),
        "total": ep.sum(x + 1, axis=None),
        "amax": ep.max(abs(x), axis=None),
    }


def cross_entropy(ep, x, target):
    return {"all": ep.logsumexp(x, axis=-1), "picked": ep.sum(ep.where(ep.column_of(x) == target, x, 0), axis=-1)}


def causal(ep, x):
    return {"masked": ep.where(ep.column_of(x) <= ep.row_of(x), x, -1), "row": x * 0 + ep.row_of(x)}


def gate_and_input(split):
    def function(ep, x):
        gate, up = getattr(ep, split)(x)
        h = ep.relu(gate) * up
        return {"h": h, "x": x, "h_sums": ep.sum(h, axis=-1), "x_max": ep.max(x, axis=-1), "x_sums": ep.sum(x, axis=-2)}

    return function


def rotation(split):
    def function(ep, x, cos, sin):
        u, v = getattr(ep, split)(x)
        rotated = getattr(ep, f"from_{split}")(u * cos - v * sin, v * cos + u * sin)
        return {"rotated": ep.where(ep.column_of(x) < 40, rotated, x)}

    return function


def gate_gradient(split):
    def function(ep, x, saved):
        gate, up = getattr(ep, split)(saved)
        return {
            "dz": getattr(ep, f"from_{split}")(x * up, x * gate),
            "h": gate * up + 0 * x,
            "dw": ep.sum(x * gate * up, axis=-1),
        }

    return function


def quantized(ep, x):
    q, scale = ep.quantize_rows(x + 0.3)
    return {"x": x, "q": q, "scale": scale}


def quantized_gate(ep, x):
    gate, up = ep.halves(x)
    q, scale = ep.quantize_rows(gate * up)
    return {"q": q, "scale": scale}


def _residual_and_gain(random, m, n):
    return {"residual": integers(random, (m, n), BF16), "gain": integers(random, n, F32)}


def _angles(random, m, n):
    return {"cos": integers(random, (m, n // 2), BF16), "sin": integers(random, (m, n // 2), F32)}


def _saved(random, m, n):
    return {"saved": integers(random, (m, 2 * n), BF16)}


# Each has its function, its inputs for a product of m by n, and the types of its results that are not f32.
EPILOGUES = {
    "three_stores": (three_stores, _residual_and_gain, {"scaled": BF16, "rectified": E4M3}),
    "add_and_measure": (add_and_measure, _residual_and_gain, {"scaled": BF16, "h": BF16}),
    "row_sum": (row_sum, None, {"x": BF16}),
    "every_reduction": (every_reduction, None, {"max": F16, "total": F64}),
    "cross_entropy": (cross_entropy, lambda random, m, n: {"target": random.integers(-1, n + 1, (m, 1))}, {}),
    "causal": (causal, None, {"masked": F16, "row": S32}),
    "halves": (gate_and_input("halves"), None, {"h": BF16, "x": BF16}),
    "pairs": (gate_and_input("pairs"), None, {"h": BF16, "x": F16}),
    "rotate_halves": (rotation("halves"), _angles, {"rotated": BF16}),
    "rotate_pairs": (rotation("pairs"), _angles, {"rotated": BF16}),
    "halves_gradient": (gate_gradient("halves"), _saved, {"dz": BF16, "h": BF16}),
    "pairs_gradient": (gate_gradient("pairs"), _saved, {"dz": E4M3}),
    "quantized": (quantized, None, {"x": BF16, "q": E4M3}),
    "quantized_gate": (quantized_gate, None, {"q": E4M3}),
}


def assert_result(actual, expected, name=""):
    """Allows one rounding to its type, after an error of a few ulp of f32 in each term."""
    assert actual.shape == expected.shape, name
    bound = 4e-6 * (1 + np.nan_to_num(abs(np.asarray(getattr(expected, "magnitude", expected))), posinf=0))
    wanted = saturated(np.asarray(expected), actual.dtype)
    if actual.dtype.kind in "iu":
        wanted, bound = wanted.clip(np.iinfo(actual.dtype).min, np.iinfo(actual.dtype).max), 0.5 + bound
    else:
        limits = ml_dtypes.finfo(actual.dtype)
        bound = (
            bound + float(limits.eps) / 2 * np.nan_to_num(abs(wanted), posinf=0) + float(limits.smallest_subnormal) / 2
        )
        wanted = np.where(
            abs(wanted) > float(limits.max) * (1 + float(limits.eps) / 4), np.copysign(np.inf, wanted), wanted
        )
    got = actual.astype(F64)
    with np.errstate(invalid="ignore"):
        agrees = (got == wanted) | (abs(got - wanted) <= bound) | (np.isnan(got) & np.isnan(wanted))
    assert agrees.all(), (
        f"{name} differs at {np.argwhere(~agrees)[:4].tolist()}: {got[~agrees][:4]}, not {wanted[~agrees][:4]}"
    )


def gathered(array, indices, axis):
    """With zeros for the indices that lie outside it."""
    valid = (indices >= 0) & (indices < array.shape[axis])
    padded = np.concatenate(
        [array, np.zeros_like(array, shape=(1, array.shape[1]) if axis == 0 else (array.shape[0], 1))], axis
    )
    return padded.take(np.where(valid, indices, -1), axis)


def expected_product(a, b, offsets=None, rows=None, columns=None, **linear):
    """Of `expected_of`, with the gathers."""
    if rows is not None:
        a = gathered(a, rows, 0)
        if np.size(linear.get("scale_a", 1)) > 1:
            linear["scale_a"] = gathered(linear["scale_a"], rows, 0)
    return expected_of(a if columns is None else gathered(a, columns, 1), b, offsets, **linear)


def placed_rows(expected, rows, total, before):
    """A result of the first len(rows) rows, in an array that held `before`."""
    axis = (
        0 if isinstance(expected, Reduction) and expected.ndim == 1 else -1 if isinstance(expected, Reduction) else -2
    )

    def place(values, filler):
        result = np.full((*values.shape[:axis], total, *values.shape[axis:][1:]), filler, F64)
        stored = (rows >= 0) & (rows < total)
        np.moveaxis(result, axis, 0)[rows[stored]] = np.moveaxis(np.asarray(values), axis, 0)[stored]
        return result

    result = place(expected, before).view(type(expected))
    if isinstance(expected, Reduction):
        result.magnitude = place(expected.magnitude, 0)
    return result


def compare(device, call, expected, dtypes, embed=Embedded, **arguments):
    """Runs a call, whose arrays are Embedded, into poisoned results between guards. Returns those."""
    out = {name: embed(poisoned(each.shape, dtypes.get(name, F32))) for name, each in expected.items()}
    results = guarded_result(device, call, out=out, **arguments)
    for name, each in expected.items():
        assert_result(results[name], each, name)
    return results


def check_results(
    device, function, a, b, dtypes, *, inputs=None, out_rows=None, out_count=None, embed=Embedded, **arguments
):
    """Of a product. Each array may be plain or Embedded, and b may be an EmbeddedWeight."""
    options = {name: arguments.pop(name) for name in ("config", "math", "batch_invariant") if name in arguments}
    given = {"a": a, "b": b, "inputs": inputs or {}, **arguments} | ({} if out_rows is None else {"out_rows": out_rows})

    def embedded(value):
        if isinstance(value, dict):
            return {name: embedded(each) for name, each in value.items()}
        return Embedded(value) if isinstance(value, np.ndarray) else value

    given = embedded(given)
    plain = host_views(given | {"b": getattr(b, "values", given["b"])})
    wide = {name: np.asarray(value, F64) for name, value in plain.pop("inputs").items()}
    places = plain.pop("out_rows", None)
    x = expected_product(**plain)
    m = computed = x.shape[-2]
    if "offsets" in plain and plain["b"].ndim == 3:
        computed = int(np.clip(plain["offsets"], 0, m).max(initial=0))
        x, wide = (
            x[:computed],
            {name: value[:computed] if value.shape[:-1] == (m,) else value for name, value in wide.items()},
        )
    expected = function(Reference(), x, **wide)
    if places is not None or computed != m:
        rows, total = (np.arange(m) if places is None else places)[:computed], m if out_count is None else out_count
        for name, each in expected.items():
            if getattr(each, "keeps_rows", True):
                expected[name] = placed_rows(each, rows, total, float(poisoned((), dtypes.get(name, F32))))
    call = estoc.grouped_matmul if "offsets" in given else estoc.matmul
    return compare(
        device, partial(call, epilogue=partial(function, TRACED), **options), expected, dtypes, embed, **given
    )


def check_named(device, random, name, a, b, **arguments):
    """With one of EPILOGUES."""
    function, make_inputs, dtypes = EPILOGUES[name]
    shapes = replaced({"a": a, "b": getattr(b, "values", b), "rows": arguments.get("rows")}, lambda array: array.view)
    m = shapes["a"].shape[-2] if shapes["rows"] is None else len(shapes["rows"])
    inputs = make_inputs(random, m, shapes["b"].shape[-1]) if make_inputs else {}
    if shapes["a"].dtype == F64:
        dtypes = {result: dtype if dtype in (S32, F64) else F32 for result, dtype in dtypes.items()} | (
            {"q": E4M3} if "q" in dtypes else {}
        )
    return check_results(device, function, a, b, dtypes, inputs=inputs, **arguments)
