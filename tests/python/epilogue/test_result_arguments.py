"""How a call takes and returns several results, and what it refuses."""

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, DTypeError
from estoc import epilogue as ep
from support import BF16, E4M3, F16, F32, poisoned

A, B = np.ones((4, 8), BF16), np.ones((8, 6), BF16)


def two(x):
    return {"y": x, "sums": ep.sum(x, axis=-1)}


def test_types_and_arrays_by_name():
    def types(**keywords):
        return [each.dtype for each in estoc.matmul(A, B, epilogue=two, **keywords).values()]

    assert types() == [BF16, F32]
    assert types(out_dtype=E4M3) == [E4M3, F32]
    assert types(out_dtype={"sums": F16}) == [BF16, F16]
    sums = poisoned(4, F32)
    assert estoc.matmul(A, B, epilogue=two, out={"sums": sums})["sums"] is sums
    np.testing.assert_array_equal(sums, 48)


def test_a_single_reduction_is_an_array():
    np.testing.assert_array_equal(estoc.matmul(A, B, epilogue=lambda x: ep.max(x + ep.row(), axis=-2)), [11] * 6)


def test_no_groups():
    results = estoc.grouped_matmul(
        A, B[None][:0], np.zeros(0, np.int32), epilogue=lambda x: two(x) | {"max": ep.max(x)}
    )
    assert [each.tolist() for each in results.values()] == [[[0] * 6] * 4, [0] * 4, -np.inf]


def test_the_cost_model_sees_the_program():
    def predicted(function):
        a = np.empty((2048, 256), BF16)
        return estoc.explain(a, a.T, epilogue=function, device="emulator:sm90").candidates[0][1]

    assert predicted(lambda x: {"y": x}) < predicted(two) < predicted(lambda x: two(x) | {"z": ep.gelu(x)})


@pytest.mark.parametrize(
    ("function", "keywords", "error", "message"),
    [
        (lambda x: x - ep.max(x, axis=-1), {}, ArgumentError, "computes with a reduction"),
        (lambda x: ep.sum(x, axis=2), {}, ArgumentError, "reduces the axis 2"),
        (lambda x: ep.sum(x, axis=(0, -2)), {}, ArgumentError, "twice"),
        (lambda x: ep.sum(x, axis="channels"), {}, ArgumentError, "only a convolution has"),
        (lambda x: ep.sum(x, axis=0.5), {}, ArgumentError, "axis is 0.5"),
        (lambda x: x + ep.halves(x)[0], {}, ArgumentError, "half as many columns"),
        (lambda x: ep.halves(x)[0] + ep.pairs(x)[0], {}, ArgumentError, "mixes halves and pairs"),
        (lambda x: ep.halves(ep.halves(x)[0])[0], {}, ArgumentError, "three widths"),
        (lambda x: {"q": ep.quantize_rows(x)[0]}, {}, ArgumentError, "the values and the scales"),
        (lambda x: ep.quantize_rows(x, block=32), {}, ArgumentError, "only 128 columns"),
        (lambda x: {}, {}, DTypeError, "at least one result"),
        (lambda x: {"y": None}, {}, DTypeError, "'y' is None"),
        (lambda x: {str(i): ep.sum(x + i) for i in range(9)}, {}, ArgumentError, "at most 8"),
        (ep.swiglu, {"b": B[:, :5]}, ArgumentError, "even"),
        (two, {"out": poisoned((4, 6), BF16)}, ArgumentError, "out must be one too"),
        (two, {"out": {"total": poisoned(4, F32)}}, ArgumentError, r"returns only \['y', 'sums'\]"),
        (two, {"out": {"sums": poisoned(6, F32)}}, ArgumentError, r"out\['sums'\] has shape \(6,\)"),
        (two, {"out": {"y": (both := poisoned((4, 6), F32)), "sums": both[:, 0]}}, ArgumentError, "overlaps"),
        (two, {"out_dtype": {"sums": E4M3}}, DTypeError, "since it is a reduction"),
        (two, {"scale_d": 2.0}, ArgumentError, "apply it inside the epilogue"),
        (lambda x: x, {"out_dtype": {"y": F32}}, ArgumentError, "returns none"),
    ],
)
def test_refusals(function, keywords, error, message):
    with pytest.raises(error, match=message):
        estoc.matmul(**{"a": A, "b": B} | keywords, epilogue=function)
