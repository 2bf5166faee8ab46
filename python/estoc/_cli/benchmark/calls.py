"""How estoc is called for a case. `options` are further arguments of the call, such as `config` or `device`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import estoc
from estoc._cli.benchmark.operands import Operands
from estoc._cli.workloads.cases import AnyCase, Case, ConvCase
from estoc.epilogue import gelu_tanh, relu

BUILT_IN = "estoc's built-in epilogue"

_ACTIVATIONS = {"bias_gelu": "gelu_tanh", "bias_relu": "relu", "swiglu": "swiglu"}
_TRACED: dict[str, Callable[..., Any]] = {
    "bias_gelu": lambda x, bias: gelu_tanh(x + bias),
    "bias_relu": lambda x, bias: relu(x + bias),
    "bias_residual": lambda x, c, bias: x + c + bias,
}


def built_in(case: AnyCase) -> AnyCase:
    return case if isinstance(case, ConvCase) else dataclasses.replace(case, epilogue=case.function)


def _conv_arguments(case: ConvCase, operands: Operands) -> dict[str, Any]:
    a, b, out = operands["a"], operands["b"], operands["out"]
    arrays = {
        "fprop": {"x": a, "w": b},
        "dgrad": {"x_shape": out.shape, "w": b, "dy": a},
        "wgrad": {"x": b, "w_shape": out.shape, "dy": a},
    }
    geometry = {"stride": case.stride, "padding": case.pad, "dilation": case.dilation, "groups": case.groups}
    return arrays[case.pass_] | geometry | {"layout": "nhwc", "c": operands.get("c"), "out": out, "math": case.math}


def arguments_of(case: AnyCase, operands: Operands) -> dict[str, Any]:
    if isinstance(case, ConvCase):
        return _conv_arguments(case, operands) | case.factors
    arguments = operands | {"math": case.math} | case.factors
    if not case.is_traced:
        return arguments | {"activation": _ACTIVATIONS.get(case.function)}
    inputs = {name: arguments.pop(name) for name in ("c", "bias") if name in arguments}
    return arguments | {"epilogue": _TRACED[case.function], "inputs": inputs}


def _functions(case: AnyCase) -> tuple[Callable[..., Any], Callable[..., estoc.Explanation]]:
    """The one that computes the case, and the one that explains it."""
    if isinstance(case, Case):
        return estoc.grouped_matmul if case.groups else estoc.matmul, estoc.explain
    if case.pass_ == "fprop":
        return estoc.conv2d, estoc.explain_conv2d
    if case.pass_ == "dgrad":
        return estoc.conv2d_dgrad, estoc.explain_conv2d_dgrad
    return estoc.conv2d_wgrad, estoc.explain_conv2d_wgrad


def multiply(case: AnyCase, operands: Operands, **options: Any) -> Any:
    call, _ = _functions(case)
    return call(**arguments_of(case, operands) | options)


def explain(case: AnyCase, operands: Operands, **options: Any) -> estoc.Explanation:
    _, call = _functions(case)
    return call(**arguments_of(case, operands) | options)
