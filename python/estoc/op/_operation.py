"""What a plan's `construct` and `run` return."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from estoc import _core
from estoc._calls.frameworks.base import HOST
from estoc._types import DataType
from estoc.op._enums import LayoutType
from estoc.op._tile_description import TileDescription
from estoc.swizzle import SwizzlingFunctor


class TensorDescription(NamedTuple):
    element: DataType
    layout: LayoutType
    alignment: int = 1


class EpilogueFunctor(NamedTuple):
    element_output: DataType
    element_epilogue: DataType


class Factors(NamedTuple):
    alpha: float = 1.0
    beta: float = 0.0


@dataclass(frozen=True)
class Operation:
    """A plan's settings, validated and fixed. Without a description, the planner chooses for each shape."""

    tile_description: TileDescription | None
    arch: int
    A: TensorDescription
    B: TensorDescription
    C: TensorDescription
    epilogue_functor: EpilogueFunctor
    swizzling_functor: SwizzlingFunctor
    _plan: Any = field(repr=False, compare=False)  # a copy, which later settings do not reach

    switched = False  # CUTLASS describes the transposed product for some layouts
    epilogue_type = Factors

    @property
    def rt_module(self) -> "Operation":
        """CUTLASS has `emit` under this name."""
        return self

    def emit(self) -> str:
        """The source of the kernels that a large, aligned problem would run."""
        return str(self._plan._source(load=False))

    def run(self, arguments: Any) -> None:
        """Takes the `GemmArguments` of `estoc.compat`."""
        arguments.launch()


class Arguments:
    """A run that may still be in progress."""

    __slots__ = ("_location", "_stream")

    def __init__(self, location: int, stream: int) -> None:
        self._location, self._stream = location, stream

    def sync(self) -> None:
        """Waits until D is written."""
        if self._location != HOST:
            _core.synchronize(self._location, self._stream)
