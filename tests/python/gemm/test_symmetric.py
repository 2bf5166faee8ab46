"""a @ a.T, of which the tiled kernels compute one triangle."""

import numpy as np
import pytest

import estoc
from estoc import Config
from support import (
    BF16,
    CUDA,
    E4M3,
    F16,
    F32,
    F64,
    GPU_LIKE,
    HOPPERS,
    S8,
    S32,
    Embedded,
    assert_exact,
    in_ci,
    integers,
    poisoned,
    reference,
    stored,
)


def is_triangular(a, b, **options):
    return any("_symmetric" in name for name in estoc.explain(a, b, **options).kernels)


def check(device, a, result_type, order=None, **options):
    b, n = a.swapaxes(-1, -2), a.shape[-2]
    out = Embedded(poisoned((*a.shape[:-2], n, n), result_type), order)
    assert is_triangular(a, b, out=out.view, device=device, **options)
    estoc.matmul(a, b, out=out.view, device=device, **options)
    assert_exact(out.view, reference(a, b))
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    ("config", "sizes"),
    [
        ({"tile": (64, 128), "schedule": "cooperative"}, (136, 384, 520)),
        ({"tile": (128, 256), "cluster": (2, 1), "reduction": "stream_k"}, (520,)),
        pytest.param({"tile": (128, 256), "cluster": (1, 1)}, (264, 776), marks=in_ci),
        pytest.param({"tile": (192, 192), "split_k": 2, "reduction": "cluster"}, (392,), marks=in_ci),
        pytest.param({"tile": (128, 128), "schedule": "pingpong", "split_k": 3}, (257, 392), marks=in_ci),
    ],
    ids=str,
)
def test_hoppers_tiles_over_odd_and_even_numbers_of_squares(device, config, sizes, random):
    for n in sizes:
        check(device, integers(random, (n, 200), BF16), BF16, config=Config(**config))


@pytest.mark.parametrize("device", GPU_LIKE)
@pytest.mark.parametrize(
    ("kind", "result_type", "layout", "n", "order", "math"),
    [
        (F16, F16, "c", 201, (0, 2, 1), None),
        pytest.param(F64, F64, "r", 130, None, None, marks=in_ci),
        pytest.param(F32, F32, "c", 200, None, "tf32", marks=in_ci),
        pytest.param(S8, S32, "r", 144, (0, 2, 1), None, marks=in_ci),
        pytest.param(E4M3, BF16, "r", 136, None, None, marks=in_ci),
    ],
    ids=str,
)
def test_types_layouts_and_batches(device, kind, result_type, layout, n, order, math, random):
    a = stored(integers(random, (2, n, 80), kind), layout)
    check(device, a, result_type, order, math=math, config=Config(tile=(64, 64)))


@pytest.mark.parametrize("device", GPU_LIKE)
def test_the_epilogue_need_not_be_symmetric(device, random):
    a, c, bias = integers(random, (200, 40)), integers(random, (200, 200), F32), integers(random, 200, F32)
    expected = np.maximum(reference(a, a.T, c, alpha=2) + bias, 0)
    options = {"c": c, "out": c, "alpha": 2, "bias": bias, "activation": "relu", "config": Config(tile=(64, 64))}
    assert is_triangular(a, a.T, device=device, **options)
    assert_exact(estoc.matmul(a, a.T, device=device, **options), expected)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize(
    ("n", "k"), [(300, 70000), (768, 3072), (1000, 20000), (2048, 8192), (4096, 1024), (5000, 2048)]
)
def test_the_planned_result_equals_its_transpose(device, n, k, random):
    a = random.standard_normal((n, k), F32).astype(BF16)
    result = estoc.matmul(a, a.T, out=poisoned((n, n), F32), device=device)
    np.testing.assert_array_equal(result, result.T)
    np.testing.assert_allclose(result, a.astype(F32) @ a.astype(F32).T, rtol=1e-3, atol=1e-3 * k**0.5)


@pytest.mark.full_size_emulator
def test_only_the_transpose_of_the_same_memory_counts():
    a, options = np.empty((2, 4096, 4096), BF16), {"device": "emulator:sm90"}
    assert is_triangular(a[0], a[0].T, **options)
    assert is_triangular(a[0].T, a[0], **options)
    assert "one triangle" in str(estoc.explain(a, a.swapaxes(1, 2), **options))
    for b in (a[0], a[1].T, a[0, :2048].T, a.swapaxes(1, 2), a[0].T.view(BF16)[:, ::-1]):
        assert not is_triangular(a[0], b, **options)
