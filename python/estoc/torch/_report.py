"""What ran on estoc since `enable`, and what was left to PyTorch."""

import ctypes
from dataclasses import dataclass
from typing import NamedTuple

from estoc.torch._native import native_library

_Visit = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_double)


class _Count(NamedTuple):
    calls: int = 0
    flops: float = 0.0


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as a table."""

    _on_estoc: _Count
    _left: dict[str, _Count]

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

    def _share_of(self, count: _Count) -> float:
        return count.flops / self.flops if count.flops else 0.0

    def __repr__(self) -> str:
        rows = {"estoc": self._on_estoc} | {f"PyTorch: {reason}": count for reason, count in self._left.items()}
        lines = (f"{count.calls:>9}  {self._share_of(count):>7.2%}  {name}" for name, count in rows.items())
        return "\n".join((f"{'Calls':>9}  {'FLOPs':>7}  Ran on", *lines))


def report() -> Report:
    """The calls of PyTorch's products and convolutions since the last `enable`. A CUDA graph's replays make none."""
    counts: dict[str, _Count] = {}

    def add(reason: bytes, calls: int, flops: float) -> None:
        counts[reason.decode()] = _Count(calls, flops)

    if native_library.cache_info().currsize != 0:
        native_library().estoc_read_report(_Visit(add))
    on_estoc = counts.pop("", _Count())
    return Report(on_estoc, dict(sorted(counts.items(), key=lambda row: -row[1].flops)))
