"""The geometry of a convolution along each of its axes."""

from typing import NamedTuple

PerAxis = int | tuple[int, ...]  # a tuple only where the axes differ


def per_axis(*values: int) -> PerAxis:
    return values[0] if len(set(values)) == 1 else values


def for_each_axis(value: PerAxis, rank: int) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,) * rank


def spelled(value: PerAxis) -> int | str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else value


class Axis(NamedTuple):
    """A convolution along one axis."""

    size: int
    taps: int
    pad: int
    pad_after: int
    stride: int
    dilation: int

    @property
    def padded_size(self) -> int:
        return self.pad + self.size + self.pad_after

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.padded_size - self.span) // self.stride + 1

    @property
    def tap_slices(self) -> list[tuple[int, slice, slice]]:
        """Each tap that reads more than padding, with the slices of x that it reads and of y that it adds to."""
        found = []
        for tap in range(self.taps):
            offset = tap * self.dilation - self.pad
            first = max(-(offset // self.stride), 0)
            end = min((self.size - 1 - offset) // self.stride + 1, self.outputs)
            if first < end:
                of_x = slice(first * self.stride + offset, (end - 1) * self.stride + offset + 1, self.stride)
                found.append((tap, of_x, slice(first, end)))
        return found

    @property
    def positions_read(self) -> int:
        return len({index for _, of_x, _ in self.tap_slices for index in range(self.size)[of_x]})
