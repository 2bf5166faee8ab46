"""From a Python function to the library's steps. Only numbers go to the library as code: a name never does."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from estoc._errors import ArgumentError, DTypeError
from estoc.epilogue._value import Value, as_value, untraceable

InputKind = Literal["number", "array", "mask"]
Step = tuple[int, int, int, int, float]

# In the order of the library's Operation.
_OPERATIONS = (
    *("sum", "second_sum", "constant", "number", "source"),
    *("negate", "abs", "floor", "ceil", "round", "sqrt", "rsqrt", "exp", "log", "sin", "cos", "erf"),
    *("tanh", "sigmoid", "relu", "gelu", "gelu_tanh", "silu", "hardswish"),
    *("add", "subtract", "multiply", "divide", "power", "minimum", "maximum"),
    *("less", "less_equal", "equal", "not_equal", "leaky_relu", "where"),
)


class Program(NamedTuple):
    steps: list[Step]  # the last is the result
    numbers: list[str]  # the inputs that it uses, in the order of their indices
    arrays: list[str]


NO_PROGRAM = Program([], [], [])

# For each function and kinds of inputs: the numbers that it had captured, and its program.
_traces: WeakKeyDictionary[Callable[..., Any], dict[Any, tuple[Any, Program]]] = WeakKeyDictionary()


def program_of(function: Callable[..., Any], kinds: Mapping[str, InputKind]) -> Program:
    if not callable(function):
        raise DTypeError(
            f"epilogue is a {type(function).__name__}, but must be a function f(x, **inputs); "
            "pass the name of a built-in one as activation"
        )
    try:
        traces = _traces.setdefault(function, {})
    except TypeError:  # it has no hash, or takes no weak reference
        return _trace(function, kinds)
    key, captured = tuple(kinds.items()), _captured_numbers(function)
    if key not in traces or traces[key][0] != captured:
        traces[key] = captured, _trace(function, kinds)
    return traces[key][1]


def _captured_numbers(function: Callable[..., Any]) -> list[Any]:
    """The variables that a function reads from outside. They become constants, so a change needs a new trace."""
    if not inspect.isfunction(function):
        return []
    values = [function.__globals__.get(name) for name in function.__code__.co_names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    return [value for value in values if isinstance(value, int | float | np.number)]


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
            "its first parameter is the sum, and inputs must name each of the others, and no more"
        ) from None


def _trace(function: Callable[..., Any], kinds: Mapping[str, InputKind]) -> Program:
    _check_signature(function, list(kinds))
    x = Value("sum")
    inputs = {
        name: Value("number" if kind == "number" else "source", leaf=name, is_condition=kind == "mask")
        for name, kind in kinds.items()
    }
    result = function(x, **inputs)
    if not isinstance(result, Value | int | float) and not hasattr(result, "shape"):
        raise DTypeError(
            f"the epilogue returns {'None' if result is None else f'a {type(result).__name__}'}, "
            "but must return one number; return the value to store"
        )
    return _linearized(as_value(result), {id(argument) for argument in (x, *inputs.values())})


def _linearized(result: Value, arguments: set[int]) -> Program:
    """The steps that the result depends on, equal ones once. It does not recurse, since a chain may be long."""
    program = Program([], [], [])
    positions: dict[int, int] = {}  # by a value's id
    shared: dict[tuple[Any, ...], int] = {}
    pending = [result]
    while pending:
        value = pending[-1]
        if missing := [operand for operand in value._operands if id(operand) not in positions]:
            pending += reversed(missing)
            continue
        pending.pop()
        if id(value) in positions:
            continue
        if not value._operands and value._operation != "constant" and id(value) not in arguments:
            raise untraceable("uses a value from another trace", "it belongs to that call", "compute it again here")
        step = _step_of(value, [positions[id(operand)] for operand in value._operands], program)
        # As text, -0.0 differs from 0.0 and NaN equals itself.
        position = positions[id(value)] = shared.setdefault((*step[:4], step[4].hex()), len(program.steps))
        if position == len(program.steps):
            program.steps.append(step)
    return program


def _step_of(value: Value, operands: list[int], program: Program) -> Step:
    if value._operation in ("number", "source"):
        names = program.numbers if value._operation == "number" else program.arrays
        operands = [len(names)]
        names.append(value._leaf)
    first, second, third = (*operands, 0, 0, 0)[:3]
    constant = value._leaf if value._operation == "constant" else 0.0
    return _OPERATIONS.index(value._operation), first, second, third, constant
