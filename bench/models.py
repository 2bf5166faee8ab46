"""Checks and times whole models on estoc, by each way to move them there, beside plain PyTorch.

docs/models.md has the method. It needs torchvision, timm and transformers.
The exit status is 1 if a row fails or does not agree.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROW_SCRIPT = Path(__file__).with_name("models_row.py")
TOLERANCE = 1.2  # times PyTorch's error, in the output and in all gradients together
ROUNDING = 2e-6  # an error this small is float32's own, and differs with the order of a sum
WAYS = ("enable", "convert", "backend")  # the last is for compiled rows


def name_of(row: dict[str, str]) -> str:
    return " ".join(value for column, value in row.items() if column != "suite")


def agrees(result: dict[str, Any]) -> bool:
    return all(
        result[f"{way}_{kind}_error"] <= max(TOLERANCE * result[f"plain_{kind}_error"], ROUNDING)
        for way in WAYS
        if way in result
        for kind in ("output", "gradient")
    )


def line_of(result: dict[str, Any]) -> str:
    speeds = (f"{result[way]:6.3f}x" if way in result else " " * 7 for way in WAYS)
    errors = (
        f"{max(result.get(f'{way}_{kind}_error', 0) for way in WAYS):.1e} ({result[f'plain_{kind}_error']:.1e})"
        for kind in ("output", "gradient")
    )
    figures = f"{result['plain_ms']:8.2f} {' '.join(speeds)} {result['share']:6.1%}  {'  '.join(errors)}"
    return figures if agrees(result) else f"{figures}  WRONG"


def run(rows: list[dict[str, str]], rounds: int, ways: Sequence[str]) -> list[dict[str, Any]]:
    """Each row has a process. They warm up together, and are timed one at a time."""
    environment = {"TORCHINDUCTOR_COMPILE_THREADS": "4"} | os.environ
    with ExitStack() as stack:
        processes = []
        for row in rows:
            command = [sys.executable, str(ROW_SCRIPT), json.dumps(row), str(rounds), *ways]
            started = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
            processes.append(stack.enter_context(started))
        gpu = max(process.stdout.readline().strip() for process in processes if process.stdout)
        width = max(len(name_of(row)) for row in rows)
        print(f"{gpu}, PyTorch {version('torch')}")
        print(
            f"{'':{width}} plain ms  enable convert backend  FLOPs  worst errors of output, gradients (PyTorch's)",
            flush=True,
        )
        results = []
        for row, process in zip(rows, processes, strict=True):
            if answer := process.communicate("\n")[0]:
                results.append(row | json.loads(answer) | {"card": gpu})
            print(f"{name_of(row):{width}} {line_of(results[-1]) if answer else 'FAILED'}", flush=True)
        return results


def summarize(results: list[dict[str, Any]]) -> None:
    for suite in dict.fromkeys(result["suite"] for result in results):
        for way in WAYS:
            if speeds := [result[way] for result in results if result["suite"] == suite and way in result]:
                print(f"{suite}, {way}: {statistics.geometric_mean(speeds):.3f}x (worst {min(speeds):.3f}x)")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=Path(__file__).parent / "workloads/models.csv")
    parser.add_argument("--only", action="append", metavar="TEXT", help="rows whose line holds it; may be repeated")
    parser.add_argument("--way", action="append", choices=WAYS, help="only that one; may be repeated")
    parser.add_argument("--rounds", type=int, default=9, help="default: %(default)s")
    parser.add_argument("--csv", type=Path, help="also write the figures there")
    arguments = parser.parse_args()
    rows = list(csv.DictReader(arguments.table.read_text().splitlines()))
    rows = [row for row in rows if any(text in name_of(row) for text in arguments.only or [""])]
    if not rows or arguments.rounds < 1:
        parser.error("--rounds must be at least 1" if rows else "no row is selected")
    results = run(rows, arguments.rounds, arguments.way or WAYS)
    summarize(results)
    if arguments.csv and results:
        with arguments.csv.open("w", newline="") as file:
            writer = csv.DictWriter(file, max(results, key=len), lineterminator="\n")
            writer.writeheader()
            writer.writerows(
                {key: f"{value:.4g}" if isinstance(value, float) else value for key, value in result.items()}
                for result in results
            )
    return 0 if len(results) == len(rows) and all(map(agrees, results)) else 1


if __name__ == "__main__":
    sys.exit(main())
