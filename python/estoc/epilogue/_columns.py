"""Functions that split a value's columns, join them, or tell where an element lies."""

from estoc.epilogue._functions import gelu, gelu_tanh, silu
from estoc.epilogue._program import EVEN, HALVES, LEFT, ODD, PAIRS, RIGHT
from estoc.epilogue._value import Operand, Value, as_value


def halves(x: Operand, /) -> tuple[Value, Value]:
    """The left and the right half of the columns. In a convolution, of the channels."""
    return Value("part", (as_value(x),), LEFT), Value("part", (as_value(x),), RIGHT)


def pairs(x: Operand, /) -> tuple[Value, Value]:
    """The even and the odd columns."""
    return Value("part", (as_value(x),), EVEN), Value("part", (as_value(x),), ODD)


def from_halves(left: Operand, right: Operand, /) -> Value:
    """The reverse of `halves`."""
    return Value("join", (as_value(left), as_value(right)), HALVES)


def from_pairs(even: Operand, odd: Operand, /) -> Value:
    """The reverse of `pairs`."""
    return Value("join", (as_value(even), as_value(odd)), PAIRS)


def row() -> Value:
    """The element's row, as an exact integer. In a convolution, its index along the last axis but one."""
    return Value("row")


def column() -> Value:
    """The element's column, in the value that this is combined with. In a convolution, its last index."""
    return Value("column")


def swiglu(x: Operand, /) -> Value:
    """silu(left half) * right half."""
    gate, up = halves(x)
    return silu(gate) * up


def geglu(x: Operand, /) -> Value:
    """gelu(left half) * right half."""
    gate, up = halves(x)
    return gelu(gate) * up


def geglu_tanh(x: Operand, /) -> Value:
    """gelu_tanh(left half) * right half."""
    gate, up = halves(x)
    return gelu_tanh(gate) * up


GATES = {function.__name__: function for function in (swiglu, geglu, geglu_tanh)}
