"""Finds the activations in an expression that spells them out, since the library's own take fewer instructions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from estoc.epilogue._arrays import NOT_IN_NUMPY
from estoc.epilogue._value import Value, apply

_ACTIVATIONS = {name: NOT_IN_NUMPY[name] for name in ("sigmoid", "silu", "gelu", "gelu_tanh")}
# Expressions of these are analytic, so comparing a few points tells them apart. A clamp could hide between the points.
_ANALYTIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "exp", "tanh")},
    "negate": np.negative,
    "erf": NOT_IN_NUMPY["erf"],
    **_ACTIVATIONS,
}
_POINTS = np.array([-60, -7.3, -2.9, -1.1, -0.37, 0.013, 0.61, 1.7, 4.3, 19, 60])
_EXPECTED = {name: function(_POINTS) for name, function in _ACTIVATIONS.items()}


class Recognizer:
    """For the values of one trace. Give it each as it is made, so that it never recurses far."""

    def __init__(self) -> None:
        self._samples: dict[Value, dict[Value, Any]] = {}

    def simplified(self, value: Value) -> Value:
        with np.errstate(all="ignore"):
            for argument, samples in self._as_functions(value).items():
                for name, expected in _EXPECTED.items():
                    if np.allclose(samples, expected, rtol=1e-9, atol=1e-12):
                        return value if value._operation == name else apply(name, argument)
        return value

    def _as_functions(self, value: Value) -> dict[Value, Any]:
        """Its samples as a function of each value that it depends on alone."""
        if value not in self._samples:
            varying = [self._as_functions(each) for each in value._operands if each._operation != "number"]
            arguments = varying[0] if varying and value._operation in _ANALYTIC else {}
            self._samples[value] = {
                argument: _ANALYTIC[value._operation](*(self._sample(each, argument) for each in value._operands))
                for argument in arguments
                if all(argument in each for each in varying)
            } | {value: _POINTS}
        return self._samples[value]

    def _sample(self, value: Value, argument: Value) -> Any:
        return value._leaf if value._operation == "number" else self._samples[value][argument]
