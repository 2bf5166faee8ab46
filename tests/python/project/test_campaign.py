"""A short run of the campaign, and a check that it detects wrong results."""

import dataclasses

import numpy as np
import pytest

import campaign
from campaign_calls import explain, random_call
from support import in_ci, needs_gpu


def assert_passes(device, families, size):
    for family in families:
        schedules, failures = campaign.run_family(1, device, family, range(size))
        assert not failures, "\n".join(failures)
        assert schedules.total() == size


def test_on_the_cpu():
    assert_passes("cpu", range(120), 2)


@pytest.mark.parametrize("family", [pytest.param(family, marks=in_ci) for family in range(16)])
def test_on_the_emulators(family):
    assert_passes(["emulator:sm90", "emulator:sm90", "emulator:sm80", "emulator:gfx942"][family % 4], [family], 2)


@pytest.mark.parametrize("first", [pytest.param(first, marks=needs_gpu) for first in range(0, 48, 4)])
def test_on_the_gpu(first):
    assert_passes("cuda", range(first, first + 4), 4)


def test_every_call_has_a_plan():
    """Planning is cheap, so this reaches rarer kinds of call than the runs above do."""
    for family in range(1000):
        call = random_call(1, family, 0, 40)
        invariance = {} if "w_shape" in call.arguments else {"batch_invariant": True}
        for each in (call, dataclasses.replace(call, arguments=call.arguments | invariance)):
            for device in ("emulator:sm90", "emulator:sm80", "emulator:gfx942"):
                assert explain(each, device, None).kernels or call.expected.size == 0


def off_by_one(arguments):
    arguments["out"][(0,) * arguments["out"].ndim] += 1


def a_little_off(arguments):
    arguments["out"] *= 1.1


def nan_for_infinity(arguments):
    arguments["out"][np.isinf(arguments["out"])] = np.nan


def past_the_end(arguments):
    arguments["out"].base[-1] = 0


def into_an_input(arguments):
    arguments["a"].base[0] = 0


@pytest.mark.parametrize(
    ("fault", "real", "words"),
    [
        (off_by_one, False, "Mismatch"),
        (past_the_end, False, "outside the result"),
        (into_an_input, False, "an input"),
        (a_little_off, True, "Mismatch"),
        (nan_for_infinity, True, "Mismatch"),
    ],
)
def test_a_fault_is_reported_with_its_call(fault, real, words, monkeypatch):
    def is_plain(call):
        if isinstance(call.arguments["out"], dict):
            return False
        if real and not (np.isinf(call.expected).any() and np.isfinite(call.expected).any()):
            return False
        is_matmul = call.function.__name__ == "matmul"
        return is_matmul and call.arguments["out"].view.dtype == "float32" and real == (call.error is not None)

    def faulty_call(*choices):
        call = random_call(*choices)

        def matmul(**arguments):
            call.function(**arguments)
            fault(arguments)

        return dataclasses.replace(call, function=matmul)

    family = next(family for family in range(999) if is_plain(random_call(1, family, 0, 200)))
    monkeypatch.setattr(campaign, "random_call", faulty_call)
    _, (report,) = campaign.run_family(1, "cpu", family, [0])
    assert words in report
    assert report.startswith("estoc.matmul(a=<")
    assert report.endswith(f"--device cpu --seed 1 --only {family}:0\n")
