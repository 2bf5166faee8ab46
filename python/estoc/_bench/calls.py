"""How estoc is called for a case. `options` are further arguments of the call, such as `config` or `device`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import estoc
from estoc._bench.cases import Case
from estoc._bench.operands import Operands
from estoc.epilogue import gelu_tanh, relu

BUILT_IN = "estoc's built-in epilogue"

_ACTIVATIONS = {"bias_gelu": "gelu_tanh", "bias_relu": "relu", "swiglu": "swiglu"}
_TRACED: dict[str, Callable[..., Any]] = {
    "bias_gelu": lambda x, bias: gelu_tanh(x + bias),
    "bias_relu": lambda x, bias: relu(x + bias),
    "bias_residual": lambda x, c, bias: x + c + bias,
}


def built_in(case: Case) -> Case:
    return dataclasses.replace(case, epilogue=case.function)


def arguments_of(case: Case, operands: Operands) -> dict[str, Any]:
    arguments = operands | {"math": case.math}
    if not case.is_traced:
        return arguments | {"activation": _ACTIVATIONS.get(case.function)}
    inputs = {name: arguments.pop(name) for name in ("c", "bias") if name in arguments}
    return arguments | {"epilogue": _TRACED[case.function], "inputs": inputs}


def multiply(case: Case, operands: Operands, **options: Any) -> Any:
    call: Callable[..., Any] = estoc.grouped_matmul if case.groups else estoc.matmul
    return call(**arguments_of(case, operands) | options)


def explain(case: Case, operands: Operands, **options: Any) -> estoc.Explanation:
    return estoc.explain(**arguments_of(case, operands) | options)
