"""How a case is checked and timed. A subclass says where its arrays live, and how time is measured."""

import math
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from estoc import _core
from estoc._cli.benchmark.calls import multiply
from estoc._cli.benchmark.operands import Operands
from estoc._cli.workloads.cases import AnyCase, Case
from estoc._errors import ArgumentError

ROUNDS = 9
PAUSE_S = 0.2
FLUSH_BYTES = 128 << 20
ROTATION_BYTES = 400e6

# By capability: the SM count of an H100 SXM or an A100, and its peak dense operations per microsecond.
_PEAKS = {
    90: (
        132,
        {
            "f16": 989e6,
            "bf16": 989e6,
            "tf32": 494e6,
            "f32": 67e6,
            "f64": 67e6,
            "s8": 1979e6,
            "u8": 1979e6,
            "e4m3": 1979e6,
            "e5m2": 1979e6,
        },
    ),
    80: (108, {"f16": 312e6, "bf16": 312e6, "tf32": 156e6, "f32": 19.5e6, "f64": 19.5e6, "s8": 624e6, "u8": 624e6}),
}

# Makes one measurement, and returns the microseconds per call.
Timer = Callable[[], float]
Product = Callable[[Operands], Any]  # returns the result
Key = TypeVar("Key")


class PreparedCase(NamedTuple):
    """A case's sets of arrays on the device, with functions that check and time a call on them."""

    sets: Sequence[Operands]
    is_right: Callable[[Product], bool]
    timer: Callable[[Product], Timer]


@dataclass(frozen=True)
class Measurement:
    case: AnyCase
    correct: bool
    us: float = math.nan  # a wrong result is not timed
    peer_us: float | None = None
    floor_us: float | None = None
    peer_form: str = ""  # which form of the peer was the fastest

    @property
    def ratio(self) -> float | None:
        return None if self.peer_us is None else self.peer_us / self.us


class Harness(ABC):
    device: str
    title: str
    roofline: str  # where its ceilings come from
    batch_invariant = False  # applies to estoc's calls, and never to a peer's

    def product(self, case: AnyCase, **options: Any) -> Product:
        """estoc's call."""
        if self.batch_invariant:
            options["batch_invariant"] = True
        return partial(multiply, case, **options)

    @abstractmethod
    def peer_of(self, case: AnyCase) -> str | None:
        """The peer's name, or None if it needs a PyTorch that is not here."""

    def scope(self) -> AbstractContextManager[Any]:
        """A prepared case and its timers stay valid until this context ends."""
        return nullcontext()

    @abstractmethod
    def prepare(self, case: AnyCase) -> PreparedCase: ...

    def peers(self, case: AnyCase, sets: Sequence[Operands]) -> dict[str, Timer]:
        """A timer for each form of the peer."""
        return {}

    def experts_timers(self, case: Case) -> Mapping[str, Timer] | None:
        raise ArgumentError(
            f"{case.label} is a layer of experts, which is timed only with PyTorch, on a GPU or the CPU"
        )

    def timers(self, case: AnyCase) -> Mapping[str, Timer] | None:
        """Timers for "estoc" and for each form of the peer, or None if estoc's result is wrong."""
        if isinstance(case, Case) and case.epilogue == "experts":
            return self.experts_timers(case)
        product, prepared = self.product(case), self.prepare(case)
        if not prepared.is_right(product):
            return None
        return {"estoc": prepared.timer(product), **self.peers(case, prepared.sets)}

    @abstractmethod
    def floor_us(self, case: AnyCase) -> float | None:
        """The least time that the roofline allows, or None if the peak rates are unknown."""

    def measure(self, case: AnyCase) -> Measurement:
        with self.scope():
            timers = self.timers(case)
            if timers is None:
                return Measurement(case, correct=False)
            medians = median_times(timers)
        us = medians.pop("estoc")
        form = min(medians, key=medians.__getitem__, default="")
        return Measurement(case, True, us, medians.get(form), self.floor_us(case), form)


def median_times(timers: Mapping[Key, Timer], rounds: int = ROUNDS, pause_s: float = PAUSE_S) -> dict[Key, float]:
    """Median times, from rounds in alternating order after a pause that lets the GPU cool."""
    times: dict[Key, list[float]] = {name: [] for name in timers}
    time.sleep(pause_s)
    for index in range(rounds):
        for name in list(timers)[:: -1 if index % 2 else 1]:
            times[name].append(timers[name]())
    return {name: statistics.median(values) for name, values in times.items()}


def with_cooldown(timer: Timer) -> Timer:
    """Idles for as long as it ran. Otherwise the GPU would throttle, and later timers would seem slower."""

    def timed() -> float:
        start = time.perf_counter()
        microseconds = timer()
        time.sleep(time.perf_counter() - start)
        return microseconds

    return timed


def rotation(case: AnyCase) -> tuple[int, int]:
    """How many sets of inputs to cycle through so that none stays in the L2, and how many calls a graph makes."""
    sets = min(max(math.ceil(ROTATION_BYTES / case.input_bytes), 2), 64)
    return sets, sets * math.ceil(8 / sets)


class GpuHarness(Harness):
    roofline = "the data sheet"

    def __init__(self, device: str) -> None:
        self.device = device
        self.ordinal = int(device.partition(":")[2])
        name, self._capability = _core.gpu_name(self.ordinal), _core.gpu_capability(self.ordinal)
        self.title = f"{name}, CUDA driver {_core.driver_version()}, NVRTC {_core.nvrtc_version()}"

    def floor_us(self, case: AnyCase) -> float | None:
        if self._capability not in _PEAKS:
            return None
        hardware = _core.hardware_of(self.device)
        listed, peaks = _PEAKS[self._capability]
        kind = {"c64": "f32", "c128": "f64", "tf32x3": "tf32"}.get(case.input, case.input)
        peak = peaks.get("f16" if case.weights and not case.is_sparse else kind, peaks["f16"])
        peak *= 1 / 3 if case.input == "tf32x3" else 2 if case.is_sparse or case.epilogue == "gram" else 1
        return max(case.operations / (peak * hardware.multiprocessors / listed), case.bytes / hardware.bytes_per_us)
