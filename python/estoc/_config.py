import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Literal, get_args

from estoc import _core
from estoc._errors import ArgumentError, DTypeError

Schedule = Literal["cooperative", "pingpong", "multistage", "gemv", "depthwise"]
Reduction = Literal["parallel", "serial", "cluster", "stream_k"]
Cores = Literal["simt", "tensor"]
Addressing = Literal["analytic", "optimized", "few_channels", "fixed_channels"]

_CHOICES = {
    "schedule": (None, *get_args(Schedule)),
    "reduction": (None, *get_args(Reduction)),
    "cores": (None, *get_args(Cores)),
    "addressing": (None, *get_args(Addressing)),
}
_SHAPES = ("tile", "cluster", "warps", "instruction")


def positive_integer(name: str, value: Any, least: int = 1, bits: int = 31) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise DTypeError(f"{name} is {value!r}, but must be an integer") from None
    if not least <= number < 2**bits:
        raise ArgumentError(f"{name} is {number}, but must be at least {least} and below 2^{bits}")
    return number


def _sides(name: str, value: Any, form: str, lengths: tuple[int, ...] = (2, 3)) -> tuple[int, ...]:
    if not isinstance(value, Sequence) or len(value) not in lengths:
        raise ArgumentError(f"config.{name} is {value!r}, but must be {form}")
    return tuple(positive_integer(f"a side of config.{name}", side) for side in value)


@dataclass(frozen=True, kw_only=True)
class Config:
    """Choices for a GPU kernel. The planner makes those that are left out. None changes what is computed.

    tile: (M, N) or (M, N, K), the part of the result that one block computes.
    cluster: (M, N), blocks that fetch operand tiles together.
    stages: how many K tiles the pipeline holds in shared memory.
    schedule: "cooperative" or "pingpong" on Hopper; on any GPU "multistage", "gemv" for a product with a vector, or
        "depthwise" for a convolution whose groups have one channel and one filter each.
    split_k: slices of K, whose partial sums are added in the accumulator type.
    reduction: "parallel" adds the slices in a second kernel; with "serial" they add one after another, under a lock
        (multistage only); with "cluster" up to 8 are the blocks of a cluster, and need no workspace (cooperative
        only). "stream_k", in place of split_k, splits the tiles of the last wave along K, so that no block is idle.
    swizzle: tiles are visited in bands of this many rows of tiles.
    cores: "simt" for the ordinary ALUs, or "tensor". f32 needs `math` for the latter.
    warps: (M, N) or (M, N, K), how the warps of a block share its tile.
    instruction: (M, N, K) of the tensor cores' instruction.
    alignment: elements of a or b in one access. An operand that lacks it is repacked.
    addressing: how a convolution's windows are found. "analytic" computes every address from the indices;
        "optimized" makes pointers and masks once for a tile; "few_channels" lets one step of K hold several taps;
        "fixed_channels" does the same where one access takes all the channels of a tap.

    Each of the last four, "simt" and "serial" rules out Hopper's schedules.
    """

    tile: Sequence[int] | None = None
    cluster: Sequence[int] | None = None
    stages: int | None = None
    schedule: Schedule | None = None
    split_k: int | None = None
    reduction: Reduction | None = None
    swizzle: int | None = None
    cores: Cores | None = None
    warps: Sequence[int] | None = None
    instruction: Sequence[int] | None = None
    alignment: int | None = None
    addressing: Addressing | None = None

    def __post_init__(self) -> None:
        for name in ("tile", "warps"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _sides(name, getattr(self, name), "(M, N) or (M, N, K)"))
        if self.instruction is not None:
            object.__setattr__(self, "instruction", _sides("instruction", self.instruction, "(M, N, K)", (3,)))
        if self.cluster is not None:
            cluster = _sides("cluster", self.cluster, "(M, N)")
            if cluster[2:] not in ((), (1,)):
                raise ArgumentError(f"config.cluster is {cluster}, but a third side must be 1; use split_k")
            object.__setattr__(self, "cluster", cluster[:2])
        for name in ("stages", "split_k", "swizzle", "alignment"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, positive_integer(f"config.{name}", getattr(self, name)))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ArgumentError(f"config.{name} is {getattr(self, name)!r}, but must be one of {choices}")

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{name}={value!r}' for name, value in _chosen(self).items())})"


def _chosen(config: Config) -> dict[str, Any]:
    return {field.name: value for field in fields(config) if (value := getattr(config, field.name)) is not None}


@lru_cache(maxsize=1024)
def library_config(config: Config) -> _core.Config:
    """It crosses by name, as the tuning file spells it: "tile=128x256", "schedule=pingpong" and so on."""
    chosen = _chosen(config).items()
    return _core.Config([f"{name}={'x'.join(map(str, value)) if name in _SHAPES else value}" for name, value in chosen])


def public_config(config: _core.Config) -> Config:
    return _config_in(tuple(config.words))


@lru_cache(maxsize=1024)  # an explanation has dozens, and mostly the same ones
def _config_in(words: tuple[str, ...]) -> Config:
    chosen: dict[str, Any] = {}
    for name, _, text in (word.partition("=") for word in words):
        if name not in _SHAPES:
            chosen[name] = text if name in _CHOICES else int(text)
        elif len(sides := tuple(itertools.takewhile(bool, map(int, text.split("x"))))) > 1:  # 0 is an open side
            chosen[name] = sides
    return Config(**chosen)
