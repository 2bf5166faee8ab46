"""Checks and converts the arguments that make a call a convolution."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from estoc._calls.frameworks import view_of
from estoc._config import positive_integer
from estoc._errors import ArgumentError, DTypeError

PerAxis = int | Sequence[int]
Padding = int | Sequence[int | Sequence[int]] | Literal["valid", "same"]
Layout = Literal["nchw", "nhwc"]
LayoutName = Layout | Literal["ncw", "nwc", "ncl", "nlc", "ncdhw", "ndhwc"]
Pass = Literal["fprop", "dgrad", "wgrad"]
Kind = Pass | Literal["transpose"]

# What each kind calls a and b, and the shape of its result.
OPERAND_NAMES = {"fprop": ("x", "w"), "dgrad": ("dy", "w"), "wgrad": ("dy", "x"), "transpose": ("x", "w")}
SHAPE_NAMES = {"dgrad": "x_shape", "wgrad": "w_shape"}

_LAYOUTS_OF_RANK = {1: ("ncw", "ncl", "nwc", "nlc"), 2: (), 3: ("ncdhw", "ndhwc")}
_AXES = {1: "a sequence of one", 2: "a pair (height, width)", 3: "a triple (depth, height, width)"}
_COUNTS = {1: "three", 2: "four", 3: "five"}  # of an array's dimensions


class Convolution(NamedTuple):
    """Checked arguments, with a number for each spatial axis.

    Where the two sides of an axis differ, `padding` has the numbers before all axes, and then those after them.
    """

    kind: Kind
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
    layout: Layout
    gradient_shape: tuple[int, ...] | None = None  # x_shape or w_shape
    output_padding: tuple[int, ...] | None = None  # of a transposed convolution


def _extent(name: str, value: Any, least: int = 1) -> int:
    return positive_integer(name, value, least, bits=30)


def _is_sequence(value: Any) -> bool:
    return not isinstance(value, str) and hasattr(value, "__len__") and getattr(value, "ndim", 1) != 0


def _each_axis(name: str, value: Any, rank: int, least: int) -> Sequence[Any]:
    if not _is_sequence(value):
        try:
            return (_extent(name, value, least),) * rank
        except DTypeError:
            raise DTypeError(f"{name} is {value!r}, but must be an integer or {_AXES[rank]}") from None
    if len(value) != rank:
        raise ArgumentError(f"{name} is {value!r}, but must be one number or {_AXES[rank]}")
    return tuple(value)


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    values = _each_axis(name, value, rank, least)
    return tuple([_extent(f"{name}[{axis}]", values[axis], least) for axis in range(rank)])


def extents(name: str, shape: Any, rank: int) -> tuple[int, ...]:
    if not isinstance(shape, tuple | list):
        raise DTypeError(f"{name} is a {type(shape).__name__}, but must be a tuple of {_COUNTS[rank]} extents")
    if len(shape) != rank + 2:
        raise ArgumentError(f"{name} is {tuple(shape)}, but must have {_COUNTS[rank]} extents")
    return tuple(_extent(f"{name}[{axis}]", extent, 0) for axis, extent in enumerate(shape))


def joined_padding(before: Sequence[int], after: Sequence[int]) -> tuple[int, ...]:
    """As `Convolution` holds it."""
    return tuple(before) if tuple(before) == tuple(after) else (*before, *after)


def padding_sides(padding: Sequence[int], rank: int) -> tuple[Sequence[int], Sequence[int]]:
    """The reverse of `joined_padding`."""
    return padding[:rank], padding[-rank:]


def padding_in_pixels(padding: Any, rank: int) -> tuple[int, ...]:
    if rank == 1 and _is_sequence(padding) and len(padding) == 2:
        padding = (padding,)
    before, after = [], []
    for axis, given in enumerate(_each_axis("padding", padding, rank, 0)):
        sides = given if _is_sequence(given) else (given, given)
        if len(sides) != 2:
            raise ArgumentError(f"padding[{axis}] is {given!r}, but must be one number or a pair (before, after)")
        before.append(_extent(f"padding[{axis}]", sides[0], 0))
        after.append(_extent(f"padding[{axis}]", sides[1], 0))
    return joined_padding(before, after)


def named_padding(name: str, taps: Sequence[int], stride: Sequence[int], dilation: Sequence[int]) -> tuple[int, ...]:
    if name not in ("valid", "same"):
        raise ArgumentError(f"padding is {name!r}, but must be in pixels, or 'valid' or 'same'")
    if name == "valid" or len(taps) != len(stride):  # a filter of another rank is refused later
        return (0,) * len(stride)
    if any(step != 1 for step in stride):
        raise ArgumentError(f"padding is 'same', which needs a stride of 1, but that is {stride}; give it in pixels")
    totals = [gap * max(count - 1, 0) for count, gap in zip(taps, dilation, strict=True)]
    return joined_padding([total // 2 for total in totals], [total - total // 2 for total in totals])


def rank_of(name: str, filters: Any, stride: Any) -> int:
    """The number of spatial axes, from the filters or from their shape."""
    if name == "w_shape":
        if not isinstance(filters, tuple | list):
            raise DTypeError(f"w_shape is a {type(filters).__name__}, but must be a tuple of extents")
        dimensions = len(filters)
    else:
        dimensions = filters.ndim if hasattr(filters, "ndim") else len(view_of(name, filters).shape)
    if not isinstance(dimensions, int):  # a proxy of torch.fx
        if not _is_sequence(stride):
            raise ArgumentError(f"{name} has no known shape under torch.fx; give a stride for each spatial axis")
        dimensions = len(stride) + 2
    if not 3 <= dimensions <= 5:
        raise ArgumentError(
            f"{name} has {dimensions} dimensions, but must have 3, 4 or 5, for one to three spatial axes; reshape it"
        )
    return dimensions - 2


def _checked_layout(layout: Any, rank: int) -> Layout:
    names = ("nchw", "nhwc", *_LAYOUTS_OF_RANK[rank])
    if layout not in names:
        raise ArgumentError(f"layout is {layout!r}, but must be {' or '.join(map(repr, names))}")
    return "nchw" if layout[1] == "c" else "nhwc"


def _checked(
    kind: Kind,
    rank: int,
    w_shape: Any,
    result_shape: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    layout: Any,
    output_padding: Any,
) -> Convolution:
    layout = _checked_layout(layout, rank)
    shape = extents(SHAPE_NAMES[kind], result_shape, rank) if kind in SHAPE_NAMES else None
    stride, dilation = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    if isinstance(padding, str):
        w_shape = shape if kind == "wgrad" else w_shape
        padding = named_padding(padding, w_shape[2:] if layout == "nchw" else w_shape[1:-1], stride, dilation)
    else:
        padding = padding_in_pixels(padding, rank)
    output_padding = per_axis("output_padding", output_padding, rank, 0) if kind == "transpose" else None
    return Convolution(kind, stride, padding, dilation, _extent("groups", groups), layout, shape, output_padding)


_cached = lru_cache(maxsize=1024, typed=True)(_checked)  # the checks take as long as a launch


def convolution_of(
    kind: Kind,
    w: Any,
    result_shape: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    layout: LayoutName,
    rank: int | None,
    output_padding: Any = None,
) -> Convolution:
    """`result_shape` is read only for a gradient. wgrad has no `w`, and may pass any of its arrays for it.

    rank: the number of spatial axes. With None, the filters decide.
    """
    if rank is None:
        rank = rank_of("w_shape", result_shape, stride) if kind == "wgrad" else rank_of("w", w, stride)
    w_shape = None
    if isinstance(padding, str) and kind != "wgrad":
        w_shape = tuple(w.shape) if hasattr(w, "shape") else view_of("w", w).shape
    torch = sys.modules.get("torch")
    # torch.compile warns when it meets an lru_cache.
    if not (torch and isinstance(w, getattr(torch, "Tensor", ())) and torch.compiler.is_dynamo_compiling()):
        try:
            return _cached(kind, rank, w_shape, result_shape, stride, padding, dilation, groups, layout, output_padding)
        except TypeError:  # neither a list nor a symbolic size can be a key
            pass
    return _checked(kind, rank, w_shape, result_shape, stride, padding, dilation, groups, layout, output_padding)
