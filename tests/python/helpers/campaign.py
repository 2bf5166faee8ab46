"""Seeded random calls against float64, between guard bytes.

python tests/python/helpers/campaign.py --count 2000
python tests/python/helpers/campaign.py --count 20000 --device cuda
"""

import argparse
import collections
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "cutlass_helpers"))

import numpy as np

import estoc
from campaign_calls import config_of, explain, random_call
from guarded import guarded_result
from real_values import assert_within
from several_results import assert_result
from support import F64, Embedded, assert_exact

WITHOUT_GPU = ["cpu", "emulator:sm90", "emulator:sm80", "cpu", "emulator:sm90", "emulator:gfx942"]


def check(call, device, config):
    result = guarded_result(device, call.function, **call.arguments, config=config)
    if isinstance(call.expected, dict):
        assert_exact(result.pop("x"), call.expected["x"])
        for name, each in result.items():
            assert_result(each, call.expected[name], name)
    elif call.error is not None:
        assert_within(result, call.expected, call.error)
    elif call.is_exact:
        assert_exact(result, call.expected)
    else:  # allow for rounding inside the activation
        tolerance = 1e-13 if result.dtype == F64 else 1e-5
        assert_within(result, call.expected, tolerance * (1 + abs(np.nan_to_num(call.expected))))


def describe(value):
    if isinstance(value, dict):
        return ", ".join(f"{name}={describe(each)}" for name, each in value.items())
    if not isinstance(value, Embedded):
        return getattr(value, "__name__", None) or repr(value)
    view = value.view
    strides = tuple(stride // view.itemsize for stride in view.strides)
    kind = getattr(value, "quantization", view.dtype)
    return f"<{kind} {view.shape}, strides {strides}, at byte {view.ctypes.data % 64}>"


def run_family(seed, device, family, indices):
    """Returns the count of calls for each schedule, and a report of each failure."""
    largest = 600 if device == "cuda" else 200 if device == "cpu" else 110
    # The CPU ignores a config, but must accept any GPU's.
    wanted = config_of(seed, family, largest, "emulator:sm90" if device == "cpu" else device)
    schedules, failures = collections.Counter(), []
    for index in indices:
        call, config = random_call(seed, family, index, largest), wanted
        try:
            with estoc.emulator.options(multiprocessors=4, seed=index, schedules=1):
                try:
                    plan = explain(call, device, config)
                except estoc.ArgumentError:  # the config does not suit this shape
                    config, plan = None, explain(call, device, None)
                check(call, device, config)
            schedules[f"{device} {plan.config.schedule}" if plan.config else device] += 1
        except (AssertionError, estoc.Error):
            failures.append(
                f"estoc.{call.function.__name__}({describe(call.arguments | {'config': config})})\n"
                f"{traceback.format_exc(limit=0)}"
                f"Repeat it with: python {__file__} --device {device} --seed {seed} --only {family}:{index}\n"
            )
    return schedules, failures


def families(count, size, devices):
    """Yields each family's device, its number and the indices of its calls."""
    for family, first in enumerate(range(0, count, size)):
        yield devices[family % len(devices)], family, range(min(size, count - first))


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def family_and_index(text):
    family, index = map(int, text.split(":"))
    return family, range(index, index + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=positive, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--device",
        action="append",
        choices=["cuda", *dict.fromkeys(WITHOUT_GPU)],
        help="default: the CPU and the emulators",
    )
    parser.add_argument("--family-size", type=positive, default=10, help="calls that share their kernels")
    parser.add_argument("--jobs", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--only", type=family_and_index, metavar="FAMILY:INDEX")
    arguments = parser.parse_args()
    devices = arguments.device or WITHOUT_GPU
    work = (
        [(devices[0], *arguments.only)] if arguments.only else families(arguments.count, arguments.family_size, devices)
    )

    passed, failed = collections.Counter(), 0
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for schedules, failures in pool.map(partial(run_family, arguments.seed), *zip(*work, strict=True)):
            if (passed.total() + schedules.total()) // 1000 > passed.total() // 1000:
                print(f"{passed.total() + schedules.total()} so far", file=sys.stderr)
            passed += schedules
            failed += len(failures)
            print(*failures, sep="\n", end="\n" * bool(failures), flush=True)
    print(
        f"{passed.total()} passed, {failed} failed:", ", ".join(f"{n} on {kind}" for kind, n in sorted(passed.items()))
    )
    return int(failed != 0)


if __name__ == "__main__":
    sys.exit(main())
