"""Fits the cost model's coefficients by damped Newton steps on their logarithms.

The loss is mostly about ranking. A problem's times give each candidate a probability, by a softmax of minus their
logarithms, and the loss is the KL divergence of the predicted distribution from the measured one. Only candidates near
the best count in it. A smaller term keeps the predicted times right, and a prior holds each coefficient near its old
value where the sweeps say little.
"""

import copy
from collections.abc import Mapping

import numpy as np

from fit_samples import Card, Floats, Indices, Samples

TEMPERATURE = 0.05  # a candidate that is 5% slower is e times less likely
TIME_WEIGHT = 10.0  # of a problem's squared log error, beside its KL divergence
PRIOR_WEIGHT = 3.0  # of a coefficient's squared log change, in problems
_MOST_WEIGHT = 128  # of one problem
_DIFFERENCE_STEP = 0.01


class Objective:
    """The loss over the problems that have a weight."""

    def __init__(self, samples: Samples, old_predicted: Floats, weights: Floats) -> None:
        self.samples, self.weights = samples, weights
        # A candidate that was not measured keeps its old place among the likely ones that were.
        known = ~np.isnan(samples.measured)
        likely = self._softmax(old_predicted) * known + 1e-300
        offsets = samples.sums(likely * np.where(known, samples.measured - old_predicted, 0)) / samples.sums(likely)
        self._times = np.where(known, samples.measured, old_predicted + offsets[samples.problem])
        self._target = self._softmax(self._times)
        self._time_weights = TIME_WEIGHT * self._target * known

    def _log_softmax(self, times: Floats) -> Floats:
        samples = self.samples
        logits = (samples.least(times)[samples.problem] - times) / TEMPERATURE
        return logits - np.log(samples.sums(np.exp(logits)))[samples.problem]

    def _softmax(self, times: Floats) -> Floats:
        return np.exp(self._log_softmax(times))

    def insist_on(self, choices: Indices) -> None:
        """Makes these samples the only right answers to their problems, and doubles those problems' weights."""
        problems = self.samples.problem[choices]
        self._target[np.isin(self.samples.problem, problems)] = 0
        self._target[choices] = 1
        self.weights[problems] = np.clip(2 * self.weights[problems], 1, _MOST_WEIGHT)

    def losses(self, predicted: Floats) -> Floats:
        """For each problem, without its weight."""
        divergence = self._target * (np.log(self._target + 1e-300) - self._log_softmax(predicted))
        return self.samples.sums(divergence + self._time_weights * (predicted - self._times) ** 2)

    def gradient(self, predicted: Floats, jacobian: Floats) -> Floats:
        slopes = (self._target - self._softmax(predicted)) / TEMPERATURE
        slopes += 2 * self._time_weights * (predicted - self._times)
        return np.asarray((self.weights[self.samples.problem] * slopes) @ jacobian)

    def hessian(self, predicted: Floats, jacobian: Floats) -> Floats:
        """Gauss-Newton's. With the predicted probabilities alone, a confident wrong choice would have no curvature."""
        probabilities = (self._softmax(predicted) + self._target) / 2
        means = self.samples.sums(probabilities[:, None] * jacobian)
        curvatures = self.weights[self.samples.problem] * (probabilities / TEMPERATURE**2 + 2 * self._time_weights)
        return np.asarray((jacobian.T * curvatures) @ jacobian - (means.T * self.weights / TEMPERATURE**2) @ means)


class Solver:
    """Holds the current card. The coefficients in `fixed` keep the values given there."""

    def __init__(self, objective: Objective, old: Card, fixed: Mapping[str, float] | None = None) -> None:
        self.objective, self._fixed = objective, dict(fixed or {})
        self._fixed |= {name: value for name, value in old.items() if value == 0}  # it has no logarithm
        self.free = [name for name in old if name not in self._fixed]
        self._prior = np.log([old[name] for name in self.free])
        self._logs = self._prior.copy()
        self.linearize()

    @property
    def card(self) -> Card:
        return self._card_of(self._logs)

    def _card_of(self, logs: Floats) -> Card:
        return dict(zip(self.free, np.exp(logs).tolist(), strict=True)) | self._fixed

    def _predict(self, logs: Floats) -> Floats:
        return self.objective.samples.predict(self._card_of(logs))

    def linearize(self) -> None:
        """Takes one pass over the samples for each coefficient, which is most of a fit's time."""
        predicted = self._predict(self._logs)
        moved = self._logs + _DIFFERENCE_STEP * np.eye(len(self._logs))
        self._jacobian = np.stack([self._predict(logs) - predicted for logs in moved], 1) / _DIFFERENCE_STEP

    def _loss(self, logs: Floats, predicted: Floats) -> float:
        prior = PRIOR_WEIGHT * np.sum((logs - self._prior) ** 2)
        return float(self.objective.weights @ self.objective.losses(predicted) + prior)

    def descend(self, steps: int = 8) -> None:
        """Every step is judged by the real model, so an old Jacobian costs only speed."""
        predicted = self._predict(self._logs)
        hessian = self.objective.hessian(predicted, self._jacobian) + 2 * PRIOR_WEIGHT * np.eye(len(self._logs))
        for _ in range(steps):
            gradient = self.objective.gradient(predicted, self._jacobian)
            step = np.linalg.solve(hessian, gradient + 2 * PRIOR_WEIGHT * (self._logs - self._prior))
            loss = self._loss(self._logs, predicted)
            for length in (1, 0.4, 0.1):
                logs = self._logs - length * step
                if self._loss(logs, trial := self._predict(logs)) < loss:
                    self._logs, predicted = logs, trial
                    break
            else:
                return

    def solve(self, linearizations: int = 2) -> Card:
        for index in range(linearizations):
            if index > 0:
                self.linearize()
            self.descend()
        return self.card

    def is_measured(self, name: str) -> bool:
        """Whether the coefficient has a part in the time of any measured config."""
        return bool(self._jacobian[~np.isnan(self.objective.samples.measured), self.free.index(name)].any())

    def without(self, name: str, neutral: float) -> Floats:
        """The predictions with one coefficient at `neutral`, and the others refitted to make up for it."""
        others = np.array([other != name for other in self.free])
        reduced = copy.copy(self)
        reduced._fixed = self._fixed | {name: neutral}
        reduced.free = [other for other in self.free if other != name]
        reduced._prior, reduced._logs, reduced._jacobian = (
            self._prior[others],
            self._logs[others],
            self._jacobian[:, others],
        )
        reduced.descend(3)
        return self.objective.samples.predict(reduced.card)
