import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from estoc._errors import ArgumentError, DTypeError

Schedule = Literal["cooperative", "pingpong", "multistage", "gemv", "depthwise"]
Reduction = Literal["parallel", "serial", "cluster", "stream_k"]
Cores = Literal["simt", "tensor"]
Addressing = Literal["analytic", "optimized", "few_channels", "fixed_channels"]

# The fields in the library's order, each with the count of integers that it has there.
_WIDTHS = {
    "tile": 3,
    "cluster": 2,
    "stages": 1,
    "schedule": 1,
    "split_k": 1,
    "reduction": 1,
    "swizzle": 1,
    "cores": 1,
    "warps": 3,
    "instruction": 3,
    "alignment": 1,
    "addressing": 1,
}
# A word's index is the library's code for it.
_WORDS = {
    "schedule": (None, *get_args(Schedule)),
    "reduction": (None, *get_args(Reduction)),
    "cores": (None, *get_args(Cores)),
    "addressing": (None, *get_args(Addressing)),
}


def positive_integer(name: str, value: Any, least: int = 1, bits: int = 31) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise DTypeError(f"{name} is {value!r}, but must be a whole number") from None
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
    stages: how many steps of K shared memory holds.
    schedule: "cooperative" or "pingpong" on Hopper; on any GPU "multistage", "gemv" for a product with a vector, or
        "depthwise" for a convolution whose groups have one channel and one filter each.
    split_k: slices of K, summed at full width.
    reduction: "parallel" adds the slices in a second kernel; with "serial" they take turns (multistage only);
        with "cluster" up to 8 are the blocks of a cluster, and need no workspace (cooperative only).
        "stream_k", in place of split_k, shares out the tiles of the last wave along K, so that no block is idle.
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

    if TYPE_CHECKING:
        _fields: ClassVar[tuple[int, ...]]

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
        for name, words in _WORDS.items():
            if getattr(self, name) not in words:
                raise ArgumentError(f"config.{name} is {getattr(self, name)!r}, but must be one of {words}")
        # No cached_property: before Python 3.12 it takes a lock, which torch.compile cannot trace.
        object.__setattr__(self, "_fields", self._encode())

    def __repr__(self) -> str:
        chosen = (f"{name}={getattr(self, name)!r}" for name in _WIDTHS if getattr(self, name) is not None)
        return f"Config({', '.join(chosen)})"

    def _encode(self) -> tuple[int, ...]:
        """As the library takes it, with 0 for what is left out."""
        fields: list[int] = []
        for name, width in _WIDTHS.items():
            value = getattr(self, name)
            if name in _WORDS:
                fields.append(_WORDS[name].index(value))
            else:
                fields += (*(value or ()), 0, 0, 0)[:width] if width > 1 else (value or 0,)
        return tuple(fields)

    @classmethod
    @lru_cache(maxsize=1024)  # an explanation has dozens, and mostly the same ones
    def _from_fields(cls, fields: tuple[int, ...]) -> "Config":
        rest = iter(fields)
        chosen: dict[str, Any] = {}
        for name, width in _WIDTHS.items():
            numbers = tuple(itertools.takewhile(bool, tuple(itertools.islice(rest, width))))
            if len(numbers) > 1:
                chosen[name] = numbers
            elif numbers and width == 1:
                chosen[name] = _WORDS[name][numbers[0]] if name in _WORDS else numbers[0]
        return cls(**chosen)
