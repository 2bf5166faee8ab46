"""A Config and a convolution as the lists of integers that the operator estoc::fused takes.

Exported graphs store these lists, so no entry here ever moves, and a new one goes at the end of its table.
"""

import itertools
from functools import lru_cache
from typing import Any

from torch.compiler import is_compiling

from estoc._calls.geometry import Convolution, Layout, Pass
from estoc._config import Config

_PASSES: tuple[Pass, ...] = ("fprop", "dgrad", "wgrad")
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
    geometry = *convolution.stride, *convolution.padding, *convolution.dilation, convolution.groups
    return [_PASSES.index(convolution.kind), *geometry, _LAYOUTS.index(convolution.layout)]


@lru_cache(maxsize=1024)
def decoded_convolution(numbers: tuple[int, ...]) -> Convolution:
    kind, stride_h, stride_w, padding_h, padding_w, dilation_h, dilation_w, groups, layout = numbers
    return Convolution(
        kind=_PASSES[kind],
        stride=(stride_h, stride_w),
        padding=(padding_h, padding_w),
        dilation=(dilation_h, dilation_w),
        groups=groups,
        layout=_LAYOUTS[layout],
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
