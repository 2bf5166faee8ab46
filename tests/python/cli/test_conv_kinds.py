"""Convolutions of one to three axes, in both memory formats, with two-sided padding and transposed, in the commands."""

import importlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import estoc
from estoc._cli import main
from estoc._cli.benchmark import calls, report
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.exact_conv import exact_convolution
from estoc._cli.benchmark.harness import Measurement
from estoc._cli.benchmark.host_harness import HostHarness
from estoc._cli.benchmark.meta_arrays import meta_operands, problem_of
from estoc._cli.benchmark.operands import host_operands
from estoc._cli.tuning import store_tuned_config, tuned_configs
from estoc._cli.workloads.cases import PASSES, ConvCase
from estoc._cli.workloads.tables import read_table
from support import REAL_DEVICES, ROOT

WORKLOADS = ROOT / "bench/workloads/conv_kinds.csv"
HEADER = "n,size,c,k,taps,pad,pad_after,stride,dilation,groups,transposed,output_pad,format,type\n"
SIZES = {"n": 2, "c": 4, "k": 6, "input": "f32", "output": "f32"}
LAYERS = {
    "2,20,4,6,3,1,,2,,,,,contiguous,f32": ConvCase(**SIZES, w=20, s=3, pad=1, stride=2, format="contiguous"),
    "2,20,4,6,3,4,0,,2,2,,,NLC,f32": ConvCase(**SIZES, w=20, s=3, pad=4, pad_after=0, dilation=2, groups=2),
    "2,7x6,4,6,2x4,0x2,1,,,,no,,nchw,f32": ConvCase(
        **SIZES, h=7, w=6, r=2, s=4, pad=(0, 2), pad_after=1, format="contiguous"
    ),
    "2,4x5x6,4,6,3,1,1,1x2x2,,,,,torch.channels_last_3d,f32": ConvCase(
        **SIZES, d=4, h=5, w=6, t=3, r=3, s=3, pad=1, stride=(1, 2, 2)
    ),
    "2,5x4,4,6,3,1,,2,,2,yes,1x0,,f32": ConvCase(
        **SIZES, h=5, w=4, r=3, s=3, pad=1, stride=2, groups=2, transposed=True, output_pad=(1, 0)
    ),
    "2,2x3x4,4,6,2x1x3,0,0x1x2,3,,,TRUE,2,contiguous,f32": ConvCase.of(
        (2, 3, 4), (2, 1, 3), **SIZES, pad_after=(0, 1, 2), stride=3, transposed=True, output_pad=2, format="contiguous"
    ),
}
every_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=lambda layer: layer.shape)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text(HEADER + "\n".join(LAYERS))
    return tmp_path / "table.csv"


def passes(layer):
    return [replace(layer, pass_=name, suite=name) for name in PASSES]


@every_layer
def test_reference_and_peer_agree_in_float64(torch, layer):
    from estoc._cli.benchmark import torch_harness, torch_peers

    for case in passes(replace(layer, input="f64", output="f64")):
        tensors = torch_harness.torch_operands(case, "cpu")
        expected = torch_peers.convolution(case, torch_peers.peer_operands(case, tensors)).numpy()
        for a, b in ((tensors["a"], tensors["b"]), (tensors["a"].numpy(), tensors["b"].numpy())):
            np.testing.assert_allclose(exact_convolution(case, a, b).tolist(), expected, atol=1e-12)


@every_layer
def test_every_array_has_the_memory_format(torch, layer):
    from estoc._cli.benchmark import torch_harness, torch_peers

    for case in passes(replace(layer, beta=1.0)):
        tensors, arrays, metas = torch_harness.torch_operands(case, "cpu"), host_operands(case), meta_operands(case)
        for name, tensor in torch_peers.peer_operands(case, tensors).items():
            assert (tensor.movedim(-1, 1) if case.format == "contiguous" else tensor).is_contiguous() or case.rank == 1
            assert tensors[name].stride() == tuple(step // 4 for step in arrays[name].strides) == metas[name].strides


@every_layer
def test_check_passes_a_right_result_and_no_other(layer):
    for case in passes(layer):
        operands = host_operands(case)
        reference, d = Reference(case, operands), operands["out"]
        calls.multiply(case, operands, device="cpu")
        assert reference.agrees(d)
        d[np.unravel_index(np.argmax(abs(d)), d.shape)] *= -1
        assert not reference.agrees(d)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_a_table_runs_and_its_results_are_a_table(device, with_torch, untimed, table, tmp_path, capsys):
    cases, result = [case for layer in LAYERS.values() for case in passes(layer)], tmp_path / "result.csv"
    assert read_table(table) == cases
    assert main(["bench", str(table), "--device", device, "--csv", str(result)]) == 0
    output = capsys.readouterr()
    assert ("all, passes together: " in output.out) == with_torch
    assert "dropped" not in output.err
    assert read_table(result) == cases
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("row", "layer"), LAYERS.items(), ids=range(len(LAYERS)))
def test_flags_give_what_a_row_does(row, layer, untimed, tmp_path):
    cells = {name: text for name, text in zip(HEADER.strip().split(","), row.split(","), strict=True) if text}
    flags = [f"--{name}={text}" for name, text in cells.items() if name != "transposed"]
    flags += ["--transposed"] * layer.transposed
    assert main(["bench", *flags, "--device=cpu", f"--csv={tmp_path / 'result.csv'}"]) == 0
    assert read_table(tmp_path / "result.csv") == passes(layer)


