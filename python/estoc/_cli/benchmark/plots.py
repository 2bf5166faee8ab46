"""Pictures of a benchmark's figures. Only this needs matplotlib."""

import statistics
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

MOST_BARS = 40


def bars(values: Sequence[tuple[str, float]]) -> Figure:
    figure = Figure(figsize=(8, 1.5 + 0.25 * len(values)), layout="constrained")
    labels = [label for label, _ in values]
    figure.subplots().barh(range(len(values)), [value for _, value in values], tick_label=labels)
    return figure


def draw_suites(axes: Axes, suites: Mapping[str, Sequence[float]]) -> None:
    """A row of dots for each suite's ratios."""
    means = [statistics.geometric_mean(values) for values in suites.values()]
    for row, values in enumerate(suites.values()):
        colours = ["tab:blue" if value >= 1 else "tab:red" for value in values]
        axes.scatter(values, [row] * len(values), s=16, c=colours, alpha=0.6, linewidths=0)
    axes.scatter(means, range(len(means)), s=130, c="black", marker="|", label="geometric mean")
    axes.set_yticks(range(len(means)), [f"{suite}  {mean:.2f}x" for suite, mean in zip(suites, means, strict=True)])
    axes.set_xscale("log")
    least, most = axes.get_xlim()
    ticks = [tick for tick in (0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5, 10) if least <= tick <= most]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.minorticks_off()


def dots_by_suite(ratios: Sequence[tuple[str, float]]) -> Figure:
    suites: dict[str, list[float]] = {}
    for suite, ratio in ratios:
        suites.setdefault(suite, []).append(ratio)
    figure = Figure(figsize=(8, 1.5 + 0.25 * len(suites)), layout="constrained")
    axes = figure.subplots()
    draw_suites(axes, suites)
    axes.legend(loc="upper right")
    return figure


def save(figure: Figure, path: Path, title: str, peers: str) -> None:
    (axes,) = figure.axes
    if peers:
        axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.set_xlabel(textwrap.fill(f"speed over {peers}", 70) if peers else "TFLOP/s")
    axes.set_title(title, fontsize="small")
    figure.savefig(path)
