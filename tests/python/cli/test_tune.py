"""`estoc tune`. The emulator's times mean nothing, so tests that depend on the ranking supply a fake timer."""

import csv
import itertools
from pathlib import Path

import pytest

import estoc
from estoc import _core
from estoc._cli import main, tune
from estoc._cli.benchmark import calls
from estoc._cli.benchmark.candidates import predictions_for
from estoc._cli.benchmark.host_harness import HostHarness
from estoc._cli.benchmark.meta_arrays import meta_operands, problem_of
from estoc._cli.benchmark.operands import host_operands
from estoc._cli.tuning import store_tuned_config, tuned_configs
from estoc._cli.workloads.cases import Case
from estoc._cli.workloads.tables import read_table
from support import CUDA

DEVICE = "emulator:sm90"
CASE = Case(m=64, n=64, k=64, input="f16", output="f16")
TWO_BEST = ["--device", DEVICE, "--best", "2", "--within", "99"]


@pytest.fixture
def table(tmp_path, request, monkeypatch):
    """A table of two rows, and a fresh cache folder that shares only the kernels, which are slow to compile."""
    kernels = Path(_core.cache_directory(), "kernels-v1")
    if kernels.is_dir():
        request.getfixturevalue("tuning_file").with_name(kernels.name).symlink_to(kernels)
    request.getfixturevalue("tuning_file")
    monkeypatch.setattr("estoc._cli.benchmark.harness.time.sleep", lambda seconds: None)
    (tmp_path / "table.csv").write_text("name,m,n,k,input\nfirst,64,64,64,f16\nsecond,64,64,72,f16\n")
    return str(tmp_path / "table.csv")


@pytest.fixture
def runner_up(monkeypatch):
    """The planner's second choice. The fake timer makes it twice as fast as any other."""
    config = list(predictions_for(CASE, DEVICE, 2, 99))[1]
    timer = lambda harness, call, operands: lambda: 5.0 if call.keywords.get("config") == config else 10.0  # noqa: E731
    monkeypatch.setattr(HostHarness, "_estoc_timer", timer)
    return config


def planned(case, device=DEVICE):
    with tuned_configs(True):
        return calls.explain(case, meta_operands(case), device=device)


def test_later_calls_use_the_tuned_config_and_bench_only_if_told(table, runner_up, tmp_path, monkeypatch, capfd):
    assert main(["tune", table, *TWO_BEST]) == 0
    assert f"[1/2] first, of 2 candidates: stored {runner_up}, 5.0 us, against 10.0 us" in capfd.readouterr().out
    assert planned(CASE).config == runner_up

    monkeypatch.setenv("ESTOC_LOG", "1")
    monkeypatch.setattr(HostHarness, "floor_us", lambda harness, case: None)
    monkeypatch.setattr(HostHarness, "peers", lambda harness, case, sets: {})
    for flags in ([], ["--tuned"]):
        with tuned_configs(True):
            assert main(["bench", table, "--device", DEVICE, "--csv", str(tmp_path / "result.csv"), *flags]) == 0
        assert ("stored by estoc tune" in capfd.readouterr().err) == bool(flags)
        row = next(csv.DictReader((tmp_path / "result.csv").read_text().splitlines()))
        assert (f"{_core.tuning_summary().configs} tuned configs" in row["machine"]) == bool(flags)


def test_a_fastest_default_removes_the_old_tuned_config(table, runner_up, monkeypatch):
    store_tuned_config(DEVICE, problem_of(CASE), runner_up, "")
    monkeypatch.setattr(HostHarness, "_estoc_timer", lambda harness, call, operands: lambda: 10.0)
    assert planned(CASE).tuned
    assert main(["tune", table, *TWO_BEST]) == 0
    assert not planned(CASE).tuned


def test_a_wrong_result_never_wins(table, runner_up, monkeypatch, capsys):
    matmul = estoc.matmul
    monkeypatch.setattr(estoc, "matmul", lambda **call: call["out"] if call["config"] == runner_up else matmul(**call))
    assert main(["tune", table, *TWO_BEST]) == 1
    assert f"WRONG with {runner_up}" in capsys.readouterr().err
    assert _core.tuning_summary().configs == 0


def test_ctrl_c_keeps_the_finished_rows(table, runner_up, monkeypatch):
    def interrupted(case):
        if case.name == "second":
            raise KeyboardInterrupt
        return host_operands(case)

    monkeypatch.setattr("estoc._cli.benchmark.host_harness.host_operands", interrupted)
    assert main(["tune", table, *TWO_BEST]) == 130
    assert [planned(case).tuned for case in read_table(Path(table))] == [True, False]


@pytest.mark.parametrize(("later_us", "wins"), [(11.0, False), (9.9, False), (9.0, True)])
def test_a_lucky_first_timing_is_not_enough(later_us, wins, monkeypatch):
    monkeypatch.setattr("estoc._cli.benchmark.harness.time.sleep", lambda seconds: None)
    default, lucky = estoc.Config(stages=2), estoc.Config(stages=3)
    times = itertools.chain([5.0] * 3, itertools.repeat(later_us))
    outcome = tune.fastest({default: lambda: 10.0, lucky: lambda: next(times)}, default)
    assert outcome == ((lucky, later_us, 10.0) if wins else (None, 10.0, 10.0))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "cpu"], "no kernels to choose among"),
        (["--best", "0"], "--best is 0"),
        (["--within", "nan"], "--within is nan"),
        (["--device", DEVICE, "--suite", "other"], "no suite 'other'"),
    ],
)
def test_bad_input(table, flags, message, capsys):
    assert main(["tune", table, *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_cache_that_cannot_be_made_is_refused_before_any_timing(table, monkeypatch, capsys):
    monkeypatch.setenv("ESTOC_CACHE_DIR", f"{table}/cache")
    assert main(["tune", table, *TWO_BEST]) == 2
    output = capsys.readouterr()
    assert (output.out, "cannot be written: Not a directory" in output.err) == ("", True)


@pytest.mark.parametrize("device", [CUDA])
def test_on_the_gpu(device, with_torch, table, monkeypatch):
    """With no minimum gain, the fastest config is always stored, even if it is the default."""
    monkeypatch.setattr(tune, "_LEAST_GAIN", 0)
    Path(table).write_text("m,n,h,w,c,k,r,s,pass\n48,256,,,,4096,,,\n,2,14,14,64,64,3,3,wgrad\n")
    assert main(["tune", table, "--best", "2", "--within", "99"]) == 0
    assert all(planned(case, device).tuned for case in read_table(Path(table)))
