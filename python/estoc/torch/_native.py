"""Compiles native/ against the user's PyTorch, once, and loads it. So the wheel links no part of PyTorch."""

import ctypes
import fcntl
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import torch

from estoc import _core
from estoc._errors import CompileError

_SOURCES = Path(__file__).with_name("native")
_PYTORCH = Path(torch.__file__).parent
_FLAGS = (
    *("-std=c++20", "-O1", "-w", "-fPIC", "-shared", "-fvisibility=hidden", "-DAT_PER_OPERATOR_HEADERS"),
    f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
)


def _compiler() -> str:
    try:
        return _core.host_compiler("the first estoc.torch.enable()")
    except CompileError as error:
        raise CompileError(f"{error}. estoc.torch.convert needs none") from None


def _compile() -> bytes:
    compiler = _compiler()
    print(
        f"estoc: compiling its operators for PyTorch {torch.__version__}, once; about 10 s", file=sys.stderr, flush=True
    )
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        source = ("-isystem", _PYTORCH / "include", _SOURCES / "kernels.cpp")
        links = ("-L", _PYTORCH / "lib", "-ltorch_cpu", "-lc10")
        finished = subprocess.run(
            [compiler, *_FLAGS, *source, *links, "-o", library], capture_output=True, errors="replace", check=False
        )
        if finished.returncode != 0:
            raise CompileError(
                f"{compiler} could not compile estoc's operators for PyTorch {torch.__version__}; they need C++20 and "
                f"PyTorch 2.11 or later, so name another compiler in ESTOC_CXX, or use estoc.torch.convert:\n"
                f"{finished.stderr[-4000:]}"
            )
        return library.read_bytes()


@contextmanager
def _one_rank_at_a_time() -> Iterator[None]:
    """The others then find the library in the cache. If the lock cannot be taken, each compiles its own."""
    with ExitStack() as stack:
        with suppress(OSError):
            os.makedirs(folder := _core.cache_directory(), 0o700, exist_ok=True)
            lock = os.open(Path(folder, "torch.lock"), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@cache
def native_library() -> ctypes.CDLL:
    code = "".join(path.read_text() for path in sorted(_SOURCES.glob("*.[ch]pp")))
    # The compiler is not part of this, so a filled cache serves a machine that has none.
    toolchain = repr((torch.__version__, torch.version.git_version, platform.machine(), platform.libc_ver(), _FLAGS))
    with _one_rank_at_a_time():
        binary = _core.cached_binary("estoc_torch", code, toolchain, _compile)
    # A private copy is loaded, so the bytes that run are the bytes that were checked. It stays open to keep its path.
    copy = os.memfd_create("estoc_torch")
    with open(copy, "wb", closefd=False) as file:
        file.write(binary)
    library = ctypes.CDLL(f"/proc/self/fd/{copy}")
    library.estoc_enable.argtypes = ctypes.c_bool, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_bool
    library.estoc_enable.restype = ctypes.c_char_p
    library.estoc_disable.argtypes = (ctypes.c_bool,)
    return library
