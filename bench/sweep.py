"""Times every candidate of the planner on a GPU, to see how far the cost model's choice is from the best.

python bench/sweep.py bench/workloads/gemm.csv --random 100 --csv sweep.csv
python bench/sweep.py bench/workloads/conv2d.csv --suite resnet50_wgrad --name '*3x3*' --best 6 --quick --csv sweep.csv
python bench/sweep.py --random 600 --no-peer --no-check --store bench/sweeps/h100/random.jsonl.gz
python bench/sweep.py bench/workloads/conv_kinds.csv --random 200 --conv-kinds --csv sweep.csv
"""

import argparse
import csv
import dataclasses
import statistics
import sys
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import estoc
from estoc._cli.benchmark.candidates import (
    DEFAULT_WITHIN,
    checked_timers,
    compile_ahead,
    predictions_for,
)
from estoc._cli.benchmark.harness import PreparedCase, median_times, with_cooldown
from estoc._cli.benchmark.torch_harness import TorchHarness
from estoc._cli.tuning import tuned_configs
from estoc._cli.workloads.cases import AnyCase
from estoc._cli.workloads.tables import in_suites, read_table
from estoc._progress import progress_bar
from random_cases import CONV_KINDS, KINDS, SERVING_KINDS, SPECIAL_KINDS, THIN_KINDS, WEIGHT_KINDS, random_cases
from sweep_file import header_of, sweep_writer

DEVICE = "cuda:0"
MOST_LOSS, MOST_MEAN_LOSS = 1.2, 1.04


def rounds_of(arguments: argparse.Namespace) -> int:
    return int(arguments.rounds or (2 if arguments.quick else 3))


def method_of(harness: TorchHarness, arguments: argparse.Namespace) -> str:
    return (
        f"{harness.title}. The median of {rounds_of(arguments)} replays of a CUDA graph whose inputs rotate out of L2, "
        f"{'without' if arguments.quick else 'with'} pauses to cool. "
        f"The results were {'not ' if arguments.no_check else ''}checked."
    )


def sweep(
    harness: TorchHarness, case: AnyCase, predictions: dict[estoc.Config, float], arguments: argparse.Namespace
) -> dict[estoc.Config, dict[str, Any]]:
    """The figures of each config that runs."""
    if arguments.no_check:
        sets = harness.operand_sets(case)
        prepared = PreparedCase(sets, lambda call: call(sets[0]) is not None, lambda call: harness.timer(call, sets))
    else:
        prepared = harness.prepare(case)
    checked = checked_timers(harness, prepared, case, predictions)
    peers = {} if arguments.no_peer else harness.peers(case, prepared.sets)
    timers = {repr(config): timer for config, (_, timer) in checked.items()} | peers
    if not arguments.quick:
        timers = {name: with_cooldown(timer) for name, timer in timers.items()}
    times = median_times(timers, rounds_of(arguments), pause_s=0 if arguments.quick else 0.02)
    peer_us = min((times[name] for name in peers), default=None)
    return {
        config: {
            "us": times[repr(config)],
            "predicted_us": predictions[config],
            "peer_us": peer_us,
            "correct": None if arguments.no_check else is_right,
        }
        for config, (is_right, _) in checked.items()
    }


def parse_config(text: str) -> estoc.Config:
    def value_of(word: str) -> Any:
        if not word[0].isdigit():
            return word
        numbers = [int(side) for side in word.split("x")]
        return numbers if len(numbers) > 1 else numbers[0] or None

    words = text.split(",")
    in_order = (word for word in words if "=" not in word)
    fields = dict(zip(("tile", "cluster", "schedule", "stages", "split_k"), in_order, strict=False))
    fields.update(word.partition("=")[::2] for word in words if "=" in word)
    return estoc.Config(**{name: value_of(word) for name, word in ({"split_k": "1"} | fields).items()})


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} must be at least 1")
    return int(text)


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--suite", action="append", help="only the tables' rows of this suite; may be repeated")
    parser.add_argument("--name", action="append", help="only rows whose name matches this glob; may be repeated")
    parser.add_argument("--random", type=int, default=0, help="how many random shapes to add")
    parser.add_argument(
        "--kind",
        action="append",
        choices=sorted({*KINDS, *CONV_KINDS, *SERVING_KINDS, *SPECIAL_KINDS, *THIN_KINDS, *WEIGHT_KINDS}),
        help="of random shape; may be repeated",
    )
    parser.add_argument("--conv-kinds", action="store_true", help=f"the kinds {', '.join(CONV_KINDS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--also",
        nargs="*",
        type=parse_config,
        default=[],
        help="more configs, as 128x256,2x1,pingpong[,STAGES[,SPLIT_K]][,warps=2x4][,FIELD=VALUE]",
    )
    parser.add_argument("--best", type=count, metavar="N", help="only the planner's N best candidates")
    parser.add_argument(
        "--within", type=float, default=DEFAULT_WITHIN, help="only configs predicted within this factor of the best"
    )
    parser.add_argument("--quick", action="store_true", help="no pauses, so the card may throttle")
    parser.add_argument("--rounds", type=count, help="default: 3, or 2 with --quick")
    parser.add_argument("--no-peer", action="store_true", help="spares the time that cuDNN takes to tune itself")
    parser.add_argument("--no-check", action="store_true", help="spares the time of the float64 reference")
    parser.add_argument("--csv", type=Path, help="write a row for each config, with its prediction and its peer")
    parser.add_argument("--store", type=Path, metavar="FILE.jsonl.gz", help="write the times for bench/fit.py")
    return parser


