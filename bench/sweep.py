"""Times every candidate of the planner on a GPU, to see how far the cost model's choice is from the best.

python bench/sweep.py bench/workloads/gemm.csv --random 100 --csv sweep.csv
"""

import argparse
import csv
import dataclasses
import math
import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import estoc
from estoc._bench.calls import explain, multiply
from estoc._bench.cases import Case, read_table
from estoc._bench.rig import Timer, race
from estoc._bench.torch_rig import TorchRig

HOPELESS = 1.6  # times the best prediction


def random_cases(count: int, seed: int) -> Iterator[Case]:
    generator = random.Random(seed)

    def extent(least: int, most: int, multiple: int) -> int:
        return max(round(math.exp(generator.uniform(math.log(least), math.log(most))) / multiple), 1) * multiple

    while count:
        case = Case(suite="random", m=extent(8, 12000, 8), n=extent(256, 30000, 64), k=extent(256, 16000, 64))
        if 1e8 < case.operations < 4e11:
            count -= 1
            yield case


def rested(timer: Timer) -> Timer:
    """With many contenders the card would throttle, and the order would decide."""

    def timed() -> float:
        start = time.perf_counter()
        microseconds = timer()
        time.sleep(time.perf_counter() - start)
        return microseconds

    return timed


def sweep(rig: TorchRig, case: Case, extra: list[estoc.Config]) -> list[dict[str, Any]]:
    """One row for each config, the planner's choice first."""
    sets = rig.operand_sets(case)
    predictions = dict(explain(case, sets[0]).candidates)
    limit = HOPELESS * min(predictions.values())
    for config in extra:
        try:
            predictions.update(explain(case, sets[0], config=config).candidates[:1])
        except estoc.ArgumentError:  # not in this layout
            continue
    configs = [config for config, us in predictions.items() if us < limit]
    with ThreadPoolExecutor() as pool:  # compiles them side by side
        list(pool.map(lambda config: multiply(case, sets[0], config=config), configs))
    timers = {
        str(index): rig.timer(partial(multiply, case, config=config), sets) for index, config in enumerate(configs)
    }
    times = race(
        {name: rested(timer) for name, timer in (timers | rig.peers(case, sets)).items()}, rounds=3, pause_s=0.02
    )
    peer_us = min((us for name, us in times.items() if name not in timers), default=None)
    return [
        dataclasses.asdict(case)
        | dataclasses.asdict(config)
        | {"us": times[str(index)], "predicted_us": predictions[config], "peer_us": peer_us}
        for index, config in enumerate(configs)
    ]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--suite", action="append", help="only the tables' rows of this suite; may be repeated")
    parser.add_argument("--random", type=int, default=0, help="how many random shapes to add")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--also",
        nargs="*",
        type=parse_config,
        default=[],
        help="more configs, as 128x256,2x1,pingpong[,STAGES[,SPLIT_K]][,warps=2x4][,FIELD=VALUE]",
    )
    parser.add_argument("--csv", type=Path, required=True)
    arguments = parser.parse_args()

    rig = TorchRig("cuda:0")
    cases = [case for table in arguments.tables for case in read_table(table) if not case.unsupported(rig.device)]
    cases = [case for case in cases if not arguments.suite or case.suite in arguments.suite]
    losses, ratios = [], []
    with arguments.csv.open("w", newline="") as file:
        for index, case in enumerate([*cases, *random_cases(arguments.random, arguments.seed)]):
            rows = sweep(rig, case, arguments.also)
            writer = csv.DictWriter(file, rows[0])
            if index == 0:
                writer.writeheader()
            writer.writerows(rows)
            file.flush()
            losses.append(rows[0]["us"] / min(row["us"] for row in rows))
            if rows[0]["peer_us"] is not None:
                ratios.append(rows[0]["peer_us"] / rows[0]["us"])
    print(f"{rig.title}: {len(losses)} shapes")
    print(f"the choice takes {statistics.geometric_mean(losses):.3f}x the best's time, and at worst {max(losses):.3f}x")
    if ratios:
        print(f"it runs at {statistics.geometric_mean(ratios):.3f}x the peer, and at worst {min(ratios):.3f}x")


if __name__ == "__main__":
    main()
