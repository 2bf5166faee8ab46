"""Refits a card of the cost model to stored sweeps, and rewrites it if the planner then chooses no worse.

python bench/fit.py
python bench/fit.py --ablate
python bench/fit.py --drop tile_switch_cycles --dry-run
python bench/fit.py --only 'im2col_*' 'depthwise_*'

It needs no GPU. Rebuild estoc before and after: the fit starts from the card that is compiled in.
"""

import argparse
import math
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Column, Table

from estoc import ArgumentError
from estoc._cli.gpu_models import MODELS
from fit_samples import Card, Coefficient, Floats, Indices, Samples, Sweep, coefficients_of, is_random
from fit_solver import Objective, Solver
from sweep_file import read_sweep

ROOT = Path(__file__).resolve().parents[1]
MOST_SUITE_LOSS = 1.003
TABLE_WEIGHT = 2.0  # of a workload table's row, beside a random problem
MOST_REPAIRS = 20
# A term earns its place if the loss without it rises by either of these.
LEAST_HELD_OUT_LOSS, LEAST_TRAINING_LOSS = 0.5, 2.0


def neutral_value(coefficient: Coefficient) -> float:
    """The one with which its term has no effect."""
    return {"factor": 1.0, "rate": math.inf}.get(coefficient.unit, 0.0)


def tables_for(name: str, sweeps: Sequence[Sweep]) -> list[Sweep]:
    """The workload tables as planned for another GPU that shares the card. The measured times stand in for its own."""
    model = MODELS[name]
    figures = {"gpu": name, "multiprocessors": model.multiprocessors, "bytes_per_us": model.gigabytes_per_s * 1e3}
    return [
        (header._replace(**figures), rows)  # type: ignore[arg-type]
        for header, times in sweeps
        if header.capability == model.capability
        and (rows := {case: by_config for case, by_config in times.items() if not is_random(case)})
    ]


def suites_of(samples: Samples) -> dict[str, Indices]:
    """The problems of each table's suite on each GPU."""
    suites = defaultdict(list)
    for problem in np.flatnonzero(~samples.is_random):
        suites[f"{samples.cases[problem].suite} on {samples.headers[problem].gpu}"].append(problem)
    return {name: np.array(problems) for name, problems in suites.items()}


def slowdowns(samples: Samples, old: Floats, new: Floats) -> Floats:
    """The log of each new choice's time over the old one's. NaN if they differ and either was not measured."""
    before, after = samples.choices(old), samples.choices(new)
    return np.where(before == after, 0, samples.measured[after] - samples.measured[before])


def harmed_rows(samples: Samples, old: Floats, new: Floats) -> Indices:
    """The table rows that make their suite too slow, or whose change cannot be judged."""
    changes, harmed = slowdowns(samples, old, new), []
    for rows in suites_of(samples).values():
        too_slow = np.nan_to_num(changes[rows]).mean() > math.log(MOST_SUITE_LOSS)
        harmed += list(rows[np.isnan(changes[rows]) | (too_slow & (changes[rows] > math.log(MOST_SUITE_LOSS)))])
    return np.array(harmed, np.intp)


def rounded(card: Card) -> Card:
    return {name: float(f"{value:.3g}") for name, value in card.items()}


def refit(solver: Solver, old: Floats) -> Card:
    """Where a table's suite would get slower, its rows' old choices are insisted on, ever more."""
    samples = solver.objective.samples
    solver.solve()
    for _ in range(MOST_REPAIRS):
        harmed = harmed_rows(samples, old, samples.predict(rounded(solver.card)))
        if len(harmed) == 0:
            break
        solver.objective.insist_on(samples.choices(old)[harmed])
        solver.descend()
    return rounded(solver.card)


def report(samples: Samples, old: Floats, new: Floats) -> Table:
    groups = suites_of(samples) | {
        "random, training": np.flatnonzero(samples.is_random & ~samples.is_held_out),
        "random, held out": np.flatnonzero(samples.is_held_out),
    }
    headings = ("problems", "changed", "regret before", "after", "worst before", "after", "no time before", "after")
    table = Table(Column("suite", no_wrap=True), *(Column(name, justify="right") for name in headings), box=None)
    regrets = np.array([samples.regrets(old), samples.regrets(new)])
    changed = samples.choices(old) != samples.choices(new)
    for name, problems in groups.items():
        unmeasured = np.isnan(regrets[:, problems])
        if (judged := regrets[:, problems[~unmeasured.any(0)]]).size:
            figures = (f"{x:.4f}" for x in np.exp([*judged.mean(1), *judged.max(1)]))
            table.add_row(
                name, str(len(problems)), str(changed[problems].sum()), *figures, *map(str, unmeasured.sum(1))
            )
    return table


