"""The passes of a convolution in NumPy, as one matrix product for each tap. Arrays have their channels last."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    """`channels` and `filters` count those of all the groups. Tuples have an item for each axis.

    The kind "transpose" is the dgrad, called as a transposed convolution: `size` is that of its result.
    """

    images: int
    size: tuple[int, ...]
    channels: int
    filters: int
    taps: tuple[int, ...]
    padding: tuple[int | tuple[int, int], ...] = ()  # for both sides, or (before, after)
    stride: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    groups: int = 1
    output_padding: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for name, default in {"padding": 0, "stride": 1, "dilation": 1, "output_padding": 0}.items():
            object.__setattr__(self, name, getattr(self, name) or (default,) * len(self.size))

    @property
    def sides(self) -> list[tuple[int, int]]:
        """The padding before and after each axis."""
        return [pad if isinstance(pad, tuple) else (pad, pad) for pad in self.padding]

    @property
    def padded_size(self) -> tuple[int, ...]:
        return tuple(size + sum(sides) for size, sides in zip(self.size, self.sides, strict=True))

    @property
    def outputs(self) -> tuple[int, ...]:
        axes = zip(self.padded_size, self.output_padding, self.taps, self.stride, self.dilation, strict=True)
        return tuple(len(range(0, size - added - (taps - 1) * gap, step)) for size, added, taps, step, gap in axes)

    @property
    def unpadded(self) -> tuple[slice, ...]:
        """Where x lies in the padded images."""
        return slice(None), *(slice(pad, pad + size) for size, (pad, _) in zip(self.size, self.sides, strict=True))

    def shapes(self, kind: str) -> tuple[tuple[int, ...], ...]:
        """Of the two inputs and the result: x, w and y; dy, w and dx; or dy, x and dw."""
        x = (self.images, *self.size, self.channels)
        w = (self.filters, *self.taps, self.channels // self.groups)
        y = (self.images, *self.outputs, self.filters)
        return {"fprop": (x, w, y), "dgrad": (y, w, x), "transpose": (y, w, x), "wgrad": (y, x, w)}[kind]

    def window(self, tap: tuple[int, ...]) -> tuple[slice, ...]:
        """The pixels of the padded images that a tap meets."""
        axes = zip(tap, self.dilation, self.outputs, self.stride, strict=True)
        return slice(None), *(slice(at * gap, at * gap + count * step, step) for at, gap, count, step in axes)


def convolve(kind: str, problem: Problem, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In the inputs' type."""
    _, w_shape, y_shape = problem.shapes("fprop")
    padded = np.zeros((problem.images, *problem.padded_size, problem.channels), a.dtype)
    x, groups = padded[problem.unpadded], problem.groups
    assert (a.shape, b.shape) == problem.shapes(kind)[:2]

    def by_group(images):
        """(groups, pixels, channels of a group)."""
        return images.reshape(np.prod(images.shape[:-1]), groups, images.shape[-1] // groups).swapaxes(0, 1)

    def as_images(matrices):
        return matrices.swapaxes(0, 1).reshape(*y_shape[:-1], groups * matrices.shape[2])

    def filters_at(tap):
        """(groups, filters of a group, channels of a group)."""
        return np.ascontiguousarray(b[(slice(None), *tap)]).reshape(groups, problem.filters // groups, w_shape[-1])

    taps = list(np.ndindex(*problem.taps))
    if kind in ("dgrad", "transpose"):
        for tap in taps:
            padded[problem.window(tap)] += as_images(by_group(a) @ filters_at(tap))
        return x
    x[...] = a if kind == "fprop" else b
    if kind == "fprop":
        y = np.zeros(y_shape, a.dtype)
        for tap in taps:
            y += as_images(by_group(padded[problem.window(tap)]) @ filters_at(tap).swapaxes(1, 2))
        return y
    dw = np.zeros(w_shape, a.dtype)
    for tap in taps:
        products = by_group(a).swapaxes(1, 2) @ by_group(padded[problem.window(tap)])
        dw[(slice(None), *tap)] = products.reshape(problem.filters, w_shape[-1])
    return dw
