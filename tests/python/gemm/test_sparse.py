"""Products with 2:4 sparse weights."""

import pickle

import numpy as np
import pytest

import estoc
from estoc import Config
from estoc._quantized.quantization import Quantization
from formula import assert_close, expected_of, scales
from support import (
    BF16,
    CUDA,
    DEVICES,
    E4M3,
    E5M2,
    F16,
    F32,
    HOPPERS,
    ROOT,
    S8,
    S32,
    U8,
    Embedded,
    assert_exact,
    in_ci,
    integers,
    poisoned,
    stored,
)
from weights import two_of_four


def check(device, a, b, offsets=None, result_type=F32, order=None, config=None, **arguments):
    expected = expected_of(a, b, offsets, **arguments)
    out = Embedded(poisoned(expected.shape, result_type), order)
    call, groups = (estoc.matmul, ()) if offsets is None else (estoc.grouped_matmul, (offsets,))
    call(a, estoc.sparsify(b), *groups, out=out.view, device=device, config=config, **arguments)
    (assert_close if "activation" in arguments else assert_exact)(out.view, expected)
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", [*DEVICES, pytest.param("emulator:gfx942", marks=in_ci)])
@pytest.mark.parametrize(
    ("a_type", "b_type", "result_type"),
    [
        (F16, F16, F16),
        pytest.param(BF16, BF16, F32, marks=in_ci),
        pytest.param(E4M3, E5M2, BF16, marks=in_ci),
        (U8, S8, S32),
    ],
    ids=str,
)
def test_each_type_with_ragged_edges(device, a_type, b_type, result_type, random):
    for m, n, k in ((5, 72, 336), (1, 8, 16), (40, 136, 592)):
        a, b = integers(random, (m, k), a_type), two_of_four(random, (k, n), b_type)
        check(device, a, b, result_type=result_type, config=Config(tile=(32, 64)))


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(
    ("kind", "config", "more"),
    [
        (E4M3, {"tile": (128, 256, 256), "cluster": (1, 2)}, {}),
        pytest.param(BF16, {"tile": (192, 256, 64), "cluster": (1, 2)}, {}, marks=in_ci),
        pytest.param(E4M3, {"tile": (16, 192, 128), "split_k": 2, "reduction": "cluster"}, {}, marks=in_ci),
        pytest.param(E4M3, {"tile": (64, 128, 128), "schedule": "pingpong"}, {"math": "fp8_fast"}, marks=in_ci),
        pytest.param(BF16, {"tile": (16, 256, 128)}, {"activation": "swiglu", "alpha": 1 / 16}, marks=in_ci),
    ],
    ids=str,
)
def test_hoppers_tiles(device, kind, config, more, random):
    a, b = integers(random, (200, 520), kind), two_of_four(random, (520, 544), kind)
    check(device, a, b, result_type=BF16, config=Config(**config), **more)


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize(("result_type", "order"), [(F32, None), pytest.param(BF16, (1, 0), marks=in_ci)], ids=str)
def test_narrow_subtiles_leave_room_for_a_third_stage(device, result_type, order, random):
    a, b = integers(random, (141, 1040), E4M3), two_of_four(random, (1040, 312), E4M3)
    check(device, a, b, result_type=result_type, order=order, config=Config(tile=(128, 256, 256), stages=3))


@pytest.mark.parametrize("device", ["cpu", CUDA, pytest.param("emulator:sm90", marks=in_ci)])
def test_groups_scales_and_a_bias(device, random):
    a, b = stored(integers(random, (70, 203), E4M3), "c"), two_of_four(random, (3, 203, 51), E4M3)
    scaled = {"scale_a": scales(random, 70, 1), "scale_b": scales(random, 3, 1, 51), "bias": integers(random, 51, F32)}
    check(device, a, b, np.int32([9, 9, 70]), order=(1, 0), **scaled)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("kind", [BF16, E4M3, S8], ids=str)
def test_every_candidate(device, kind, random):
    a, b = integers(random, (300, 2200), kind), two_of_four(random, (2200, 1048), kind)
    weight, expected = estoc.sparsify(b), expected_of(a, b)
    for config, _ in estoc.explain(a, weight, out_dtype=F32, device=device).candidates:
        assert_exact(estoc.matmul(a, weight, out=poisoned(expected.shape, F32), config=config, device=device), expected)


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90", CUDA])
def test_pruning_keeps_the_two_largest(device, random):
    b = random.standard_normal((2, 68, 19)).astype(F16)
    fours = b.reshape(2, 17, 4, 19)
    ranks = np.argsort(np.argsort(-abs(fours), axis=2, kind="stable"), axis=2)
    weight = estoc.sparsify(b, prune=True)
    assert (weight.shape, repr(weight[0])) == (b.shape, "SparseWeight(f16, (68, 19), on cpu)")
    assert_exact(weight.dequantize(device=device), np.where(ranks < 2, fours, 0).reshape(b.shape))


def test_negative_zero_is_zero_and_nan_is_not():
    b = np.float16([[-0.0, np.nan], [1, 0], [-0.0, np.inf], [2, 0]])
    np.testing.assert_array_equal(estoc.sparsify(b).dequantize(), b)
    b[1, 1] = 1
    with pytest.raises(estoc.ArgumentError, match=r"b\[0:4, 1\] has more than two nonzeros.*prune"):
        estoc.sparsify(b)


def test_refusals_name_the_operand():
    weight = estoc.sparsify(np.zeros((256, 16), E4M3))
    with pytest.raises(estoc.DTypeError, match="b is f32, but a sparse weight must be"):
        estoc.sparsify(np.zeros((4, 4), F32))
    with pytest.raises(estoc.DTypeError, match="a is f16 but the sparse b is e4m3"):
        estoc.matmul(np.zeros((1, 256), F16), weight)
    with pytest.raises(estoc.ArgumentError, match="block scales cannot be used with a sparse b"):
        estoc.matmul(np.zeros((1, 256), E4M3), weight, scale_a=np.ones((1, 2), F32))


def test_a_gradient_reaches_a(torch, random):
    b = two_of_four(random, (64, 24), F16)
    a = torch.from_numpy(integers(random, (3, 64))).requires_grad_()
    estoc.matmul(a, estoc.sparsify(torch.from_numpy(b))).sum().backward()
    assert_exact(a.grad.numpy(), np.broadcast_to(b.sum(1), (3, 64)))


def test_stored_bytes_keep_their_meaning():
    kept = np.load(ROOT / "tests/data/sparse-v1.npz")
    for name in ("f16", "bf16", "e4m3", "e5m2", "s8"):
        weight = estoc.SparseWeight(kept[f"{name}.weight"], Quantization(*kept[f"{name}.quantization"].tolist()))
        assert weight.format == f"sparse_{name}"
        assert_exact(pickle.loads(pickle.dumps(weight)).dequantize(), kept[f"{name}.values"])
