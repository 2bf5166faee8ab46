"""Batch invariance. Inputs are not integers and results are not narrowed, so any change of summation order shows."""

import csv
from functools import partial

import numpy as np
import pytest

import estoc
from estoc._cli import main
from support import BF16, CUDA, E4M3, F16, F32, F64, in_ci, needs_gpu

# Each new kernel takes a second to compile for the emulator.
FEWER_DEVICES = ["cpu", "emulator:sm90", pytest.param("emulator:sm80", marks=in_ci), CUDA]


def normal(random, shape, dtype=F16):
    return random.standard_normal(shape).astype(dtype)


def differing(call, items, counts, random, **options):
    """The batch sizes at which a random subset of the items gets other bits than it does in the full batch."""
    full = call(items, **options)
    assert np.isfinite(full).all()
    picks = {count: random.permutation(len(items))[:count] for count in counts}
    return [count for count, pick in picks.items() if call(items[pick], **options).tobytes() != full[pick].tobytes()]


@pytest.mark.parametrize("device", FEWER_DEVICES)
def test_a_row_does_not_depend_on_the_others(device, random):
    x, b = normal(random, (260, 1024)), normal(random, (64, 1024)).T
    product = partial(estoc.matmul, b=b, out_dtype=F32, device=device, batch_invariant=True)
    assert differing(product, x, (1, 2, 15, 17, 65, 129), random) == []
    full = product(x)
    np.testing.assert_allclose(full, x.astype(F64) @ b.astype(F64), atol=1e-2)
    assert product(x[5]).tobytes() == full[5].tobytes()
    assert product(x.reshape(4, 65, -1)[:, :3]).tobytes() == full.reshape(4, 65, -1)[:, :3].tobytes()


@pytest.mark.parametrize("device", FEWER_DEVICES[1:])
def test_without_batch_invariance_a_row_can_depend_on_the_others(device, random):
    rows, k = (8192, 8192) if device == "cuda" else (260, 1024)
    x, b = normal(random, (rows, k)), normal(random, (64, k)).T
    assert differing(partial(estoc.matmul, b=b, out_dtype=F32, device=device), x, (1,), random) == [1]


@pytest.mark.parametrize("device", FEWER_DEVICES)
def test_a_matrix_does_not_depend_on_the_batch(device, random):
    def scores(pairs):
        return estoc.matmul(
            pairs[:, :3], pairs[:, 3:].swapaxes(1, 2), out_dtype=F32, device=device, batch_invariant=True
        )

    assert differing(scores, normal(random, (12, 3 + 64, 1024)), (1, 2, 5), random) == []


@pytest.mark.parametrize("device", ["cpu", pytest.param("emulator:sm90", marks=in_ci), CUDA])
def test_a_row_does_not_depend_on_the_sizes_of_the_groups(device, random):
    x, b = normal(random, (80, 512)), normal(random, (2, 64, 512)).swapaxes(1, 2)

    def second_group(first, start, end):
        rows, ends = np.concatenate([x[:first], x[start:end]]), np.array([first, first + end - start], np.int32)
        return estoc.grouped_matmul(rows, b, ends, out_dtype=F32, device=device, batch_invariant=True)[first:]

    full = second_group(70, 0, 80)
    for first, start, end in ((0, 7, 8), (1, 3, 20), (33, 0, 80)):
        assert second_group(first, start, end).tobytes() == full[start:end].tobytes()


@pytest.mark.parametrize("device", FEWER_DEVICES)
def test_groups_along_k_in_tf32x3_which_hopper_has_no_schedule_for(device, random):
    x, b, ends = normal(random, (140, 300), F32), normal(random, (64, 300), F32).T, np.array([113, 300], np.int32)

    def by_rows(rows):
        return estoc.grouped_matmul(rows, b, ends, math="tf32x3", device=device, batch_invariant=True).swapaxes(0, 1)

    assert differing(by_rows, x, (1, 17, 65), random) == []
    expected = [x[:, group].astype(F64) @ b[group].astype(F64) for group in (slice(113), slice(113, 300))]
    np.testing.assert_allclose(by_rows(x), np.stack(expected, 1), atol=1e-3)


@pytest.mark.parametrize("kind", ["fprop", "dgrad"])
@pytest.mark.parametrize("device", FEWER_DEVICES)
def test_an_image_does_not_depend_on_the_others(device, kind, random):
    w = normal(random, (64, 3, 3, 256) if kind == "fprop" else (256, 3, 3, 64))
    options = {"padding": 1, "layout": "nhwc", "out_dtype": F32, "device": device, "batch_invariant": True}

    def convolve(images):
        if kind == "fprop":
            return estoc.conv2d(images, w, **options)
        return estoc.conv2d_dgrad((*images.shape[:3], 64), w, images, **options)

    assert differing(convolve, normal(random, (10, 5, 5, 256)), (1, 4), random) == []


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        pytest.param(dtype, options, marks=needs_gpu, id=f"{dtype}-{'-'.join(map(str, options.values()))}")
        for dtype, options in (
            (BF16, {}),
            (F16, {"activation": "gelu", "alpha": 0.3}),
            (E4M3, {}),
            (F32, {}),
            (F32, {"math": "tf32"}),
            (F64, {}),
        )
    ],
)
def test_rows_across_the_tile_shapes_of_a_gpu(dtype, options, random):
    x, b = normal(random, (3000, 2048), dtype), normal(random, (2048, 2048), dtype).T
    product = partial(estoc.matmul, b=b, out_dtype=F64 if dtype == F64 else F32, device="cuda", batch_invariant=True)
    assert differing(product, x, (1, 16, 50, 128, 400, 1100), random, **options) == []


