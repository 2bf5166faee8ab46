"""A command that is cut short: by a real SIGINT to all its processes, as a terminal sends it, or by a closed pipe."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from estoc import _core
from estoc._cli.workloads.tables import read_table

# Prints when each case starts. Each timer reports less than the last, so that tuning always stores a config.
COMMAND = """
import itertools, signal, sys
from estoc._cli.benchmark import host_harness
from estoc._cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
operands, counter = host_harness.host_operands, itertools.count(1)
host_harness.host_operands = lambda case: print("starting", case.m, flush=True) or operands(case)
host_harness._timer = lambda call, settle_s=0: (lambda us: lambda: us)(1 / next(counter))
sys.exit(main())
"""


@contextmanager
def interrupted(arguments, at):
    """Yields the process after it has printed `at` and has been sent SIGINT."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND, *arguments.split()], start_new_session=True, **pipes
    ) as child:
        try:
            assert any(line.startswith(at) for line in child.stdout), child.stderr.read()
            os.killpg(child.pid, signal.SIGINT)
            yield child
            child.wait(60)
            assert child.stderr.read().endswith("interrupted; whatever was finished is kept\n")
        finally:
            child.kill()


def test_bench_shows_and_saves_its_rows(tmp_path):
    with interrupted(f"bench --m 1:999 --n 8 --k 8 --device cpu --csv {tmp_path}/out.csv", at="starting 3") as child:
        shown = child.stdout.read()
    saved = [case.m for case in read_table(tmp_path / "out.csv")]
    assert child.returncode == 130
    assert saved[:2] == [1, 2]
    assert re.findall(r"(\d+)x8x8 +bf16", shown) == [str(m) for m in saved]
    assert f"Stopped after {len(saved)} of 999 cases." in shown


def test_tune_keeps_its_tuned_configs(tuning_file):
    flags = "--m 60:159 --n 8 --k 8 --device emulator:sm80 --best 2 --within 99"
    with interrupted(f"tune {flags}", at="[1/100]") as child:
        child.stdout.read()
    assert child.returncode == 130
    assert "gemm m=60 " in tuning_file.read_text()
    assert 1 <= _core.tuning_summary().configs < 100


@pytest.mark.parametrize("jobs", [1, 2])
def test_compile_keeps_its_kernels(jobs, nvrtc, tuning_file):
    flags = "--m 64 --n 64 --k 64 --input f16,bf16,s8,u8 --layout rr,rc,cr,cc --card a100-80gb-sxm"
    with interrupted(f"compile {flags} --jobs {jobs}", at="[1/") as child:
        child.stdout.read()
    assert child.returncode == 130
    assert 1 <= len(list(tuning_file.parent.glob("kernels-v1/*"))) < 16


def run_into_closed_pipe(*arguments):
    command = [sys.executable, "-m", "estoc", *arguments]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        return subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)


TINY_BENCH = "bench --device cpu --m 8 --n 8 --k 8"


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", ["info", TINY_BENCH])
def test_a_closed_pipe_prints_no_error(arguments, unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    done = run_into_closed_pipe(*arguments.split())
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_closed_pipe_still_leaves_the_output_files(tmp_path):
    pytest.importorskip("matplotlib", reason="matplotlib is not installed")
    rows, plot = tmp_path / "rows.csv", tmp_path / "ratios.png"
    assert run_into_closed_pipe(*TINY_BENCH.split(), "--csv", rows, "--plot", plot).returncode == 141
    assert len(rows.read_text().splitlines()) == 2
    assert plot.read_bytes().startswith(b"\x89PNG")
