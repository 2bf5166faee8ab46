"""Finds the nearest kernel to one that a plan asks for. No field of a Config changes what is computed."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from estoc._config import Config
from estoc._errors import ArgumentError

Tiles = Callable[[], Iterable[Sequence[int]]]


def nearest(
    wanted: Config, attempt: Callable[[Config], object], tiles: Tiles = tuple
) -> tuple[Config, ArgumentError | None]:
    """The first config that `attempt` does not refuse, and why `wanted` was refused, if it was.

    `tiles` lists those that may take the place of the wanted one.
    """
    reason = None
    for config in _neighbours(wanted, tiles):
        try:
            attempt(config)
        except ArgumentError as error:
            if not str(error).startswith("config"):  # a message starts with the argument that is at fault
                raise
            reason = reason or error
        else:
            return config, reason
    assert reason is not None
    raise reason


def _neighbours(wanted: Config, tiles: Tiles) -> Iterator[Config]:
    yield wanted
    yield from itertools.islice(_with_fewer_fields(wanted), 1, None)
    if (tile := wanted.tile) is not None:
        others = dict.fromkeys(tuple(other[:2]) for other in tiles())
        for other in sorted(others, key=lambda sides: sum(abs(math.log(sides[i] / tile[i])) for i in (0, 1))):
            yield from _with_fewer_fields(replace(wanted, tile=(*other, *tile[2:])))
        yield from _with_fewer_fields(replace(wanted, tile=None))


def _with_fewer_fields(config: Config) -> Iterator[Config]:
    """A field is left to the planner only once all those after it in this list have been, to no avail."""
    loosened: dict[str, Any] = {
        "reduction": None,
        "schedule": config.schedule if config.schedule == "multistage" else None,  # kernel_cc has asked for that
        "cluster": None,
        "tile": config.tile and config.tile[:2],
        "stages": None,
        "alignment": None,
        "warps": None,
        "instruction": None,
    }
    changes = [(name, value) for name, value in loosened.items() if value != getattr(config, name)]
    for chosen in itertools.product((False, True), repeat=len(changes)):
        yield replace(config, **dict(itertools.compress(changes, chosen)))
