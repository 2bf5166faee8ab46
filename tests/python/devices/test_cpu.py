"""The CPU device in each instruction set. A processor that lacks one uses the next lower one."""

import numpy as np
import pytest

import convolutions
import estoc
import formula
from conv2d_reference import Problem
from support import BF16, E4M3, F16, F32, F64, S8, S32, U8, Embedded, integers, stored


@pytest.fixture(autouse=True, params=["avx512", "avx2", "portable"])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("ESTOC_CPU_ISA", request.param)
    monkeypatch.setenv("ESTOC_NUM_THREADS", "3")


def matrix(random, shape, dtype, layout):
    """Misaligned, with a padded leading dimension."""
    return Embedded(integers(random, shape, dtype), [0, 1] if layout == "r" else [1, 0], padding=3, offset=1).view


def wide_type(dtype):
    return S32 if dtype in (S8, U8) else F64 if dtype == F64 else F32


def kernel_of(explanation):
    return explanation.kernels[0].rpartition("_")[2]


@pytest.mark.parametrize("dtype", [F32, F64, F16, BF16, E4M3, S8, U8], ids=str)
def test_vector_times_matrix(dtype, random):
    """The last three sizes are split into chunks: of the result, of K, and of the vector."""
    for n, k in [(2, 2), (7, 5), (37, 59), (8203, 3), (131, 1031), (2, 8211)]:
        for layout in "rc":
            a, b = matrix(random, (1, k), dtype, layout), matrix(random, (k, n), dtype, layout)
            assert kernel_of(estoc.explain(a, b)) == kernel_of(estoc.explain(b.T, a.T)) == "gemv"
            formula.check("cpu", a, b, out_dtype=wide_type(dtype))
            formula.check("cpu", b.T, a.T, out_dtype=wide_type(dtype))


@pytest.mark.parametrize("layout", ["r", "c"])
@pytest.mark.parametrize(("n", "k"), [(902, 33), (402, 700)])
def test_vector_times_matrix_with_epilogues(n, k, layout, random):
    a, b = integers(random, (2, 1, k), F32), stored(integers(random, (2, k, n), F32), layout)
    c, bias = integers(random, (2, 1, n), F16), integers(random, n, F32)
    formula.check("cpu", a, b, c=c, alpha=2, beta=-1, bias=bias, activation="relu")
    formula.check("cpu", a, b, bias=bias, alpha=1 / 64, activation="swiglu")
    formula.check("cpu", b.swapaxes(1, 2), a.swapaxes(1, 2), c=c.swapaxes(1, 2), out_dtype=BF16)
    formula.check("cpu", a[..., ::-1], b[:, ::-1] if layout == "r" else b[..., ::-1])


@pytest.mark.parametrize("dtype", [F32, F64, F16, S8], ids=str)
def test_packing_at_every_edge(dtype, random):
    for m, n, k in [(2, 3, 3), (7, 19, 6), (13, 34, 263), (101, 3, 9), (3, 101, 9)]:
        for layouts in ("rr", "rc", "cr", "cc"):
            a, b = matrix(random, (m, k), dtype, layouts[0]), matrix(random, (k, n), dtype, layouts[1])
            formula.check("cpu", a, b, bias=integers(random, n, wide_type(dtype)), out_dtype=wide_type(dtype))


@pytest.mark.parametrize("kind", convolutions.PASSES)
def test_depthwise(kind, random):
    """The last three problems need several tasks per axis, several passes over the taps, and chunks of groups."""
    problems = [convolutions.any_problem(random, (1,), groups=(2, 7, 37), taps=(3, 2)) for _ in range(9)]
    problems += [
        Problem(2, (37, 67), 5, 5, (3, 3), (1, 1), (2, 1), groups=5),
        Problem(1, (21, 40), 3, 3, (19, 13), (2, 3), dilation=(1, 3), groups=3),
        Problem(2, (15, 17), 170, 170, (3, 3), (1, 1), groups=170),
    ]
    for index, problem in enumerate(problems):
        dtype, shape = (F32, F64, F16)[index % 3], problem.shapes(kind)[2]
        assert kernel_of(convolutions.explain("cpu", kind, problem)) == "depthwise"
        fused = {"c": integers(random, shape, dtype), "beta": -2, "activation": "relu"} if index % 2 else {}
        storages = random.choice(list(convolutions.STORAGES), 3)
        convolutions.check("cpu", kind, problem, random, dtype=dtype, storages=storages, **fused)


def test_bits_do_not_depend_on_the_threads(random, monkeypatch):
    a, b = random.standard_normal(1500, F32), random.standard_normal((1500, 700), F32)
    x = random.standard_normal((4, 40, 40, 40), F32)
    results = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("ESTOC_NUM_THREADS", threads)
        gradient = estoc.conv2d_wgrad(x, (40, 1, 3, 3), x, padding=1, groups=40)
        results.append(b"".join(y.tobytes() for y in (estoc.matmul(a, b), estoc.matmul(a, stored(b, "c")), gradient)))
    assert len(set(results)) == 1


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("n", [1, 3, 45])
def test_batch_invariant_rows(n, dtype, random):
    a, b, c = (random.standard_normal(shape).astype(dtype) for shape in [(150, 531), (531, n), (150, n)])
    for layouts in ("rr", "rc", "cr"):
        a, b = stored(a, layouts[0]), stored(b, layouts[1])
        parts = [slice(None), slice(0, 1), slice(149, 150), slice(5, 7), slice(3, 32)]
        results = [estoc.matmul(a[rows], b, c=c[rows], alpha=0.3, beta=0.7, batch_invariant=True) for rows in parts]
        for rows, result in zip(parts, results, strict=True):
            np.testing.assert_array_equal(result, results[0][rows])


@pytest.mark.parametrize("kind", ["fprop", "dgrad"])
@pytest.mark.parametrize(
    "problem",
    [
        Problem(5, (9, 8), 3, 37, (3, 3), (1, 1), (2, 2)),
        Problem(5, (9, 8), 21, 21, (3, 3), (1, 1), groups=21),
        Problem(5, (1, 1), 70, 50, (1, 1), (0, 0)),
    ],
    ids=["dense", "depthwise", "one_pixel"],
)
def test_batch_invariant_images(problem, kind, random):
    *inputs, shape = problem.shapes(kind)
    a, b = (random.standard_normal(each, F32) for each in inputs)
    keywords = convolutions.geometry_of(problem) | {"layout": "nhwc", "batch_invariant": True}
    alone = convolutions.call(kind, a[3:4], b, (1, *shape[1:]), **keywords)
    np.testing.assert_array_equal(alone, convolutions.call(kind, a, b, shape, **keywords)[3:4])
