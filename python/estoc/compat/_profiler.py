"""`cutlass.utils.profiler`."""

import time
from functools import partial
from typing import Any

from estoc._config import positive_integer

__all__ = ["CUDAEventProfiler"]


class CUDAEventProfiler:
    """Calling it gives the milliseconds of one `op.run(*args, **kwargs)`.

    The runs are queued back to back and timed by the host's clock, so that it serves every device.
    """

    def __init__(self, op: Any, warmup_iterations: int = 500, iterations: int = 500, *args: Any, **kwargs: Any) -> None:
        self._warmup = positive_integer("warmup_iterations", warmup_iterations, 0)
        self._iterations = positive_integer("iterations", iterations)
        self._run = partial(op.run, *args, **kwargs | {"sync": False})

    def __call__(self) -> float:
        self._repeat(max(self._warmup, 1))  # the first run compiles
        start = time.perf_counter()
        self._repeat(self._iterations)
        return (time.perf_counter() - start) * 1000 / self._iterations

    def _repeat(self, count: int) -> None:
        for _ in range(count):
            arguments = self._run()
        arguments.sync()
