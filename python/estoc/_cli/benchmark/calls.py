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


def _operands_by_name(case: AnyCase, operands: Operands) -> dict[str, Any]:
    """a and b, and a gradient's shape, by the names of the function's parameters."""
    a, b = operands["a"], operands["b"]
    if isinstance(case, Case):
        return {"a": a, "b": b}
    shape = operands["out"].shape
    passes = {
        "fprop": {"x": a, "w": b},
        "dgrad": {"x_shape": shape, "w": b, "dy": a},
        "wgrad": {"x": b, "w_shape": shape, "dy": a},
    }
    return passes[case.pass_]


def keywords_of(case: AnyCase, operands: Operands) -> dict[str, Any]:
    """All the other arguments."""
    keywords = {name: array for name, array in operands.items() if name not in ("a", "b")}
    keywords |= {"math": case.math} | case.factors
    if isinstance(case, ConvCase):
        geometry = {"stride": case.stride, "padding": case.pad, "dilation": case.dilation, "groups": case.groups}
        return keywords | geometry | {"layout": "nhwc"}
    if not case.is_traced:
        return keywords | {"activation": _ACTIVATIONS.get(case.function)}
    inputs = {name: keywords.pop(name) for name in ("c", "bias") if name in keywords}
    return keywords | {"epilogue": _TRACED[case.function], "inputs": inputs}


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
    return call(**_operands_by_name(case, operands) | keywords_of(case, operands) | options)


def explain(case: AnyCase, operands: Operands, **options: Any) -> estoc.Explanation:
    _, call = _functions(case)
    return call(**_operands_by_name(case, operands) | keywords_of(case, operands) | options)
