"""The shape of a convolution's result, which for fake tensors may be symbolic. The library checks the rest."""

from collections.abc import Sequence

from estoc._calls.geometry import padding_sides
from estoc._errors import ArgumentError

Numbers = Sequence[int]


def _forms(rank: int, is_transposed: bool) -> str:
    image, taps = ", ".join("DHW"[-rank:]), ", ".join("TRS"[-rank:])
    return f"(N, C, {image}) and ({'C, K' if is_transposed else 'K, C'} / groups, {taps})"


def _check(
    x: Numbers, w: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers, groups: int, is_transposed: bool
) -> None:
    rank = len(stride)
    if not 1 <= rank <= 3 or len(dilation) != rank or len(padding) not in (rank, 2 * rank):
        raise ArgumentError(
            f"stride is {tuple(stride)}, padding is {tuple(padding)} and dilation is {tuple(dilation)}, "
            "but each needs a number for each of one to three spatial axes"
        )
    if len(x) != rank + 2 or len(w) != rank + 2:
        raise ArgumentError(
            f"x is {tuple(x)} and weight is {tuple(w)}, "
            f"but they must be {_forms(rank, is_transposed)}, where groups is {groups}"
        )
    channels = w[0] if is_transposed else w[1] * groups
    if x[1] != channels:
        raise ArgumentError(
            f"x {tuple(x)} has {x[1]} channels but w {tuple(w)} has {channels}, "
            f"where groups is {groups}; they must be {_forms(rank, is_transposed)}"
        )
    if min(stride) < 1:
        raise ArgumentError(f"stride is {tuple(stride)}, but each must be at least 1")


def _overhangs(w: Numbers, padding: Numbers, dilation: Numbers) -> list[int]:
    """By how much each axis shrinks at a stride of 1."""
    axes = zip(w[2:], dilation, *padding_sides(padding, len(dilation)), strict=True)
    return [gap * (taps - 1) - before - after for taps, gap, before, after in axes]


def convolved_shape(
    x: Numbers, w: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers, groups: int
) -> tuple[int, ...]:
    _check(x, w, stride, padding, dilation, groups, is_transposed=False)
    axes = zip(x[2:], _overhangs(w, padding, dilation), stride, strict=True)
    sizes = [(size - overhang - 1) // step + 1 for size, overhang, step in axes]
    if any(size < 1 for size in sizes):
        raise ArgumentError(
            f"weight {tuple(w)} with dilation {tuple(dilation)} does not fit in x {tuple(x)} with "
            f"padding {tuple(padding)}; pad more or dilate less"
        )
    return x[0], w[0], *sizes


def transposed_shape(
    x: Numbers, w: Numbers, stride: Numbers, padding: Numbers, dilation: Numbers, groups: int, output_padding: Numbers
) -> tuple[int, ...]:
    _check(x, w, stride, padding, dilation, groups, is_transposed=True)
    if len(output_padding) != len(stride) or any(
        not 0 <= extra < max(step, gap) for extra, step, gap in zip(output_padding, stride, dilation, strict=True)
    ):
        raise ArgumentError(
            f"output_padding is {tuple(output_padding)}, but along each axis it must be at least 0, and below the "
            f"stride {tuple(stride)} or the dilation {tuple(dilation)}; lower it, or pad the result afterwards"
        )
    axes = zip(x[2:], _overhangs(w, padding, dilation), stride, output_padding, strict=True)
    sizes = [(size - 1) * step + overhang + 1 + extra for size, overhang, step, extra in axes]
    if any(size < 1 for size in sizes):
        raise ArgumentError(
            f"padding {tuple(padding)} leaves nothing of the result of x {tuple(x)} and weight {tuple(w)}; "
            "a transposed convolution's padding is taken from its result, so pad less"
        )
    return x[0], w[1] * groups, *sizes
