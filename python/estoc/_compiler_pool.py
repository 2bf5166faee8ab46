"""Processes that compile kernels into the cache. NVRTC's locks would keep threads from using many cores.

They are not those of multiprocessing, which would import the user's script again, and that may have no main guard.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import NamedTuple

from estoc import _core
from estoc._errors import CompileError, Error


class Kernel(NamedTuple):
    name: str
    code: str
    capability: int

    @property
    def is_cached(self) -> bool:
        return _core.has_cubin(self.name, self.code, self.capability)

    def compile(self) -> str | None:
        """In this process. Returns why the kernel is not in the cache afterwards, or None if it is."""
        try:
            _core.cached_cubin_size(self.name, self.code, self.capability)
        except Error as error:
            return str(error)
        if self.is_cached:
            return None
        return f"{self.name} could not be stored in {_core.cache_directory()}, which is full or read-only"


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


class CompilerPool(ThreadPoolExecutor):
    """Its tasks may call `compile`. Each of its threads starts a process at its first such call."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}  # by thread
        self._lock = threading.Lock()
        self._is_closed = False

    def compile(self, kernel: Kernel) -> str | None:
        """`Kernel.compile` in this thread's process. Raises CompileError if that dies."""
        process = self._process_of_thread()
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(BrokenPipeError):
            process.stdin.write(f"{json.dumps(kernel)}\n".encode())
            process.stdin.flush()
        if not (answer := process.stdout.readline()):
            raise CompileError("a compiling process died, perhaps for lack of memory")
        failure: str | None = json.loads(answer)
        return failure

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    def close(self) -> None:
        """Drops the tasks that have not started, and kills the processes, so that Ctrl-C takes effect at once."""
        self.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed = True
            for process in self._processes.values():
                process.kill()
        self.shutdown()
        for process in self._processes.values():
            with suppress(BrokenPipeError), process:  # closes its pipes and waits for it
                pass

    def _process_of_thread(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._is_closed:
                raise CompileError("the compiling processes have been stopped")
            if (thread := threading.get_ident()) not in self._processes:
                variables = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1", "OMP_NUM_THREADS": "1"}
                self._processes[thread] = subprocess.Popen(
                    [sys.executable, "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | variables,
                    start_new_session=True,  # Ctrl-C is for the parent
                )
            return self._processes[thread]


def compile_all(kernels: Sequence[Kernel], jobs: int | None = None) -> Iterator[tuple[Kernel, str | None]]:
    """Yields each kernel when it is done, with None or the reason why it is not in the cache."""
    jobs = min(jobs or cpu_count(), len(kernels))
    if jobs <= 1:
        yield from ((kernel, kernel.compile()) for kernel in kernels)
        return
    pool = CompilerPool(jobs)
    try:
        started = {pool.submit(pool.compile, kernel): kernel for kernel in kernels}
        for done in as_completed(started):
            yield started[done], done.result()
    except CompileError as error:
        raise CompileError(f"{error}; lower --jobs, which is {jobs}") from None
    finally:
        pool.close()


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(Kernel(*json.loads(line)).compile()), flush=True)
