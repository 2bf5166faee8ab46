"""Permutations and reshapes of an epilogue visitor, and what they do to the arrays that it reads and writes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from estoc._errors import ArgumentError
from estoc.epilogue._arrays import broadcast, permuted, reshaped

Shape = tuple[int, ...]


class Step(NamedTuple):
    source: Shape
    target: Shape
    indices: Shape | None = None  # of a permutation; a reshape has none


Layout = tuple[Step, ...]


def padded(shape: Sequence[int], rank: int) -> Shape:
    """With leading ones."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def permutation(shape: Shape, indices: Sequence[int]) -> Step:
    rank = len(shape)
    axes = tuple(index + rank if index < 0 else index for index in indices)
    if sorted(axes) != list(range(rank)):
        raise ArgumentError(f"permute has the indices {tuple(indices)}, but must name each axis of {shape} once")
    return Step(shape, tuple(shape[axis] for axis in axes), axes)


def reshaping(shape: Shape, new_shape: Sequence[int]) -> Step:
    known = math.prod(extent for extent in new_shape if extent != -1)
    target = tuple(math.prod(shape) // max(known, 1) if extent == -1 else extent for extent in new_shape)
    if math.prod(target) != math.prod(shape) or min(target, default=0) < 0:
        raise ArgumentError(f"reshape has the new_shape {tuple(new_shape)}, but must keep the size of {shape}")
    return Step(shape, target)


def preceded(step: Step, layout: Layout) -> Layout:
    """`step`, then `layout`. Steps that undo each other vanish."""
    if (
        layout
        and (following := layout[0]).source == step.target
        and (step.indices is None) == (following.indices is None)
    ):
        indices = step.indices and tuple(step.indices[axis] for axis in following.indices or ())
        step, layout = Step(step.source, following.target, indices), layout[1:]
    does_nothing = step.source == step.target and step.indices in (None, tuple(range(len(step.source))))
    return layout if does_nothing else (step, *layout)


def inverse(step: Step) -> Step:
    return Step(step.target, step.source, step.indices and tuple(map(step.indices.index, range(len(step.indices)))))


def _groups(step: Step) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of the source's axes that a reshape turns into runs of the target's."""
    source, target = step.source, step.target
    start = first = 0
    for end in range(1, len(source) + 1):
        size = math.prod(source[:end])
        ends = [last for last in range(first, len(target) + 1) if math.prod(target[:last]) == size]
        if ends:
            yield slice(start, end), slice(first, ends[-1])
            start, first = end, ends[-1]


def _kept_shapes(shape: Shape, step: Step) -> tuple[Shape, Shape]:
    """For a shape that broadcasts to a reshape's source: how far it must be expanded first, and what it becomes."""
    before: list[int] = []
    after: list[int] = []
    for source, target in _groups(step):
        is_broadcast = math.prod(shape[source]) == 1
        before += shape[source] if is_broadcast else step.source[source]
        after += [1 if is_broadcast else extent for extent in step.target[target]]
    return tuple(before), padded(after, len(step.target))


def shape_after(shape: Shape, layout: Layout, output: str) -> Shape:
    """Of an output whose reduced axes have extent 1."""
    for step in layout:
        shape = padded(shape, len(step.source))
        if step.indices is not None:
            shape = tuple(shape[axis] for axis in step.indices)
            continue
        before, after = _kept_shapes(shape, step)
        if before != shape:
            raise ArgumentError(
                f"{output} reduces only a part of an axis that reshape has split; "
                "keep or reduce the whole axis, and do the rest after the call"
            )
        shape = after
    return shape


def applied(array: Any, layout: Layout, output: str | None = None) -> Any:
    """A view wherever strides can express it. An `output` of this name is never copied."""
    for step in layout:
        shape = padded(array.shape, len(step.source))
        array = reshaped(array, shape, output)
        if step.indices is not None:
            array = permuted(array, step.indices)
            continue
        before, after = _kept_shapes(shape, step)
        array = reshaped(array if before == shape else broadcast(array, before), after, output)
    return array
