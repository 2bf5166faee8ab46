"""Elementwise functions of traced values and numbers."""

from collections.abc import Callable
from typing import Any, cast

from estoc.epilogue._arrays import elementwise, is_array
from estoc.epilogue._value import Operand, Value, apply, as_value

DEFAULT_SLOPE = 0.01


def _computed(name: str, *operands: Any) -> Value:
    """Of arrays with no traced value among them, it is an array."""
    if any(isinstance(operand, Value) for operand in operands) or not any(map(is_array, operands)):
        return apply(name, *operands)
    return cast(Value, elementwise(name, operands))


def _unary(name: str, meaning: str) -> Callable[[Operand], Value]:
    def function(x: Operand, /) -> Value:
        return _computed(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return function


abs = _unary("abs", "The absolute value.")
floor = _unary("floor", "The greatest integer that is not above x.")
ceil = _unary("ceil", "The least integer that is not below x.")
round = _unary("round", "The nearest integer; a tie goes to the even one.")
sqrt = _unary("sqrt", "The square root.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
exp = _unary("exp", "e ** x.")
exp2 = _unary("exp2", "2 ** x, in one instruction on NVIDIA GPUs. There a result below 2 ** -126 is 0 in f32.")
log = _unary("log", "The natural logarithm.")
sin = _unary("sin", "The sine of x radians.")
cos = _unary("cos", "The cosine of x radians.")
erf = _unary("erf", "The error function.")
tanh = _unary("tanh", "The hyperbolic tangent.")
sigmoid = _unary("sigmoid", "1 / (1 + exp(-x)).")
relu = _unary("relu", "maximum(x, 0).")
gelu = _unary("gelu", "x * (1 + erf(x / sqrt(2))) / 2.")
gelu_tanh = _unary("gelu_tanh", "GELU in its tanh form.")
silu = _unary("silu", "x * sigmoid(x).")
hardswish = _unary("hardswish", "x * clip(x + 3, 0, 6) / 6.")


def identity(x: Operand, /) -> Value:
    """x itself."""
    return cast(Value, x) if is_array(x) else as_value(x)


def leaky_relu(x: Operand, /, slope: Operand = DEFAULT_SLOPE) -> Value:
    """x where it is positive, else slope * x."""
    return _computed("leaky_relu", x, slope)


def minimum(x: Operand, y: Operand, /) -> Value:
    """The lesser, or NaN if either is."""
    return _computed("minimum", x, y)


def maximum(x: Operand, y: Operand, /) -> Value:
    """The greater, or NaN if either is."""
    return _computed("maximum", x, y)


def multiply_add(x: Operand, y: Operand, z: Operand, /) -> Operand:
    """x * y + z."""
    return x * y + z


def clip(x: Operand, /, low: Operand | None = None, high: Operand | None = None) -> Value:
    """x, but no less than low and no more than high."""
    return identity(x).clip(low, high)


def where(condition: Operand, x: Operand, y: Operand, /) -> Value:
    """x where the condition is not 0, else y."""
    return _computed("where", condition, x, y)


ACTIVATIONS: dict[str, Callable[..., Value]] = {
    function.__name__: function
    for function in (identity, relu, leaky_relu, gelu, gelu_tanh, hardswish, sigmoid, silu, tanh)
}
