"""Results that depend on more than one element. They are known only once the product is, so nothing can use them."""

from typing import Any, Literal, cast

from estoc._errors import ArgumentError, DTypeError
from estoc._types import library_type
from estoc.epilogue._arrays import is_array, reduced
from estoc.epilogue._program import Axis, ResultKind
from estoc.epilogue._value import Operand, Reduced, as_value

AxisLike = int | tuple[int, ...] | Literal["channels"] | None
SCALE_BLOCK = 128


def _checked_axis(axis: Any) -> Axis:
    if axis is None or (isinstance(axis, str) and axis == "channels"):
        return None if axis is None else "channels"
    axes = tuple(axis) if isinstance(axis, tuple | list) else (axis,)
    if not all(hasattr(each, "__index__") and not isinstance(each, bool) and abs(each) < 64 for each in axes):
        raise ArgumentError(
            f"axis is {axis!r}, but must be an axis such as -1 or -2, a tuple of those, 'channels' or None"
        )
    return tuple([int(each) for each in axes])


def _reduced(kind: ResultKind, value: Any, axis: Any, dim: Any) -> Reduced:
    """Of an array, it is an array."""
    if axis is not None and dim is not None:
        raise ArgumentError("axis and dim are both given, but they mean the same; leave one out")
    axes = _checked_axis(axis if dim is None else dim)
    if is_array(value) and not isinstance(axes, str):
        return cast(Reduced, reduced(kind, value, axes))
    return Reduced(kind, as_value(value), axes)


def sum(value: Operand, axis: AxisLike = None, *, dim: AxisLike | list[int] = None) -> Reduced:
    """Over the columns (-1), the rows (-2) or everything (None), dropping those axes as NumPy does.

    In a convolution, "channels" gives one value for each channel. The result is f32, or f64 for f64 inputs.
    `dim` is CUTLASS's name for `axis`.
    """
    return _reduced("sum", value, axis, dim)


def max(value: Operand, axis: AxisLike = None, *, dim: AxisLike | list[int] = None) -> Reduced:
    """The greatest, or NaN if any is. `axis` is as in `sum`."""
    return _reduced("max", value, axis, dim)


def min(value: Operand, axis: AxisLike = None, *, dim: AxisLike | list[int] = None) -> Reduced:
    """The least, or NaN if any is. `axis` is as in `sum`."""
    return _reduced("min", value, axis, dim)


def logsumexp(value: Operand, axis: AxisLike = None, *, dim: AxisLike | list[int] = None) -> Reduced:
    """log(sum(exp(value))), without overflow. `axis` is as in `sum`."""
    return _reduced("logsumexp", value, axis, dim)


def quantized_type(dtype: Any) -> str:
    name = dtype if isinstance(dtype, str) and dtype in ("e4m3", "e5m2") else library_type("dtype", dtype).name
    if name not in ("e4m3", "e5m2", "s8"):
        raise DTypeError(f"dtype is {dtype}, but must be e4m3, e5m2 or int8")
    return name


def quantize_rows(value: Operand, dtype: Any = "e4m3", block: int = SCALE_BLOCK) -> tuple[Reduced, Reduced]:
    """What `estoc.quantize_rows` gives for the unrounded value: its 8-bit form, and the scales. Return both."""
    if block != SCALE_BLOCK:
        raise ArgumentError(
            f"block is {block!r}, but an epilogue sees only {SCALE_BLOCK} columns of a row at once; "
            "for other blocks, call estoc.quantize_rows on the result"
        )
    quantized = Reduced("quantize", as_value(value), (), quantized_type(dtype))
    return quantized, Reduced("scales", quantized._value, (), "f32", quantized)