def ablation(solver: Solver, coefficients: Sequence[Coefficient]) -> Table:
    """What is lost when each term is taken out and the others are refitted, least first."""
    objective, samples = solver.objective, solver.objective.samples
    predicted = samples.predict(solver.card)
    losses, regrets = objective.losses(predicted), samples.regrets(predicted)
    rows = []
    for coefficient in coefficients:
        without = solver.without(coefficient.name, neutral_value(coefficient))
        added = objective.losses(without) - losses
        held_out, training = added[samples.is_held_out].sum(), objective.weights @ added
        regret = np.nanmean((samples.regrets(without) - regrets)[samples.is_held_out])
        earns = held_out >= LEAST_HELD_OUT_LOSS or training >= LEAST_TRAINING_LOSS
        verdict = "not measured" if not solver.is_measured(coefficient.name) else "yes" if earns else "no"
        rows.append((held_out, coefficient.name, f"{held_out:+.1f}", f"{training:+.1f}", f"{regret:+.2%}", verdict))
    headings = ("held-out loss", "training loss", "held-out regret", "earns its place")
    table = Table(Column("without", no_wrap=True), *(Column(name, justify="right") for name in headings), box=None)
    for _, *cells in sorted(rows):
        table.add_row(*cells)
    return table


def rewritten(source: str, card: Card) -> str:
    """A card's C++ with these values in its designated initializers."""
    for name, value in card.items():
        number = "__builtin_inf()" if math.isinf(value) else f"{value:.10g}"
        source, count = re.subn(rf"(\.{name} = )[^,]+", rf"\g<1>{number}", source)
        if count != 1:
            raise ArgumentError(f"the card must set {name} exactly once; rebuild estoc if the coefficients changed")
    return source


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--card", default="h100", help="fits src/plan/cards/CARD.cpp to bench/sweeps/CARD/*.jsonl.gz")
    parser.add_argument(
        "--also-for",
        nargs="+",
        choices=MODELS,
        default=[],
        metavar="GPU",
        help="GPUs that share the card but have no sweep, whose choices for the tables are checked too",
    )
    parser.add_argument("--drop", nargs="+", default=[], metavar="NAME", help="fit without these coefficients' terms")
    parser.add_argument(
        "--only", nargs="+", default=["*"], metavar="GLOB", help="keep all other coefficients as they are"
    )
    parser.add_argument("--ablate", action="store_true", help="only say which terms earn their place")
    parser.add_argument("--dry-run", action="store_true", help="leave the card as it is")
    return parser


def run(arguments: argparse.Namespace) -> None:
    path, folder = ROOT / f"src/plan/cards/{arguments.card}.cpp", ROOT / "bench/sweeps" / arguments.card
    sweeps = [read_sweep(file) for file in sorted(folder.glob("*.jsonl.gz"))]
    if not path.exists() or not any(is_random(case) for _, times in sweeps for case in times):
        raise ArgumentError(f"--card {arguments.card} needs {path}, and a sweep of random problems in {folder}")
    coefficients = coefficients_of(sweeps[0][0])
    card = {coefficient.name: coefficient.value for coefficient in coefficients}
    if unknown := set(arguments.drop) - card.keys():
        raise ArgumentError(f"--drop names {min(unknown)}, which is not in src/plan/cost_coefficients.def")
    fixed = {name: value for name, value in card.items() if not any(fnmatchcase(name, glob) for glob in arguments.only)}
    if len(fixed) == len(card):
        raise ArgumentError("--only matches no name in src/plan/cost_coefficients.def")
    fixed |= {each.name: neutral_value(each) for each in coefficients if each.name in arguments.drop}

    samples = Samples([*sweeps, *(sweep for name in arguments.also_for for sweep in tables_for(name, sweeps))])
    weights = np.where(samples.is_random, ~samples.is_held_out, TABLE_WEIGHT)
    weights[sum(len(times) for _, times in sweeps) :] = 0  # the other GPUs' rows are only checked
    old = samples.predict(card)
    solver = Solver(Objective(samples, old, weights), card, fixed)
    console = Console(width=120)
    if arguments.ablate:
        solver.solve()
        console.print(ablation(solver, [each for each in coefficients if each.name in solver.free]))
        return

    card = refit(solver, old)
    new = samples.predict(card)
    console.print(report(samples, old, new))
    if len(harmed := harmed_rows(samples, old, new)):
        labels = ", ".join(dict.fromkeys(samples.cases[row].label for row in harmed))
        sys.exit(f"The card is kept: these rows would get a slower or an unmeasured config: {labels}")
    if np.nansum(slowdowns(samples, old, new)[samples.is_held_out]) > 0:
        sys.exit("The card is kept: the held-out problems would be planned worse.")
    if not arguments.dry_run:
        path.write_text(rewritten(path.read_text(), card))
        print(f"Rewrote {path}; rebuild estoc to use it.")


def main() -> None:
    parser = argument_parser()
    try:
        run(parser.parse_args())
    except ArgumentError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
