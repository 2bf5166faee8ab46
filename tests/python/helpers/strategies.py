"""Hypothesis strategies for products with any shapes, strides, offsets and batches."""

from dataclasses import dataclass

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import estoc
from support import Embedded, assert_exact, integers, poisoned, reference


@dataclass
class Product:
    a: Embedded
    b: Embedded
    c: Embedded | None
    out: Embedded
    alpha: float
    beta: float | None

    def __repr__(self):
        views = {name: array.view for name in ("a", "b", "c", "out") if (array := getattr(self, name))}
        described = (
            f"{name}: {v.dtype}{v.shape} strides {v.strides} at {v.ctypes.data % 16}" for name, v in views.items()
        )
        return "; ".join((*described, f"alpha {self.alpha}, beta {self.beta}"))

    def check(self, **options):
        a, b, c = self.a.view, self.b.view, self.c and self.c.view
        expected = reference(a, b, c, self.alpha, 1.0 if self.beta is None else self.beta)
        assert estoc.matmul(a, b, c=c, alpha=self.alpha, beta=self.beta, out=self.out.view, **options) is self.out.view
        assert_exact(self.out.view, expected)
        self.out.assert_only_the_view_was_written()


def for_all(strategy, examples, **options):
    @settings(max_examples=examples)
    @given(strategy, st.integers(0, 99))
    def check(product, seed):
        with estoc.emulator.options(seed=seed):
            product.check(**options)

    check()


def _of_a_and_b(dtype):
    """`dtype` is one type for both inputs, or a pair."""
    return dtype if isinstance(dtype, tuple) else (dtype, dtype)


def _vector_length(dtype):
    """A count of elements that is a multiple of 16 bytes."""
    return max(8, 16 // np.dtype(dtype).itemsize)


def extents(largest):
    edges = [size for size in (1, 2, 8, 63, 64, 65, 127, 128, 129, 255, 256, 257) if size <= largest]
    return st.one_of(st.integers(1, largest), st.integers(1, largest // 8).map(lambda n: 8 * n), st.sampled_from(edges))


def _broadcast_from(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :] if draw(st.booleans()) else shape
    return tuple(extent if draw(st.integers(0, 3)) else 1 for extent in kept)


def _with_any_strides(draw, values):
    order = draw(st.permutations(range(values.ndim)))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 1, -1, 2])) for _ in range(values.ndim)]
    to_alignment = -values.shape[order[-1]] % _vector_length(values.dtype) if values.ndim else 0
    return Embedded(
        values,
        order,
        draw(st.sampled_from([0, to_alignment, to_alignment, 3])),
        draw(st.sampled_from([0, 0, 0, 1, 8])),
        steps,
    )


@st.composite
def any_products(draw, inputs, outputs, addends, alphas=(1.0, -2.0, 0.5), largest=150):
    """Vectors, empty dimensions, up to four broadcast batch dimensions, and any strides."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    batch = tuple(draw(st.lists(st.integers(1, 3), max_size=4)))
    side = largest if np.prod(batch) <= 4 else 24
    m, n, k = (0 if draw(st.integers(0, 40)) == 40 else draw(extents(limit)) for limit in (side, side, 2 * largest))
    a_shape = (k,) if draw(st.integers(0, 9)) == 9 else (*_broadcast_from(draw, batch), m, k)
    b_shape = (k,) if draw(st.integers(0, 9)) == 9 else (*_broadcast_from(draw, batch), k, n)
    a_type, b_type = _of_a_and_b(draw(st.sampled_from(inputs)))
    a, b = integers(random, a_shape, a_type), integers(random, b_shape, b_type)

    c, beta = None, None
    if (addend := draw(st.sampled_from(addends))) is not None:
        matrix = (m,) * (a.ndim > 1) + (n,) * (b.ndim > 1)
        beta = draw(st.sampled_from([None, 2.0, -0.5, 0.0]))
        c = integers(random, _broadcast_from(draw, batch + matrix), addend)
        c = poisoned(np.shape(c), addend) if beta == 0 else np.asarray(c)
    out = poisoned(np.shape(reference(a, b, c)), draw(st.sampled_from(outputs)))
    embedded = [None if array is None else _with_any_strides(draw, array) for array in (a, b, c, out)]
    return Product(*embedded, draw(st.sampled_from(alphas)), beta)


@st.composite
def aligned_products(draw, layouts, dtype, output, tile, addend=None):
    """Products that need no repacking, so that all share one kernel: from less than a tile to several waves."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    batch = draw(st.sampled_from([(), (), (2,), (2, 2)]))
    max_tiles = 1.3 if batch else 3.3
    m, n = (draw(st.integers(2, int(side * max_tiles))) for side in tile[:2])
    # The result's contiguous dimension is a multiple of 16 bytes. Both are even, so C is read in pairs.
    m, n = (
        (m + m % 2, n + -n % _vector_length(output))
        if layouts[2] == "r"
        else (m + -m % _vector_length(output), n + n % 2)
    )
    k = draw(st.sampled_from([2, 64, 72, 200, 520]) if not batch else st.integers(2, 140))

    def embedded(values, layout):
        order = [*range(values.ndim - 2), *((values.ndim - 2, values.ndim - 1)[:: 1 if layout == "r" else -1])]
        vector = _vector_length(values.dtype)
        return Embedded(values, order, padding=-values.shape[order[-1]] % vector + vector)

    a_type, b_type = _of_a_and_b(dtype)
    a = embedded(integers(random, (*batch, m, k), a_type), layouts[0])
    b = embedded(integers(random, (*_broadcast_from(draw, batch), k, n), b_type), layouts[1])
    c = (
        None
        if addend is None
        else embedded(integers(random, (*_broadcast_from(draw, batch), m, n), addend), layouts[2])
    )
    return Product(a, b, c, embedded(poisoned((*batch, m, n), output), layouts[2]), 1.0, c and 2.0)