def chosen_cases(arguments: argparse.Namespace, device: str) -> list[AnyCase]:
    cases = in_suites([case for table in arguments.tables for case in read_table(table)], arguments.suite)
    cases = [case for case in cases if any(fnmatchcase(case.name, glob) for glob in arguments.name or ["*"])]
    cases = [
        *(case for case in cases if not case.unsupported(device)),
        *random_cases(arguments.random, arguments.seed, [*(arguments.kind or ()), *CONV_KINDS * arguments.conv_kinds]),
    ]
    if not cases:
        raise estoc.ArgumentError("there is nothing to run; give a table with rows that match, or --random")
    return cases


def main() -> None:
    parser = argument_parser()
    arguments = parser.parse_args()
    if not arguments.within >= 1:
        parser.error(f"--within is {arguments.within}, but must be at least 1")
    try:
        cases = chosen_cases(arguments, DEVICE)
    except estoc.ArgumentError as error:
        parser.error(str(error))

    harness = TorchHarness(DEVICE)
    plans = {
        case: predictions_for(case, harness.device, arguments.best, arguments.within, arguments.also) for case in cases
    }
    with progress_bar() as progress:
        compile_ahead(harness, plans, None, progress)
    columns = [
        *dict.fromkeys(column for case in cases for column in case.cells),
        *(field.name for field in dataclasses.fields(estoc.Config)),
        *("us", "predicted_us", "peer_us", "correct"),
    ]
    losses, ratios = [], []
    with ExitStack() as files:
        writer = store = None
        if arguments.csv:
            writer = csv.DictWriter(files.enter_context(arguments.csv.open("w", newline="", buffering=1)), columns)
            writer.writeheader()
        if arguments.store:
            header = header_of(harness.ordinal, method_of(harness, arguments))
            store = files.enter_context(sweep_writer(arguments.store, header))
        for case, predictions in plans.items():
            with harness.scope():
                figures = sweep(harness, case, predictions, arguments)
            if not figures:
                print(f"{case.label}: no config ran", file=sys.stderr)
                continue
            rows = [case.cells | dataclasses.asdict(config) | row for config, row in figures.items()]
            if writer:
                writer.writerows(rows)
            if store:
                store(case, {config: row["us"] for config, row in figures.items() if row["correct"] is not False})
            losses.append(rows[0]["us"] / min(row["us"] for row in rows))
            if losses[-1] > MOST_LOSS:
                print(f"{case.label} ({case.variant}): the choice takes {losses[-1]:.3f}x the best's time")
            if rows[0]["peer_us"] is not None:
                ratios.append(rows[0]["peer_us"] / rows[0]["us"])
    if not losses:
        sys.exit("nothing was timed")
    print(f"{harness.title}: {len(losses)} shapes")
    print(f"the choice takes {statistics.geometric_mean(losses):.3f}x the best's time, and at worst {max(losses):.3f}x")
    if ratios:
        print(f"it runs at {statistics.geometric_mean(ratios):.3f}x the peer, and at worst {min(ratios):.3f}x")
    if max(losses) > MOST_LOSS or statistics.geometric_mean(losses) > MOST_MEAN_LOSS:
        sys.exit(f"the cost model should stay within {MOST_MEAN_LOSS}x on the whole, and {MOST_LOSS}x at worst")


if __name__ == "__main__":
    with tuned_configs(False):
        main()
