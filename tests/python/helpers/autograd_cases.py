"""estoc's top-level calls on PyTorch tensors, each with the same formula in PyTorch's functions."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional, grad

import estoc
from estoc import epilogue


class Case(NamedTuple):
    shapes: dict  # of the tensors that get gradients
    call: Callable
    formula: Callable


ENDS = [3, 3, 7]  # group offsets into 9 rows, or into K = 9


def ends(like, dtype=torch.int32):
    return torch.tensor(ENDS, dtype=dtype, device=like.device)


def by_rows(of_group, like):
    """Zeros past the last offset."""
    parts = [
        of_group(group, slice(begin, end)) for group, (begin, end) in enumerate(zip([0, *ENDS], ENDS, strict=False))
    ]
    return functional.pad(torch.cat(parts), (0, 0, 0, like.shape[0] - ENDS[-1]))


def by_k(a, b):
    return torch.stack([a[:, begin:end] @ b[begin:end] for begin, end in zip([0, *ENDS], ENDS, strict=False)])


def swiglu(z):
    gate, value = z.chunk(2, -1)
    return functional.silu(gate) * value


def capped(x, cap, gain, keep):
    return epilogue.where(keep, cap * epilogue.tanh(x / cap), -x) * gain


def every_function(x, y):
    e, size = epilogue, abs(y) + 1
    smooth = e.exp(x / 9) + e.log(size) * e.sqrt(size) - e.rsqrt(size) + e.sin(x) * e.cos(y) + e.erf(x) + size**y
    activations = (
        e.relu(x) + e.gelu(y) + e.gelu_tanh(x) + e.silu(y) + e.sigmoid(x) + e.hardswish(y) + e.leaky_relu(x, y)
    )
    steps = e.floor(y) + e.ceil(y) + e.round(y) + (x < y) + (x <= 0) + (x == y) + (x != y)
    return smooth + activations + steps * x + e.minimum(x, y) - e.maximum(x, 2 * y) + x**3 / 50 + e.exp2(y / 9)


def every_formula(x, y):
    f, size = functional, y.abs() + 1
    smooth = (x / 9).exp() + size.log() * size.sqrt() - size.rsqrt() + x.sin() * y.cos() + x.erf() + size**y
    activations = x.relu() + f.gelu(y) + f.gelu(x, approximate="tanh") + f.silu(y) + x.sigmoid() + f.hardswish(y)
    steps = y.floor() + y.ceil() + y.round() + (x < y) + (x <= 0) + (x == y) + (x != y)
    smooth = smooth + (y / 9).exp2()
    return smooth + activations + torch.where(x > 0, x, x * y) + steps * x + x.minimum(y) - x.maximum(2 * y) + x**3 / 50


def keep(like):
    return torch.arange(6, device=like.device) % 3 != 0


def nhwc(images):
    return images.permute(0, 2, 3, 1)


def nchw(images):
    return images.permute(0, 3, 1, 2)


WINDOW = {"stride": (2, 1), "padding": 1, "groups": 2}
X, W, Y = (2, 4, 6, 5), (6, 2, 3, 3), (2, 6, 3, 5)

CASES = {
    "plain": Case({"a": (4, 8), "b": (8, 8)}, lambda a, b: a + estoc.matmul(a, b), lambda a, b: a + a @ b),
    "linear": Case(
        {"a": (2, 1, 5, 7), "b": (3, 7, 6), "c": (5, 1), "bias": (3, 1, 6)},
        lambda a, b, c, bias: estoc.matmul(a, b, c=c, alpha=0.5, beta=-2, bias=bias, scale_a=3, scale_d=0.25),
        lambda a, b, c, bias: 0.25 * (1.5 * a @ b - 2 * c + bias),
    ),
    "c adds a batch": Case(
        {"a": (5, 7), "b": (7, 6), "c": (2, 5, 6)},
        lambda a, b, c: estoc.matmul(a, b, c=c, activation="relu"),
        lambda a, b, c: (a @ b + c).relu(),
    ),
    "scales": Case(
        {"a": (2, 5, 7), "b": (7, 6), "sa": (2, 5, 1), "sb": (1, 6), "sd": (1, 1, 1, 1), "bias": (6,)},
        lambda a, b, sa, sb, sd, bias: estoc.matmul(
            a, b, scale_a=sa, scale_b=sb, scale_d=sd, bias=bias, activation="gelu"
        ),
        lambda a, b, sa, sb, sd, bias: sd.reshape(()) * functional.gelu(sa * sb * (a @ b) + bias),
    ),
    "vector times matrix": Case(
        {"a": (7,), "b": (2, 7, 6), "sa": (), "sb": (2, 1, 6), "bias": (6,)},
        lambda a, b, sa, sb, bias: estoc.matmul(a, b, scale_a=sa, scale_b=sb, bias=bias, activation="swiglu"),
        lambda a, b, sa, sb, bias: swiglu(sa * sb[:, 0] * (a @ b) + bias),
    ),
    "matrix times vector": Case(
        {"a": (5, 7), "b": (7,), "sa": (5, 1), "c": (3, 5)},
        lambda a, b, sa, c: estoc.matmul(a, b, scale_a=sa, c=c, activation=("leaky_relu", -0.5)),
        lambda a, b, sa, c: functional.leaky_relu(sa[:, 0] * (a @ b) + c, -0.5),
    ),
    "dot": Case(
        {"a": (7,), "b": (7,), "c": ()},
        lambda a, b, c: estoc.matmul(a, b, c=c, activation="tanh"),
        lambda a, b, c: (a @ b + c).tanh(),
    ),
    "epilogue": Case(
        {"a": (5, 7), "b": (7, 6), "gain": (5, 1)},
        lambda a, b, gain: estoc.matmul(a, b, epilogue=capped, inputs={"cap": 3.0, "gain": gain, "keep": keep(a)}),
        lambda a, b, gain: torch.where(keep(a), 3 * (a @ b / 3).tanh(), -(a @ b)) * gain,
    ),
    "every function": Case(
        {"a": (5, 7), "b": (7, 6), "y": (6,)},
        lambda a, b, y: estoc.matmul(a, b, epilogue=every_function, inputs={"y": y}),
        lambda a, b, y: every_formula(a @ b, y),
    ),
    "out": Case(
        {"a": (5, 7), "b": (7, 6), "c": (5, 6)},
        lambda a, b, c: estoc.matmul(a, b, c=(total := c * 2), out=total, activation="silu"),
        lambda a, b, c: functional.silu(a @ b + 2 * c),
    ),
    "groups of rows": Case(
        {"a": (9, 7), "b": (3, 7, 6), "bias": (3, 6), "sa": (9, 1), "sb": (3, 1, 6), "y": (6,)},
        lambda a, b, bias, sa, sb, y: estoc.grouped_matmul(
            a, b, ends(a), bias=bias, scale_a=sa, scale_b=sb, epilogue=lambda x, y: y / x, inputs={"y": y}
        ),
        lambda a, b, bias, sa, sb, y: by_rows(lambda g, rows: y / (sa[rows] * sb[g] * (a[rows] @ b[g]) + bias[g]), a),
    ),
    "groups of rows into out": Case(
        {"a": (9, 7), "b": (3, 7, 6), "bias": (6,), "old": (9, 6)},
        lambda a, b, bias, old: estoc.grouped_matmul(a, b, ends(a, torch.int64), bias=bias, out=old * 1),
        lambda a, b, bias, old: torch.cat([by_rows(lambda g, rows: a[rows] @ b[g] + bias, a)[:7], old[7:]]),
    ),
    "groups along K": Case(
        {"a": (5, 9), "b": (9, 6), "bias": (3, 6), "sb": (3, 1, 1)},
        lambda a, b, bias, sb: estoc.grouped_matmul(a, b, ends(a), bias=bias, scale_b=sb, activation="sigmoid"),
        lambda a, b, bias, sb: (sb * by_k(a, b) + bias[:, None]).sigmoid(),
    ),
    "conv2d": Case(
        {"x": X, "w": W, "bias": (6,), "sb": (6,), "c": (3, 5)},
        lambda x, w, bias, sb, c: estoc.conv2d(x, w, **WINDOW, bias=bias, scale_b=sb, c=c, activation="hardswish"),
        lambda x, w, bias, sb, c: functional.hardswish(
            functional.conv2d(x, w, **WINDOW) * sb[:, None, None] + c + bias[:, None, None]
        ),
    ),
    "conv2d nhwc": Case(
        {"x": (2, 6, 5, 4), "w": (6, 3, 3, 4), "bias": (6,)},
        lambda x, w, bias: estoc.conv2d(x, w, padding="same", layout="nhwc", bias=bias),
        lambda x, w, bias: nhwc(functional.conv2d(nchw(x), nchw(w), bias, padding=1)),
    ),
    "dgrad": Case(
        {"w": W, "dy": Y, "bias": (4,)},
        lambda w, dy, bias: estoc.conv2d_dgrad(X, w, dy, **WINDOW, bias=bias, activation="gelu_tanh"),
        lambda w, dy, bias: functional.gelu(
            grad.conv2d_input(X, w, dy, **WINDOW) + bias[:, None, None], approximate="tanh"
        ),
    ),
    "causal conv nlc": Case(
        {"x": (2, 7, 4), "w": (6, 3, 4), "bias": (6,)},
        lambda x, w, bias: estoc.conv(x, w, padding=(2, 0), layout="nlc", bias=bias, activation="silu"),
        lambda x, w, bias: functional.silu(functional.conv1d(functional.pad(x.mT, (2, 0)), w.mT, bias)).mT,
    ),
    "conv_transpose": Case(
        {"x": (2, 2, 2, 3, 2), "w": (2, 3, 2, 1, 2), "sb": (3,)},
        lambda x, w, sb: estoc.conv_transpose(x, w, dilation=2, output_padding=(1, 0, 1), scale_b=sb),
        lambda x, w, sb: (
            functional.conv_transpose3d(x, w, dilation=2, output_padding=(1, 0, 1)) * sb[:, None, None, None]
        ),
    ),
    "wgrad": Case(
        {"x": X, "dy": Y, "c": W},
        lambda x, dy, c: estoc.conv2d_wgrad(x, W, dy, **WINDOW, c=c, alpha=2),
        lambda x, dy, c: 2 * grad.conv2d_weight(x, W, dy, **WINDOW) + c,
    ),
}
