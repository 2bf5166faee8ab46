"""Checks and converts the arguments that make a call a convolution."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, get_args

from estoc._calls.frameworks import view_of
from estoc._config import positive_integer
from estoc._errors import ArgumentError, DTypeError

Pair = int | Sequence[int]
Padding = Pair | Literal["valid", "same"]
Layout = Literal["nchw", "nhwc"]
Pass = Literal["fprop", "dgrad", "wgrad"]

LAYOUTS = get_args(Layout)
# What each pass calls a and b, and the shape of its result.
OPERAND_NAMES = {"fprop": ("x", "w"), "dgrad": ("dy", "w"), "wgrad": ("dy", "x")}
SHAPE_NAMES = {"dgrad": "x_shape", "wgrad": "w_shape"}


class Convolution(NamedTuple):
    """Checked arguments. Each pair is a height and a width."""

    kind: Pass
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]
    groups: int
    layout: Layout
    gradient_shape: tuple[int, ...] | None = None  # x_shape or w_shape


def _extent(name: str, value: Any, least: int = 1) -> int:
    return positive_integer(name, value, least, bits=30)


def pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """Height and width."""
    if isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        try:
            both = _extent(name, value, least)
        except DTypeError:
            raise DTypeError(f"{name} is {value!r}, but must be an integer or a pair of them") from None
        return both, both
    if len(value) != 2:
        raise ArgumentError(f"{name} is {value!r}, but must be one number or a pair (height, width)")
    height, width = value
    return _extent(f"{name}[0]", height, least), _extent(f"{name}[1]", width, least)


def four_extents(name: str, shape: Any) -> tuple[int, ...]:
    if not isinstance(shape, tuple | list):
        raise DTypeError(f"{name} is a {type(shape).__name__}, but must be a tuple of four extents")
    if len(shape) != 4:
        raise ArgumentError(f"{name} is {tuple(shape)}, but must have four extents")
    return tuple(_extent(f"{name}[{axis}]", extent, 0) for axis, extent in enumerate(shape))


def named_padding(
    name: str, taps: Sequence[int], stride: tuple[int, int], dilation: tuple[int, int]
) -> tuple[int, int]:
    """The rows and columns that it adds, on both sides together."""
    if name not in ("valid", "same"):
        raise ArgumentError(f"padding is {name!r}, but must be a number, a pair, 'valid' or 'same'")
    if name == "valid" or len(taps) != 2:  # a filter of another rank is refused later
        return 0, 0
    if stride != (1, 1):
        raise ArgumentError(f"padding is 'same', which needs a stride of 1, but that is {stride}; give it in pixels")
    return dilation[0] * max(taps[0] - 1, 0), dilation[1] * max(taps[1] - 1, 0)


def _even_padding(
    name: str, w_shape: tuple[int, ...], layout: Layout, stride: tuple[int, int], dilation: tuple[int, int]
) -> tuple[int, int]:
    taps = w_shape[2:] if layout == "nchw" else w_shape[1:-1]
    height, width = named_padding(name, taps, stride, dilation)
    if height % 2 or width % 2:
        raise ArgumentError(
            f"padding is 'same', but a {taps[0]}x{taps[1]} filter with dilation {dilation} needs more on one side than "
            "on the other; pad x yourself"
        )
    return height // 2, width // 2


def _checked(
    kind: Pass, w_shape: Any, result_shape: Any, stride: Any, padding: Any, dilation: Any, groups: Any, layout: Layout
) -> Convolution:
    if layout not in LAYOUTS:
        raise ArgumentError(f"layout is {layout!r}, but must be 'nchw' or 'nhwc'")
    shape = four_extents(SHAPE_NAMES[kind], result_shape) if kind in SHAPE_NAMES else None
    stride, dilation = pair("stride", stride), pair("dilation", dilation)
    if isinstance(padding, str):
        padding = _even_padding(padding, shape if shape and kind == "wgrad" else w_shape, layout, stride, dilation)
    groups = _extent("groups", groups)
    return Convolution(kind, stride, pair("padding", padding, 0), dilation, groups, layout, shape)


_cached = lru_cache(maxsize=1024, typed=True)(_checked)  # the checks take as long as a launch


def convolution_of(
    kind: Pass, w: Any, result_shape: Any, stride: Any, padding: Any, dilation: Any, groups: Any, layout: Layout
) -> Convolution:
    """`result_shape` is read only for a gradient. wgrad has no `w`, and may pass any of its arrays for it."""
    w_shape = None
    if isinstance(padding, str) and kind != "wgrad":
        w_shape = tuple(w.shape) if hasattr(w, "shape") else view_of("w", w).shape
    torch = sys.modules.get("torch")
    # torch.compile warns when it meets an lru_cache.
    if not (torch and isinstance(w, getattr(torch, "Tensor", ())) and torch.compiler.is_compiling()):
        try:
            return _cached(kind, w_shape, result_shape, stride, padding, dilation, groups, layout)
        except TypeError:  # a list cannot be a key
            pass
    return _checked(kind, w_shape, result_shape, stride, padding, dilation, groups, layout)
