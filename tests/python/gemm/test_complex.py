"""Products of complex64 and complex128."""

import numpy as np
import pytest

import estoc
from estoc import Config
from support import (
    C64,
    C128,
    CUDA,
    DEVICES,
    F32,
    GPU_LIKE,
    REAL_DEVICES,
    Embedded,
    OnlyDLPack,
    assert_exact,
    in_ci,
    integers,
    needs_gpu,
    poisoned,
    stored,
)


def check(device, a, b, order=None, **arguments):
    expected = arguments.get("alpha", 1) * (a.astype(C128) @ b) + arguments.get("bias", 0)
    expected = expected + arguments.get("beta", 1) * arguments.get("c", 0)
    out = Embedded(poisoned(expected.shape, a.dtype), order)
    estoc.matmul(a, b, out=out.view, device=device, **arguments)
    assert_exact(out.view, expected)
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", [*DEVICES, pytest.param("emulator:gfx942", marks=in_ci)])
@pytest.mark.parametrize(("kind", "layout"), [(C64, "rc"), pytest.param(C128, "cr", marks=in_ci)], ids=str)
def test_b_expanded_in_registers(device, kind, layout, random):
    config = Config(tile=(64, 64))
    for m, n, k in ((70, 66, 38), (130, 64, 2)):
        a, b = stored(integers(random, (m, k), kind), layout[0]), stored(integers(random, (k, n), kind), layout[1])
        assert device == "cpu" or "in registers" in str(estoc.explain(a, b, config=config, device=device))
        check(device, a, b, config=config)


@pytest.mark.parametrize("device", GPU_LIKE)
@pytest.mark.parametrize("math", ["tf32", pytest.param("tf32x3", marks=in_ci)])
def test_math_applies_as_for_f32(device, math, random):
    a, b = (random.standard_normal((*shape, 2), F32).view(C64)[..., 0] for shape in ((70, 45), (45, 67)))
    exact = a.astype(C128) @ b
    error = abs(estoc.matmul(a, b, math=math, device=device) - exact).max() / abs(exact).max()
    assert 1e-5 < error < 1e-3 if math == "tf32" else error < 2e-6


@pytest.mark.parametrize("device", [*REAL_DEVICES, pytest.param("emulator:sm90", marks=in_ci)])
def test_complex_factors_addends_and_a_column_major_result(device, random):
    a, b, c = (integers(random, shape, C64) for shape in ((2, 33, 21), (21, 70), (33, 1)))
    check(device, a, b, (0, 2, 1), c=c, alpha=2 - 1j, beta=np.complex64(3j), bias=integers(random, 70, C64))


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("kind", [C64, C128], ids=str)
def test_vectors_few_rows_and_empty_extents(device, kind, random):
    shapes = [((9,), (9,)), ((200,), (200, 300)), ((300, 200), (200,)), ((3, 1), (1, 90)), ((4, 0), (0, 5))]
    for a, b in [*shapes, ((0, 3), (3, 5)), ((2, 1, 5, 7), (3, 7, 6))]:
        check(device, integers(random, a, kind), integers(random, b, kind))


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("alpha", [0, 2, 1j])
def test_c_may_be_the_result(device, alpha, random):
    a, b, c = (integers(random, shape, C128) for shape in ((9, 5), (5, 7), (9, 7)))
    expected = alpha * (a @ b) - c
    assert_exact(
        estoc.matmul(a * (np.nan if alpha == 0 else 1), b, c=c, out=c, alpha=alpha, beta=-1, device=device), expected
    )


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("kind", [C64, C128], ids=str)
def test_every_candidate(device, kind, random):
    a, b = integers(random, (300, 530), kind), integers(random, (270, 530), kind).T
    for config, _ in estoc.explain(a, b, device=device).candidates:
        check(device, a, b, config=config)


def test_arrays_whose_elements_are_aligned_only_as_their_parts_are(random):
    reals = integers(random, (6, 11), np.dtype(np.float64))
    a, b = reals[:, 1:].view(C128), reals.ravel()[1:61].view(C128).reshape(5, 6)
    check("cpu", a, b)
    assert_exact(np.from_dlpack(estoc.matmul(OnlyDLPack(b, True), b.T)), b @ b.T)


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_conjugated_views(torch, where, random):
    a, b, c = (torch.from_numpy(integers(random, shape, C64)).to(where) for shape in ((70, 9), (9, 80), (70, 80)))
    for x, y, z in ((a.conj(), b, c), (a, b.conj(), c.conj()), (a.conj(), b.conj(), c), (b.mH, a.mH, c.mH)):
        expected = 1j * (x.cpu().resolve_conj() @ y.cpu().resolve_conj()) + z.cpu()
        assert torch.equal(estoc.matmul(x, y, c=z, alpha=1j).cpu(), expected)
    with pytest.raises(estoc.ArgumentError, match="out is a conjugated view"):
        estoc.matmul(a, b, out=c.conj())


@pytest.mark.parametrize(
    "shapes", [((2, 3, 4), (4, 5), (3, 1), (5,)), ((4,), (2, 4, 3), (3,), (3,)), ((3, 4), (4,), (3,), (1,))]
)
def test_gradients(torch, shapes):
    tensors = [
        torch.randn(shape, dtype=torch.complex128, generator=torch.manual_seed(1)).requires_grad_() for shape in shapes
    ]
    assert torch.autograd.gradcheck(
        lambda a, b, c, bias: estoc.matmul(a.conj(), b, c=c, bias=bias, alpha=2 + 1j, beta=-3j), tensors
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"activation": "relu"}, "activation is given, but a product of c64 has only"),
        ({"scale_a": 2.0}, "a scale is given"),
        ({"b": np.ones((3, 3), F32)}, "b is f32, but every array of a product of c64"),
        ({"out_dtype": "f32"}, "out is f32"),
        ({"bias": np.ones(2, C64)}, "bias has shape"),
        ({"beta": 1j}, "beta is complex but there is no c"),
        ({"a": np.ones((3, 3), F32), "b": np.ones((3, 3), F32), "alpha": 1j}, "alpha is complex, but must be a real"),
    ],
    ids=str,
)
def test_refusals_name_the_argument(arguments, words):
    with pytest.raises(estoc.Error, match=words):
        estoc.matmul(**{"a": np.ones((3, 3), C64), "b": np.ones((3, 3), C64)} | arguments)
