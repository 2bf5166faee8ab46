"""bench/fit.py and its stored sweeps."""

import gzip
import importlib
import math
from types import SimpleNamespace

import numpy as np
import pytest

import estoc
from estoc import Config, _core
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.workloads.cases import Case, ConvCase
from estoc._cli.workloads.tables import read_table
from estoc._config import public_config
from support import ROOT


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    names = ("fit", "fit_samples", "fit_solver", "random_cases", "sweep_file")
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


@pytest.fixture
def header(bench):
    return bench.sweep_file.Header("NVIDIA H100 80GB HBM3", 90, "", 132, 232448, 3.35e6, "synthetic")


@pytest.fixture
def card(bench, header):
    return {coefficient.name: coefficient.value for coefficient in bench.fit_samples.coefficients_of(header)}


def synthetic_samples(bench, header, cases, card):
    """As if the GPU behaved exactly as `card` says."""
    planner = _core.Candidates([problem_of(case) for case in cases], bench.fit_samples.hardware_of(header))
    us = iter(planner.predict_us(card))
    times = [{public_config(config): next(us) for config in configs} for configs in planner.configs]
    return bench.fit_samples.Samples([(header, dict(zip(cases, times, strict=True)))])


def test_the_fit_recovers_perturbed_coefficients(bench, header, card):
    factors = {"tma_row_cycles": 1.5, "repack_bytes_per_us": 0.5, "pingpong_exposed": 2, "splitk_reduce_us": 2}
    true = card | {name: card[name] * factor for name, factor in factors.items()}
    samples = synthetic_samples(bench, header, list(bench.random_cases.random_cases(250, seed=1)), true)
    old = samples.predict(card)
    objective = bench.fit_solver.Objective(samples, old, 20.0 * ~samples.is_held_out)
    fitted = bench.fit_solver.Solver(objective, card).solve()
    for name in factors:
        assert fitted[name] == pytest.approx(true[name], rel=0.1), name
    before, after = (samples.regrets(times)[samples.is_held_out].mean() for times in (old, samples.predict(fitted)))
    assert after < before / 5


def test_ablation_tells_a_term_that_matters_from_one_that_does_not(bench, header, card):
    cases = list(bench.random_cases.random_cases(120, seed=2, kinds=["awkward", "batched"]))
    samples = synthetic_samples(bench, header, cases, card)
    objective = bench.fit_solver.Objective(samples, samples.predict(card), 1.0 * ~samples.is_held_out)
    solver = bench.fit_solver.Solver(objective, card)
    assert objective.losses(solver.without("tma_row_cycles", 0)).sum() > bench.fit.LEAST_TRAINING_LOSS
    assert solver.is_measured("tma_row_cycles")
    assert objective.losses(solver.without("im2col_copy_cycles", 0)).sum() == pytest.approx(0, abs=1e-6)
    assert not solver.is_measured("im2col_copy_cycles")


def test_a_table_row_may_get_neither_a_slower_nor_an_unmeasured_config(bench, header, card):
    samples = synthetic_samples(bench, header, [Case(m=4096, n=4096, k=4096, suite="dense")], card)
    old = samples.predict(card)
    new = np.where(old == old.max(), -1, old)
    assert list(bench.fit.harmed_rows(samples, old, old)) == []
    assert list(bench.fit.harmed_rows(samples, old, new)) == [0]
    samples.measured[old.argmax()] = old.min()
    assert list(bench.fit.harmed_rows(samples, old, new)) == []
    samples.measured[old.argmax()] = math.nan
    assert list(bench.fit.harmed_rows(samples, old, new)) == [0]


def test_the_card_is_rewritten_by_name(bench, card):
    source = (ROOT / "src/plan/cards/h100.cpp").read_text()
    assert bench.fit.rewritten(source, dict(reversed(card.items()))) == source
    assert ".repack_us = 12.5,\n" in bench.fit.rewritten(source, card | {"repack_us": 12.5})
    with pytest.raises(estoc.ArgumentError, match="must set no_such_us"):
        bench.fit.rewritten(source, {"no_such_us": 1})


def test_a_fit_of_some_coefficients_keeps_the_others(bench, card, monkeypatch):
    class Started(Exception):
        pass

    def stop(solver, old):
        raise Started(solver.free, solver.card)

    monkeypatch.setattr(bench.fit, "refit", stop)
    with pytest.raises(Started) as started:
        bench.fit.run(bench.fit.argument_parser().parse_args(["--only", "depthwise_*", "--dry-run"]))
    assert started.value.args == (["depthwise_efficiency", "depthwise_row_exponent"], pytest.approx(card))


def test_a_sweep_is_read_as_it_was_written(bench, header, tmp_path):
    times = {
        Case(m=3, n=4, k=5, groups=2, given_rows=(1, 2)): {Config(tile=(64, 64), reduction="cluster", split_k=2): 2.5},
        ConvCase(n=1, h=8, w=8, c=4, k=4, r=3, s=1, pad=(1, 0), pass_="wgrad"): {Config(schedule="multistage"): 7.0},
    }
    with bench.sweep_file.sweep_writer(tmp_path / "sweep.jsonl.gz", header) as add:
        for case, by_config in times.items():
            add(case, by_config)
    assert bench.sweep_file.read_sweep(tmp_path / "sweep.jsonl.gz") == (header, times)


@pytest.mark.parametrize(
    "content", [b"m,n,k\n", gzip.compress(b'{"format": 2}\n', mtime=0), gzip.compress(b"{}\n", mtime=0)[:-9]]
)
def test_other_files_are_refused(bench, content, tmp_path):
    (tmp_path / "sweep.jsonl.gz").write_bytes(content)
    with pytest.raises(estoc.ArgumentError, match="is not a sweep"):
        bench.sweep_file.read_sweep(tmp_path / "sweep.jsonl.gz")


def test_the_stored_sweeps_cover_the_tables_and_vouch_for_the_card(bench, card):
    sweeps = [bench.sweep_file.read_sweep(path) for path in (ROOT / "bench/sweeps/h100").glob("*.jsonl.gz")]
    samples = bench.fit_samples.Samples(sweeps)
    regrets = np.exp(samples.regrets(samples.predict(card)))
    by_case = dict(zip(samples.cases, regrets, strict=True))
    for tables, most in [(("gemm", "conv2d"), 1.015), (("conv_kinds",), 1.025)]:
        cases = [case for table in tables for case in read_table(ROOT / f"bench/workloads/{table}.csv")]
        assert np.mean([by_case[case] for case in cases]) < most
    assert np.isnan(regrets).mean() < 0.03
    assert np.nanmean(regrets[samples.is_held_out]) < 1.035
