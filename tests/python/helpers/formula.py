"""The float64 reference for matmul and its epilogue, and a check of a call against it."""

import math

import ml_dtypes
import numpy as np

import estoc
from support import F32, F64, Embedded, assert_exact, poisoned, saturated

erf = np.vectorize(math.erf, otypes=[F64])


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def gated(name):
    def function(x):
        gate, up = np.split(x, 2, axis=-1)
        return ACTIVATIONS[name](gate) * up

    return function


swiglu = gated("silu")


ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x * sigmoid(x),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "hardswish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "swiglu": swiglu,
    "geglu": gated("gelu"),
    "geglu_tanh": gated("gelu_tanh"),
}
ELEMENTWISE = [name for name in ACTIVATIONS if "glu" not in name]


def scales(random, *shape, dtype=F32):
    """Powers of two, which keep sums exact."""
    return (2.0 ** random.integers(-2, 2, shape)).astype(dtype)


def blocks(extent):
    return math.ceil(extent / 128)


def _wide(value):
    return np.asarray(value).astype(F64)


def _scaled(matrix, scale):
    scale = _wide(scale)
    for axis in (-2, -1) if scale.ndim > 1 else ():
        if scale.shape[axis] not in (1, matrix.shape[axis]):
            scale = scale.take(np.arange(matrix.shape[axis]) // 128, axis)
    return _wide(matrix) * scale


def _spans(offsets, extent):
    ends = np.maximum.accumulate(np.clip(offsets, 0, extent))
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def expected_of(a, b, offsets=None, *, c=0, alpha=1, beta=1, bias=0, scale_a=1, scale_b=1, scale_d=1, **last):
    """Takes the arguments of matmul, with an `epilogue` for NumPy. Rows outside every group are NaN."""
    a, b, bias = alpha * _scaled(a, scale_a), _scaled(b, scale_b), _wide(bias)
    if alpha == 0:
        a, b = np.zeros_like(a), np.zeros_like(b)
    written = True
    if offsets is None:
        x = a @ b + bias
    else:
        bias = bias[:, None] if bias.ndim == 2 else bias
        groups, (m, k), n = len(offsets), a.shape[-2:], b.shape[-1]
        if b.ndim == 2:
            x = np.array([a[:, span] @ b[span] for span in _spans(offsets, k)]).reshape(groups, m, n) + bias
        else:
            x, written = np.zeros((m, n)), np.zeros((m, 1), bool)
            for group, span in enumerate(_spans(offsets, m)):
                x[span] = a[span] @ b[group] + np.broadcast_to(bias, (groups, 1, n))[group]
                written[span] = True
    x = x + beta * _wide(c)
    if "epilogue" in last:
        inputs = {name: _wide(value) for name, value in last.get("inputs", {}).items()}
        x = np.broadcast_to(last["epilogue"](x, **inputs), x.shape)
    else:
        activation = last.get("activation", "identity")
        name, *slope = activation if isinstance(activation, tuple) else (activation,)
        x = ACTIVATIONS[name](x, *slope)
    return np.where(written, _wide(scale_d) * x, np.nan)


def assert_close(actual, expected):
    """Allows one rounding to the result's type, and a small error in the epilogue's functions."""
    assert actual.shape == expected.shape
    function_error = 1e-13 if actual.dtype == F64 else 1e-5
    limits = ml_dtypes.finfo(actual.dtype)
    rtol, atol = float(limits.eps) / 2 + function_error, float(limits.smallest_subnormal) + function_error
    np.testing.assert_allclose(actual.astype(F64), saturated(expected, actual.dtype), rtol=rtol, atol=atol)


def check(device, a, b, offsets=None, *, out_dtype=F32, out_order=None, numpy_epilogue=None, **arguments):
    """Runs a call into a poisoned result between guards. It must be exact unless its epilogue rounds.

    numpy_epilogue: the reference for an epilogue that NumPy cannot run.
    """
    expected = expected_of(a, b, offsets, **arguments | ({"epilogue": numpy_epilogue} if numpy_epilogue else {}))
    out = Embedded(poisoned(expected.shape, out_dtype), out_order)
    expected = np.where(np.isnan(expected), out.view.astype(F64), expected)  # integers are poisoned with 0x5A, not NaN
    call = estoc.matmul if offsets is None else estoc.grouped_matmul
    call(a, b, *([] if offsets is None else [offsets]), out=out.view, device=device, **arguments)
    rounds = "epilogue" in arguments or arguments.get("activation", "identity") not in ("identity", "relu")
    (assert_close if rounds else assert_exact)(out.view, expected)
    out.assert_only_the_view_was_written()
