import contextlib
import csv
import dataclasses
import runpy
import sys
from collections import Counter

import numpy as np
import pytest

import estoc
from estoc._cli import main
from estoc._cli.benchmark import calls, harness
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.exact_conv import exact_convolution
from estoc._cli.benchmark.operands import host_operands
from estoc._cli.workloads.case_types import default_result
from estoc._cli.workloads.cases import PASSES, ConvCase
from estoc._cli.workloads.tables import in_suites, read_table
from support import CUDA, ROOT

WORKLOADS = ROOT / "bench/workloads/conv2d.csv"
HEADER = "suite,name,n,h,w,c,k,r,s,pad,stride,dilation,groups,type\n"
TABLE = HEADER + "net,small,2,9,8,16,8,3,3,1,2,1,,f16\n"
GEOMETRIES = {
    "plain": {},
    "strided": {"stride": 2, "pad": 1},
    "skips_pixels": {"r": 1, "s": 1, "stride": 3},
    "dilated": {"dilation": 2, "stride": 3, "pad": 4},
    "taps_in_the_padding": {"h": 2, "w": 2, "dilation": 5, "pad": 5},
    "uneven": {"pad": (0, 2), "stride": (2, 1), "dilation": (1, 3)},
    "grouped": {"groups": 2},
    "depthwise": {"k": 4, "groups": 4, "pad": 1, "stride": 2},
    "two_filters_a_channel": {"k": 8, "groups": 4},
}


def case_of(pass_, kind="f16", **fields):
    sizes = {"n": 2, "h": 9, "w": 8, "c": 4, "k": 6, "r": 3, "s": 2}
    return ConvCase(**sizes | fields, pass_=pass_, input=kind, output=default_result(kind))


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    return tmp_path / "table.csv"


@pytest.mark.parametrize("pass_", PASSES)
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_reference_and_peer_agree_in_float64(torch, geometry, pass_):
    from estoc._cli.benchmark import torch_harness, torch_peers

    case = case_of(pass_, "f64", **GEOMETRIES[geometry])
    tensors = torch_harness.torch_operands(case, "cpu")
    expected = torch_peers.convolution(case, tensors).numpy()
    for a, b in ((tensors["a"], tensors["b"]), (tensors["a"].numpy(), tensors["b"].numpy())):
        np.testing.assert_allclose(exact_convolution(case, a, b).tolist(), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["tf32", "f32"])
def test_peer_is_tuned_and_takes_tf32_only_when_asked(torch, kind):
    from estoc._cli.benchmark import torch_harness, torch_peers

    case, cudnn = case_of("dgrad", kind), torch.backends.cudnn
    before = cudnn.benchmark, cudnn.allow_tf32
    (library,), (form,) = torch_peers.peer_libraries(case), torch_peers.peer_forms(case).values()
    with torch_peers.peer_settings(case, library):
        assert (cudnn.benchmark, cudnn.allow_tf32) == (True, kind == "tf32")
        operands = torch_harness.torch_operands(case, "cpu")
        assert Reference(case, operands).agrees(torch_harness.fresh_result(case, form, operands))
    assert (cudnn.benchmark, cudnn.allow_tf32) == before


@pytest.mark.parametrize(
    ("pass_", "kind"),
    [*((pass_, kind) for pass_ in PASSES for kind in ("f16", "bf16", "tf32", "f32")), ("fprop", "s8")],
)
def test_check_passes_a_right_result_and_no_other(pass_, kind):
    case = case_of(pass_, kind, stride=2, pad=1, groups=2)
    operands = host_operands(case)
    reference, d = Reference(case, operands), operands["out"]
    assert not reference.agrees(d)
    calls.multiply(case, operands, device="cpu")
    assert reference.agrees(d)
    d.flat[np.argmax(abs(d.astype(np.float64)))] *= -1
    assert not reference.agrees(d)
    assert calls.explain(case, operands, device="cpu").device == "cpu"


def test_roofline_counts_only_pixels_that_are_read():
    x, w, y = 2 * 9 * 8 * 4, 6 * 4, 2 * 5 * 4 * 6
    read = 2 * 5 * 4 * 4
    for pass_, elements in {"fprop": read + w + y, "dgrad": x + w + y, "wgrad": read + w + y}.items():
        case = case_of(pass_, r=1, s=1, stride=2)
        assert (case.bytes, case.operations) == (2 * elements, 2 * y * 4)
    assert case_of("fprop", groups=2).operations * 2 == case_of("fprop").operations


def test_workload_table():
    cases = read_table(WORKLOADS)
    layers = {"resnet50": 23, "vision": 6, "depthwise": 10}
    assert Counter(case.suite for case in cases) == {
        f"{suite}_{pass_}": count for suite, count in layers.items() for pass_ in PASSES
    }
    assert not any(case.unsupported("cuda:0") for case in cases)
    assert len(in_suites(cases, ["vision", "depthwise_wgrad"])) == 3 * 6 + 10


