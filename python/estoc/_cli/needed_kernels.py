"""Finds the kernels that problems need."""

from collections.abc import Iterable, Sequence

from estoc import _core
from estoc._cli.gpu_models import TargetGpu
from estoc._compiler_pool import Kernel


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
