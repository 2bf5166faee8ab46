"""The arguments of a product beyond alpha * a @ b + beta * c, and their form for the library."""

import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from estoc import _core
from estoc._calls.arguments import real_number
from estoc._calls.frameworks import framework_of
from estoc._errors import ArgumentError, DTypeError
from estoc.epilogue._functions import ACTIVATIONS, DEFAULT_SLOPE
from estoc.epilogue._tracing import NO_PROGRAM, OPERATION_CODES, InputKind, Program, program_of

ActivationLike = str | Callable[..., Any] | tuple[str | Callable[..., Any], float]

_NAMES = ("identity", "relu", "leaky_relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "hardswish", "swiglu")
ACTIVATION_CODES = {name: code for code, name in enumerate(_NAMES)}


def parse_activation(activation: Any) -> tuple[str, float | None]:
    """Its name, and the slope if one is given."""
    is_pair = isinstance(activation, tuple | list) and len(activation) == 2
    named, slope = activation if is_pair else (activation, None)
    if callable(named):
        named = next((name for name, function in ACTIVATIONS.items() if function is named), named)
    if not isinstance(named, str) or named not in _NAMES:
        remedy = "; pass a function of your own as matmul's epilogue" if callable(named) else ""
        raise ArgumentError(f"activation is {activation!r}, but must be one of {', '.join(_NAMES)}{remedy}")
    if is_pair and named != "leaky_relu":
        raise ArgumentError(f"activation is {activation!r}, but only leaky_relu takes an argument; pass {named!r}")
    return named, real_number("slope", slope) if is_pair else None


def is_number(value: Any) -> bool:
    return isinstance(value, (float, int, numbers.Real))  # the first two are quicker


def _kind_of(value: Any) -> InputKind:
    if is_number(value):
        return "number"
    dtype = getattr(value, "dtype", None)
    is_mask = dtype.kind == "b" if isinstance(dtype, np.dtype) else str(dtype) == "torch.bool"
    return "mask" if is_mask else "array"


def _as_bytes(mask: Any) -> Any:
    return mask.view(np.uint8 if isinstance(mask.dtype, np.dtype) else sys.modules["torch"].uint8)


class Fusion(NamedTuple):
    """As the caller gave them."""

    bias: Any = None
    activation: ActivationLike | None = None
    scale_a: Any = None
    scale_b: Any = None
    scale_d: Any = None
    epilogue: Callable[..., Any] | Program | None = None
    inputs: Mapping[str, Any] | None = None
    offsets: Any = None

    def arrays(self) -> tuple[Any, ...]:
        """Its arrays, among other values."""
        built_in = self.bias, self.scale_a, self.scale_b, self.scale_d, self.offsets
        return built_in if self.inputs is None else (*built_in, *self._checked_inputs().values())

    def activation_and_slope(self) -> tuple[str, float]:
        name, slope = ("identity", None) if self.activation is None else parse_activation(self.activation)
        return name, DEFAULT_SLOPE if slope is None else slope

    def traced(self) -> tuple[Program, Mapping[str, Any]]:
        """The epilogue's program, and its inputs."""
        inputs = self._checked_inputs()
        if self.epilogue is None:
            return NO_PROGRAM, inputs
        return program_of(self.epilogue, {name: _kind_of(value) for name, value in inputs.items()}), inputs

    def lowered(self, stream: int | None = None, d_is_new: bool = False) -> _core.Fusion:
        """As the library takes them."""

        def view(name: str, array: Any) -> _core.View:
            return framework_of(name, array).view(name, array, stream)

        def scale(name: str, given: Any) -> _core.View | float:
            return 1.0 if given is None else float(given) if is_number(given) else view(name, given)

        def named_view(name: str) -> tuple[str, _core.View]:
            label, array = f"inputs[{name!a}]", inputs[name]
            return label, view(label, _as_bytes(array) if _kind_of(array) == "mask" else array)

        activation, slope = self.activation_and_slope()
        program, inputs = self.traced()
        return _core.fusion(
            None if self.bias is None else view("bias", self.bias),
            None if self.offsets is None else view("offsets", self.offsets),
            ACTIVATION_CODES[activation],
            slope,
            scale("scale_a", self.scale_a),
            scale("scale_b", self.scale_b),
            scale("scale_d", self.scale_d),
            [(OPERATION_CODES[name], first, second, third) for name, first, second, third in program.steps],
            program.values_of_numbers(inputs),
            [named_view(name) for name in program.arrays],
            d_is_new,
        )

    def _checked_inputs(self) -> Mapping[str, Any]:
        if self.inputs is None:
            return {}
        if not isinstance(self.inputs, Mapping) or not all(isinstance(name, str) for name in self.inputs):
            raise DTypeError("inputs must be a dict from the names of the epilogue's parameters to numbers or arrays")
        if self.inputs and self.epilogue is None:
            raise ArgumentError("inputs is given, but there is no epilogue to take them; pass one, or leave them out")
        return self.inputs


def fusion_if_any(
    bias: Any, activation: Any, scale_a: Any, scale_b: Any, scale_d: Any, epilogue: Any, inputs: Any
) -> Fusion | None:
    """None for a plain call, which is spared the lowering."""
    if bias is activation is scale_a is scale_b is scale_d is epilogue is inputs is None:
        return None
    return Fusion(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs)
