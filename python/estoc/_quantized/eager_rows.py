"""Quantizes the rows of an array of any framework, on its memory."""

from typing import Any

from estoc import _core
from estoc._calls.frameworks import framework_of
from estoc._calls.streams import ordered_on
from estoc._errors import ArgumentError


def shape_of_scales(shape: tuple[int, ...], block: int) -> tuple[int, ...]:
    if len(shape) == 0:
        raise ArgumentError("x is a scalar, but must have rows; give it a dimension")
    return *shape[:-1], -(-shape[-1] // block) if block else 1


def quantized_rows(x: Any, dtype: str, block: int, device: str | None = None, stream: Any = None) -> tuple[Any, Any]:
    """On x's memory, where no tracer sees it. A block of 0 is the whole row."""
    framework = framework_of("x", x)
    with ordered_on(stream, "x", x, [x]) as handle:
        view = framework.view("x", x, handle)
        q, q_view = framework.new_result(x, view, view.shape, _core.DType[dtype], handle)
        scale, scale_view = framework.new_result(x, view, shape_of_scales(view.shape, block), _core.DType.f32, handle)
        _core.quantize_rows(view, q_view, scale_view, block, str(device or ""), handle or 0)
    return framework.result(x, q), framework.result(x, scale)
