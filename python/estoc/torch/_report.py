"""What ran on estoc, under `enable` or in the graphs of its backend, and what was left to PyTorch."""

import ctypes
from dataclasses import dataclass
from typing import Any, NamedTuple

from estoc.torch._native import native_library

_Visit = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_double)


class _Count(NamedTuple):
    calls: int = 0
    flops: float = 0.0


_compiled: dict[str, list[Any]] = {}  # the calls and the FLOPs of each kind of the backend's calls


def count_compiled_call(description: str, flops: float) -> None:
    count = _compiled.setdefault(description, [0, 0.0])
    count[0] += 1
    count[1] += flops


def clear_report() -> None:
    native_library().estoc_clear_report()
    _compiled.clear()


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as a table."""

    _on_estoc: _Count
    _left: dict[str, _Count]
    _compiled: dict[str, _Count]  # a part of the first

    @property
    def calls(self) -> int:
        """How many ran on estoc."""
        return self._on_estoc.calls

    @property
    def flops(self) -> float:
        """Of all products and convolutions, wherever they ran."""
        return self._on_estoc.flops + sum(count.flops for count in self._left.values())

    @property
    def share(self) -> float:
        """The fraction of those that ran on estoc, or 0 if there were none."""
        return self._share_of(self._on_estoc)

    @property
    def left(self) -> dict[str, int]:
        """The number of calls for each reason that left some with PyTorch, the reason with the most FLOPs first."""
        return {reason: count.calls for reason, count in self._left.items()}

    @property
    def fused(self) -> dict[str, int]:
        """The number of each kind of call that the backend's graphs made, described by the steps of its epilogue."""
        return {description: count.calls for description, count in self._compiled.items()}

    def _share_of(self, count: _Count) -> float:
        return count.flops / self.flops if count.flops else 0.0

    def __repr__(self) -> str:
        rows = {"estoc": self._on_estoc} | {f"  compiled {name}": count for name, count in self._compiled.items()}
        rows |= {f"PyTorch: {reason}": count for reason, count in self._left.items()}
        lines = (f"{count.calls:>9}  {self._share_of(count):>7.2%}  {name}" for name, count in rows.items())
        return "\n".join((f"{'Calls':>9}  {'FLOPs':>7}  Ran on", *lines))


def report() -> Report:
    """The calls since the last `enable`, or since the process began. A CUDA graph's replays make none."""
    counts: dict[str, _Count] = {}

    def add(reason: bytes, calls: int, flops: float) -> None:
        counts[reason.decode()] = _Count(calls, flops)

    if native_library.cache_info().currsize != 0:
        native_library().estoc_read_report(_Visit(add))
    compiled = {description: _Count(*count) for description, count in list(_compiled.items())}
    parts = [counts.pop("", _Count()), *compiled.values()]
    on_estoc = _Count(sum(part.calls for part in parts), sum(part.flops for part in parts))
    return Report(on_estoc, _by_flops(counts), _by_flops(compiled))


def _by_flops(counts: dict[str, _Count]) -> dict[str, _Count]:
    return dict(sorted(counts.items(), key=lambda row: -row[1].flops))
