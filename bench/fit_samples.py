"""The planner's candidates for the problems of some sweeps, beside their measured times."""

import os
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from estoc import _core
from estoc._cli.benchmark.meta_arrays import problem_of
from estoc._cli.workloads.cases import AnyCase
from estoc._config import public_config
from sweep_file import Header, Times

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Card = dict[str, float]  # the coefficients by name
Sweep = tuple[Header, Mapping[AnyCase, Times]]

HELD_OUT_EVERY = 3  # of the random problems


class Coefficient(NamedTuple):
    name: str
    unit: str
    meaning: str
    value: float


def hardware_of(header: Header) -> _core.Hardware:
    with mock.patch.dict(os.environ, ESTOC_ARCH=header.estoc_arch):
        (hardware,) = _core.hardware_with(
            header.gpu, header.capability, header.multiprocessors, header.shared_bytes, header.bytes_per_us
        )
    return hardware


def coefficients_of(header: Header) -> list[Coefficient]:
    """With the values that are compiled in for this GPU."""
    return [Coefficient(*fields) for fields in _core.cost_coefficients(hardware_of(header))]


def is_random(case: AnyCase) -> bool:
    return case.suite.startswith("random_")


def is_held_out(case: AnyCase) -> bool:
    """It depends on the problem alone, so that no refit and no further sweep moves one into the training set."""
    return is_random(case) and zlib.crc32(f"{case.shape} {case.variant}".encode()) % HELD_OUT_EVERY == 0


class Samples:
    """An array over samples has one element for each candidate of each problem, a problem's being adjacent."""

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.cases: list[AnyCase] = []
        self.headers: list[Header] = []  # for each case
        self._planners: list[_core.Candidates] = []
        measured: list[list[float]] = []
        for header, times in sweeps:
            planner = _core.Candidates([problem_of(case) for case in times], hardware_of(header))
            self._planners.append(planner)
            self.cases += times
            self.headers += [header] * len(times)
            for by_config, configs in zip(times.values(), planner.configs, strict=True):
                measured.append([by_config.get(public_config(config), np.nan) for config in configs])
        counts = [len(row) for row in measured]
        self.starts = np.cumsum([0, *counts[:-1]])
        self.problem = np.repeat(np.arange(len(counts)), counts)  # of each sample
        self.measured: Floats = np.log(np.concatenate(measured))  # log microseconds, or NaN
        self.is_random = np.array([is_random(case) for case in self.cases])
        self.is_held_out = np.array([is_held_out(case) for case in self.cases])

    def predict(self, card: Card) -> Floats:
        """Log microseconds, by the library's own cost model."""
        microseconds: Floats = np.concatenate([planner.predict_us(card) for planner in self._planners])
        return np.log(microseconds)

    def sums(self, values: Floats) -> Floats:
        """For each problem."""
        return np.add.reduceat(values, self.starts)

    def least(self, values: Floats) -> Floats:
        """For each problem, ignoring NaN."""
        return np.fmin.reduceat(values, self.starts)

    def choices(self, predicted: Floats) -> Indices:
        """The sample that the planner would choose for each problem."""
        chosen: Indices = np.lexsort((predicted, self.problem))[self.starts]
        return chosen

    def regrets(self, predicted: Floats) -> Floats:
        """The log of each choice's time over the best measured one, or NaN if the choice was not measured."""
        return self.measured[self.choices(predicted)] - self.least(self.measured)
