"""The planner's candidates for a case, checked and ready to race."""

import sys
import time
from collections.abc import Iterable, Mapping

from rich.progress import Progress

from estoc._bench.calls import explain
from estoc._bench.cases import AnyCase
from estoc._bench.imagined import imagined_operands, problem_of
from estoc._bench.rig import GpuRig, Rig, Timer, Workbench
from estoc._cache_filling import compile_all, kernels_for
from estoc._cards import local_card
from estoc._config import Config
from estoc._errors import ArgumentError, Error

HOPELESS = 1.6  # times the best prediction


def predictions_for(
    case: AnyCase, device: str, best: int | None, within: float, also: Iterable[Config] = ()
) -> dict[Config, float]:
    """The configs to time, the cost model's choice first, with their predicted microseconds."""
    operands = imagined_operands(case)
    predictions = dict(explain(case, operands, device=device).candidates[:best])
    limit = within * min(predictions.values(), default=0)
    for config in also:
        try:
            predictions.update(explain(case, operands, device=device, config=config).candidates[:1])
        except ArgumentError:  # not in this layout
            continue
    return {config: us for config, us in predictions.items() if us <= limit}


def compile_ahead(
    rig: GpuRig, plans: Mapping[AnyCase, Iterable[Config | None]], jobs: int | None, progress: Progress
) -> None:
    """A kernel that fails here is reported in its turn."""
    problems = (problem_of(case, config, rig.batch_invariant) for case, configs in plans.items() for config in configs)
    try:
        missing = [kernel for kernel in kernels_for(problems, [local_card(rig.ordinal)]) if not kernel.is_cached]
    except ArgumentError:  # a case is refused, or there is no cache to fill
        return
    if missing:
        print(f"Kernels to compile first: {len(missing)}.", flush=True)
    for _ in progress.track(compile_all(missing, jobs), len(missing), description="compiling"):
        pass


def checked_timers(
    rig: Rig, workbench: Workbench, case: AnyCase, configs: Iterable[Config]
) -> dict[Config, tuple[bool, Timer]]:
    """For each config that runs: whether its result is right, and its timer."""
    checked = {}
    for config in configs:
        call = rig.product(case, config=config)
        try:
            is_right = workbench.is_right(call)
        except Error as error:
            print(f"{case.label}: dropped {config}: {error}", file=sys.stderr)
            continue
        if not is_right:
            print(f"{case.label}: WRONG with {config}", file=sys.stderr)
        checked[config] = is_right, workbench.timer(call)
    return checked


def rested(timer: Timer) -> Timer:
    """With many contenders the card would throttle, and the order would decide."""

    def timed() -> float:
        start = time.perf_counter()
        microseconds = timer()
        time.sleep(time.perf_counter() - start)
        return microseconds

    return timed
