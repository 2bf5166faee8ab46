"""Compiles kernels into the cache, side by side."""

import multiprocessing
import os
import signal
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import NamedTuple

from estoc import _core
from estoc._cli.gpu_models import TargetGpu
from estoc._errors import CompileError


class Kernel(NamedTuple):
    name: str
    code: str
    capability: int

    @property
    def is_cached(self) -> bool:
        return _core.has_cubin(*self)


def kernels_for(problems: Iterable[_core.Problem], cards: Sequence[TargetGpu]) -> list[Kernel]:
    """All that calls of these problems launch on these cards, each once."""
    gathered = {
        capability: _core.ForeseenKernels(
            [hardware for card in cards if card.capability == capability for hardware in card.descriptions]
        )
        for capability in dict.fromkeys(card.capability for card in cards)
    }
    for problem in problems:
        for kernels in gathered.values():
            kernels.add(problem)
    found = (Kernel(*source, capability) for capability, kernels in gathered.items() for source in kernels.sources())
    return list(dict.fromkeys(found))


def _compiled(kernel: Kernel) -> tuple[Kernel, str | None]:
    try:
        _core.cached_cubin_size(*kernel)
    except CompileError as error:
        return kernel, str(error)
    if kernel.is_cached:
        return kernel, None
    return kernel, f"{kernel.name} could not be stored in {_core.cache_directory()}, which is full or read-only"


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def compile_all(kernels: Sequence[Kernel], jobs: int | None = None) -> Iterator[tuple[Kernel, str | None]]:
    """Yields each as it is done, with why it is not in the cache if it is not."""
    jobs = min(jobs or len(os.sched_getaffinity(0)), len(kernels))
    if jobs <= 1:
        yield from map(_compiled, kernels)
        return
    # Processes share none of NVRTC's locks. They are not forked, since CUDA may be in use here, and they leave Ctrl-C
    # to this one.
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        jobs, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        with _ctrl_c_held():  # the processes inherit that, for the second that they take to start
            futures = [pool.submit(_compiled, kernel) for kernel in kernels]
        for done in as_completed(futures):
            yield done.result()
    except BrokenProcessPool as error:
        raise CompileError(
            f"one of {jobs} compiling processes died, perhaps for lack of memory; lower --jobs"
        ) from error
    except (KeyboardInterrupt, GeneratorExit):  # shutdown alone would wait for every kernel that was handed out
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
