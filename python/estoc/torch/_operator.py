"""What the operators share: their registration with PyTorch, and the path that skips its dispatcher."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    DispatchKey,
    DispatchKeySet,
    _any_requires_grad,
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
)
from torch.compiler import is_dynamo_compiling
from torch.utils.flop_counter import register_flop_formula

from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._errors import ArgumentError
from estoc.epilogue._columns import GATES
from estoc.torch._activations import activate, result_gives_derivative
from estoc.torch._autocast import autocast
from estoc.torch._autograd import Metadata, is_in_forward_mode, record, record_under_transforms
from estoc.torch._direct import multiply
from estoc.torch._inductor import register_lowering, require_channels_last
from estoc.torch._library import CALLS, LIBRARY
from estoc.torch._saved_input import EstocActivation, storing_input
from estoc.torch._sharding import Labels, is_sharded_along, register_sharding

Shape = Sequence[int]

_AUTOCAST_KEYS = DispatchKeySet(DispatchKey.AutocastCPU) | DispatchKeySet(DispatchKey.AutocastCUDA)
_are_plain = CALLS.are_plain


def _autocast(arguments: tuple[Any, ...], is_plain: bool) -> tuple[Any, ...]:
    """The kernels read a bias of any type, so it needs no cast."""
    return autocast(arguments[0], is_plain), autocast(arguments[1], is_plain), *arguments[2:]


class Operator(ABC):
    """activation(product(a, b) + bias), where the product is linear in a and in b.

    Its arguments are a, b, any offsets, the bias, any geometry, the activation, its slope and the math.
    """

    name: str
    parameters: str  # those before the activation, in the language of PyTorch's schemas
    tensor_count = 3
    is_convolution = transposes_b = False
    summed_axis_of_b: int | None = None

    def __init__(self) -> None:
        epilogue = "str activation='identity', float slope=0.01, str? math=None"
        LIBRARY.define(f"{self.name}({self.parameters}, {epilogue}) -> Tensor", tags=(torch.Tag.pt2_compliant_tag,))
        self.op = getattr(torch.ops.estoc, self.name).default
        self._names = tuple(argument.name for argument in self.op._schema.arguments)
        self._defaults = tuple(argument.default_value for argument in self.op._schema.arguments)
        self.op.compute = self._compute_by_schema  # Inductor's cached graphs name it
        for key in ("CPU", "CUDA"):
            LIBRARY.impl(self.name, self._with_defaults(self.compute), key)
            LIBRARY.impl(self.name, self._with_defaults(self._autocast_kernel), f"Autocast{key}")
        LIBRARY.impl(self.name, self._with_defaults(self._autograd_kernel), "Autograd")
        torch.library.register_fake(self.op, self._with_defaults(self._fake_kernel), lib=LIBRARY)
        register_sharding(self.op, self._with_defaults(self.labels))
        register_flop_formula(self.op.overloadpacket)(self._with_defaults(self._flops_of_call))

    @abstractmethod
    def new_result(self, *arguments: Any, **_: Any) -> Tensor:
        """Checks the shapes, and makes the result for real and for fake tensors."""

    @abstractmethod
    def compute(self, *arguments: Any, **_: Any) -> Tensor: ...

    @abstractmethod
    def gradient_of_a(self, *arguments: Any, **_: Any) -> Tensor:
        """From dy, b, a's metadata, the math, and the offsets or the geometry."""

    @abstractmethod
    def gradient_of_b(self, *arguments: Any, **_: Any) -> Tensor:
        """From dy, a, b's metadata, the math, and the offsets or the geometry."""

    def gradients(
        self, dy: Tensor, a: Tensor, b: Tensor, like: Sequence[Metadata], math: str | None, *rest: Any
    ) -> Sequence[Tensor]:
        """Those of a and of b, for an operator that can share work between them."""
        return self.gradient_of_a(dy, b, like[0], math, *rest), self.gradient_of_b(dy, a, like[1], math, *rest)

    def gradient_of_bias(self, dy: Tensor, bias: Metadata, b: Metadata, *offsets: Tensor) -> Tensor:
        """For a bias with one value in each column."""
        rows = tuple(range(dy.dim() - (len(b.shape) > 1)))
        return (dy.sum(rows, dtype=bias.dtype) if rows else dy).reshape(bias.shape)

    def check_gate(self, b: Tensor) -> None:
        """Refuses a product whose last axis is not its columns."""
        if b.dim() == 1:
            raise ArgumentError("b is a vector, but a gate needs an even number of columns")

    @abstractmethod
    def labels(self, *arguments: Any, **_: Any) -> Labels: ...

    @abstractmethod
    def flops(self, a: Shape, b: Shape, result: Shape) -> int:
        """As PyTorch's FlopCounterMode counts them, with one dot product for each element of the result."""

    def _flops_of_call(self, a: Shape, b: Shape, *options: Any, out_shape: Shape) -> int:
        return self.flops(a, b, out_shape) * (2 if options[-3] in GATES else 1)

    def apply(self, *arguments: Any) -> Tensor:
        """The operator's result. A plain call skips the dispatcher, which costs the host more than a launch."""
        if is_traced() or not _are_plain(arguments):
            return self._dispatch(arguments)
        if _is_any_autocast_enabled():
            arguments = _autocast(arguments, is_plain=True)
        if not (is_grad_enabled() and _any_requires_grad(*arguments)):
            return self.compute(*arguments)
        *operands, activation, slope, math = arguments
        if self.is_convolution or activation == "leaky_relu" or result_gives_derivative(activation, slope):
            return self._record(record, self.compute, arguments)
        y, z = self._compute_with_input(*arguments)
        return EstocActivation.apply(record(self, lambda *_: z, *operands, "identity", 0.0, math), [y], activation)

    def _compute_with_input(self, *arguments: Any) -> tuple[Tensor, Tensor]:
        """A product's result, and its activation's input."""
        (a, b, *offsets, bias), (activation, _, math) = arguments[:-3], arguments[-3:]
        out = {"y": self.new_result(*arguments), "z": self.new_result(*arguments[:-3], "identity")}
        with torch.no_grad():
            if a.dim() > 2 and b.dim() == 2:
                a = a.flatten(0, -2).view(a.shape)  # as in `compute`
            b = b.T if self.transposes_b else b
            multiply(
                a,
                b,
                math,
                out,
                is_new=True,
                bias=bias,
                epilogue=storing_input(activation),
                offsets=next(iter(offsets), None),
            )
        return out["y"], out["z"]

    def _dispatch(self, arguments: tuple[Any, ...]) -> Tensor:
        if arguments[-3] != "identity" and is_sharded_along(arguments[1], self.summed_axis_of_b):
            return self._then_activated(self.apply, arguments)  # after the ranks' partial sums are added
        if not is_dynamo_compiling() and _are_functorch_transforms_active():
            return self._record(record_under_transforms, self.op, _autocast(arguments, is_plain=False))
        return self.op(*arguments)

    def _record(
        self, recorder: Callable[..., Tensor], compute: Callable[..., Tensor], arguments: tuple[Any, ...]
    ) -> Tensor:
        if result_gives_derivative(*arguments[-3:-1]):
            return recorder(self, compute, *arguments)
        # Keeping the activation's input costs less than a second product to get it back.
        return self._then_activated(lambda *unfused: recorder(self, compute, *unfused), arguments)

    def _then_activated(self, compute: Callable[..., Tensor], arguments: tuple[Any, ...]) -> Tensor:
        *operands, activation, slope, math = arguments
        if activation in GATES:
            self.check_gate(operands[1])
        return activate(compute(*operands, "identity", 0.0, math), activation, slope)

    def _fake_kernel(self, *arguments: Any) -> Tensor:
        register_lowering(self.op, require_channels_last if self.is_convolution else None)
        # One meta tensor among real ones also leads here, and would get a real result that nothing wrote.
        names = self._names
        for name, tensor in zip(names, arguments[: self.tensor_count], strict=False):
            if tensor is not None and tensor.device != arguments[0].device:
                raise ArgumentError(
                    f"{names[0]} is on {arguments[0].device} but {name} is on {tensor.device}; move one"
                )
        return self.new_result(*arguments)

    def _autocast_kernel(self, *arguments: Any) -> Tensor:
        arguments = _autocast(arguments, is_plain=not is_traced() and _are_plain(arguments))
        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS):
            return self.op(*arguments)

    def _autograd_kernel(self, *arguments: Any) -> Tensor:
        if (is_grad_enabled() and _any_requires_grad(*arguments)) or is_in_forward_mode():
            recorder = record_under_transforms if _are_functorch_transforms_active() else record
            return self._record(recorder, self._below_autograd, arguments)
        return self._below_autograd(*arguments)

    def _below_autograd(self, *arguments: Any) -> Tensor:
        with torch._C._AutoDispatchBelowAutograd():
            return self.op(*arguments)

    def _compute_by_schema(self, *arguments: Any, **named: Any) -> Tensor:
        given = len(arguments)
        return self.compute(*arguments, *map(named.get, self._names[given:], self._defaults[given:]))

    def _with_defaults(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The dispatcher leaves out the last arguments if they have their default values."""
        return lambda *arguments, **named: function(*arguments, *self._defaults[len(arguments) :], **named)
