"""How estoc is called for a case. `options` are further arguments of the call, such as `config` or `device`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import estoc
from estoc._calls.geometry import Kind
from estoc._cli.benchmark.operands import Operands, weights_of
from estoc._cli.workloads.cases import AnyCase, Case, ConvCase
from estoc.epilogue import gelu_tanh, relu, trace_once
from estoc.epilogue._columns import GATES

BUILT_IN = "estoc's built-in epilogue"

_ACTIVATIONS = {"bias_gelu": "gelu_tanh", "bias_relu": "relu", **{name: name for name in GATES}}
_ROW_SUM = trace_once(lambda x: estoc.epilogue.sum(x, axis=-1))
_TRACED: dict[str, Callable[..., Any]] = {
    "bias_gelu": lambda x, bias: gelu_tanh(x + bias),
    "bias_relu": lambda x, bias: relu(x + bias),
    "bias_residual": lambda x, c, bias: x + c + bias,
}


def built_in(case: AnyCase) -> AnyCase:
    return case if isinstance(case, ConvCase) else dataclasses.replace(case, epilogue=case.function)


def kind_of(case: ConvCase) -> Kind:
    """A transposed layer's gradients are passes of its direct convolution."""
    return "transpose" if case.transposed and case.pass_ == "fprop" else case.direct_pass


def _operands_by_name(case: AnyCase, operands: Operands) -> dict[str, Any]:
    """a and b, and a gradient's shape, by the names of the function's parameters."""
    a, b = operands["a"], weights_of(case, operands)
    if isinstance(case, Case):
        return {"a": a, "b": b}
    shape = operands["out"].shape
    passes = {
        "fprop": {"x": a, "w": b},
        "dgrad": {"x_shape": shape, "w": b, "dy": a},
        "wgrad": {"x": b, "w_shape": shape, "dy": a},
        "transpose": {"x": a, "w": b},
    }
    return passes[kind_of(case)]


def keywords_of(case: AnyCase, operands: Operands) -> dict[str, Any]:
    """All the other arguments."""
    keywords = {name: array for name, array in operands.items() if name not in ("a", "b")}
    keywords |= {"math": case.math} | case.factors
    if isinstance(case, ConvCase):
        padding = case.pad if case.pad_after is None else tuple((axis.pad, axis.pad_after) for axis in case.axes)
        geometry = {"stride": case.stride, "padding": padding, "dilation": case.dilation, "groups": case.groups}
        if kind_of(case) == "transpose":
            geometry["output_padding"] = case.output_pad
        return keywords | geometry | {"layout": "nhwc"}
    if case.function == "accumulate":
        return keywords | {"c": operands["out"]}
    if case.function == "row_sum":
        return keywords | {"epilogue": _ROW_SUM}
    if not case.is_traced:
        return keywords | {"activation": _ACTIVATIONS.get(case.function)}
    inputs = {name: keywords.pop(name) for name in ("c", "bias") if name in keywords}
    return keywords | {"epilogue": _TRACED[case.function], "inputs": inputs}


def _functions(case: AnyCase) -> tuple[Callable[..., Any], Callable[..., estoc.Explanation]]:
    """The one that computes the case, and the one that explains it."""
    if isinstance(case, Case):
        return estoc.grouped_matmul if case.groups else estoc.matmul, estoc.explain
    name = "conv" if kind_of(case) == "fprop" else f"conv_{kind_of(case)}"
    return getattr(estoc, name), getattr(estoc, f"explain_{name}")


def multiply(case: AnyCase, operands: Operands, **options: Any) -> Any:
    call, _ = _functions(case)
    return call(**_operands_by_name(case, operands) | keywords_of(case, operands) | options)


def explain(case: AnyCase, operands: Operands, **options: Any) -> estoc.Explanation:
    _, call = _functions(case)
    return call(**_operands_by_name(case, operands) | keywords_of(case, operands) | options)
