"""The values here are real and the results as wide as the sums, so that any change in the order of a sum shows."""

import csv

import numpy as np
import pytest

import estoc
from estoc._cli import main
from support import F16, F32, F64


def normal(random, shape, dtype=F16):
    return random.standard_normal(shape).astype(dtype)


def test_only_true_or_false():
    a = np.ones((2, 2), F32)
    assert (estoc.matmul(a, a, batch_invariant=np.True_) == 2).all()
    for call in (estoc.matmul, estoc.explain):
        with pytest.raises(estoc.DTypeError, match="batch_invariant is 'no', but must be True or False"):
            call(a, a, batch_invariant="no")


def test_wgrad_does_not_take_it():
    x = np.ones((1, 1, 3, 3), F64)
    for call in (estoc.conv2d_wgrad, estoc.explain_conv2d_wgrad):
        with pytest.raises(TypeError, match="batch_invariant"):
            call(x, (1, 1, 1, 1), x, batch_invariant=True)
    with pytest.raises(estoc.ArgumentError, match="wgrad sums over the batch"):
        estoc.op.Conv2dWgrad(element=F16).batch_invariant = True


def test_bench_says_so_and_skips_wgrad(tmp_path, capsys, monkeypatch):
    asked, conv2d = set(), estoc.conv2d
    monkeypatch.setattr(estoc, "conv2d", lambda **call: (asked.add(call.get("batch_invariant")), conv2d(**call))[1])
    monkeypatch.setattr("estoc._bench.rig.race", lambda timers: {"estoc": timers["estoc"]()})
    monkeypatch.setattr("estoc._bench.host_rig.HostRig.peer_of", lambda rig, case: None)
    monkeypatch.setattr("estoc._bench.host_rig.HostRig.floor_us", lambda rig, case: None)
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