def test_results_can_be_read_as_a_workload_table(with_torch, untimed, table, tmp_path, capsys):
    products, result = tmp_path / "products.csv", tmp_path / "result.csv"
    products.write_text("m,n,k\n8,8,8\n")
    assert main(["bench", str(table), str(products), "--device", "cpu", "--csv", str(result)]) == 0
    output = capsys.readouterr().out
    assert all(words in output for words in ("2x9x8x16 k8 3x3 p1 s2", "f16 wgrad", "8x8x8"))
    assert ("PyTorch" in output) == with_torch
    assert [bool(row["ratio"]) for row in rows_of(result)] == [with_torch] * 3 + [True]
    assert read_table(result) == read_table(table) + read_table(products)


def test_a_wrong_result_of_a_pass_is_reported(untimed, table, monkeypatch, capsys):
    monkeypatch.setattr(estoc, "conv_dgrad", lambda **arguments: None)
    assert main(["bench", str(table), "--suite", "net_dgrad", "--device", "cpu"]) == 1
    assert capsys.readouterr().out.count("WRONG") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n,h,w,c,k,r\n1,1,1,1,1,1\n", "exactly one column 's'; the header must name n, h, w, c, k, r and s"),
        (TABLE + "net,,1,8,x,4,4,3,3,1,1,1,1,f16\n", "line 3, column 5: w is 'x'"),
        (HEADER + "net,,1,8,8,4,4,3,3,-1,1,1,1,f16\n", "line 2, column 10: pad is '-1'"),
        (HEADER + "net,,1,8,8,4,4,3,3,1,0,1,1,f16\n", "line 2, column 11: stride is '0'"),
        (
            HEADER + "net,,1,8,8,4,6,3,3,1,1,1,4,f16\n",
            "line 2, column 13: groups is 4, but must divide both c, 4, and k, 6",
        ),
        (HEADER + "net,,1,8,4,4,4,3,3,1,1,3,1,f16\n", "line 2, column 5: w is '4', but the filter spans 7 pixels"),
        (HEADER + "net,,1,8,8,4,4,3,3,1,1,1,1,s4\n", "no fprop benchmark of s4"),
        ("n,h,w,c,k,r,s,pass\n1,1,1,1,1,1,1,back\n", "line 2, column 8: pass is 'back'"),
    ],
)
def test_bad_input(text, message, table, capsys):
    table.write_text(text)
    assert main(["bench", str(table), "--device", "cpu"]) == 2
    assert message in capsys.readouterr().err


def test_sweep_has_a_row_for_each_chosen_config(torch, table, tmp_path, monkeypatch):
    """The CPU stands in for the GPU, and configs that differ in `stages` for the planner's candidates."""
    from estoc._cli.benchmark import torch_harness

    class CpuHarness(torch_harness.TorchHarness):
        def __init__(self, device):
            self.device, self.title, self._torch_compile = "cpu", "cpu", False
            self._pytorch_only, self._cleanup = True, contextlib.ExitStack()

        def operand_sets(self, case):
            return [torch_harness.torch_operands(case, "cpu")]

        def timer(self, call, sets):
            return lambda: (call(sets[0]), 1.0)[1]

    explain, multiply = calls.explain, calls.multiply
    candidates = tuple((estoc.Config(stages=stages), 10.0 + stages) for stages in (2, 3, 4))
    monkeypatch.setattr(
        "estoc._cli.benchmark.candidates.explain",
        lambda *call, device: dataclasses.replace(explain(*call), candidates=candidates),
    )
    monkeypatch.setattr(harness, "multiply", lambda case, operands, config: multiply(case, operands, device="cpu"))
    monkeypatch.setattr(torch_harness, "TorchHarness", CpuHarness)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    table.write_text(HEADER + "net,small,2,9,8,4,8,3,3,1,2,1,,f32\nnet,other,1,1,1,1,1,1,1,0,1,1,,f32\n")
    flags = ["--suite", "net", "--name", "sm*", "--best", "2", "--quick", "--csv", str(tmp_path / "sweep.csv")]
    monkeypatch.setattr(sys, "argv", ["sweep.py", str(table), *flags])
    monkeypatch.setattr("estoc._cli.benchmark.candidates.compile_ahead", lambda *arguments: None)
    monkeypatch.syspath_prepend(ROOT / "bench")
    runpy.run_path(str(ROOT / "bench/sweep.py"), run_name="__main__")
    columns = ("pass", "stages", "predicted_us", "peer_us", "correct")
    assert [tuple(map(row.get, columns)) for row in rows_of(tmp_path / "sweep.csv")] == [
        (pass_, str(stages), str(10.0 + stages), "1.0", "True") for pass_ in PASSES for stages in (2, 3)
    ]


@pytest.mark.parametrize("device", [CUDA])
def test_on_the_gpu(device, with_torch, table, tmp_path):
    assert main(["bench", str(table), "--device", device, "--csv", str(tmp_path / "result.csv")]) == 0
    assert [bool(row["ratio"]) for row in rows_of(tmp_path / "result.csv")] == [with_torch] * 3
