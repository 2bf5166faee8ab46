"""A Config, a convolution and an epilogue as the integers and the text that the operator estoc::fused takes.

Exported graphs store these, so no entry here ever moves, and a new one goes at the end of its table.
Inductor pastes the text into C++ without escaping it, so it has no line break, backslash or double quote.
"""

import ast
import itertools
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from torch.compiler import is_compiling

from estoc._calls.geometry import Convolution, Kind, Layout, joined_padding, padding_sides
from estoc._config import Config
from estoc.epilogue._program import Result, Step

_KINDS: tuple[Kind, ...] = ("fprop", "dgrad", "wgrad", "transpose")
_LAYOUTS: tuple[Layout, ...] = ("nchw", "nhwc")

# Each field's count of integers, or the names that its one integer indexes. 0 stands for what is left out.
_CONFIG_FIELDS: dict[str, int | tuple[str | None, ...]] = {
    "tile": 3,
    "cluster": 2,
    "stages": 1,
    "schedule": (None, "cooperative", "pingpong", "multistage", "gemv", "depthwise"),
    "split_k": 1,
    "reduction": (None, "parallel", "serial", "cluster", "stream_k"),
    "swizzle": 1,
    "cores": (None, "simt", "tensor"),
    "warps": 3,
    "instruction": 3,
    "alignment": 1,
    "addressing": (None, "analytic", "optimized", "few_channels", "fixed_channels"),
}


def encoded_convolution(convolution: Convolution) -> list[int]:
    """The kind, then the stride, padding and dilation of each axis, then the groups and the layout.

    Unless these nine numbers say all, the padding after each axis and the output padding follow the dilation.
    """
    kind, stride, padding, dilation, groups, layout, _, output_padding = convolution
    rank = len(stride)
    before, after = padding_sides(padding, rank)
    is_short = rank == len(padding) == 2 and output_padding is None
    rest = () if is_short else (*after, *(output_padding or (0,) * rank))
    return [_KINDS.index(kind), *stride, *before, *dilation, *rest, groups, _LAYOUTS.index(layout)]


@lru_cache(maxsize=1024)
def decoded_convolution(numbers: tuple[int, ...]) -> Convolution:
    kind, geometry, groups, layout = _KINDS[numbers[0]], numbers[1:-2], numbers[-2], _LAYOUTS[numbers[-1]]
    rank = 2 if len(numbers) == 9 else len(geometry) // 5
    stride, before, dilation, after, output_padding = (geometry[rank * at : rank * (at + 1)] for at in range(5))
    padding = joined_padding(before, after or before)
    return Convolution(
        kind, stride, padding, dilation, groups, layout, None, output_padding if kind == "transpose" else None
    )


def _encoded_config(config: Config) -> tuple[int, ...]:
    numbers: list[int] = []
    for name, encoding in _CONFIG_FIELDS.items():
        value = getattr(config, name)
        if isinstance(encoding, tuple):
            numbers.append(encoding.index(value))
        else:
            numbers += (*(value or ()), 0, 0, 0)[:encoding] if encoding > 1 else (value or 0,)
    return tuple(numbers)


_cached_encoded_config = lru_cache(maxsize=1024)(_encoded_config)


def encoded_config(config: Config) -> list[int]:
    # torch.compile warns when it meets an lru_cache.
    return list(_encoded_config(config) if is_compiling() else _cached_encoded_config(config))


@lru_cache(maxsize=1024)
def decoded_config(numbers: tuple[int, ...]) -> Config:
    rest = iter(numbers)
    chosen: dict[str, Any] = {}
    for name, encoding in _CONFIG_FIELDS.items():
        if isinstance(encoding, tuple):
            chosen[name] = encoding[next(rest, 0)]
        elif given := tuple(filter(None, itertools.islice(rest, encoding))):
            chosen[name] = given if encoding > 1 else given[0]
    return Config(**chosen)


def encoded_steps(steps: Sequence[Step]) -> str:
    return ";".join([f"{name} {first} {second} {third}" for name, first, second, third in steps])


@lru_cache(maxsize=256)
def decoded_steps(steps: str) -> list[Step]:
    fields = map(str.split, filter(None, steps.split(";")))
    return [(name, int(first), int(second), int(third)) for name, first, second, third in fields]


def encoded_names(*names: str) -> str:
    """As code points, since a name may hold any character."""
    return ";".join([" ".join([str(ord(character)) for character in name]) for name in names])


@lru_cache(maxsize=256)
def decoded_names(names: str) -> list[str]:
    return ["".join(chr(int(code)) for code in name.split()) for name in names.split(";")]


def encoded_results(results: Sequence[Result]) -> str:
    return ";".join([repr((name and encoded_names(name), *rest)) for name, *rest in results])


@lru_cache(maxsize=256)
def decoded_results(results: str) -> tuple[Result, ...]:
    fields = map(ast.literal_eval, filter(None, results.split(";")))
    return tuple(Result(name and decoded_names(name)[0], *rest) for name, *rest in fields)
