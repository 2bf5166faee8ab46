"""`estoc bench`, `tune` and `compile` with gathers, reductions and layers of experts."""

import csv

import numpy as np
import pytest

from estoc._cli import main
from estoc._cli.benchmark import calls
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.operands import host_operands
from estoc._cli.workloads.cases import Case
from estoc._cli.workloads.tables import read_table
from support import CUDA, REAL_DEVICES, run_python

LAYER = ["--m", "5", "--n", "72", "--k", "128", "--groups", "6", "--top", "2", "--epilogue", "experts"]


@pytest.mark.parametrize("epilogue", ["none", "geglu", "geglu_tanh", "row_sum", "scale_rowwise"])
def test_check_passes_a_right_result_and_no_other(epilogue):
    case = Case(m=9, n=40, k=64, groups=3, top=2, epilogue=epilogue)
    operands = host_operands(case)
    reference, d = Reference(case, operands), operands["out"]
    calls.multiply(case, operands, device="cpu")
    assert reference.agrees(d)
    d.flat[np.argmax(abs(d.astype(np.float64)))] *= 0.9
    assert not reference.agrees(d)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_bench(torch, device, untimed, tmp_path):
    result = tmp_path / "result.csv"
    assert main(["bench", *LAYER, "--weights", "none,int4", "--device", device, "--csv", str(result)]) == 0
    assert [(case.epilogue, case.top) for case in read_table(result)] == [("experts", 2)] * 2
    assert [row["correct"] for row in csv.DictReader(result.read_text().splitlines())] == ["True"] * 2


def test_bench_reports_a_wrong_layer(torch, untimed, monkeypatch):
    moe = pytest.importorskip("estoc.torch").moe
    monkeypatch.setattr("estoc.torch.moe", lambda **given: moe(**given | {"weights": given["weights"].flip(1)}))
    assert main(["bench", *LAYER, "--device", "cpu"]) == 1


def test_tune_takes_both_products(tuning_file, untimed, capsys):
    assert main(["tune", *LAYER, "--device", "emulator:sm90", "--best", "1"]) == 0
    assert capsys.readouterr().out.count("of 1 candidates") == 2


@pytest.mark.parametrize("device", [CUDA])
def test_a_compiled_layer_needs_no_other_kernel(torch, device, tuning_file):
    assert main(["compile", *LAYER]) == 0
    kernels = set(tuning_file.parent.rglob("*"))
    code = (
        "import estoc.torch; from estoc._cli.benchmark.experts import Case, layer_operands\n"
        "estoc.torch.moe(**layer_operands(Case(m=5, n=72, k=128, groups=6, top=2, epilogue='experts'), 'cuda'))"
    )
    assert run_python("-c", code).returncode == 0
    assert set(tuning_file.parent.rglob("*")) == kernels


def test_a_column_kind_names_an_epilogue_or_a_format(tmp_path):
    (table := tmp_path / "table.csv").write_text("m,n,k,kind\n1,2,16,swiglu\n1,2,16,int4\n1,2,16,decode\n")
    assert [(case.epilogue, case.weights) for case in read_table(table)] == [
        ("swiglu", ""),
        ("none", "int4"),
        ("none", ""),
    ]
