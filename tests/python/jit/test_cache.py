"""The disk cache. Most tests use the emulator, whose kernels are cached like the GPU's."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import estoc
from estoc import _core
from support import output_of

# K is 0, so the only kernel is the smallest one.
MULTIPLY = """
import numpy as np, estoc
from concurrent.futures import ThreadPoolExecutor
def multiply(value):
    c = np.full((4, 4), value, np.float16)
    return (estoc.matmul(c[:, :0], c[:0], c=c, beta=2, device="emulator:sm90") == 2 * value).all()
assert all(ThreadPoolExecutor({threads}).map(multiply, range({threads})))
"""


def compilations(cache, threads=1):
    return output_of(MULTIPLY.format(threads=threads), ESTOC_CACHE_DIR=str(cache), ESTOC_LOG="1").count(
        "estoc: compiled"
    )


def entries(cache):
    return list(cache.glob("kernels-v1/*"))


def test_processes_and_threads_start_together_on_an_empty_cache(tmp_path):
    cache = tmp_path / "processes"
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(compilations, [cache] * 8)) >= 1
    assert len(entries(cache)) == 1
    assert cache.stat().st_mode & 0o077 == (cache / "kernels-v1").stat().st_mode & 0o077 == 0
    assert compilations(cache) == 0
    assert compilations(tmp_path / "threads", threads=8) >= 1
    assert len(entries(tmp_path / "threads")) == 1


def test_damaged_entry_is_compiled_again(tmp_path):
    compilations(tmp_path)
    (entry,) = entries(tmp_path)
    intact = entry.read_bytes()
    for damaged in (intact[: len(intact) // 2], intact[:-99] + bytes([intact[-99] ^ 1]) + intact[-98:]):
        entry.write_bytes(damaged)
        assert compilations(tmp_path) == 1
    assert compilations(tmp_path) == 0


def test_cache_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    assert compilations(tmp_path / "file" / "cache") == 1


@pytest.fixture
def cubin_size(nvrtc, tmp_path, monkeypatch):
    monkeypatch.setenv("ESTOC_CACHE_DIR", str(tmp_path))
    return lambda body, capability: _core.cached_cubin_size(
        "kernel", f'extern "C" __global__ void kernel(int* x) {{ {body} }}', capability
    )


def test_key_holds_source_options_and_compiler(cubin_size, tmp_path):
    for body, capability in (("*x = 1;", 90), ("*x = 2;", 90), ("*x = 1;", 80), ("*x = 1;", 90)):
        assert cubin_size(body, capability) > 0
    assert len(entries(tmp_path)) == 3
    assert all(f"NVRTC {_core.nvrtc_version()}".encode() in entry.read_bytes() for entry in entries(tmp_path))


@pytest.fixture
def compiles(cubin_size, monkeypatch, capfd):
    """Whether asking for a kernel of about this many KiB compiles it."""
    monkeypatch.setenv("ESTOC_LOG", "1")

    def ask(name, kib=0):
        assert cubin_size(f"/* {name * (1024 * kib + 1)} */", 90) > 0  # the key holds the source
        return "estoc: compiled" in capfd.readouterr().err

    return ask


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


FOREIGN = {
    "folder that others can write": lambda entry: entry.parent.chmod(0o777),
    "folder that the group can write": lambda entry: entry.parent.chmod(0o770),
    "entry that others can write": lambda entry: entry.chmod(0o666),
    "pipe in its place": make_pipe,
    "folder of another user": lambda entry: os.chown(entry.parent, 12345, 12345),
    "entry of another user": lambda entry: os.chown(entry, 12345, 12345),
}


@pytest.mark.parametrize("fault", FOREIGN)
def test_what_another_user_could_have_written_is_not_loaded(compiles, tmp_path, fault):
    if "another user" in fault and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    assert [compiles("a"), compiles("a")] == [True, False]
    FOREIGN[fault](*entries(tmp_path))
    assert compiles("a")


def test_the_least_recently_used_kernels_are_evicted(compiles, tmp_path, monkeypatch):
    monkeypatch.setenv("ESTOC_CACHE_MIB", "1")
    assert all(compiles(name, 300) for name in "abc")
    for entry in entries(tmp_path):  # distinct times, even on a file system with a coarse clock
        os.utime(entry, (0, b"abc".index(entry.read_bytes()[1000])))
    (tmp_path / "kernels-v1/notes.txt").write_bytes(bytes(2**21))
    assert [compiles(name, 300) for name in "adacdb"] == [False, True, False, False, False, True]
    assert len(entries(tmp_path)) == 4
    assert (tmp_path / "kernels-v1/notes.txt").exists()


def test_read_only_cache_is_read_and_left_alone(compiles, tmp_path):
    compiles("a")
    (tmp_path / "kernels-v1").chmod(0o555)
    code = """
import os, estoc
estoc._core.nvrtc_version()
os.chdir(os.environ["ESTOC_CACHE_DIR"])
os.chmod(".", 0o555)
os.environ["ESTOC_CACHE_DIR"] = "."
if os.geteuid() == 0:  # root may write anywhere
    os.seteuid(12345)
for name in "ab":
    code = f'extern "C" __global__ void kernel(int* x) {{ /* {name} */ }}'
    assert estoc._core.cached_cubin_size("kernel", code, 90) > 0
"""
    output = output_of(code)
    assert (output.count("estoc: compiled"), output.count("could not store")) == (1, 1)
    assert len(entries(tmp_path)) == 1


def test_failed_compilation_stores_nothing(cubin_size, tmp_path):
    with pytest.raises(estoc.CompileError, match="nonsense"):
        cubin_size("nonsense;", 90)
    assert entries(tmp_path) == []


@pytest.mark.usefixtures("cubin_size")
def test_full_disk_leaves_no_part_of_an_entry(tmp_path):
    code = """
import resource, signal, estoc
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
print(estoc._core.cached_cubin_size("kernel", 'extern "C" __global__ void kernel() {}', 90) > 1000)
"""
    output = output_of(code, ESTOC_LOG="1", PYTHONDONTWRITEBYTECODE="1")
    assert "True" in output
    assert "could not store" in output
    assert entries(tmp_path) == []
