"""From an epilogue visitor's values, which have shapes, to an elementwise program.

Each permutation and reshape moves out of the expression and onto the inputs and outputs, so that the kernel sees every
array as it lies against the product.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from estoc._errors import ArgumentError
from estoc.epilogue._layouts import (
    Layout,
    Shape,
    Step,
    applied,
    inverse,
    padded,
    permutation,
    preceded,
    reshaping,
    shape_after,
)
from estoc.epilogue._linearize import linearized
from estoc.epilogue._program import Program
from estoc.epilogue._value import Reduced, Value, untraceable

_LAYOUT_STEPS = {"permute": permutation, "reshape": reshaping}


class Argument(NamedTuple):
    name: str
    layout: Layout  # from the shape that it is given in to the one that the program takes


class Lowered(NamedTuple):
    program: Program
    inputs: dict[str, Argument]
    outputs: dict[str, Argument]

    def keywords(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `matmul`."""
        return {
            "epilogue": self.program,
            "inputs": {key: applied(arguments[name], layout) for key, (name, layout) in self.inputs.items()},
            "out": {name: applied(arguments[name], layout, name) for name, layout in self.outputs.values()},
        }


class Shapes(NamedTuple):
    given: Shape
    meant: Shape  # of the same size, with the axes of its example


class _Placed(NamedTuple):
    shape: Shape
    back: Layout | None  # from this shape to the product's; None if the value does not depend on the product


def lowered(results: Mapping[str, Value | Reduced], shapes: Mapping[str, Shapes | None]) -> Lowered:
    """`shapes` has those of accum, the inputs and the outputs, and None for a number."""
    lowering = _Lowering(shapes)
    returned: dict[str | None, Value | Reduced] = {}
    outputs = {}
    for name, result in results.items():
        returned[name], outputs[name] = lowering.output(name, result)
    return Lowered(linearized(returned, lowering.x, lowering.leaves), lowering.inputs, outputs)