def test_the_depth_may_have_its_own_columns(table, capsys):
    table.write_text("n,d,h,w,c,k,t,r,s,pad_d,size\n1,4,5,6,2,2,1,3,2,1,large\n1,,5,6,2,2,,3,2,,small\n")
    flat = ConvCase(n=1, h=5, w=6, c=2, k=2, r=3, s=2)
    assert read_table(table) == passes(replace(flat, d=4, t=1, pad=(1, 0, 0))) + passes(flat)
    assert "not used: 'size'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2x2x2x2,4,4,1", "size is '2x2x2x2', but a convolution has one, two or three axes"),
        ("1,8x8x8,4,4,3x3", "taps is '3x3', but must be one number, or one for each axis, of which there are 3"),
        ("1,8,4,4,3,1x1", "pad is '1x1', but must be one number, or one for each axis, of which there is 1"),
        ("1,8x0,4,4,3", "size is '0', but must be a positive integer"),
        ("1,8x2,4,4,4,0,1", "size is '8x2', but the filter spans 4 pixels, and with the padding there are only 3"),
        ("1,8,4,4,3,,,2,,,,1", "output_pad is '1', but only a transposed convolution has output padding"),
        ("1,8,4,4,3,,,2,,,yes,2", "output_pad is '2', but must be less than the stride, 2"),
        ("1,2,4,4,3,2,,,,,yes", "size is '2', but the padding removes all 4 pixels of the result"),
        ("1,8,4,4,3,,,,,,maybe", "transposed is 'maybe', but must be one of true, false"),
        ("1,8,4,4,3,,,,,,,,chwn", "format is 'chwn', but must be channels_last or contiguous"),
    ],
)
def test_bad_rows(row, message, table, capsys):
    table.write_text(HEADER + row)
    assert main(["bench", str(table), "--device", "cpu"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--size=8", "--taps is missing; a convolution needs --n, --size, --c, --k and --taps"),
        ("--size=8x8 --taps=3 --h=8", "--h is '8', but --size and --taps give every axis"),
        ("--size=8x8 --taps=3 --stride_d=2", "--stride_d is '2', but the convolution has no axis d"),
        ("--operation=conv3d --h=8 --w=8 --r=3 --s=3", "--d is missing"),
    ],
)
def test_bad_flags(flags, message, capsys):
    assert main(["bench", "--n=1", "--c=4", "--k=4", *flags.split(), "--device=cpu"]) == 2
    assert message in capsys.readouterr().err


def test_a_suite_is_also_summed_up_over_its_passes():
    cases = read_table(WORKLOADS)
    rows = [Measurement(case, True, 1.0, {"fprop": 4.0, "dgrad": 4.0, "wgrad": 0.5}[case.pass_]) for case in cases]
    lines = report.summary_of(rows, HostHarness("cpu"))
    assert "conv1d_fprop: 4.000x the peer over 2 cases; the worst is whisper_1 fprop at 4.000x" in lines
    assert "conv1d, passes together: 2.000x the peer over 6 cases; the worst is whisper_1 wgrad at 0.500x" in lines
    assert sum("passes together" in line for line in lines) == 6


def test_every_row_of_the_workload_table_has_a_plan():
    cases = read_table(WORKLOADS)
    assert Counter(case.rank for case in cases) == {1: 3 * 2, 2: 3 * 19, 3: 3 * 6}
    for case in cases:
        assert not case.unsupported("cuda:0")
        assert calls.explain(case, meta_operands(case), device="emulator:sm90").kernels


@every_layer
def test_tuning_and_compiling_plan_the_call_that_is_timed(layer, tuning_file):
    for case in passes(layer):
        config = calls.explain(case, host_operands(case), device="emulator:sm90").candidates[-1][0]
        store_tuned_config("emulator:sm90", problem_of(case), config, "")
        with tuned_configs(True):
            assert calls.explain(case, host_operands(case), device="emulator:sm90").tuned


def test_random_kinds_have_plans_and_can_be_stored(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "bench")
    drawing, storing = map(importlib.import_module, ("random_cases", "sweep_file"))
    cases = list(drawing.random_cases(160, 0, drawing.CONV_KINDS))
    assert {(case.rank, case.format) for case in cases} == {
        (rank, name) for rank in (1, 2, 3) for name in ("channels_last", "contiguous")
    }
    header, times = storing.Header("H100", 90, "", 132, 0, 1.0, ""), {estoc.Config(stages=2): 1.5}
    with storing.sweep_writer(tmp_path / "sweep.jsonl.gz", header) as store:
        for case in cases:
            assert calls.explain(case, meta_operands(case), device="emulator:sm90").kernels
            store(case, times)
    assert storing.read_sweep(tmp_path / "sweep.jsonl.gz") == (header, dict.fromkeys(cases, times))

    _, stored = storing.read_sweep(ROOT / "bench/sweeps/h100/h200-random-31.jsonl.gz")
    assert set(drawing.random_cases(850, 31)) >= stored.keys()
