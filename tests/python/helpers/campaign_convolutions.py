"""Random convolutions of one to three axes, for the campaign and the property tests."""

import dataclasses
from functools import partial

import numpy as np

import estoc
from campaign_draws import (
    EXACT,
    FLOATS,
    INTEGERS,
    Call,
    Draw,
    drawn_activation,
    error_bound,
    reference_arguments,
    surroundings,
    with_epilogue,
)
from conv2d_reference import Problem, convolve
from convolutions import PASSES, expected_from, geometry_of
from formula import scales
from guarded import replaced
from real_values import magnitudes
from support import F16, F64, Embedded

KINDS = [*PASSES, "transpose"]
LAYERS = ["any", "usual", "narrow", "stem", "groups", "small groups", "depthwise", "multiplier"]
FORMATS = ["channels last", "channels first", "mixed"]
SPACINGS = ["dense", "cropped", "strided"]


class ConvDraw(Draw):
    """Places the arrays of a convolution, whose values have their channels last, in memory formats."""

    def placed(self, name, values):
        if values.ndim < 3:
            return super().placed(name, values)
        format_, order = self.trait("format", ["channels last", *FORMATS]), list(range(values.ndim))
        if format_ == "channels first" or (format_ == "mixed" and self.has(f"{name} has its channels first", 0.5)):
            order.insert(1, order.pop())
        spacing = self.trait("spacing", ["dense", *SPACINGS])
        if spacing == "dense" or self.has(f"{name} dense", 0.3):
            return Embedded(values, order, **surroundings(name, values.dtype))
        return self._cropped(name, values, order) if spacing == "cropped" else super().placed(name, values, order)

    def _cropped(self, name, values, order):
        """A part of a dense array, as of a concatenation of channels or of a larger image."""
        margins = [(self.one_of(0, 1, 2), self.one_of(0, 0, 1)) for _ in values.shape]
        if self.aligned:
            margins[order[-1]] = (16 * self.one_of(0, 1), -values.shape[order[-1]] % 16)
        around = surroundings(name, values.dtype)
        shape = [extent + sum(sides) for extent, sides in zip(values.shape, margins, strict=True)]
        array = Embedded(np.full(shape, around["filler"], values.dtype), order, **around)
        array.view = array.view[tuple(slice(at, at + n) for n, (at, _) in zip(values.shape, margins, strict=True))]
        array.view[...] = values
        return array

    def by_axis(self, name, choices, rank):
        """A trait that most families have alike along all the axes."""
        is_square = self.has(f"square {name}", 0.7)
        return tuple(self.trait(name if is_square else f"{name} along {axis}", choices) for axis in range(rank))


