"""Sums over a long K on GPUs: floats must not drift, and integers must not wrap where the result can hold them."""

import numpy as np
import pytest

import estoc
from support import (
    BF16,
    CUDA,
    DEVICES,
    F16,
    F32,
    GPU_LIKE,
    S8,
    S32,
    U8,
    assert_exact,
    integers,
    poisoned,
    reference,
)

K = 50_176
on_gpu = pytest.mark.parametrize("device", [CUDA])


def large_bytes(random, shape):
    return random.integers(200, 256, shape).astype(U8)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "options"), [(F32, {}), (S8, {}), (S32, {"alpha": 0.25})], ids=["f32", "s8", "s32"])
def test_integers_do_not_wrap(dtype, options, device, random):
    a, b = large_bytes(random, (3, K)), large_bytes(random, (K, 17))
    result = estoc.matmul(a, b, out=poisoned((3, 17), dtype), device=device, **options)
    assert_exact(result, reference(a, b, **options))


@pytest.mark.parametrize("device", DEVICES)
def test_an_s32_result_wraps_as_numpys_does(device, random):
    a, b = large_bytes(random, (3, K)), large_bytes(random, (K, 17))
    assert (estoc.matmul(a, b, device=device) == a.astype(S32) @ b.astype(S32)).all()


@pytest.mark.parametrize("device", GPU_LIKE)
@pytest.mark.parametrize(
    "options",
    [{"config": estoc.Config(split_k=1)}, {"config": estoc.Config(reduction="stream_k")}, {"batch_invariant": True}],
)
def test_no_config_lets_integers_wrap(options, device, random):
    a, b = large_bytes(random, (2, K)), large_bytes(random, (16, K)).T
    options = options | {"out_dtype": F32, "device": device}
    assert_exact(estoc.matmul(a, b, **options), reference(a, b))
    chosen = estoc.explain(a, b, **options).config
    assert estoc.explain(a, b, **options | {"config": chosen}).config == chosen


@pytest.mark.parametrize("device", DEVICES)
def test_integers_do_not_wrap_in_groups(device, random):
    a, experts, bias = (
        large_bytes(random, (7, K)),
        large_bytes(random, (3, 16, K)).mT,
        integers(random, (3, 16), F32) * 2**12,
    )
    ends = [2, 2, 5]
    out = estoc.grouped_matmul(a, experts, np.array(ends, S32), bias=bias, out=poisoned((7, 16), F32), device=device)
    products = [reference(a[:2], experts[0]), reference(a[2:5], experts[2])]
    assert_exact(out[:5], np.concatenate(products).astype(F32) + bias[[0, 0, 2, 2, 2]])
    assert np.isnan(out[5:]).all()

    ends = [5, K - 3, K - 3]
    out = estoc.grouped_matmul(a, experts[0], np.array(ends, S32), out=poisoned((3, 7, 16), F32), device=device)
    assert_exact(out, [reference(a[:, i:j], experts[0, i:j]) for i, j in zip([0, *ends], ends, strict=False)])


@pytest.mark.parametrize("device", DEVICES)
def test_integers_do_not_wrap_in_a_list(device, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    a, b = ([large_bytes(random, shape(k)) for k in (K, 48)] for shape in (lambda k: (3, k), lambda k: (k, 16)))
    d = [poisoned((3, 16), F32) for _ in a]
    estoc.op.GroupedGemm(element=U8, element_C=F32, element_D=F32, layout=estoc.LayoutType.RowMajor).run(a, b, None, d)
    for left, right, result in zip(a, b, d, strict=True):
        assert_exact(result, reference(left, right))


@pytest.mark.parametrize("device", DEVICES)
def test_integers_do_not_wrap_in_a_convolution(device, random):
    x, w = large_bytes(random, (1, 7, 8, 1024)), large_bytes(random, (4, 7, 7, 1024))
    y = estoc.conv2d(x, w, layout="nhwc", out=poisoned((1, 1, 2, 4), F32), device=device)
    assert_exact(y[0, 0], reference(np.stack([x[0, :, :7], x[0, :, 1:]]).reshape(2, -1), w.reshape(4, -1).T))


@pytest.mark.parametrize("device", [*GPU_LIKE, "emulator:gfx942"])
@pytest.mark.parametrize("tile", [None, (16, 64)])
def test_groups_can_be_split(tile, device, random):
    a, experts, ends = integers(random, (150, 330)), integers(random, (4, 330, 72)), [9, 9, 140, 145]
    bias, spans = integers(random, (4, 72)), list(zip([0, *ends], ends, strict=False))
    options = {"bias": bias, "config": estoc.Config(tile=tile, split_k=3), "device": device, "out_dtype": F32}
    by_rows = [reference(a[i:j], experts[group], bias[group]) for group, (i, j) in enumerate(spans)]
    assert_exact(
        estoc.grouped_matmul(a, experts, np.array(ends), **options), np.concatenate([*by_rows, np.zeros((5, 72))])
    )
    by_k = [reference(a[:20, i:j], experts[0, i:j], bias[group]) for group, (i, j) in enumerate(spans)]
    assert_exact(estoc.grouped_matmul(a[:20], experts[0], np.array(ends), **options), by_k)


@pytest.mark.parametrize("device", ["emulator:sm90", "emulator:sm80", "emulator:gfx942"])
@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
def test_batch_invariant_split_k_does_not_depend_on_m(dtype, device):
    def plan(rows):
        a, b = np.broadcast_to(np.zeros(2**20, dtype), (rows, 2**20)), np.zeros((16, 2**20), dtype).T
        config = estoc.explain(a, b, batch_invariant=True, device=device).config
        return config.split_k, config.reduction, config.tile[2]

    plans = {plan(rows) for rows in (1, 17, 200, 5000)}
    assert len(plans) == 1
    assert plans.pop()[0] >= 128


def relative_error(actual, exact):
    return ((actual.double() - exact).abs().max() / exact.abs().max()).item()


@on_gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize(("side", "k"), [(64, 2**16), (64, 2**18), (64, 2**20), (4, 2**24)])
def test_floats_do_not_drift(dtype, side, k, device, torch):
    generator = torch.Generator(device).manual_seed(k)
    a, b = (
        torch.rand(shape, generator=generator, device=device).to(getattr(torch, dtype))
        for shape in ((side, k), (k, side))
    )
    exact, one_group = a.double() @ b.double(), torch.tensor([k], device=device)
    pytorchs = relative_error(a @ b if dtype == "float32" else torch.mm(a, b, out_dtype=torch.float32), exact)
    invariant = estoc.matmul(a, b, out_dtype=F32, batch_invariant=True)
    results = {
        "default": estoc.matmul(a, b, out_dtype=F32),
        "batch_invariant": invariant,
        "groups of rows": estoc.grouped_matmul(a, b[None], one_group, out_dtype=F32),
        "groups along K": estoc.grouped_matmul(a, b, one_group, out_dtype=F32)[0],
    }
    errors = {name: relative_error(result, exact) for name, result in results.items()}
    assert max(errors.values()) <= 4 * pytorchs, (pytorchs, errors)
    assert torch.equal(estoc.matmul(a[2:3], b, out_dtype=F32, batch_invariant=True), invariant[2:3])


@on_gpu
@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
@pytest.mark.parametrize("batch_invariant", [False, True])
def test_a_sum_of_ones_is_exact_past_2_to_the_24(dtype, batch_invariant, device):
    ones = np.ones((2, 20_000_000), dtype)
    assert (
        estoc.matmul(ones, ones.T, out_dtype=F32, batch_invariant=batch_invariant, device=device) == 20_000_000
    ).all()
