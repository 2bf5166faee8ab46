"""The planner's candidates for a case, checked and ready to be timed."""

import sys
from collections.abc import Iterable, Mapping

from rich.progress import Progress

from estoc._cli.benchmark.calls import explain
from estoc._cli.benchmark.harness import GpuHarness, Harness, PreparedCase, Timer
from estoc._cli.benchmark.meta_arrays import meta_operands, problem_of
from estoc._cli.gpu_models import local_gpu
from estoc._cli.needed_kernels import kernels_for
from estoc._cli.workloads.cases import AnyCase
from estoc._compiler_pool import compile_all
from estoc._config import Config
from estoc._errors import ArgumentError, Error

DEFAULT_WITHIN = 1.6  # a candidate predicted slower than the best by more than this factor is not timed


def predictions_for(
    case: AnyCase, device: str, best: int | None, within: float, also: Iterable[Config] = ()
) -> dict[Config, float]:
    """The configs to time, the cost model's choice first, with their predicted microseconds."""
    operands = meta_operands(case)
    predictions = dict(explain(case, operands, device=device).candidates[:best])
    limit = within * min(predictions.values(), default=0)
    for config in also:
        try:
            predictions.update(explain(case, operands, device=device, config=config).candidates[:1])
        except ArgumentError:  # the config does not suit this case
            continue
    return {config: us for config, us in predictions.items() if us <= limit}


def compile_ahead(
    harness: GpuHarness, plans: Mapping[AnyCase, Iterable[Config | None]], jobs: int | None, progress: Progress
) -> None:
    """Compiles in parallel. A kernel that fails here is reported later, when its case runs."""
    problems = (
        problem_of(case, config, harness.batch_invariant) for case, configs in plans.items() for config in configs
    )
    try:
        missing = [kernel for kernel in kernels_for(problems, [local_gpu(harness.ordinal)]) if not kernel.is_cached]
    except ArgumentError:  # a case is refused, or there is no cache to fill
        return
    if missing:
        print(f"Kernels to compile first: {len(missing)}.", flush=True)
    for _ in progress.track(compile_all(missing, jobs), len(missing), description="compiling"):
        pass


def checked_timers(
    harness: Harness, prepared: PreparedCase, case: AnyCase, configs: Iterable[Config]
) -> dict[Config, tuple[bool, Timer]]:
    """For each config that runs: whether its result is right, and its timer."""
    checked = {}
    for config in configs:
        call = harness.product(case, config=config)
        try:
            is_right = prepared.is_right(call)
        except Error as error:
            print(f"{case.label}: dropped {config}: {error}", file=sys.stderr)
            continue
        if not is_right:
            print(f"{case.label}: WRONG with {config}", file=sys.stderr)
        checked[config] = is_right, prepared.timer(call)
    return checked