def _widths(draw):
    """The groups, and the channels and the filters of each."""
    layer = draw.trait("layer", ["any", "any", "usual", *LAYERS])
    if layer in ("any", "groups"):
        groups, widest = (1, draw.largest // 2) if layer == "any" else (draw.up_to(4, 2), draw.largest // 6)
        return groups, draw.extent("c", widest), draw.extent("k", widest)
    if layer in ("depthwise", "multiplier"):
        filters = 1 if layer == "depthwise" else draw.trait("multiplier", [2, 2, 3, 4, 8])
        return draw.extent("groups", draw.largest // 4), 1, filters
    if layer == "small groups":
        sizes = [2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 16, 24, 32, 40, 48]
        channels = draw.trait("c", sizes)
        filters = channels if draw.has("as many filters", 0.7) else draw.trait("k", sizes)
        counts = [count for count in (2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 31, 32) if count * channels <= 2 * draw.largest]
        return draw.one_of(2, *counts), channels, filters
    channels = {"usual": [32, 64, 64, 80, 96, 128], "narrow": [16, 24, 32, 32, 48], "stem": [3, 3, 3, 1, 4]}[layer]
    return 1, draw.trait("c", channels), draw.trait("k", [3, 16, 24, 32, 32, 48, 64, 64, 80, 96])


def _problem(draw, kind):
    rank = draw.trait("rank", [1, 2, 2, 3])
    taps = draw.by_axis("taps", [1, 2, 3, 3, 3, 3, *([4, 5, 6, 7] if rank < 3 else [])], rank)
    stride = draw.by_axis("stride", [1, 1, 1, 1, 2, 2, 3], rank)
    dilation = draw.by_axis("dilation", [1, 1, 1, 1, 1, 2, 3], rank)
    spans = [(count - 1) * gap + 1 for count, gap in zip(taps, dilation, strict=True)]
    groups, channels, filters = _widths(draw)

    def padding_for(span):
        def side():
            return draw.one_of(0, span // 2, span // 2, span - 1, span + 1 if rank < 3 else 1)

        return (side(), side()) if draw.has("two-sided", 0.3) else span // 2 if draw.has("same", 0.5) else side()

    images = 0 if draw.chance(0.01) else draw.up_to(3)
    problem = Problem(
        images,
        spans,
        groups * channels,
        groups * filters,
        taps,
        tuple(map(padding_for, spans)),
        stride,
        dilation,
        groups,
    )
    most = {1: draw.largest, 2: draw.largest // 20 + 6, 3: draw.largest // 100 + 3}[rank]
    size = [max(span - sum(sides), 1) + draw.up_to(most, 0) for span, sides in zip(spans, problem.sides, strict=True)]
    size[-1] += 16 * draw.has("long rows", 0.2)  # for tap reuse in wgrad
    if draw.has("whole rows", 0.3):  # channels-first arrays are then aligned
        size[-1] += -size[-1] % 8
    problem = dataclasses.replace(problem, size=tuple(size))
    if kind != "transpose":
        return problem
    # Each axis has pixels to spare for less than a stride. With a dilation, it may give up further windows.
    spare = [size - span for size, span in zip(problem.padded_size, spans, strict=True)]
    added = [
        draw.one_of(*range(pixels % step, min(max(step, gap), pixels + 1), step))
        for pixels, step, gap in zip(spare, stride, dilation, strict=True)
    ]
    return dataclasses.replace(problem, output_padding=tuple(added))


def _with_channels_first(call):
    def first(array):
        return np.moveaxis(array, -1, 1)

    arrays = set()
    replaced(call.arguments, arrays.add)
    for array in arrays:
        array.view = first(array.view) if array.view.ndim > 2 else array.view
    shapes = {name: first(call.expected).shape for name in call.arguments if name.endswith("_shape")}
    return dataclasses.replace(
        call,
        arguments=call.arguments | shapes | {"layout": "nchw"},
        expected=first(call.expected),
        error=None if call.error is None else first(call.error),
    )


def convolution(draw, kind, reference=convolve):
    """`draw` is a ConvDraw. `reference` takes the arguments of `convolve`."""
    a_type, b_type = draw.trait("inputs", [(F16, F16), *FLOATS, *(INTEGERS if kind == "fprop" else [])])
    activation, problem = drawn_activation(draw, a_type, may_gate=False), _problem(draw, kind)
    a_shape, b_shape, result_shape = problem.shapes(kind)
    a, b = draw.factor("a", a_type, a_shape), draw.factor("b", b_type, b_shape)
    arguments = {
        "fprop": {"x": a, "w": b},
        "dgrad": {"x_shape": result_shape, "w": b, "dy": a},
        "wgrad": {"x": b, "w_shape": result_shape, "dy": a},
        "transpose": {"x": a, "w": b, "output_padding": problem.output_padding},
    }[kind]
    if draw.has("scales", 0.2):
        arguments["scale_b"] = draw.placed("scale_b", scales(draw.random, result_shape[-1]))
    c_shape = result_shape
    if draw.has("c is broadcast", 0.4):
        c_shape = [extent if draw.has(f"c along {index}", 0.5) else 1 for index, extent in enumerate(result_shape)]
    out = with_epilogue(draw, arguments, a_type, activation, result_shape, c_shape, result_shape[-1:])
    sums = reference(kind, problem, a.view.astype(F64), b.view.astype(F64))
    expected, error = expected_from(sums, **reference_arguments(arguments)), None
    if draw.is_real(a_type):
        sums = reference(kind, problem, magnitudes(a.view), magnitudes(b.view))
        terms = np.prod(a_shape[:-1]) if kind == "wgrad" else np.prod(problem.taps) * a_shape[-1] // problem.groups
        error = error_bound(partial(expected_from, sums), arguments, a_type, terms)
    family = "conv2d" if len(problem.size) == 2 and kind != "transpose" and draw.has("conv2d", 0.5) else "conv"
    function = getattr(estoc, family if kind == "fprop" else f"{family}_{kind}")
    arguments |= geometry_of(problem) | {"layout": "nhwc", "out": out}
    call = Call(function, arguments, expected, activation in EXACT, error)
    return _with_channels_first(call) if draw.has("nchw", 0.5) else call
