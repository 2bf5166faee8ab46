"""The emulator's options from Python. tests/cpp tests its instructions and its error reports."""

import pytest

import estoc
from estoc import _core
from support import assert_exact, integers, reference


def current_options():
    options = _core.emulator_options()
    return options.multiprocessors, options.seed, options.schedules


@pytest.mark.full_size_emulator
def test_default_options_run_two_thread_interleavings(random):
    assert current_options() == (132, 0, 2)
    a, b = integers(random, (40, 72)), integers(random, (72, 24))
    assert_exact(estoc.matmul(a, b, device="emulator:sm90"), reference(a, b))


def test_options_nest_and_are_restored():
    before = current_options()
    with estoc.emulator.options(multiprocessors=2), estoc.emulator.options(seed=9):
        assert current_options() == (2, 9, before[2])
    with pytest.raises(estoc.ArgumentError, match="schedules is 0"), estoc.emulator.options(schedules=0):
        pass
    assert current_options() == before
