"""Compiles all the kernels of a model's step in parallel."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from contextlib import suppress
from typing import TypeVar

import torch
from torch import Tensor

from estoc import _core
from estoc._compiler_pool import CompilerPool, Kernel, cpu_count
from estoc._errors import ArgumentError, CompileError, DTypeError
from estoc._progress import progress_bar
from estoc.torch._activations import activate
from estoc.torch._math import TF32

ResultT = TypeVar("ResultT")
_running = threading.Lock()


def _load(pool: CompilerPool, kernel: _core.MissingKernel) -> None:
    """After any failure of the pool the kernel is not in the cache, so `load` compiles it again and raises."""
    if kernel.nvrtc_capability:
        with suppress(CompileError):
            pool.compile(Kernel(*kernel.source(), kernel.nvrtc_capability))
    if not pool.is_closed:
        kernel.load()


def precompile(step: Callable[[], ResultT]) -> ResultT:
    """Runs `step` once and returns its result, while every core compiles the kernels that it needs.

    Call it after `enable`, or with a converted model. PyTorch computes those calls whose kernels are not ready yet, so
    the results of this step may differ from later ones in their last bits.
    """
    if not callable(step):
        raise DTypeError(f"step is a {type(step).__name__}, but must be a function that runs the model")
    if not _running.acquire(blocking=False):
        raise ArgumentError("precompile is already running; put all the work in one step")
    pool = CompilerPool(cpu_count())
    started: list[Future[None]] = []

    def start(kernel: _core.MissingKernel) -> None:
        started.append(pool.submit(_load, pool, kernel))

    try:
        _core.defer_kernels(start)
        try:
            result = step()
        finally:
            _core.defer_kernels(None)
        with progress_bar() as progress:
            for done in progress.track(as_completed(started), len(started), description="Compiling kernels"):
                done.result()
        return result
    finally:
        _running.release()
        pool.close()


def compute_with_pytorch(
    product: Callable[[Tensor, Tensor], Tensor],
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str,
    slope: float,
    math: _core.Math,
    result: Tensor,
) -> None:
    """For an operator whose kernel is not ready. PyTorch's switches must not make it less exact than `math`."""
    if a.dtype is torch.float32 and math != TF32:
        a, b = a.double(), b.double()
    with torch.no_grad(), torch._C._DisableAutocast():
        linear = product(a, b) if bias is None else product(a, b) + bias
        result.copy_(linear if activation == "identity" else activate(linear, activation, slope))
