"""The arguments that choose a command's cases: workload tables and their suites, or one shape."""

import argparse
from collections import Counter
from pathlib import Path

from estoc._bench.cases import EPILOGUES, LAYOUTS, RESULTS, AnyCase, Case, default_result, layer_cases
from estoc._bench.tables import in_suites, read_table
from estoc._config import positive_integer
from estoc._errors import ArgumentError

_SHAPE_FLAGS = ("m", "n", "k", "batch", "layout", "input", "output", "epilogue", "groups")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables",
        nargs="*",
        type=Path,
        metavar="TABLE",
        help="workload tables of products or convolutions; default: a model's layers",
    )
    parser.add_argument("--suite", action="append", help="only the tables' rows of this suite; may be repeated")
    shape = parser.add_argument_group("one shape, in place of tables")
    for name in ("m", "n", "k", "batch", "groups"):
        shape.add_argument(f"--{name}", type=int)
    shape.add_argument("--layout", choices=LAYOUTS, help="how A, then B, is stored: by rows or columns; default: rc")
    shape.add_argument("--input", "--dtype", choices=RESULTS, help="tf32 and tf32x3 are f32 arrays; default: bf16")
    outputs = dict.fromkeys(output for results in RESULTS.values() for output in results)
    shape.add_argument(
        "--output", choices=outputs, help="default: as the input's arrays, bf16 for FP8, s32 for integers"
    )
    shape.add_argument("--epilogue", choices=EPILOGUES, help="default: none")


def _cases(arguments: argparse.Namespace, device: str) -> list[AnyCase]:
    given = {name: value for name in _SHAPE_FLAGS if (value := getattr(arguments, name)) is not None}
    if given:
        if arguments.tables or arguments.suite or not given.keys() >= set("mnk"):
            raise ArgumentError("give --m, --n and --k for one shape, or workload tables, but not both")
        for name in given.keys() & {"m", "n", "k", "batch", "groups"}:
            positive_integer(f"--{name}", given[name])
        return [Case(**{"output": default_result(given.get("input", "bf16")), **given})]
    cases = [case for table in arguments.tables for case in read_table(table)]
    return in_suites(cases if arguments.tables else layer_cases(device), arguments.suite)


def chosen_cases(
    arguments: argparse.Namespace, device: str, batch_invariant: bool = False
) -> tuple[list[AnyCase], list[str]]:
    """Those that can run, and a line for each kind of the others."""
    cases = _cases(arguments, device)
    skipped = Counter(reason for case in cases if (reason := case.unsupported(device, batch_invariant)))
    runnable = [case for case in cases if not case.unsupported(device, batch_invariant)]
    if not runnable:
        raise ArgumentError(f"there is nothing to run: {'; '.join(skipped) or 'the tables have no rows'}")
    return runnable, [f"Skipped {count}: {reason}." for reason, count in skipped.items()]
