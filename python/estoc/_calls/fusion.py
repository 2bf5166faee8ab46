"""The arguments of a call beyond alpha * a @ b + beta * c."""

import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from estoc import _core
from estoc._calls.arguments import real_number
from estoc._errors import ArgumentError, DTypeError
from estoc.epilogue._columns import GATES
from estoc.epilogue._functions import ACTIVATIONS, DEFAULT_SLOPE
from estoc.epilogue._program import NO_PROGRAM, Program
from estoc.epilogue._tracing import InputKind, program_of

ActivationLike = str | Callable[..., Any] | tuple[str | Callable[..., Any], float]

_NAMES = ("identity", "relu", "leaky_relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "hardswish", *GATES)
FUNCTIONS: dict[str, Callable[..., Any]] = {**ACTIVATIONS, **GATES}
LIBRARY_ACTIVATIONS = {name: _core.Activation[name] for name in _NAMES}


def parse_activation(activation: Any) -> tuple[str, float | None]:
    """Its name, and the slope if one is given."""
    if type(activation) is str and activation in LIBRARY_ACTIVATIONS:
        return activation, None
    is_pair = isinstance(activation, tuple | list) and len(activation) == 2
    named, slope = activation if is_pair else (activation, None)
    if callable(named):
        named = next((name for name, function in FUNCTIONS.items() if function is named), named)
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


def masks_as_bytes(array: Any) -> Any:
    """A boolean array as uint8, which the library reads. Any other array stays as it is."""
    if _kind_of(array) != "mask":
        return array
    return array.view(np.uint8 if isinstance(array.dtype, np.dtype) else sys.modules["torch"].uint8)


class Fusion(NamedTuple):
    """The fields are as the caller gave them, and mean what they do in `matmul` and `grouped_matmul`."""

    bias: Any = None
    activation: ActivationLike | None = None
    scale_a: Any = None
    scale_b: Any = None
    scale_d: Any = None
    epilogue: Callable[..., Any] | Program | None = None
    inputs: Mapping[str, Any] | None = None
    offsets: Any = None
    rows: Any = None
    columns: Any = None
    out_rows: Any = None

    def arrays(self) -> tuple[Any, ...]:
        """All of its arrays, among Nones and numbers."""
        built_in = (
            self.bias,
            self.scale_a,
            self.scale_b,
            self.scale_d,
            self.offsets,
            self.rows,
            self.columns,
            self.out_rows,
        )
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

    def _checked_inputs(self) -> Mapping[str, Any]:
        if self.inputs is None:
            return {}
        if not isinstance(self.inputs, Mapping) or not all(isinstance(name, str) for name in self.inputs):
            raise DTypeError("inputs must be a dict from the names of the epilogue's parameters to numbers or arrays")
        if self.inputs and self.epilogue is None:
            raise ArgumentError("inputs is given, but there is no epilogue to take them; pass one, or leave them out")
        return self.inputs


def fusion_if_any(
    bias: Any,
    activation: Any,
    scale_a: Any,
    scale_b: Any,
    scale_d: Any,
    epilogue: Any,
    inputs: Any,
    rows: Any = None,
    columns: Any = None,
    out_rows: Any = None,
) -> Fusion | None:
    """None if nothing is fused, which later steps can test at once."""
    if bias is activation is scale_a is scale_b is scale_d is epilogue is inputs is rows is columns is out_rows is None:
        return None
    return Fusion(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs, None, rows, columns, out_rows)