@pytest.mark.parametrize(
    ("size", "channels", "taps", "stride"),
    [
        pytest.param(*layer, marks=needs_gpu)
        for layer in ((28, 64, 3, 1), (7, 512, 3, 1), (14, 256, 1, 1), (32, 3, 7, 2))
    ],
)
def test_images_across_the_tile_shapes_of_a_gpu(size, channels, taps, stride, random):
    x, w = normal(random, (160, size, size, channels)), normal(random, (128, taps, taps, channels))
    options = {"stride": stride, "padding": taps // 2, "layout": "nhwc", "out_dtype": F32, "device": "cuda"}
    assert differing(partial(estoc.conv2d, w=w, batch_invariant=True), x, (1, 4, 33), random, **options) == []


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90"])
@pytest.mark.parametrize("config", [estoc.Config(reduction="stream_k"), estoc.Config(schedule="gemv")], ids=repr)
def test_a_config_that_is_not_batch_invariant_is_refused(config, device):
    a, b = np.ones((1, 1024), F16), np.ones((1024, 64), F16)
    assert estoc.explain(a, b, config=config, device=device).kernels
    with pytest.raises(estoc.ArgumentError, match=r"batch.invarian"):
        estoc.matmul(a, b, config=config, device=device, batch_invariant=True)


@pytest.mark.parametrize("kind", ["gemm", "list", "fprop", "dgrad"])
def test_plans_forward_batch_invariant(kind, monkeypatch):
    seen = []
    monkeypatch.setattr(estoc._core, "run", lambda call, *_: seen.append(call.batch_invariant))
    monkeypatch.setattr(estoc._core, "run_all", lambda calls, *_: seen.extend(call.batch_invariant for call in calls))
    array = np.ones((1, 1, 1, 1), F16)
    if kind in ("gemm", "list"):
        plan = (estoc.op.Gemm if kind == "gemm" else estoc.op.GroupedGemm)(
            element=F16, layout=estoc.LayoutType.RowMajor
        )
    else:
        plan = estoc.op.Conv2d(kind, element=F16)
    operand = [array] if kind == "list" else array
    plan.run(operand, operand, None, operand)
    plan.batch_invariant = True
    plan.run(operand, operand, None, operand)
    assert seen == [False, True]


def test_batch_invariant_must_be_a_bool():
    a = np.ones((2, 2), F32)
    assert (estoc.matmul(a, a, batch_invariant=np.True_) == 2).all()
    for call in (estoc.matmul, estoc.explain):
        with pytest.raises(estoc.DTypeError, match="batch_invariant is 'no', but must be True or False"):
            call(a, a, batch_invariant="no")


def test_wgrad_refuses_batch_invariant():
    x = np.ones((1, 1, 3, 3), F64)
    for call in (estoc.conv2d_wgrad, estoc.explain_conv2d_wgrad):
        with pytest.raises(TypeError, match="batch_invariant"):
            call(x, (1, 1, 1, 1), x, batch_invariant=True)
    with pytest.raises(estoc.ArgumentError, match="wgrad sums over the batch"):
        estoc.op.Conv2dWgrad(element=F16).batch_invariant = True


def test_bench_records_batch_invariance_and_skips_wgrad(tmp_path, capsys, monkeypatch):
    asked, conv = set(), estoc.conv
    monkeypatch.setattr(estoc, "conv", lambda **call: (asked.add(call.get("batch_invariant")), conv(**call))[1])
    monkeypatch.setattr("estoc._cli.benchmark.harness.median_times", lambda timers: {"estoc": timers["estoc"]()})
    monkeypatch.setattr("estoc._cli.benchmark.host_harness.HostHarness.peer_of", lambda harness, case: None)
    monkeypatch.setattr("estoc._cli.benchmark.host_harness.HostHarness.floor_us", lambda harness, case: None)
    table, result = tmp_path / "table.csv", tmp_path / "result.csv"
    table.write_text("n,h,w,c,k,r,s\n2,5,5,4,4,3,3\n")
    assert main(["bench", str(table), "--batch-invariant", "--device", "cpu", "--csv", str(result)]) == 0
    assert asked == {True}
    assert "Skipped 1: no batch-invariant wgrad" in capsys.readouterr().out
    rows = list(csv.DictReader(result.read_text().splitlines()))
    assert [(row["pass"], "batch_invariant=True" in row["machine"]) for row in rows] == [
        ("fprop", True),
        ("dgrad", True),
    ]
