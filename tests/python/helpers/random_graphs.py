"""Seeded random functions of products, convolutions, views, pointwise operations and reductions."""

import random

import torch
from torch.nn import functional

import estoc.torch

UNARY = [
    torch.relu,
    torch.tanh,
    torch.sigmoid,
    torch.sin,
    torch.abs,
    torch.neg,
    torch.clone,
    functional.gelu,
    functional.silu,
    functional.hardswish,
    functional.leaky_relu,
    functional.elu,
    functional.softplus,
    functional.mish,
    lambda x: functional.gelu(x, approximate="tanh"),
    lambda x: x * torch.sigmoid(1.702 * x),
    lambda x: x.clamp(-0.5, 1.5),
    lambda x: (x**2 + 1).rsqrt(),
    lambda x: (x.abs() + 1).log() - 0.25,
    lambda x: 1 - x / 3,
    lambda x: x.masked_fill((x > 1) | (x < -2), 0.5),
]
BINARY = [
    torch.add,
    torch.sub,
    torch.mul,
    torch.maximum,
    lambda x, y: torch.add(y, x, alpha=0.5),
    lambda x, y: x / (y * y + 1),
    lambda x, y: functional.silu(y) * x,
    lambda x, y: torch.where(y > 0, x, 0.1 * y),
]
BETWEEN = [
    lambda x: functional.layer_norm(x, x.shape[-1:]),
    lambda x: x.softmax(-1),
    lambda x: x - x.amax(-1, keepdim=True),
    lambda x: x.flip(0),
    lambda x: x.cumsum(1) / 4,
]
VIEWS = [
    lambda x: x.transpose(0, 1),
    lambda x: x.transpose(0, -2).contiguous(),
    lambda x: x.flatten(0, -2) if x.dim() > 2 else x[None],
    lambda x: x.unflatten(-1, (2, -1)) if x.dim() < 4 and x.shape[-1] % 2 == 0 else x,
]


