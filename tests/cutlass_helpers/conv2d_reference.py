"""The three passes of a convolution in NumPy, as one matrix product for each tap. Arrays are NHWC and KRSC."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    """`channels` and `filters` count those of all the groups. Pairs are (height, width)."""

    images: int
    size: tuple[int, int]
    channels: int
    filters: int
    taps: tuple[int, int]
    padding: tuple[int, int] = (0, 0)
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    groups: int = 1

    @property
    def outputs(self) -> tuple[int, ...]:
        axes = zip(self.size, self.taps, self.padding, self.stride, self.dilation, strict=True)
        return tuple(len(range(0, size + 2 * pad - (taps - 1) * gap, step)) for size, taps, pad, step, gap in axes)

    def shapes(self, kind: str) -> tuple[tuple[int, ...], ...]:
        """Of the two inputs and the result: x, w and y; dy, w and dx; or dy, x and dw."""
        x = (self.images, *self.size, self.channels)
        w = (self.filters, *self.taps, self.channels // self.groups)
        y = (self.images, *self.outputs, self.filters)
        return {"fprop": (x, w, y), "dgrad": (y, w, x), "wgrad": (y, x, w)}[kind]

    def window(self, tap: tuple[int, ...]) -> tuple[slice, ...]:
        """The pixels of the padded images that a tap meets."""
        axes = zip(tap, self.dilation, self.outputs, self.stride, strict=True)
        return slice(None), *(slice(at * gap, at * gap + count * step, step) for at, gap, count, step in axes)


def convolve(kind: str, problem: Problem, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """In the inputs' type."""
    _, w_shape, y_shape = problem.shapes("fprop")
    (top, left), (height, width), groups = problem.padding, problem.size, problem.groups
    padded = np.zeros((problem.images, height + 2 * top, width + 2 * left, problem.channels), a.dtype)
    x = padded[:, top : top + height, left : left + width]
    assert (a.shape, b.shape) == problem.shapes(kind)[:2]

    def by_group(images):
        """(groups, pixels, channels of a group)."""
        return images.reshape(np.prod(images.shape[:3]), groups, images.shape[3] // groups).swapaxes(0, 1)

    def as_images(matrices):
        return matrices.swapaxes(0, 1).reshape(*y_shape[:3], groups * matrices.shape[2])

    def filters_at(tap):
        """(groups, filters of a group, channels of a group)."""
        return np.ascontiguousarray(b[:, tap[0], tap[1]]).reshape(groups, problem.filters // groups, w_shape[3])

    taps = list(np.ndindex(*problem.taps))
    if kind == "dgrad":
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
        dw[:, tap[0], tap[1]] = products.reshape(problem.filters, w_shape[3])
    return dw
