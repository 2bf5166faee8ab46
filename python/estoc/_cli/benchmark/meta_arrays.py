"""A case's call on arrays that have no memory, for planning."""

import math
from typing import Any, NamedTuple

from estoc import _core
from estoc._calls.explain import library_arguments, meta_view
from estoc._calls.frameworks import HOST, Framework, register_framework
from estoc._calls.fusion import Fusion
from estoc._calls.geometry import PRODUCT, geometry_of
from estoc._cli.benchmark.calls import arguments_of
from estoc._cli.benchmark.operands import Operands, Specification, specifications
from estoc._cli.workloads.cases import AnyCase, ConvCase
from estoc._config import Config
from estoc._errors import ArgumentError
from estoc._types import NUMPY_TYPES

_CODES = {dtype: code for code, dtype in NUMPY_TYPES.items()}


class _Array(NamedTuple):
    shape: tuple[int, ...]
    view: _core.View


class _Imagined(Framework):
    def view(self, name: str, array: _Array, stream: int | None) -> _core.View:
        return array.view

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        raise ArgumentError("a has no memory, so it cannot make a new array; pass out")


register_framework(_Array, _Imagined())


def _array(wanted: Specification) -> _Array:
    shape, strides = wanted.shape, []
    if wanted.by_columns:
        strides = [*(math.prod(shape[axis + 1 :]) for axis in range(len(shape) - 2)), 1, shape[-2]]
    return _Array(shape, meta_view(shape, _CODES[wanted.dtype], HOST, tuple(strides)))


def meta_operands(case: AnyCase) -> Operands:
    """They can be explained, but must never be run."""
    return {name: _array(wanted) for name, wanted in specifications(case).items()}


def problem_of(case: AnyCase, config: Config | None = None, batch_invariant: bool = False) -> _core.Problem:
    operands = meta_operands(case)
    a, b, out, given = operands["a"], operands["b"], operands["out"], arguments_of(case, operands)
    geometry = PRODUCT
    if isinstance(case, ConvCase):
        settings = (given[name] for name in ("stride", "padding", "dilation", "groups", "layout"))
        geometry = geometry_of(case.pass_, b, out.shape, *settings)
    fusion = Fusion(*map(given.get, Fusion._fields))
    options = out, None, case.math, config, None, geometry, batch_invariant
    return _core.problem(*library_arguments(a, b, given.get("c"), case.alpha, given.get("beta"), fusion, *options))
