"""The arguments that choose a command's cases: workload tables and their suites, or problems given by flags."""

import argparse
from collections import Counter
from pathlib import Path

from estoc import _core
from estoc._cli.workloads import problem_flags, profiler_flags
from estoc._cli.workloads.cases import AnyCase, layer_cases
from estoc._cli.workloads.tables import in_suites, read_table
from estoc._devices import best_device
from estoc._errors import ArgumentError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables",
        nargs="*",
        type=Path,
        metavar="TABLE",
        help="workload tables of products or convolutions; default: a model's layers",
    )
    parser.add_argument("--suite", action="append", help="only the tables' rows of this suite; may be repeated")
    parser.add_argument("--testlist-file", type=Path, help=argparse.SUPPRESS)
    problem_flags.add_arguments(parser)
    profiler_flags.add_arguments(parser)


def chosen_device(arguments: argparse.Namespace) -> str:
    """A bare number is a GPU's ordinal, as in cutlass_profiler."""
    if not arguments.device:
        return best_device()
    return _core.resolve_device(f"cuda:{arguments.device}" if arguments.device.isdigit() else arguments.device)


def _cases(arguments: argparse.Namespace, device: str) -> tuple[list[AnyCase], list[str]]:
    profiler_flags.check(arguments)
    if arguments.testlist_file:  # a table, whose columns say the operation
        arguments.tables, arguments.operation = [*arguments.tables, arguments.testlist_file], None
    if flags := problem_flags.given_flags(arguments):
        if arguments.tables or arguments.suite:
            raise ArgumentError(f"give problems by flags such as --{next(iter(flags))}, or by tables, but not both")
        return problem_flags.cases_of(flags, problem_flags.is_profiler_command(arguments))
    cases = [case for table in arguments.tables for case in read_table(table)]
    return in_suites(cases if arguments.tables else layer_cases(device), arguments.suite), []


def chosen_cases(
    arguments: argparse.Namespace, device: str, batch_invariant: bool = False
) -> tuple[list[AnyCase], list[str]]:
    """The cases that can run, and a message for each reason to skip others."""
    cases, reasons = _cases(arguments, device)
    skipped = Counter(reasons + [reason for case in cases if (reason := case.unsupported(device, batch_invariant))])
    runnable = [case for case in cases if not case.unsupported(device, batch_invariant)]
    if not runnable:
        raise ArgumentError(f"there is nothing to run: {'; '.join(skipped) or 'the tables have no rows'}")
    return runnable, [f"Skipped {count}: {reason}." for reason, count in skipped.items()]
