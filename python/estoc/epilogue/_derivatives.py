"""A traced function applied to other values, with its derivative, for the epilogues of a backward pass."""

import math
from collections.abc import Callable

from estoc.epilogue._columns import from_halves, from_pairs
from estoc.epilogue._functions import cos, exp, log, sigmoid, sin, where
from estoc.epilogue._program import HALVES, UNSPLIT, WHOLE, Program, parts_of
from estoc.epilogue._value import Operand, Value, apply, as_value

# In terms of the functions below, so that a value and its derivative share the costly part.
_EXPANDED: dict[str, Callable[[Value], Value]] = {
    "silu": lambda x: x * sigmoid(x),
    "gelu_tanh": lambda x: x * sigmoid(x * (math.sqrt(8 / math.pi) + 0.044715 * math.sqrt(8 / math.pi) * (x * x))),
    "hardswish": lambda x: x * (x * (1 / 6) + 0.5).clip(0, 1),
}

# The gradient of each operand, from that of the result, the result and the operands. Other operations have none.
_RULES: dict[str, Callable[..., tuple[Operand | None, ...]]] = {
    "add": lambda d, y, a, b: (d, d),
    "subtract": lambda d, y, a, b: (d, -d),
    "multiply": lambda d, y, a, b: (d * b, d * a),
    "divide": lambda d, y, a, b: (d / b, -d * y / b),
    "power": lambda d, y, a, b: (d * b * a ** (b - 1), d * y * log(a)),
    "minimum": lambda d, y, a, b: (where(a <= b, d, 0), where(a <= b, 0, d)),  # a tie passes, as in torch.clamp
    "maximum": lambda d, y, a, b: (where(b <= a, d, 0), where(b <= a, 0, d)),
    "leaky_relu": lambda d, y, a, slope: (where(a > 0, d, d * slope), where(a > 0, 0, d * a)),
    "where": lambda d, y, condition, a, b: (None, where(condition, d, 0), where(condition, 0, d)),
    "negate": lambda d, y, a: (-d,),
    "abs": lambda d, y, a: (where(a > 0, d, where(a < 0, -d, 0)),),
    "relu": lambda d, y, a: (where(a > 0, d, 0),),
    "sqrt": lambda d, y, a: (0.5 * d / y,),
    "rsqrt": lambda d, y, a: (-0.5 * d * y / a,),
    "exp": lambda d, y, a: (d * y,),
    "exp2": lambda d, y, a: (d * y * math.log(2),),
    "log": lambda d, y, a: (d / a,),
    "sin": lambda d, y, a: (d * cos(a),),
    "cos": lambda d, y, a: (-d * sin(a),),
    "erf": lambda d, y, a: (d * (2 / math.sqrt(math.pi)) * exp(-a * a),),
    # y / a is the normal distribution function, at a fraction of the cost of erf.
    "gelu": lambda d, y, a: (d * (where(abs(a) < 1e-18, 0.5, y / a) + a * exp(-0.5 * a * a) * (2 * math.pi) ** -0.5),),
    "tanh": lambda d, y, a: (d * (1 - y * y),),
    "sigmoid": lambda d, y, a: (d * (y - y * y),),
}
_BINARY = ("add", "subtract", "multiply", "divide", "power", "minimum", "maximum", "leaky_relu")
_OPERAND_COUNTS = dict.fromkeys((*_BINARY, "less", "less_equal", "equal", "not_equal"), 2) | {"where": 3, "row": 0}


def _parts(program: Program, x: Value) -> dict[int, Value]:
    return {part: x if part == WHOLE else Value("part", (x,), part) for part in parts_of(program.split)}


def _replayed(program: Program, parts: dict[int, Value], expands: bool) -> Value:
    values: list[Value] = []
    for operation, *operands in program.steps:
        if operation == "sum":
            values.append(parts[operands[1]])
        elif operation == "number":
            values.append(as_value(program.numbers[operands[0]]))
        elif operation == "column":
            index = Value("column")
            values.append(index if operands[1] == WHOLE else Value("part", (index,), operands[1]))
        elif expands and operation in _EXPANDED:
            values.append(_EXPANDED[operation](values[operands[0]]))
        else:
            values.append(apply(operation, *(values[at] for at in operands[: _OPERAND_COUNTS.get(operation, 1)])))
    return values[-1]


def applied(program: Program, x: Value) -> Value:
    """For a program with no arrays and one plain result."""
    return _replayed(program, _parts(program, x), expands=False)


def _users_first(root: Value) -> list[Value]:
    found, pending = {id(root): root}, [root]
    while pending:
        value = pending.pop()
        new = {id(each): each for each in value._operands if value._operation != "part" and id(each) not in found}
        found |= new
        pending += new.values()
    return sorted(found.values(), key=lambda value: -value._depth)


def with_gradient(program: Program, x: Value, dy: Value) -> tuple[Value, Value]:
    """`applied`, and the gradient of x, which must be an input."""
    parts = _parts(program, x)
    y = _replayed(program, parts, expands=True)
    gradients = {id(y): dy}
    for value in _users_first(y):
        if id(value) not in gradients or value._operation not in _RULES:
            continue
        terms = _RULES[value._operation](gradients[id(value)], value, *value._operands)
        for operand, term in zip(value._operands, terms, strict=True):
            if term is not None:
                gradients[id(operand)] = gradients[id(operand)] + term if id(operand) in gradients else as_value(term)
    of_parts = [gradients[id(part)] if id(part) in gradients else where(False, dy, 0) for part in parts.values()]
    if program.split == UNSPLIT:
        return y, of_parts[0]
    return y, (from_halves if program.split == HALVES else from_pairs)(*of_parts)
