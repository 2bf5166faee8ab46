"""A signal whose handler raises ends a call that compiles or emulates, and leaves the library usable."""

import signal
from pathlib import Path

import numpy as np
import pytest

import estoc
from alarms import alarm, interrupt
from estoc import _core
from estoc._compiler_pool import Kernel, compile_all
from support import F16, assert_exact, integers, output_of, reference


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except OSError:
        return False


# Like a compiler's driver, it has a child and a temporary file. Only the Python process gets the signal.
ENDLESS_COMPILER = """#!/bin/sh
[ "$1" = --version ] && echo endless && exit
mktemp
sleep 600 &
echo $$ $! > "$0.pids"
kill -INT $PPID
wait
"""
COMPILING = """
import signal, numpy, estoc
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    estoc.matmul(*numpy.ones((2, 8, 8), "f2"), device="emulator:sm80")
except KeyboardInterrupt:
    print("interrupted")
"""


def test_the_emulators_compiler_is_ended_and_leaves_nothing(tmp_path):
    compiler, scratch, cache = tmp_path / "c++", tmp_path / "tmp", tmp_path / "cache"
    compiler.write_text(ENDLESS_COMPILER)
    compiler.chmod(0o755)
    scratch.mkdir()
    said = output_of(COMPILING, ESTOC_CXX=str(compiler), TMPDIR=str(scratch), ESTOC_CACHE_DIR=str(cache))
    assert said == "interrupted\n"
    assert not any(map(is_running, (tmp_path / "c++.pids").read_text().split()))
    assert [*scratch.iterdir(), *cache.glob("kernels-*/*")] == []


def test_a_long_emulated_kernel(random):
    a, b = integers(random, (64, 64)), integers(random, (64, 64))
    options = {"device": "emulator:sm80", "config": estoc.Config(tile=(64, 64), split_k=1)}
    estoc.matmul(a, b, **options)
    large, out = np.ones((1024, 1024), F16), np.zeros((1024, 1024), F16)
    with estoc.emulator.options(schedules=1000), pytest.raises(KeyboardInterrupt), alarm(interrupt):
        estoc.matmul(large, large, out=out, **options)
    assert not out.any()

    def reenter():
        signal.setitimer(signal.ITIMER_REAL, 0)
        estoc.matmul(a, b, **options)

    with estoc.emulator.options(schedules=1000), pytest.raises(estoc.DeviceError, match="signal"), alarm(reenter):
        estoc.matmul(large, large, out=out, **options)
    assert_exact(estoc.matmul(a, b, **options), reference(a, b))


def slow_kernel(name, terms):
    body = "".join(f"x[{i}] = sinf(x[{i + 1}]) / x[{i + 2}];" for i in range(terms))
    return Kernel(name, f'extern "C" __global__ void {name}(float* x) {{ {body} }}', 80)


def test_nvrtc_is_not_waited_for(nvrtc, tuning_file):
    kernel = slow_kernel("slow", 300)
    with pytest.raises(KeyboardInterrupt), alarm(interrupt):
        _core.cached_cubin_size(*kernel)
    assert not kernel.is_cached
    assert _core.cached_cubin_size(*slow_kernel("quick", 1)) > 0


LEAVING = """
import os, signal, estoc
signal.signal(signal.SIGALRM, signal.default_int_handler)
for forks in (True, False):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        estoc._core.compiler_log(*{slow})
    except KeyboardInterrupt:
        print("interrupted", flush=True)
    if forks and os.fork() == 0:
        estoc._core.compiler_log(*{quick})
        raise SystemExit
print(os.wait()[1])
"""


def test_a_fork_or_an_exit_right_after_nvrtc_was_interrupted(nvrtc):
    code = LEAVING.format(slow=tuple(slow_kernel("slow", 300)), quick=tuple(slow_kernel("quick", 1)))
    assert output_of(code, PYTHONWARNINGS="ignore").split() == ["interrupted", "interrupted", "0"]


def test_compiling_processes_are_not_waited_for(nvrtc, tuning_file):
    kernels = [slow_kernel("quick", 1), slow_kernel("slow", 3000), slow_kernel("slower", 3001)]
    outcomes = compile_all(kernels, jobs=2)
    assert next(outcomes) == (kernels[0], None)
    with pytest.raises(KeyboardInterrupt):
        outcomes.throw(KeyboardInterrupt)
    assert [path.name.split("-")[0] for path in tuning_file.parent.glob("kernels-*/*")] == ["quick"]
