"""`estoc bench`: checks cases, and times them beside a peer."""

import argparse
import importlib.util
import os
from pathlib import Path

from rich.console import Console

from estoc import _core
from estoc._cli.benchmark import report
from estoc._cli.benchmark.candidates import compile_ahead
from estoc._cli.benchmark.harness import GpuHarness, Harness, Measurement
from estoc._cli.tuning import tuned_configs
from estoc._cli.workloads import problem_flags, selection
from estoc._cli.workloads.cases import kernel_cases
from estoc._cli.workloads.spellings import note
from estoc._errors import ArgumentError
from estoc._progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    selection.add_arguments(parser)
    parser.add_argument("--device", help="default: ESTOC_DEVICE, else the GPU if there is one, else cpu")
    parser.add_argument(
        "--plain-between", action="store_true", help="put a small plain kernel between calls, on both sides"
    )
    parser.add_argument(
        "--torch-compile",
        action="store_true",
        help="also give swiglu and experts a peer from torch.compile, which is slow to start",
    )
    parser.add_argument(
        "--pytorch-only", action="store_true", help="compare with what PyTorch runs, not tuned cuBLASLt or DeepGEMM"
    )
    parser.add_argument(
        "--batch-invariant", action="store_true", help="call estoc, but not the peer, with that keyword"
    )
    parser.add_argument(
        "--tuned", action="store_true", help="use the configs from `estoc tune`, which are otherwise ignored"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the rows to this file")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the ratios, as .png, .svg or .pdf")


def _take_profiler_output(arguments: argparse.Namespace) -> None:
    """cutlass_profiler's --output names a file, whereas estoc's names a type. This takes the former as --csv."""
    if not arguments.output or arguments.csv:
        return
    if arguments.output.lower().endswith(".csv"):
        arguments.csv, arguments.output = Path(arguments.output), None
    elif problem_flags.is_profiler_command(arguments) and not problem_flags.names_types(arguments.output):
        arguments.csv, arguments.output = Path(f"{arguments.output}.csv"), None
        note(f"--output names no type, so the results go to {arguments.csv}")


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Called before the run, so that its results are not lost at the end."""
    for path in filter(None, (arguments.csv, arguments.plot)):
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise ArgumentError(f"cannot write {path}; name a file in a folder that exists and is writable")
        if any(path.resolve() == table.resolve() for table in arguments.tables):
            raise ArgumentError(f"{path} is also a workload table; write to another file")
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ArgumentError(f"--plot is {arguments.plot}, but must end in .png, .svg or .pdf")
    if arguments.plot and importlib.util.find_spec("matplotlib") is None:
        raise ArgumentError("--plot needs matplotlib; install it with `pip install 'estoc[plot]'`")


def _has_torch_for_cuda() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return bool(torch.cuda.is_available())


def harness_for(
    device: str, plain_between: bool = False, torch_compile: bool = False, pytorch_only: bool = False
) -> Harness:
    on_gpu = device.startswith("cuda")
    if on_gpu and _has_torch_for_cuda():
        from estoc._cli.benchmark.torch_harness import TorchHarness

        return TorchHarness(device, plain_between, torch_compile, pytorch_only)
    if plain_between or torch_compile:
        raise ArgumentError(f"--{'plain-between' if plain_between else 'torch-compile'} needs a GPU and PyTorch")
    from estoc._cli.benchmark.driver_harness import DriverHarness
    from estoc._cli.benchmark.host_harness import HostHarness

    return DriverHarness(device) if on_gpu else HostHarness(device)


def run(arguments: argparse.Namespace) -> int:
    device = selection.chosen_device(arguments)
    _take_profiler_output(arguments)
    cases, skipped = selection.chosen_cases(arguments, device, arguments.batch_invariant)
    _check_outputs(arguments)

    harness = harness_for(device, arguments.plain_between, arguments.torch_compile, arguments.pytorch_only)
    if arguments.batch_invariant:
        harness.batch_invariant = True
        harness.title += ", estoc with batch_invariant=True"
    if arguments.tuned:
        harness.title += f", estoc with {_core.tuning_summary().configs} tuned configs"
    rows: list[Measurement] = []
    try:
        with progress_bar() as progress, tuned_configs(arguments.tuned):
            if isinstance(harness, GpuHarness):
                compile_ahead(harness, dict.fromkeys(kernel_cases(cases), (None,)), None, progress)
            for case in progress.track(cases, description="checking and timing"):
                rows.append(harness.measure(case))
    finally:  # what was measured before an error or Ctrl-C is still shown and saved
        if rows:
            unfinished = [f"Stopped after {len(rows)} of {len(cases)} cases."] if len(rows) < len(cases) else []
            _save_and_show(rows, [*skipped, *unfinished], harness, arguments)
    return 0 if all(row.correct for row in rows) else 1


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means a wrong result


def _show(rows: list[Measurement], remarks: list[str], harness: Harness) -> None:
    console = _Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    console.print(report.table_of(rows))
    for line in (*remarks, *report.summary_of(rows, harness)):
        console.print(line)


def _save_and_show(
    rows: list[Measurement], remarks: list[str], harness: Harness, arguments: argparse.Namespace
) -> None:
    """The files come first, since Ctrl-C also ends the reader of a pipe, and may be pressed again."""
    try:
        if arguments.csv:
            report.write_csv(arguments.csv, rows, harness)
        if arguments.plot:
            report.write_plot(arguments.plot, rows, harness)
    finally:
        _show(rows, remarks, harness)