class _Lowering:
    """Values compare by making a new value, so they are looked up by their ids."""

    def __init__(self, shapes: Mapping[str, Shapes | None]) -> None:
        self.shapes = shapes
        self.x = Value("sum")
        self.leaves: dict[str, Value] = {}
        self.inputs: dict[str, Argument] = {}
        self._placed: dict[int, _Placed] = {}
        self._moved: dict[tuple[int, Layout], Value] = {}

    def output(self, name: str, result: Value | Reduced) -> tuple[Value | Reduced, Argument]:
        value = result._value if isinstance(result, Reduced) else result
        shape, back = self.placed(value)
        if back is None:
            raise ArgumentError(f"{name} does not depend on accum; compute it outside the epilogue")
        given, meant = self._array(name)
        allowed = _reduced_shapes(name, result, shape) if isinstance(result, Reduced) else [shape]
        kept = next((each for each in allowed if padded(each, len(meant)) == padded(meant, len(each))), None)
        if kept is None:
            raise ArgumentError(f"{name} has shape {meant}, but the epilogue gives it {allowed[0]}; make it that")
        moved, layout = self.moved(value, back), preceded(Step(given, kept), back)
        final = shape_after(given, layout, name)
        if not isinstance(result, Reduced) or 1 not in final:
            return moved, Argument(name, layout)
        axes = tuple(axis for axis, extent in enumerate(final) if extent == 1)
        dropping = Step(final, tuple(extent for extent in final if extent != 1))
        return Reduced(result._kind, moved, axes), Argument(name, (*layout, dropping))

    def _array(self, name: str) -> Shapes:
        if (shapes := self.shapes[name]) is None:
            raise ArgumentError(f"{name} is a number, but must be an array")
        return shapes

    def placed(self, value: Value) -> _Placed:
        if id(value) not in self._placed:
            self._placed[id(value)] = self._place(value)
        return self._placed[id(value)]

    def _place(self, value: Value) -> _Placed:
        operation = value._operation
        if operation in ("part", "join", "row", "column"):
            raise untraceable("splits or counts columns or rows", "a visitor has no such step", "pass it to matmul")
        if operation == "sum":
            given, meant = self._array("accum")
            return _Placed(meant, preceded(Step(meant, given), ()))
        if operation == "source":
            shapes = self.shapes[value._leaf]
            return _Placed(() if shapes is None else shapes.meant, None)
        operands = [self.placed(operand) for operand in value._operands]
        if operation in _LAYOUT_STEPS:
            step, back = _LAYOUT_STEPS[operation](operands[0].shape, value._leaf), operands[0].back
            return _Placed(step.target, None if back is None else preceded(inverse(step), back))
        try:
            shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        except ValueError:
            raise self._mismatch(value, "do not broadcast") from None
        from_product = [(each, back) for each, back in operands if back is not None]
        if any(math.prod(each) != math.prod(shape) for each, _ in from_product):
            raise self._mismatch(value, "would repeat the product's elements")
        return _Placed(shape, next((preceded(Step(shape, each), back) for each, back in from_product), None))

    def _mismatch(self, value: Value, fault: str) -> ArgumentError:
        def described(operand: Value) -> str:
            name = {"sum": "accum", "source": operand._leaf}.get(operand._operation, "a value")
            return f"{name} of shape {self.placed(operand).shape}"

        operands = " and ".join(map(described, value._operands))
        return ArgumentError(f"the epilogue combines {operands}, which {fault}; give the inputs shapes that fit accum")

    def moved(self, value: Value, layout: Layout) -> Value:
        """The value after `layout`, which is applied to its inputs."""
        if (id(value), layout) not in self._moved:
            self._moved[id(value), layout] = self._move(value, layout)
        return self._moved[id(value), layout]

    def _move(self, value: Value, layout: Layout) -> Value:
        operation, shape = value._operation, self.placed(value).shape
        if operation == "sum":
            if preceded(Step(*self._array("accum")), layout):
                raise untraceable(
                    "combines accum with a permuted or reshaped accum",
                    "it sees one element at a time",
                    "return both, and combine them after the call",
                )
            return self.x
        if operation == "source":
            name, shapes = value._leaf, self.shapes[value._leaf]
            key = name if name not in self.inputs else f"{name} ({len(self.inputs)})"
            self.inputs[key] = Argument(name, () if shapes is None else preceded(Step(*shapes), layout))
            return self.leaves.setdefault(key, Value("number" if shapes is None else "source", leaf=key))
        if operation in _LAYOUT_STEPS:
            (operand,) = value._operands
            step = _LAYOUT_STEPS[operation](self.placed(operand).shape, value._leaf)
            return self.moved(operand, preceded(step, layout))
        operands = []
        for operand in value._operands:
            own = self.placed(operand).shape
            is_broadcast = math.prod(own) != math.prod(shape)
            operands.append(self.moved(operand, layout if is_broadcast else preceded(Step(own, shape), layout)))
        return Value(operation, tuple(operands), value._leaf, value._is_condition)


def _reduced_shapes(name: str, result: Reduced, shape: Shape) -> list[Shape]:
    """CUTLASS's `dim` counts either the value's own axes, or the batch, the rows and the columns."""
    dims, rank = result._axis, len(shape)
    if dims == "channels" or result._kind in ("quantize", "scales"):
        raise untraceable(f"returns {name}", "a visitor has no such result", "pass the function to matmul")
    dims = tuple(range(rank)) if dims is None else dims
    readings = []
    if all(-rank <= dim < rank for dim in dims):
        readings.append({dim % rank for dim in dims})
    if rank >= 2 and set(dims) <= {0, 1, 2}:
        readings.append({axis for axis in range(rank) if max(axis - rank + 3, 0) in dims})
    if not readings:
        raise ArgumentError(f"{name} reduces the axes {dims}, but its value has shape {shape}; name axes of that")
    return [tuple(1 if axis in axes else extent for axis, extent in enumerate(shape)) for axes in readings]
