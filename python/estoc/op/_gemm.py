from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from estoc._calls.call import Call
from estoc._calls.fusion import Fusion
from estoc._calls.matmul import matmul
from estoc._errors import ArgumentError, DTypeError
from estoc._types import NUMPY_TYPES
from estoc.epilogue._visitor import EpilogueVisitor, Tensor
from estoc.op._kernel_choice import typical_matrices
from estoc.op._operation import Arguments
from estoc.op._plan import Plan


class Gemm(Plan):
    """A plan for D = activation(alpha * A @ B + beta * C).

    Tensors, alpha and beta given here become the defaults of `run`. Host arrays run on ESTOC_DEVICE, else on the GPU
    if there is one, else on the CPU. Accumulators are f32 (f64 for f64, s32 for integers), even where
    `element_accumulator` would allow less. The element type tf32 means f32 arrays that are multiplied as TF32.
    """

    __slots__ = ()

    @property
    def epilogue_visitor(self) -> EpilogueVisitor | None:
        """From `estoc.epilogue.trace`. It takes the place of alpha, beta and `activation`; setting that removes it."""
        return self._visitor

    @epilogue_visitor.setter
    def epilogue_visitor(self, wanted: EpilogueVisitor | None) -> None:
        if wanted is not None:
            if not isinstance(wanted, EpilogueVisitor):
                raise DTypeError(f"epilogue_visitor is a {type(wanted).__name__}, but must come from epilogue.trace")
            self.activation = "identity"
        self._visitor = wanted

    def run(
        self,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        alpha: float | None = None,
        beta: float | None = None,
        sync: bool = True,
        print_module: bool = False,
        visitor_args: Mapping[str, Any] | None = None,
        stream: Any = None,
    ) -> Arguments:
        """Writes D. A, B and C must each have its batch shape, or broadcast to that. Any strides will do.

        visitor_args: the inputs and outputs of the `epilogue_visitor`, by name. C and D may be given in either place.
        """
        if self._visitor is None:
            if visitor_args is not None:
                raise ArgumentError("visitor_args is given, but the plan has no epilogue_visitor; set one")
            a, b, c, d = self._arrays(A, B, C, D, beta)
            return self._run(partial(matmul, a, b, c=c, out=d), a, alpha, beta, sync, print_module, stream)
        a, b = (self._checked(name, self._or_default(name, given)) for name, given in (("A", A), ("B", B)))
        arguments = self._visitor_arguments(self._visitor, visitor_args, {"C": C, "D": D})
        for name, given, neutral in (("alpha", alpha, 1), ("beta", beta, 0)):
            factor = getattr(self, name) if given is None else given
            if factor != neutral and not (np.isscalar(arguments.get(name)) and arguments[name] == factor):
                raise ArgumentError(
                    f"{name} is {factor}, but an epilogue_visitor reads only visitor_args; put it there"
                )
        multiply = partial(matmul, a, b, **self._visitor._keywords(product_shape(a, b), arguments))
        return self._run(multiply, a, 1.0, 0.0, sync, print_module, stream)

    def _visitor_arguments(self, visitor: EpilogueVisitor, given: Any, arrays: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping | None):
            raise DTypeError(f"visitor_args is a {type(given).__name__}, but must be a dict of numbers and arrays")
        arguments = dict(given or {})
        for name in arrays.keys() & visitor._examples.keys():
            if arguments.get(name) is None:
                arguments[name] = self._or_default(name, arrays[name])
            elif arrays[name] is not None and not _is_same(arrays[name], arguments[name]):
                raise ArgumentError(f"{name} and visitor_args[{name!r}] are different arrays; give only one of them")
        return arguments

    def _typical_call(self, device: str) -> Call:
        """A visitor may depend on its shapes, so it gets those of its examples. Their memory is never touched."""
        call = super()._typical_call(device)
        if self._visitor is not None:
            examples = self._visitor._examples
            arguments: dict[str, Any] = {
                name: np.empty(example.shape, NUMPY_TYPES[example.element]) if isinstance(example, Tensor) else example
                for name, example in examples.items()
            }
            *batch, rows, columns = shape = arguments["accum"].shape
            keywords = self._visitor._keywords(shape, arguments)
            call.a = typical_matrices(self._choice.a, batch, rows=rows)
            call.b = typical_matrices(self._choice.b, batch, columns=columns)
            call.c, call.alpha, call.beta, call.out = None, 1.0, None, keywords.pop("out")
            call.fusion = Fusion(**keywords)
        return call


def product_shape(a: Any, b: Any) -> tuple[int, ...]:
    try:
        return (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    except ValueError:
        raise ArgumentError(
            f"A has shape {tuple(a.shape)} and B has {tuple(b.shape)}, but their batch dimensions must broadcast"
        ) from None


def _is_same(first: Any, second: Any) -> bool:
    """Two views of one array count as the same."""
    if first is second or type(first) is not type(second):
        return first is second
    return first.data_ptr() == second.data_ptr() if hasattr(first, "data_ptr") else np.may_share_memory(first, second)
