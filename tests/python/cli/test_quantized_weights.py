"""`estoc bench` and `estoc tune` with quantized weights."""

import csv

import numpy as np
import pytest

import estoc
from estoc._cli import main
from estoc._cli.benchmark import calls
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.benchmark.operands import host_operands
from estoc._cli.tuning import store_tuned_config, tuned_configs
from estoc._cli.workloads.cases import Case
from estoc._cli.workloads.tables import read_table
from support import BF16, REAL_DEVICES

NAMES = ["int4", "int4_g32_f16_zeros", "int8_column", "fp8_g128_f32", "mxfp4", "nvfp4", "nf4", "s8"]
SIZES = ["--m", "5", "--n", "72", "--k", "256"]


@pytest.mark.parametrize("groups", [0, 3])
@pytest.mark.parametrize("name", NAMES)
def test_check_passes_a_right_result_and_no_other(name, groups):
    case = Case(m=9, n=40, k=256, groups=groups, weights=name)
    operands = host_operands(case)
    reference, d = Reference(case, operands), operands["out"]
    calls.multiply(case, operands, device="cpu")
    assert reference.agrees(d)
    d.flat[np.argmax(abs(d.astype(np.float64)))] *= 0.9
    assert not reference.agrees(d)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_bench(device, with_torch, untimed, tmp_path):
    result = tmp_path / "result.csv"
    assert main(["bench", *SIZES, "--weights", "int4,nvfp4,s8", "--device", device, "--csv", str(result)]) == 0
    assert [case.weights for case in read_table(result)] == ["int4", "nvfp4", "s8"]
    assert [row["correct"] for row in csv.DictReader(result.read_text().splitlines())] == ["True"] * 3


def test_a_tuned_config_serves_only_its_format(tuning_file):
    config, device = estoc.Config(schedule="multistage", split_k=2, reduction="serial"), "emulator:sm90"
    store_tuned_config(device, problem_of(Case(m=5, n=72, k=256, weights="int4")), config, "")
    a, b = np.ones((5, 256), BF16), np.ones((72, 256), BF16).T
    with tuned_configs(True):
        plans = [estoc.explain(a, w, device=device) for w in (estoc.quantize(b, "int4"), estoc.quantize(b, "nf4"), b)]
    assert [plan.config.reduction == "serial" for plan in plans] == [True, False, False]


def test_tune(tuning_file, untimed, capsys):
    assert (
        main(["tune", *SIZES, "--weights", "int4", "--device", "emulator:sm90", "--best", "2", "--within", "99"]) == 0
    )
    assert "of 2 candidates" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--weights", "int3"], "int3"),
        (["--weights", "nvfp4_g32"], "nvfp4_g32"),
        (["--weights", "int4", "--input", "f32"], "f32"),
    ],
)
def test_bad_input(flags, message, capsys):
    assert main(["bench", *SIZES, *flags, "--device", "cpu"]) == 2
    assert message in capsys.readouterr().err
