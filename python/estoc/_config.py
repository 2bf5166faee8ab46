import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from estoc._errors import ArgumentError, DTypeError

Schedule = Literal["cooperative", "pingpong", "multistage"]
_SCHEDULES: tuple[Schedule | None, ...] = (None, "cooperative", "pingpong", "multistage")


def positive_integer(name: str, value: Any, least: int = 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise DTypeError(f"{name} is {value!r}, but must be a whole number") from None
    if not least <= number < 2**31:
        raise ArgumentError(f"{name} is {number}, but must be at least {least} and below 2^31")
    return number


def _sides(name: str, value: Any, form: str) -> tuple[int, ...]:
    if not isinstance(value, Sequence) or len(value) not in (2, 3):
        raise ArgumentError(f"config.{name} is {value!r}, but must be {form}")
    return tuple(positive_integer(f"a side of config.{name}", side) for side in value)


@dataclass(frozen=True, kw_only=True)
class Config:
    """Choices for a GPU kernel. The planner makes those that are left out. None changes what is computed.

    tile: (M, N) or (M, N, K), the part of the result that one block computes.
    cluster: (M, N), blocks that fetch operand tiles together.
    stages: how many steps of K shared memory holds.
    schedule: "cooperative" or "pingpong" on Hopper, or "multistage" on any GPU.
    split_k: slices of K, summed in f32 through a workspace.
    """

    tile: Sequence[int] | None = None
    cluster: Sequence[int] | None = None
    stages: int | None = None
    schedule: Schedule | None = None
    split_k: int | None = None

    def __post_init__(self) -> None:
        if self.tile is not None:
            object.__setattr__(self, "tile", _sides("tile", self.tile, "(M, N) or (M, N, K)"))
        if self.cluster is not None:
            cluster = _sides("cluster", self.cluster, "(M, N)")
            if cluster[2:] not in ((), (1,)):
                raise ArgumentError(f"config.cluster is {cluster}, but a third side must be 1; use split_k")
            object.__setattr__(self, "cluster", cluster[:2])
        for name in ("stages", "split_k"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, positive_integer(f"config.{name}", getattr(self, name)))
        if self.schedule not in _SCHEDULES:
            raise ArgumentError(f"config.schedule is {self.schedule!r}, but must be one of {_SCHEDULES}")

    @cached_property
    def _fields(self) -> tuple[int, ...]:
        """As the library takes it, with 0 for what is left out."""
        tile = (*(self.tile or (0, 0)), 0)[:3]
        return (*tile, *(self.cluster or (0, 0)), self.stages or 0, _SCHEDULES.index(self.schedule), self.split_k or 0)

    @classmethod
    def _from_fields(cls, fields: Sequence[int]) -> "Config":
        stages, schedule, split_k = fields[5:]
        return cls(tile=fields[:3], cluster=fields[3:5], stages=stages, schedule=_SCHEDULES[schedule], split_k=split_k)
