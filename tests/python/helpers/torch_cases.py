"""Calls of estoc.torch's operators, each beside the same in plain PyTorch. Importing it skips without PyTorch."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import pytest

import estoc

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("estoc.torch")
F = torch.nn.functional

ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "leaky_relu": F.leaky_relu,
    ("leaky_relu", 0.0): F.relu,
    ("leaky_relu", -0.5): lambda x: F.leaky_relu(x, -0.5),
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": F.sigmoid,
    "tanh": F.tanh,
    "hardswish": F.hardswish,
}
ACTIVATIONS |= {
    gate: lambda x, name=name: ACTIVATIONS[name](x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :]
    for gate, name in (("swiglu", "silu"), ("geglu", "gelu"), ("geglu_tanh", "gelu_tanh"))
}


def plain_matmul(a, b, bias=None, activation=None):
    return ACTIVATIONS[activation](a @ b if bias is None else a @ b + (bias if b.dim() > 1 else bias[0]))


def plain_linear(x, weight, bias=None, activation=None):
    return ACTIVATIONS[activation](F.linear(x, weight, bias))


def plain_conv2d(x, weight, bias=None, activation=None, **window):
    return ACTIVATIONS[activation](F.conv2d(x, weight, bias, **window))


def plain_grouped(a, b, bias=None, activation=None, *, ends):
    parts = []
    for group, (start, end) in enumerate(pairwise([0, *ends])):
        left, right = (a[start:end], b[group]) if b.dim() == 3 else (a[:, start:end], b[start:end])
        parts.append(plain_matmul(left, right, bias if bias is None or bias.dim() == 1 else bias[group], activation))
    return F.pad(torch.cat(parts), (0, 0, 0, len(a) - ends[-1])) if b.dim() == 3 else torch.stack(parts)


def our_grouped(a, b, bias=None, *, ends, **keywords):
    offsets = torch.tensor(ends, dtype=torch.int32, device=a.device)
    return estoc.torch.grouped_matmul(a, b, offsets, bias, **keywords)


class Case(NamedTuple):
    ours: Callable
    plain: Callable
    shapes: tuple

    def inputs(self, dtype=torch.float64, device="cpu", integers=False):
        torch.manual_seed(len(str(self.shapes)))
        draw = (lambda shape: torch.randint(-2, 3, shape)) if integers else torch.randn
        return [draw(shape).to(device, dtype).requires_grad_() for shape in self.shapes]


def matmul(*shapes):
    return Case(estoc.torch.matmul, plain_matmul, shapes)


def linear(*shapes):
    return Case(estoc.torch.linear, plain_linear, shapes)


def grouped(*shapes, ends):
    return Case(partial(our_grouped, ends=ends), partial(plain_grouped, ends=ends), shapes)


def conv2d(*shapes, **window):
    return Case(partial(estoc.torch.conv2d, **window), partial(plain_conv2d, **window), shapes)


def transposed(case):
    """With b stored by columns, as weights are."""
    a, (*batch, rows, columns), *bias = case.shapes
    calls = [lambda a, b, *bias, call=call, **keywords: call(a, b.mT, *bias, **keywords) for call in case[:2]]
    return Case(*calls, (a, (*batch, columns, rows), *bias))


MAIN = {
    "matmul": matmul((2, 1, 3, 5), (3, 5, 4), (4,)),
    "linear": linear((2, 3, 5), (4, 5), (4,)),
    "rows": grouped((7, 3), (3, 3, 4), (3, 4), ends=[2, 2, 5]),
    "ragged k": grouped((3, 7), (7, 4), (3, 4), ends=[2, 2, 5]),
    "conv2d": conv2d((2, 4, 6, 5), (2, 2, 3, 2), (2,), stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2),
}
OTHERS = {
    "matrices": matmul((3, 5), (5, 4)),
    "weights by columns": transposed(matmul((2, 3, 5), (5, 4))),
    "batch by columns": transposed(matmul((3, 5), (2, 5, 4))),
    "two vectors": matmul((5,), (5,), (1,)),
    "vector, matrix": matmul((5,), (5, 4), (4,)),
    "vector, batch": matmul((5,), (2, 5, 4), (4,)),
    "batch, vector": matmul((2, 3, 5), (5,), (1,)),
    "no rows": matmul((2, 0, 5), (5, 4), (4,)),
    "k is 0": matmul((2, 3, 0), (2, 0, 4), (4,)),
    "no columns": matmul((3, 5), (5, 0), (0,)),
    "no batch": matmul((0, 3, 5), (1, 5, 4)),
    "one token": linear((5,), (4, 5), (4,)),
    "no tokens": linear((2, 0, 5), (4, 5), (4,)),
    "no features": linear((3, 0), (4, 0), (4,)),
    "rows, one bias": grouped((7, 3), (3, 3, 4), (4,), ends=[0, 4, 6]),
    "rows by columns": transposed(grouped((7, 3), (2, 3, 4), ends=[3, 7])),
    "no rows in any group": grouped((3, 3), (2, 3, 4), (2, 4), ends=[0, 0]),
    "ragged k, one bias": grouped((3, 7), (7, 4), (4,), ends=[1, 7]),
    "pointwise": conv2d((2, 3, 4, 4), (5, 3, 1, 1)),
    "unread pixels": conv2d((1, 2, 6, 6), (3, 2, 1, 1), stride=[4]),
    "depthwise": conv2d((2, 3, 5, 5), (3, 1, 3, 3), (3,), padding=1, groups=3),
    "uneven same": conv2d((1, 2, 4, 5), (3, 2, 2, 4), (3,), padding="same"),
    "one image": conv2d((2, 5, 5), (3, 2, 3, 3), (3,), padding="valid"),
    "no images": conv2d((0, 2, 5, 5), (3, 2, 3, 3), (3,)),
}


def each_of(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def result_and_gradients(function, inputs):
    result = function(*inputs)
    seed = (torch.arange(result.numel(), device=result.device) * 7 % 5 - 2).reshape(result.shape).to(result.dtype)
    return [result, *torch.autograd.grad(result, inputs, seed)]


def assert_same(actual, expected, **tolerances):
    """The expected values are rounded to the actual ones' types."""
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours.cpu(), theirs.to("cpu", ours.dtype), **tolerances)


def assert_equal(actual, expected):
    assert_same(actual, expected, rtol=0, atol=0)
