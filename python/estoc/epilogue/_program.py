"""A traced epilogue as the library takes it: steps that compute one column of its narrowest value at a time."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

# A value with twice as many columns is split in two parts. These are the library's Split and Part.
UNSPLIT, HALVES, PAIRS = range(3)
WHOLE, LEFT, RIGHT, EVEN, ODD = range(5)

# The name of one of the library's operations, and three operands. They index earlier steps, except in these:
# "number" and "source" index the program's lists, and "sum", "source" and "column" have a part in second place.
Step = tuple[str, int, int, int]

ResultKind = Literal["store", "quantize", "scales", "sum", "max", "min", "logsumexp"]
Axis = tuple[int, ...] | Literal["channels"] | None


def split_of(part: int) -> int:
    return (part + 1) // 2


def parts_of(split: int) -> tuple[int, ...]:
    return (2 * split - 1, 2 * split) if split else (WHOLE,)


class Result(NamedTuple):
    name: str | None  # its key, if the function returns a dict
    kind: ResultKind
    split: int
    first: int  # the steps of its parts
    second: int
    axis: Axis = ()  # of a reduction
    partner: int = 0  # a quantized result and its scales name each other
    dtype: str | None = None  # that it has unless the call says otherwise

    @property
    def is_reduction(self) -> bool:
        return self.kind not in ("store", "quantize", "scales")

    @property
    def has_derivative(self) -> bool:
        return self.kind not in ("quantize", "scales")

    def label(self, argument: str) -> str:
        """For messages."""
        return argument if self.name is None else f"{argument}[{self.name!a}]"


class Program(NamedTuple):
    steps: list[Step]
    numbers: list[float | str]  # each is a value, or the name of an input
    arrays: list[str]  # names of inputs
    results: tuple[Result, ...] = ()  # with none, the last step is the only one

    def values_of_numbers(self, inputs: Mapping[str, Any]) -> list[float]:
        return [float(inputs[number]) if isinstance(number, str) else number for number in self.numbers]

    @property
    def split(self) -> int:
        """How it reads the product's columns."""
        return max([UNSPLIT, *[split_of(part) for operation, _, part, _ in self.steps if operation == "sum"]])


NO_PROGRAM = Program([], [], [])
