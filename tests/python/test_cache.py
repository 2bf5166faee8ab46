"""The disk cache, through the emulator, whose kernels go the same way as the GPU's."""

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
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda threads: compilations(tmp_path, threads), (1, 1, 1, 4))) >= 1
    assert len(entries(tmp_path)) == 1
    assert (tmp_path / "kernels-v1").stat().st_mode & 0o077 == 0
    assert compilations(tmp_path) == 0


def test_damaged_entry_is_compiled_again(tmp_path):
    compilations(tmp_path)
    (entry,) = entries(tmp_path)
    whole = entry.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]):
        entry.write_bytes(damaged)
        assert compilations(tmp_path) == 1
    assert compilations(tmp_path) == 0


def test_folder_that_others_can_write_is_not_trusted(tmp_path):
    compilations(tmp_path)
    (tmp_path / "kernels-v1").chmod(0o777)
    assert compilations(tmp_path) == 1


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
