"""Finds the kernels that problems need, and compiles them into the cache in parallel."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import as_completed

from estoc import _core
from estoc._cli.gpu_models import TargetGpu
from estoc._compiler_pool import CompilerPool, Kernel, cpu_count
from estoc._errors import CompileError


def kernels_for(problems: Iterable[_core.ConfiguredProblem], gpus: Sequence[TargetGpu]) -> list[Kernel]:
    """The kernels that these problems launch on these GPUs, each once."""
    gathered = {
        capability: _core.AotKernels(
            [hardware for gpu in gpus if gpu.capability == capability for hardware in gpu.descriptions]
        )
        for capability in dict.fromkeys(gpu.capability for gpu in gpus)
    }
    for problem in problems:
        for kernels in gathered.values():
            kernels.add(problem)
    found = (Kernel(*source, capability) for capability, kernels in gathered.items() for source in kernels.sources())
    return list(dict.fromkeys(found))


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
