"""From a Python function to the library's steps. Its numbers are arguments, so a new value needs no new kernel."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from estoc._errors import ArgumentError, DTypeError
from estoc.epilogue._value import Value, as_value, untraceable

InputKind = Literal["number", "array", "mask"]
# The name of one of the library's operations, and three operands.
# They index earlier steps, or for "number" and "source" the program's lists.
Step = tuple[str, int, int, int]


class Program(NamedTuple):
    steps: list[Step]  # the last is the result
    numbers: list[float | str]  # each is a value, or the name of an input
    arrays: list[str]  # names of inputs

    def values_of_numbers(self, inputs: Mapping[str, Any]) -> list[float]:
        return [float(inputs[number]) if isinstance(number, str) else number for number in self.numbers]


NO_PROGRAM = Program([], [], [])


class TracedOnce:
    """What `trace_once` returns. Inside another epilogue it is the plain function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._programs: dict[tuple[tuple[str, InputKind], ...], Program] = {}

    def __call__(self, *arguments: Any, **inputs: Any) -> Any:
        return self._function(*arguments, **inputs)

    def _program_for(self, kinds: Mapping[str, InputKind]) -> Program:
        key = tuple(kinds.items())
        if key not in self._programs:
            self._programs[key] = program_of(self._function, kinds)
        return self._programs[key]


def trace_once(function: Callable[..., Any], /) -> TracedOnce:
    """An epilogue that is traced at its first use only, which spares each later call that time.

    Whatever the function reads from outside keeps the value that it had then. Pass what changes in `inputs`.
    """
    _check_callable(function)
    return TracedOnce(function)


def _check_callable(function: Any) -> None:
    if not callable(function):
        raise DTypeError(
            f"epilogue is a {type(function).__name__}, but must be a function f(x, **inputs); "
            "pass the name of a built-in one as activation"
        )


def _check_signature(function: Callable[..., Any], names: list[str]) -> None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # a built-in function may have none
        return
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise ArgumentError(
            f"the epilogue takes {signature}, but inputs has {names}: {error}; "
            "its first parameter is the product's result, and inputs must name each of the others, and no more"
        ) from None


def program_of(epilogue: Callable[..., Any] | Program, kinds: Mapping[str, InputKind]) -> Program:
    """torch.compile traces this code too, and so guards on all that the function reads."""
    if isinstance(epilogue, Program):
        return epilogue
    if isinstance(epilogue, TracedOnce):
        return epilogue._program_for(kinds)
    _check_callable(epilogue)
    x = Value("sum")
    inputs = {
        name: Value("number" if kind == "number" else "source", leaf=name, is_condition=kind == "mask")
        for name, kind in kinds.items()
    }
    try:
        result = epilogue(x, **inputs)
    except TypeError:
        _check_signature(epilogue, list(kinds))
        raise
    if not isinstance(result, (Value, int, float)) and not hasattr(result, "shape"):
        raise DTypeError(
            f"the epilogue returns {'None' if result is None else f'a {type(result).__name__}'}, "
            "but must return one number; return the value to store"
        )
    return _linearized(as_value(result), x, inputs)


def _linearized(result: Value, x: Value, inputs: Mapping[str, Value]) -> Program:
    """The steps that the result depends on, with no duplicates. It does not recurse, since a chain may be long."""
    steps: list[Step] = []
    program = Program(steps, [], [])
    positions: dict[Step, int] = {}
    pending = [result]
    while pending:
        value = pending[-1]
        if missing := [operand for operand in value._operands if operand._trace is not x]:
            pending.extend(missing[::-1])
            continue
        pending.pop()
        if value._trace is x:
            continue
        is_input = isinstance(value._leaf, str)
        if (is_input and value is not inputs.get(value._leaf)) or (value._operation == "sum" and value is not x):
            raise untraceable("uses a value from another trace", "it belongs to that call", "compute it again here")
        step = _step_of(value, program)
        if step not in positions:
            positions[step] = len(steps)
            steps.append(step)
        value._trace, value._position = x, positions[step]
    return program


def _step_of(value: Value, program: Program) -> Step:
    """Equal numbers are not merged, or the kernel would depend on their values."""
    if value._operation in ("number", "source"):
        leaves: list[Any] = program.numbers if value._operation == "number" else program.arrays
        leaves.append(value._leaf)
        return value._operation, len(leaves) - 1, 0, 0
    operands = [*[operand._position for operand in value._operands], 0, 0, 0]
    return value._operation, operands[0], operands[1], operands[2]
