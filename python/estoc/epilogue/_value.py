"""What an epilogue computes with while it is traced: nodes of an expression."""

import numbers
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from estoc._errors import ArgumentError
from estoc.epilogue._program import UNSPLIT, Axis, ResultKind, split_of

_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_UNROLLED_POWERS = range(-2, 5)  # each product rounds, so longer chains would be less exact than `power`
# Stops a loop that would fill the memory. The library counts the steps that remain in the end.
_LONGEST_CHAIN = 10_000
NARROW = -1  # in place of a split, for a value that is itself a part
_USE_OURS = "use operators and the functions of estoc.epilogue"


def untraceable(what: str, why: str, remedy: str) -> ArgumentError:
    return ArgumentError(f"the epilogue {what}, which cannot be traced: {why}; {remedy}")


def mixed_splits() -> ArgumentError:
    return untraceable(
        "mixes halves and pairs in one value",
        "a thread holds only one partner of each column",
        "split and join each value in one way",
    )


def _used_reduction(*_arguments: Any, **_options: Any) -> NoReturn:
    raise untraceable(
        "computes with a reduction",
        "it is complete only when the whole product is",
        "return it, and apply it after the call or in the next epilogue",
    )


def is_numpy_number(operand: Any) -> bool:
    is_scalar = type(operand).__module__ in ("numpy", "ml_dtypes") and getattr(operand, "shape", None) == ()
    return is_scalar and operand.dtype.kind in "biufV"


def as_value(operand: Any) -> "Value":
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, Reduced):
        _used_reduction()
    if isinstance(operand, (float, int, numbers.Real)) or is_numpy_number(operand):
        return Value("number", leaf=float(operand), is_condition=isinstance(operand, bool))
    if hasattr(operand, "shape"):
        raise untraceable(
            "uses an array that is not one of its arguments",
            "the trace would not see it change",
            "pass it in inputs, as inputs={'name': array}, and take it as a parameter",
        )
    raise untraceable(f"computes with a {type(operand).__name__}", "that is no real number", "use numbers and inputs")


def apply(operation: str, *operands: Any) -> "Value":
    return Value(operation, tuple(map(as_value, operands)), is_condition=operation in _COMPARISONS)


