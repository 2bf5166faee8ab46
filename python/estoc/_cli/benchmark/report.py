"""Measurements as a table, a CSV file and a plot."""

import itertools
import statistics
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from estoc._cli.benchmark.harness import Harness, Measurement
from estoc._cli.workloads.cases import Case, ConvCase
from estoc._cli.workloads.sheets import guarded, write_sheet
from estoc._cli.workloads.tables import FIGURES, RESULT_COLUMNS


def _figures(row: Measurement) -> dict[str, float | None]:
    if not row.correct:
        return dict.fromkeys(FIGURES)
    return {
        "us": row.us,
        "tflops": row.case.operations / row.us / 1e6,
        "gbs": row.case.bytes / row.us / 1e3,
        "of_roofline": None if row.floor_us is None else row.floor_us / row.us,
        "peer_us": row.peer_us,
        "ratio": row.ratio,
    }


def _label(row: Measurement) -> str:
    return row.case.label


def _peers(rows: Sequence[Measurement], harness: Harness) -> str:
    return " or ".join(dict.fromkeys(peer for row in rows if (peer := harness.peer_of(row.case))))


def table_of(rows: Sequence[Measurement]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    only_products = all(isinstance(row.case, Case) for row in rows)
    for heading in ("case", "M x N x K" if only_products else "shape", "type"):
        table.add_column(heading, overflow="fold")
    for heading in ("µs", "TFLOP/s", "GB/s", "roofline", "peer µs", "ratio"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("peer", overflow="fold")
    for row in rows:
        case, figures = row.case, _figures(row)
        formats = (".1f", ".1f" if (figures["tflops"] or 0) >= 10 else ".3f", ".0f", ".0%", ".1f", ".2f")
        cells = [
            "-" if value is None else format(value, form) for value, form in zip(figures.values(), formats, strict=True)
        ]
        table.add_row(
            Text(case.name), case.shape, case.variant, *([*cells, Text(row.peer_form)] if row.correct else ["WRONG"])
        )
    return table


def _suites(rows: Sequence[Measurement]) -> dict[str, list[Measurement]]:
    """Each suite's rows, and then those of the suites that were split into passes."""
    suites: dict[str, list[Measurement]] = {}
    together: dict[str, list[Measurement]] = {}
    for row in rows:
        suites.setdefault(row.case.suite or "all", []).append(row)
        if isinstance(row.case, ConvCase):
            whole = "all" if row.case.suite == row.case.pass_ else row.case.suites[0]
            together.setdefault(f"{whole}, passes together", []).append(row)
    return suites | {name: same for name, same in together.items() if len({row.case.suite for row in same}) > 1}


def summary_of(rows: Sequence[Measurement], harness: Harness) -> list[str]:
    lines = []
    for suite, its_rows in _suites(rows).items():
        ratios = [(row.ratio, _label(row)) for row in its_rows if row.ratio is not None]
        if len(ratios) > 1:
            mean, (worst, name) = statistics.geometric_mean(ratio for ratio, _ in ratios), min(ratios)
            lines.append(f"{suite}: {mean:.3f}x the peer over {len(ratios)} cases; the worst is {name} at {worst:.3f}x")
    missing = "PyTorch for CUDA" if harness.device.startswith("cuda") else "PyTorch"
    peer = f"The peer is {peers}" if (peers := _peers(rows, harness)) else f"There is no peer without {missing}"
    return [*lines, f"{harness.title}.", f"{peer}. The roofline comes from {harness.roofline}."]


def write_csv(path: Path, rows: Sequence[Measurement], harness: Harness) -> None:
    """The file is also a workload table."""
    records = [
        row.case.cells
        | {"suite": guarded(row.case.suite), "name": guarded(row.case.name), "correct": row.correct}
        | {name: "" if value is None else f"{value:.5g}" for name, value in _figures(row).items()}
        | {"peer_form": row.peer_form, "machine": harness.title}
        for row in rows
    ]
    columns = dict.fromkeys(itertools.chain(("suite", "name"), *(row.case.cells for row in rows), RESULT_COLUMNS))
    write_sheet(path, columns, records)


def _literal(name: str) -> str:
    """matplotlib would read what stands between dollar signs as TeX."""
    return name.replace("$", r"\$")


def write_plot(path: Path, rows: Sequence[Measurement], harness: Harness) -> None:
    """Ratios to the peer, or TFLOP/s when there is none. Many cases are drawn as a row of dots for each suite."""
    from estoc._cli.benchmark import plots

    peers = _peers(rows, harness)
    values = [(row, value) for row in rows if (value := _figures(row)["ratio" if peers else "tflops"]) is not None]
    if peers and len(values) > plots.MOST_BARS:
        figure = plots.dots_by_suite([(_literal(row.case.suite), value) for row, value in values])
    else:
        figure = plots.bars([(_literal(_label(row)), value) for row, value in values])
    plots.save(figure, path, harness.title, peers)
