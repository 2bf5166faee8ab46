"""The CPU's worker threads use their caller's floating-point mode, and stop when the call is interrupted."""

import ctypes
import ctypes.util
import platform
import signal
from contextlib import contextmanager

import numpy as np
import pytest

import estoc
from alarms import alarm, interrupt
from support import F32, assert_exact, integers, reference


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("ESTOC_NUM_THREADS", "3")


@contextmanager
def flushing_to_zero(torch):
    assert torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def test_workers_flush_to_zero_only_when_the_caller_does(torch):
    a, b = np.full((4096, 64), 1e-39, F32), np.eye(64, 512, dtype=F32)
    expected = a.astype(float) @ b
    for _ in range(3):
        with flushing_to_zero(torch):
            flushed = estoc.matmul(a, b)
        assert not flushed.any()
        assert_exact(estoc.matmul(a, b), expected)


def test_workers_round_as_the_caller_does(random, monkeypatch):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = 0x800 if platform.machine() == "x86_64" else 0x400000
    a, b = random.standard_normal((2, 700, 700), F32)
    nearest = estoc.matmul(a, b)
    assert libm.fesetround(upward) == 0
    try:
        together = estoc.matmul(a, b)
        monkeypatch.setenv("ESTOC_NUM_THREADS", "1")
        alone = estoc.matmul(a, b)
    finally:
        libm.fesetround(0)
    np.testing.assert_array_equal(together, alone)
    assert (together > nearest).mean() > 0.9


def test_the_emulator_ignores_the_hosts_flush_to_zero(torch):
    a, b = np.full((8, 8), 1e-39, F32), np.eye(8, dtype=F32)
    with flushing_to_zero(torch):
        result = estoc.matmul(a, b, device="emulator:sm80")
    np.testing.assert_array_equal(result, a)


def ones(*shape):
    return np.broadcast_to(F32.type(1), shape)


def rows_of_ones(count, length):
    return np.broadcast_to(np.ones(length, F32), (count, length))


# Each would take hours.
ENDLESS = {
    "one_long_task": lambda: estoc.matmul(ones(2, 1 << 40), ones(1 << 40, 2)),
    "long_tasks": lambda: estoc.matmul(ones(600, 1 << 32), ones(1 << 32, 600)),
    "long_task_on_a_worker": lambda: estoc.grouped_matmul(
        ones(48, 1 << 30), ones(1 << 30, 48), np.array([1 << 16, 1 << 30], np.int32)
    ),
    "gemv": lambda: estoc.matmul(ones(1 << 36), rows_of_ones(1 << 36, 64)),
    "wgrad": lambda: estoc.conv2d_wgrad(ones(1 << 29, 2, 64, 64), (2, 2, 3, 3), ones(1 << 29, 2, 62, 62)),
    "depthwise": lambda: estoc.conv2d_wgrad(ones(1 << 29, 2, 64, 64), (2, 1, 3, 3), ones(1 << 29, 2, 62, 62), groups=2),
}


@pytest.mark.parametrize("path", ENDLESS)
def test_an_interrupt_ends_a_long_call(path, random):
    with pytest.raises(KeyboardInterrupt), alarm(interrupt):
        ENDLESS[path]()
    a, b = integers(random, (2, 300, 300), F32)
    assert_exact(estoc.matmul(a, b), reference(a, b))


def test_a_signal_handler_may_multiply(random):
    a, b = integers(random, (2, 300, 300), F32)

    def handler():
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert_exact(estoc.matmul(a, b), reference(a, b))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), alarm(handler):
        ENDLESS["long_tasks"]()
