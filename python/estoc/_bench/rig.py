"""The method, apart from where arrays live and how time is read."""

import math
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from estoc import _core
from estoc._bench.cases import TYPE_CODES, Case
from estoc._types import NUMPY_TYPES

ROUNDS = 9
PAUSE_S = 0.2
FLUSH_BYTES = 128 << 20
ROTATION_BYTES = 400e6

# Runs one contender's calls once, and returns the microseconds that one call took.
Timer = Callable[[], float]


@dataclass(frozen=True)
class Measurement:
    case: Case
    correct: bool
    us: float = math.nan  # a wrong result is not timed
    peer_us: float | None = None
    floor_us: float | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.peer_us is None else self.peer_us / self.us


class Rig(ABC):
    device: str
    title: str
    peer: str | None
    roofline: str  # where its ceilings come from

    @abstractmethod
    def contenders(self, case: Case) -> Mapping[str, Timer] | None:
        """Timers for "estoc" and for each form of the peer, or None if estoc's result is wrong."""

    @abstractmethod
    def floor_us(self, case: Case) -> float | None: ...

    def measure(self, case: Case) -> Measurement:
        timers = self.contenders(case)
        if timers is None:
            return Measurement(case, correct=False)
        medians = race(timers)
        return Measurement(case, True, medians.pop("estoc"), min(medians.values(), default=None), self.floor_us(case))


def race(timers: Mapping[str, Timer], rounds: int = ROUNDS, pause_s: float = PAUSE_S) -> dict[str, float]:
    """Median times, from rounds in alternating order after a pause that lets the card cool."""
    times: dict[str, list[float]] = {name: [] for name in timers}
    time.sleep(pause_s)
    for index in range(rounds):
        for name in list(timers)[:: -1 if index % 2 else 1]:
            times[name].append(timers[name]())
    return {name: statistics.median(values) for name, values in times.items()}


def rotation(case: Case) -> tuple[int, int]:
    """How many sets of inputs keep them out of the L2, and how many calls a graph makes."""
    sets = min(max(math.ceil(ROTATION_BYTES / case.input_bytes), 2), 64)
    return sets, sets * math.ceil(8 / sets)


def agrees(case: Case, result: Any, reference: Any) -> bool:
    """For float64 arrays of NumPy or PyTorch, from standard normal inputs. NaN never agrees."""
    rounding = float(ml_dtypes.finfo(NUMPY_TYPES[TYPE_CODES[case.output]]).eps)
    summing = {"f64": 1e-11, "f32": 1e-4}.get(case.input, 2e-3) * math.sqrt(case.k)
    return bool((abs(result - reference) <= rounding * abs(reference) + summing).all())


def host_operands(case: Case) -> tuple[Any, Any, Any]:
    """Random A and B, and a D full of NaN."""
    random = np.random.default_rng()

    def operand(rows: int, columns: int, layout: str) -> Any:
        stored = (case.batch, rows, columns) if layout == "r" else (case.batch, columns, rows)
        values = random.standard_normal(stored, np.float32).astype(NUMPY_TYPES[TYPE_CODES[case.input]])
        return values if layout == "r" else values.swapaxes(1, 2)

    d = np.full((case.batch, case.m, case.n), np.nan, NUMPY_TYPES[TYPE_CODES[case.output]])
    return operand(case.m, case.k, case.layout[0]), operand(case.k, case.n, case.layout[1]), d


def agrees_on_host(case: Case, a: Any, b: Any, d: Any) -> bool:
    return agrees(case, d.astype(np.float64), a.astype(np.float64) @ b.astype(np.float64))


class GpuRig(Rig):
    roofline = "the data sheet"
    # Dense 16-bit operations in a microsecond, for each multiprocessor: H100 SXM and A100.
    _PEAKS: Mapping[int, float] = {90: 989e6 / 132, 80: 312e6 / 108}

    def __init__(self, device: str) -> None:
        self.device = device
        self.ordinal = int(device.partition(":")[2])
        name, self._capability = _core.gpu_identity(self.ordinal)
        self.title = f"{name}, CUDA driver {_core.driver_version()}, NVRTC {_core.nvrtc_version()}"

    def floor_us(self, case: Case) -> float | None:
        _, multiprocessors, bytes_per_us = _core.hardware(self.device)
        peak = self._PEAKS.get(self._capability)
        return None if peak is None else max(case.operations / (peak * multiprocessors), case.bytes / bytes_per_us)
