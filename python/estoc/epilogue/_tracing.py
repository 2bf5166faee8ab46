"""From a Python function to the library's steps. Its numbers are arguments, so a new value needs no new kernel."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal

from estoc._errors import ArgumentError, DTypeError
from estoc.epilogue._linearize import linearized
from estoc.epilogue._program import Program
from estoc.epilogue._value import Reduced, Value

InputKind = Literal["number", "array", "mask"]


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
    if not isinstance(result, dict):
        return linearized({None: _checked("the epilogue returns", result)}, x, inputs)
    if not result or not all(isinstance(name, str) for name in result):
        raise DTypeError("the epilogue returns a dict, which must have at least one result, and strings as its keys")
    return linearized({name: _checked(f"the epilogue's {name!r} is", each) for name, each in result.items()}, x, inputs)


def _checked(what: str, result: Any) -> Any:
    if not isinstance(result, (Value, Reduced, int, float)) and not hasattr(result, "shape"):
        raise DTypeError(
            f"{what} {'None' if result is None else f'a {type(result).__name__}'}, "
            "but a result must be one number; return the value to store, or a dict of several"
        )
    return result