class RandomGraph:
    """`function(x, *parameters)` returns a list of tensors. Only x has the batch, whose size may change."""

    def __init__(self, seed, device, dtype=torch.float32):
        self.random, self.options = random.Random(seed), {"device": device, "dtype": dtype}
        torch.manual_seed(seed)
        self.has_images = self.random.random() < 0.35
        shapes = [(4, 6, 5), (3, 9), (4, 3, 4, 3)] if self.has_images else [(12,), (5, 16), (2, 3, 10)]
        self.shape, self.parameters, self.steps = self.random.choice(shapes[:1] * 2 + shapes), [], []
        self.values = [self.input(7)]
        kinds = [self.pointwise] * 4 + [self.combination] * 3 + [self.between, self.product, self.product]
        for kind in [self.product, *self.random.choices(kinds, k=self.random.randint(3, 9))]:
            self.steps.append(kind(self.values[-1]))
            self.values.append(self.steps[-1](self.values, self.parameters))
        self.outputs = [(-1, None), *(self.output() for _ in range(self.random.randint(0, 2)))]

    def input(self, batch):
        return torch.randn(batch, *self.shape, **self.options)

    def function(self, x, *parameters):
        values = [x]
        for step in self.steps:
            values.append(step(values, parameters))
        return [values[at] if axes is None else values[at].sum(axes) for at, axes in self.outputs]

    def output(self):
        at = self.random.randrange(1, len(self.values))
        axes = range(self.values[at].dim())
        return at, self.random.choice([None, [*axes[:-1]], [-1], [axis for axis in axes if axis != 1]])

    def parameter(self, *shape, scale=1.0):
        self.parameters.append(torch.randn(shape, **self.options) * scale)
        return len(self.parameters) - 1

    def product(self, x):
        if self.has_images:
            return self.convolution(x)
        at = self.random.choice([at for at in (-1, -1, -2, -3) if -at <= len(self.values)])
        x, kind = self.values[at], self.random.randrange(5)
        if kind == 0 and x.dim() > 2 and not self.has_batch(x.shape[-2]):
            return lambda v, _: v[at] @ v[-1].mT / 4 if v[at].shape == v[-1].shape else v[at] @ v[at].mT / 4
        if self.has_batch(x.shape[-1]):
            return lambda v, _: v[at].transpose(0, -1).tanh()
        features = self.random.choice([x.shape[-1], 6, 9, 16])
        w, bias = self.parameter(features, x.shape[-1], scale=x.shape[-1] ** -0.5), self.parameter(features)
        if kind == 1 and x.dim() == 2:
            return lambda v, p: torch.addmm(p[bias], v[at], p[w].T, alpha=0.5, beta=-2)
        return lambda v, p: functional.linear(v[at], p[w], p[bias] if kind % 2 else None)

    def convolution(self, x):
        rank, channels, taps = x.dim() - 2, x.shape[1], self.random.choice([1, 3])
        groups = self.random.choice([1, 1, 1, channels])
        filters, is_transposed = channels if groups > 1 else self.random.choice([4, 8]), self.random.random() < 0.15
        sides = (channels, filters // groups) if is_transposed else (filters, channels // groups)
        w, bias = self.parameter(*sides, *[taps] * rank, scale=(channels * taps**rank) ** -0.5), self.parameter(filters)
        convolve = getattr(functional, f"conv{'_transpose' * is_transposed}{rank}d")
        options = {"stride": self.random.choice([1, 1, 2]), "padding": taps // 2, "groups": groups}
        if self.random.random() < 0.5:
            return lambda v, p: convolve(v[-1], p[w], p[bias], **options)
        mean, variance, gain = (self.parameter(filters) for _ in range(3))
        return lambda v, p: functional.batch_norm(
            convolve(v[-1], p[w], **options), p[mean].detach(), p[variance].detach().abs() + 0.5, p[gain], p[bias]
        )

    def pointwise(self, x):
        function = self.random.choice(UNARY if self.has_images or self.random.random() < 0.7 else VIEWS)
        return lambda v, _: function(v[-1])

    def between(self, x):
        function = self.random.choice(BETWEEN[1:] if self.has_batch(x.shape[-1]) or x.shape[-1] < 4 else BETWEEN)
        return lambda v, _: function(v[-1])

    def combination(self, x):
        function = self.random.choice(BINARY)
        alike = [at for at, value in enumerate(self.values[:-1]) if value.shape == x.shape]
        if alike and self.random.random() < 0.6:
            at = self.random.choice(alike)
            return lambda v, _: function(v[-1], v[at])
        shape = [1 if self.has_batch(size) or self.random.random() < 0.4 else size for size in x.shape]
        at = self.parameter(*shape[self.random.randrange(len(shape) + 1) :])
        return lambda v, p: function(v[-1], p[at])

    @staticmethod
    def has_batch(size):
        return size % 7 == 0


def outcome(function, x, parameters, trains):
    """The outputs, and then any gradients, of a loss that weighs each element differently."""
    inputs = [each.detach().requires_grad_(trains) for each in (x, *parameters)]
    outputs = function(*inputs)
    if not trains:
        return outputs
    weights = [torch.arange(each.numel()).cos().view(each.shape).to(each) for each in outputs]
    gradients = torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
    return [each.detach() for each in (*outputs, *gradients)]


def check_random_graph(seed, device, backend):
    """Against eager PyTorch in float64. The seed also decides on gradients and on dynamic shapes."""
    graph, trains, is_dynamic = RandomGraph(seed, device), seed % 3 != 0, seed % 4 == 1
    compiled, calls = torch.compile(graph.function, backend=backend, fullgraph=True), estoc.torch.report().calls

    def run(x, *parameters):
        if is_dynamic:
            torch._dynamo.maybe_mark_dynamic(x, 0)
        return compiled(x, *parameters)

    for batch in (7, 14) if is_dynamic else (7,):
        x = graph.input(batch)
        exact = outcome(graph.function, x.double(), [each.double() for each in graph.parameters], trains)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            results = outcome(run, x, graph.parameters, trains)
        for ours, expected in zip(results, exact, strict=True):
            torch.testing.assert_close(ours.double(), expected, rtol=0, atol=1e-4 * (1 + expected.abs().max().item()))
    assert estoc.torch.report().calls > calls
