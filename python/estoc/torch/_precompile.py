"""Compiles all the kernels of a model's step side by side."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TypeVar

import torch
from torch import Tensor

from estoc import _core
from estoc._compiling_process import CompilingProcess
from estoc._errors import ArgumentError, DTypeError
from estoc._progress import progress_bar
from estoc.torch._activations import activate
from estoc.torch._math import TF32

ResultT = TypeVar("ResultT")
_running = threading.Lock()


class _Compilations:
    """A thread for each core, which starts a process at its first kernel."""

    def __init__(self) -> None:
        self.started: list[Future[None]] = []
        self._threads = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._processes: dict[int, CompilingProcess] = {}

    def __call__(self, kernel: _core.MissingKernel) -> None:
        self.started.append(self._threads.submit(self._load, kernel))

    def _load(self, kernel: _core.MissingKernel) -> None:
        if source := kernel.for_nvrtc():
            if (thread := threading.get_ident()) not in self._processes:
                self._processes[thread] = CompilingProcess()
            self._processes[thread].compile(*source)
        kernel.load()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            process.close()


def precompile(step: Callable[[], ResultT]) -> ResultT:
    """Runs `step` once and returns its result, while every core compiles the kernels that it needs.

    Call it after `enable`, or with a converted model. PyTorch computes those calls whose kernels are not ready yet, so
    this step is an ordinary one but for its last bits.
    """
    if not callable(step):
        raise DTypeError(f"step is a {type(step).__name__}, but must be a function that runs the model")
    if not _running.acquire(blocking=False):
        raise ArgumentError("precompile is already running; put all the work in one step")
    compilations = _Compilations()
    try:
        _core.defer_kernels(compilations)
        try:
            result = step()
        finally:
            _core.defer_kernels(None)
        with progress_bar() as progress:
            started = compilations.started
            for done in progress.track(as_completed(started), len(started), description="Compiling kernels"):
                done.result()
        return result
    finally:
        _running.release()
        compilations.close()


def compute_with_pytorch(
    product: Callable[[Tensor, Tensor], Tensor],
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str,
    slope: float,
    math: int,
    result: Tensor,
) -> None:
    """For an operator whose kernel is not ready. PyTorch's switches must not make it less exact than `math`."""
    if a.dtype is torch.float32 and math != TF32:
        a, b = a.double(), b.double()
    with torch.no_grad(), torch._C._DisableAutocast():
        sums = product(a, b) if bias is None else product(a, b) + bias
        result.copy_(sums if activation == "identity" else activate(sums, activation, slope))