def _power(base: Any, exponent: Any) -> "Value":
    """Small integer powers become products, which are fast, and exact where the result is."""
    base, exponent = as_value(base), as_value(exponent)
    constant = exponent._leaf if isinstance(exponent._leaf, float) else None
    if constant in (0.5, -0.5):
        return apply("sqrt" if constant == 0.5 else "rsqrt", base)
    if constant is None or constant not in _UNROLLED_POWERS:
        return apply("power", base, exponent)
    if constant <= 0:
        return _power(apply("divide", 1, base), -constant) if constant else as_value(1)
    if constant == 1:
        return apply("multiply", base, 1) if base._is_condition else base
    root = _power(base, constant // 2)
    square = apply("multiply", root, root)
    return apply("multiply", square, base) if constant % 2 else square


def _logical(operation: str, *operands: Any) -> "Value":
    values = tuple(map(as_value, operands))
    if not all(value._is_condition for value in values):
        raise untraceable(
            "applies &, |, ^ or ~ to a number",
            "they combine only comparisons and boolean arrays",
            "compare first, in brackets, as (x > 0) & (y != 0)",
        )
    return Value(operation, values, is_condition=True)


def _reflected(function: Callable[[Any, Any], "Value"]) -> Callable[[Any, Any], "Value"]:
    return lambda left, right: function(right, left)


def _binary(operation: str, build: Callable[..., "Value"] = apply) -> Callable[[Any, Any], "Value"]:
    return lambda left, right: build(operation, left, right)


def _refusal(what: str, why: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*_arguments: Any, **_options: Any) -> NoReturn:
        raise untraceable(what, why, remedy)

    return refuse


class Value:
    """One element of the product, of an input, or of an expression in them. It has no number until the kernel runs.

    It takes + - * / **, unary -, abs, comparisons, & | ^ ~ on comparisons, and NumPy's elementwise functions.
    """

    __slots__ = (
        "_depth",
        "_is_condition",
        "_leaf",
        "_level",
        "_operands",
        "_operation",
        "_positions",
        "_split",
        "_split_of_x",
        "_trace",
    )

    def __init__(
        self, operation: str, operands: tuple["Value", ...] = (), leaf: Any = None, is_condition: bool = False
    ) -> None:
        self._depth: int = 1 + max([0, *[operand._depth for operand in operands]])
        if self._depth > _LONGEST_CHAIN:
            raise untraceable(
                f"has a chain of more than {_LONGEST_CHAIN} steps",
                "far fewer can be fused",
                "apply part of it to the result afterwards",
            )
        self._operation, self._operands = operation, operands
        self._leaf = leaf  # a number, an input's name, or the part or the split of a part or a join
        self._is_condition = is_condition  # always 0 or 1
        self._trace: Value | None = (
            None  # the x of the last trace that used it; `_positions` has its parts' steps there
        )
        self._positions: list[int] = []
        # Its columns are 2 ** level times those of x. With None it does not depend on x, and broadcasts.
        self._level: int | None = 0 if operation == "sum" else None
        self._split, self._split_of_x = UNSPLIT, UNSPLIT  # how it was joined, and how x was split on the way to it
        for operand in operands:
            self._take_columns_of(operand)
        if operation in ("part", "join"):
            self._change_columns()

    def _take_columns_of(self, operand: "Value") -> None:
        if operand._level is not None:
            if self._level is not None and self._level != operand._level:
                raise untraceable(
                    "combines a value with one of half as many columns",
                    "they do not broadcast",
                    "split the wider one too, or join the narrower",
                )
            self._level = operand._level
        if operand._split != UNSPLIT:
            self._split = operand._split
        if operand._split_of_x != UNSPLIT:
            self._split_of_x = operand._split_of_x

    def _change_columns(self) -> None:
        is_part = self._operation == "part"
        self._split = NARROW if is_part else self._leaf
        if is_part:
            self._is_condition = self._operands[0]._is_condition
        if is_part and self._level == 0:
            self._split_of_x = split_of(self._leaf)
        if self._level is not None:
            self._level += -1 if is_part else 1

    def __repr__(self) -> str:
        return f"<traced {self._operation}>"

    __add__, __radd__ = _binary("add"), _reflected(_binary("add"))
    __sub__, __rsub__ = _binary("subtract"), _reflected(_binary("subtract"))
    __mul__, __rmul__ = _binary("multiply"), _reflected(_binary("multiply"))
    __truediv__, __rtruediv__ = _binary("divide"), _reflected(_binary("divide"))
    __pow__, __rpow__ = _power, _reflected(_power)
    __lt__, __gt__ = _binary("less"), _reflected(_binary("less"))
    __le__, __ge__ = _binary("less_equal"), _reflected(_binary("less_equal"))
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __and__ = __rand__ = _binary("multiply", _logical)
    __or__ = __ror__ = _binary("maximum", _logical)
    __xor__ = __rxor__ = _binary("not_equal", _logical)

    def __invert__(self) -> "Value":
        return _logical("equal", self, False)

    def __pos__(self) -> "Value":
        return self

    def __neg__(self) -> "Value":
        return apply("negate", self)

    def __abs__(self) -> "Value":
        return apply("abs", self)

    def __round__(self, digits: int | None = None) -> "Value":
        if digits:
            raise untraceable(
                "rounds to decimal digits", "only rounding to an integer is built in", "use round(x * 10) / 10"
            )
        return apply("round", self)

    def clip(self, low: "Operand | None" = None, high: "Operand | None" = None) -> "Value":
        raised = self if low is None else apply("maximum", self, low)
        return raised if high is None else apply("minimum", raised, high)

    __bool__ = _refusal(
        "branches on a value (if, and, or, not, a chain of comparisons, or Python's min and max)",
        "each element could take a different branch",
        "use estoc.epilogue.where, minimum and maximum, and & | ~",
    )
    __float__ = __int__ = __index__ = __complex__ = __trunc__ = _refusal(
        "turns a value into a Python number (float, int or a function of math)",
        "it has none until the kernel runs",
        _USE_OURS,
    )
    __getitem__ = __setitem__ = __iter__ = __len__ = __matmul__ = __rmatmul__ = _refusal(
        "indexes a value, or treats it as a matrix",
        "it sees one element at a time",
        "slice the arrays before the call, or the result after it",
    )
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = __rdivmod__ = _refusal(
        "uses // or %", "there is no such step", "use floor(x / y), or x - y * floor(x / y)"
    )
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _refusal(
        "shifts a value", "values are real numbers", "multiply by a power of 2"
    )
    __array__ = __jax_array__ = _refusal(
        "passes a value to a function for arrays", "it is one element with no number yet", _USE_OURS
    )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise _no_such_function(f"uses .{name} of a value", name)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> "Value":
        if method != "__call__":
            raise _no_such_function(f"calls numpy.{ufunc.__name__}.{method}", method)
        return _numpy_call(ufunc.__name__, operands, options)

    def __array_function__(self, function: Any, _types: Any, operands: Any, options: Any) -> "Value":
        return _numpy_call(function.__name__, operands, options)

    @classmethod
    def __torch_function__(cls, function: Any, _types: Any, operands: Any = (), _options: Any = None) -> NoReturn:
        for operand in operands:
            if hasattr(type(operand), "data_ptr"):
                as_value(operand)  # the more exact complaint: a captured tensor
        name = getattr(function, "__name__", "function")
        raise untraceable(f"calls PyTorch's {name}", "that works on tensors", _USE_OURS)


Operand = Value | float


class Reduced:
    """A result that depends on several elements. An epilogue can only return it."""

    __slots__ = ("_axis", "_dtype", "_kind", "_quantized", "_value")

    def __init__(
        self, kind: ResultKind, value: Value, axis: Axis, dtype: str | None = None, quantized: "Reduced | None" = None
    ) -> None:
        self._kind, self._value, self._axis, self._dtype = kind, value, axis, dtype
        self._quantized = quantized  # whose scales these are

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _used_reduction
    __pow__ = __rpow__ = __neg__ = __abs__ = __lt__ = __le__ = __gt__ = __ge__ = _used_reduction
    __bool__ = __getitem__ = __array_ufunc__ = _used_reduction


_REDUCTIONS = {"sum", "mean", "max", "min", "amax", "amin", "prod", "std", "var", "norm", "any", "all", "reduce"}
_REDUCTIONS |= {"argmax", "argmin", "cumsum", "accumulate", "softmax", "dot", "matmul"}


def _no_such_function(what: str, name: str) -> ArgumentError:
    if name in _REDUCTIONS:
        return untraceable(
            what,
            "a reduction needs other elements, and it sees one",
            "return a sum, max, min or logsumexp of estoc.epilogue",
        )
    return untraceable(what, "there is no such step for a single element", _USE_OURS)


_SAME_NAMES = ("add", "subtract", "multiply", "divide", "minimum", "maximum", "floor", "ceil", "round", "sqrt", "exp")
_NUMPY_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{
        name: partial(apply, name) for name in (*_SAME_NAMES, "exp2", "log", "sin", "cos", "erf", "tanh", *_COMPARISONS)
    },
    "absolute": operator.abs,
    "fabs": operator.abs,
    "negative": operator.neg,
    "positive": operator.pos,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "power": _power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rint": partial(apply, "round"),
    "isnan": lambda x: apply("not_equal", x, x),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "logical_and": lambda x, y: (x != 0) & (y != 0),
    "logical_or": lambda x, y: (x != 0) | (y != 0),
    "logical_not": lambda x: x == 0,
    "where": partial(apply, "where"),
    "clip": Value.clip,
}
# NumPy itself counts the operands of a ufunc, but these are plain functions with optional ones.
_OPERAND_COUNTS = {"round": 1, "where": 3, "clip": 3}


def _numpy_call(name: str, operands: tuple[Any, ...], options: dict[str, Any]) -> Value:
    if name not in _NUMPY_FUNCTIONS:
        raise _no_such_function(f"calls numpy.{name}", name)
    if options or len(operands) != _OPERAND_COUNTS.get(name, len(operands)):
        raise untraceable(f"calls numpy.{name} with options", "only its plain form is known", "pass only the operands")
    return _NUMPY_FUNCTIONS[name](*(operand if operand is None else as_value(operand) for operand in operands))
