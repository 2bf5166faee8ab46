import argparse
import importlib.util
import os
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from estoc import _core
from estoc._bench import report
from estoc._bench.cases import EPILOGUES, LAYOUTS, RESULTS, AnyCase, Case, default_result, layer_cases
from estoc._bench.rig import Measurement, Rig
from estoc._bench.tables import in_suites, read_table
from estoc._config import positive_integer
from estoc._devices import best_device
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
    parser.add_argument("--device", help="default: ESTOC_DEVICE, else the GPU if there is one, else cpu")
    parser.add_argument(
        "--plain-between", action="store_true", help="put a small plain kernel between calls, on both sides"
    )
    parser.add_argument(
        "--torch-compile",
        action="store_true",
        help="also give swiglu a peer from torch.compile, which is slow to start",
    )
    parser.add_argument(
        "--batch-invariant", action="store_true", help="call estoc, but not the peer, with that keyword"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the rows to this file")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the ratios, as .png, .svg or .pdf")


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


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Before the run, so that its results are not lost at the end."""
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


def _rig(device: str, plain_between: bool, torch_compile: bool) -> Rig:
    on_gpu = device.startswith("cuda")
    if on_gpu and _has_torch_for_cuda():
        from estoc._bench.torch_rig import TorchRig

        return TorchRig(device, plain_between, torch_compile)
    if plain_between or torch_compile:
        raise ArgumentError(f"--{'plain-between' if plain_between else 'torch-compile'} needs a GPU and PyTorch")
    from estoc._bench.driver_rig import DriverRig
    from estoc._bench.host_rig import HostRig

    return DriverRig(device) if on_gpu else HostRig(device)


def run(arguments: argparse.Namespace) -> int:
    device = _core.resolve_device(arguments.device) if arguments.device else best_device()
    cases = _cases(arguments, device)
    _check_outputs(arguments)
    skipped = Counter(reason for case in cases if (reason := case.unsupported(device, arguments.batch_invariant)))
    runnable = [case for case in cases if not case.unsupported(device, arguments.batch_invariant)]
    if not runnable:
        raise ArgumentError(f"there is nothing to run: {'; '.join(skipped) or 'the tables have no rows'}")

    rig = _rig(device, arguments.plain_between, arguments.torch_compile)
    if arguments.batch_invariant:
        rig.batch_invariant = True
        rig.title += ", estoc with batch_invariant=True"
    rig.prepare(runnable)
    rows: list[Measurement] = []
    try:
        with Progress(console=Console(stderr=True), transient=True) as progress:
            for case in progress.track(runnable, description="checking and timing"):
                rows.append(rig.measure(case))
    finally:  # what was measured before an error or Ctrl-C is still shown and saved
        if rows:
            _show_and_save(rows, skipped, rig, arguments)
    return 0 if all(row.correct for row in rows) else 1


def _show_and_save(rows: list[Measurement], skipped: Counter[str], rig: Rig, arguments: argparse.Namespace) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 130
    console.print(report.table_of(rows))
    for line in (*(f"Skipped {count}: {reason}." for reason, count in skipped.items()), *report.summary_of(rows, rig)):
        console.print(line)
    if arguments.csv:
        report.write_csv(arguments.csv, rows, rig)
    if arguments.plot:
        report.write_plot(arguments.plot, rows, rig)
