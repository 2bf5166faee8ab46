"""`estoc tune`: times the planner's candidates, and stores those that beat its choice."""

import argparse
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from estoc import _core
from estoc._cli.bench import harness_for
from estoc._cli.benchmark.candidates import (
    DEFAULT_WITHIN,
    checked_timers,
    compile_ahead,
    predictions_for,
)
from estoc._cli.benchmark.harness import GpuHarness, Harness, Timer, median_times, with_cooldown
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.tuning import store_tuned_config, tuned_configs
from estoc._cli.workloads import selection
from estoc._cli.workloads.cases import AnyCase, kernel_cases
from estoc._config import Config, positive_integer
from estoc._errors import ArgumentError
from estoc._progress import progress_bar

_FINALISTS = 3
_LEAST_GAIN = 1.02  # less than this is within the noise


class Outcome(NamedTuple):
    tuned: Config | None  # None if the default stays
    us: float
    default_us: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selection.add_arguments(parser)
    parser.add_argument("--device", help="default: ESTOC_DEVICE, else the GPU")
    parser.add_argument("--best", type=int, metavar="N", help="time only the planner's N best candidates")
    parser.add_argument(
        "--within",
        type=float,
        default=DEFAULT_WITHIN,
        metavar="FACTOR",
        help="time only those predicted within this factor of the best; default: %(default)s",
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="compilers at a time; default: one for each CPU")


def fastest(timers: Mapping[Config, Timer], default: Config) -> Outcome:
    """The least of many noisy times is biased low, so the best few are timed again beside the default, for longer."""
    timers = {config: with_cooldown(timer) for config, timer in timers.items()}
    times = median_times(timers, rounds=3, pause_s=0.02)
    finalists = [config for config in sorted(times, key=times.__getitem__) if times[config] < times[default]]
    if finalists:
        times = median_times({config: timers[config] for config in (default, *finalists[:_FINALISTS])})
    best = min(times, key=times.__getitem__)
    if times[default] < _LEAST_GAIN * times[best]:
        return Outcome(None, times[default], times[default])
    return Outcome(best, times[best], times[default])


def _tune(harness: Harness, case: AnyCase, configs: Sequence[Config]) -> tuple[str, bool]:
    """A line for the report, and whether every result was right."""
    with harness.scope():
        checked = checked_timers(harness, harness.prepare(case), case, configs)
        timers = {config: timer for config, (is_right, timer) in checked.items() if is_right}
        if configs[0] not in timers:
            return "the default plan failed, so nothing is stored", False
        tuned, us, default_us = fastest(timers, configs[0])
    measured = f"{us:.1f} us, against {default_us:.1f} us by default"
    store_tuned_config(harness.device, problem_of(case), tuned, measured)
    summary = f"the default stays, {us:.1f} us" if tuned is None else f"stored {tuned}, {measured}"
    return summary, len(timers) == len(checked)


def run(arguments: argparse.Namespace) -> int:
    for name in ("best", "jobs"):
        if (value := getattr(arguments, name)) is not None:
            positive_integer(f"--{name}", value)
    if not arguments.within >= 1:
        raise ArgumentError(f"--within is {arguments.within}, but must be at least 1")
    device = selection.chosen_device(arguments)
    if device == "cpu":
        raise ArgumentError("the device is cpu, which has no kernels to choose among; tune on the GPU that will serve")
    cases, skipped = selection.chosen_cases(arguments, device)
    _core.check_tuning_file()

    harness, all_right = harness_for(device), True
    print(f"{harness.title}.", *skipped, sep="\n")
    with progress_bar() as progress, tuned_configs(False):
        plans = {
            case: list(predictions_for(case, device, arguments.best, arguments.within)) for case in kernel_cases(cases)
        }
        if isinstance(harness, GpuHarness):
            compile_ahead(harness, plans, arguments.jobs, progress)
        for done, case in enumerate(progress.track(plans, description="checking and timing"), 1):
            summary, is_right = _tune(harness, case, plans[case])
            all_right &= is_right
            print(f"[{done}/{len(plans)}] {case.label}, of {len(plans[case])} candidates: {summary}", flush=True)
    print(f"Tuned configs in {_core.tuning_path()}: {_core.tuning_summary().configs}.")
    return 0 if all_right else 1
