"""The epilogues that apply a feed-forward layer's activation, and its derivative."""

from functools import lru_cache
from typing import Any, NamedTuple

from estoc import epilogue
from estoc._calls.fusion import FUNCTIONS, parse_activation
from estoc._errors import ArgumentError
from estoc.epilogue._derivatives import applied, with_gradient
from estoc.epilogue._program import UNSPLIT, Program
from estoc.epilogue._tracing import InputKind, program_of
from estoc.epilogue._value import Value
from estoc.torch._fused_encoding import decoded_steps, encoded_steps


class Activation(NamedTuple):
    """As the operators take it."""

    steps: str
    numbers: tuple[float, ...]
    split: int = UNSPLIT  # the operators do not need it

    @property
    def program(self) -> Program:
        return Program(decoded_steps(self.steps), list(self.numbers), [])


def _traced(function: Any) -> Activation:
    program = program_of(function, {})
    if program.results:
        raise ArgumentError("activation must return one value, with all or half of the columns that it takes")
    return Activation(encoded_steps(program.steps), tuple(program.values_of_numbers({})), program.split)


_BUILT_IN = {name: _traced(function) for name, function in FUNCTIONS.items()}


def activation_of(given: Any) -> Activation:
    """From one of `estoc.matmul`, or from a function that it could take as its epilogue."""
    if isinstance(given, Activation):
        return given
    if callable(given):
        return _traced(given)
    name, slope = parse_activation("identity" if given is None else given)
    return _BUILT_IN[name] if slope is None else _traced(lambda z: epilogue.leaky_relu(z, slope))


@lru_cache(maxsize=256)
def forward_epilogue(activation: Activation, saves: bool, quantizes: bool) -> Program:
    """Gives "h", with `quantizes` its "scales", and with `saves` the activation's input, "z"."""

    def function(z: Value) -> dict[str, Any]:
        h = applied(activation.program, z)
        results = dict(zip(("h", "scales"), epilogue.quantize_rows(h), strict=True)) if quantizes else {"h": h}
        return {**results, "z": z} if saves else results

    return program_of(function, {})


@lru_cache(maxsize=256)
def backward_epilogue(activation: Activation, is_weighted: bool, stores_h: bool) -> Program:
    """For the product that gives the gradient of h, before any weight of its row.

    Gives "dz", with `stores_h` the weighted "h", and with `is_weighted` the weight's gradient, "dweight".
    """

    def function(dh: Value, z: Value, weight: Value | None = None) -> dict[str, Any]:
        h, dz = with_gradient(activation.program, z, dh if weight is None else dh * weight)
        results: dict[str, Any] = {"dz": dz}
        if stores_h:
            results["h"] = h if weight is None else h * weight
        return results if weight is None else {**results, "dweight": epilogue.sum(dh * h, axis=-1)}

    kinds: dict[str, InputKind] = {"z": "array", "weight": "array"} if is_weighted else {"z": "array"}
    return program_of(function, kinds)
