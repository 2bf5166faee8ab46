"""CUTLASS's epilogue visitors: functions of `accum` whose inputs and outputs are matched to arrays by name."""

import dis
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from types import FunctionType
from typing import Any

from estoc._errors import ArgumentError, DTypeError
from estoc._types import PUBLIC_TYPES, DataType, library_type
from estoc.epilogue import _functions, _reductions
from estoc.epilogue._arrays import is_array, permuted
from estoc.epilogue._layouts import Shape, padded
from estoc.epilogue._value import Reduced, Value, as_value
from estoc.epilogue._visitor_lowering import Lowered, Shapes, lowered


def permute(x: Any, indices: Sequence[int]) -> Any:
    """For `trace`: axis i of the result is axis indices[i] of x."""
    return permuted(x, indices) if is_array(x) else Value("permute", (as_value(x),), tuple(indices))


def reshape(x: Any, new_shape: Sequence[int]) -> Any:
    """For `trace`: the same elements in row-major order."""
    return x.reshape(tuple(new_shape)) if is_array(x) else Value("reshape", (as_value(x),), tuple(new_shape))


# CUTLASS knows a visitor's functions by their names, whatever the module has imported.
KNOWN_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: function for name, function in _functions.ACTIVATIONS.items() if name != "gelu_tanh"},
    **{name: getattr(_functions, name) for name in ("exp", "maximum", "minimum", "multiply_add")},
    "sum": _reductions.sum,
    "max": _reductions.max,
    "permute": permute,
    "reshape": reshape,
}


class Tensor:
    """An example for `epilogue.trace` that has a type and a shape, but no memory.

    A run uses its arrays' own strides. So `layout_tag` is only kept, and `stride` only marks, by 0, an axis that is
    broadcast.
    """

    def __init__(
        self,
        tensor: Any = None,
        element: Any = None,
        shape: Sequence[int] | None = None,
        layout_tag: Any = None,
        *,
        stride: Sequence[int] | None = None,
    ) -> None:
        if tensor is not None:
            if element is not None or shape is not None:
                raise ArgumentError("tensor has its own type and shape; leave out element and shape")
            element, shape = tensor.element if isinstance(tensor, Tensor) else tensor.dtype, tensor.shape
        if element is None or shape is None:
            raise ArgumentError("a Tensor has no type or no shape; give a tensor, or element and shape")
        if stride is not None and len(stride) != len(shape):
            raise ArgumentError(f"stride is {tuple(stride)}, but must have as many axes as the shape {tuple(shape)}")
        self.element: DataType = PUBLIC_TYPES[library_type("element", element)]
        steps = stride or [1] * len(shape)
        self.shape: Shape = tuple(int(extent) if step else 1 for extent, step in zip(shape, steps, strict=True))
        self.layout = layout_tag

    def __repr__(self) -> str:
        return f"Tensor(element={self.element.name!r}, shape={self.shape})"


class EpilogueVisitor:
    """What `trace` returns. Calling it on arrays computes the function with their own framework, as a reference."""

    __slots__ = ("_examples", "_function", "_lowered", "epilogue_stages")

    def __init__(self, function: FunctionType, examples: Mapping[str, Any]) -> None:
        self._function = FunctionType(
            function.__code__, function.__globals__ | KNOWN_FUNCTIONS, None, None, function.__closure__
        )
        parameters, outputs = list(inspect.signature(self._function).parameters), _returned_names(function)
        if "accum" not in parameters:
            raise ArgumentError(f"the epilogue takes {parameters}, but one must be accum, which is the product")
        self._examples = {name: _example(name, examples) for name in (*parameters, *outputs)}
        self.epilogue_stages = 1  # CUTLASS's programs set it; estoc's kernels choose their own buffers
        results = _traced(self._function, parameters, outputs)

        @lru_cache(maxsize=256)
        def lowered_for(*shapes: Shape | None) -> Lowered:
            named = zip(self._examples.items(), shapes, strict=True)
            return lowered(results, {name: _with_axes_of(example, shape) for (name, example), shape in named})

        self._lowered = lowered_for
        lowered_for(*(getattr(example, "shape", None) for example in self._examples.values()))

    def __call__(self, *arguments: Any, **inputs: Any) -> Any:
        return self._function(*arguments, **inputs)

    def _keywords(self, product: Shape, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `matmul`, for a product of this shape."""
        shapes = (product if name == "accum" else _shape_of(name, arguments.get(name)) for name in self._examples)
        return self._lowered(*shapes).keywords(arguments)


def trace(
    fn: Callable[..., Any], example_tensors: Mapping[str, Any], *, cc: int | None = None, element_compute: Any = None
) -> EpilogueVisitor:
    """Makes the `epilogue_visitor` of a Gemm plan.

    fn: takes `accum`, which is the product, and its inputs. It returns variables, whose names are those of its outputs.
    example_tensors: a number, an array or a `Tensor` for each of those names. A run may have other sizes.
    cc, element_compute: a visitor serves every device, and computes in f32, or f64 for f64 products.
    """
    if not isinstance(fn, FunctionType):
        raise DTypeError(f"fn is a {type(fn).__name__}, but must be a plain function f(accum, ...)")
    if not isinstance(example_tensors, Mapping):
        raise DTypeError(f"example_tensors is a {type(example_tensors).__name__}, but must be a dict")
    visitor = EpilogueVisitor(fn, example_tensors)
    if element_compute is not None:
        asked, accum = PUBLIC_TYPES[library_type("element_compute", element_compute)], Tensor(example_tensors["accum"])
        if asked not in (DataType.f16, DataType.bf16, DataType.f32) and not (asked is accum.element is DataType.f64):
            raise DTypeError(f"element_compute is {asked.name}, but this epilogue computes in f32; leave it out")
    return visitor


def _returned_names(function: FunctionType) -> list[str]:
    """From the bytecode, since a function that was typed at a prompt has no source."""
    loaded: list[str | None] = []  # for each instruction the variables that it pushes, or None
    returns = set()
    count = 1
    for instruction in dis.get_instructions(function):
        kind, argument = instruction.opname, instruction.argval
        if kind == "RETURN_VALUE":
            returns.add(tuple(loaded[-count:]))
        elif kind == "RETURN_CONST":
            returns.add((None,))
        elif "LOAD_FAST" in kind or kind == "LOAD_DEREF":
            names = argument if isinstance(argument, tuple) else (argument,)  # Python 3.13 fuses two instructions
            loaded += [None, names[1]] if kind.startswith("STORE") else names
        elif kind == "BUILD_TUPLE" and count == 1:
            count = argument
            continue
        elif kind != "EXTENDED_ARG":
            loaded.append(None)
        count = 1
    if len(returns) != 1 or None in (names := returns.pop()):
        raise ArgumentError(
            "the epilogue must end in one return of variables, whose names are those of its outputs; "
            "assign each result first, as in: D = accum + C; return D"
        )
    return [name for name in names if name is not None]


def _example(name: str, examples: Mapping[str, Any]) -> Tensor | float:
    if name not in examples:
        raise ArgumentError(f"example_tensors lacks {name!r}; give a number, an array or a Tensor for it")
    example = examples[name]
    if isinstance(example, Real):
        return float(example)
    if not hasattr(example, "shape"):
        raise DTypeError(f"example_tensors[{name!r}] is a {type(example).__name__}, but must be a number or an array")
    return Tensor(example)


def _traced(function: FunctionType, parameters: list[str], outputs: list[str]) -> dict[str, Value | Reduced]:
    values = {name: Value("sum") if name == "accum" else Value("source", leaf=name) for name in parameters}
    try:
        returned = function(**values)
    except NameError as error:
        raise ArgumentError(f"the epilogue cannot be traced: {error}; make that one of its parameters") from None
    results = returned if isinstance(returned, tuple) else (returned,)
    if len(results) != len(outputs):
        raise ArgumentError(f"the epilogue's {outputs[0]} is a tuple, but must be one value; return its parts")
    return {
        name: each if isinstance(each, Reduced) else as_value(each) for name, each in zip(outputs, results, strict=True)
    }


def _shape_of(name: str, argument: Any) -> Shape | None:
    if argument is None:
        raise ArgumentError(f"visitor_args lacks {name!r}; give it every input and output of the epilogue")
    if isinstance(argument, Real):
        return None
    if not hasattr(argument, "shape"):
        raise DTypeError(f"visitor_args[{name!r}] is a {type(argument).__name__}, but must be a number or an array")
    return tuple(argument.shape)


def _with_axes_of(example: Tensor | float, given: Shape | None) -> Shapes | None:
    """CUTLASS reads an array as its example says, so a vector may stand for a column, and a batch may be folded."""
    if given is None:
        return None
    wanted = example.shape if isinstance(example, Tensor) else given
    extents = list(given)
    if len(given) == len(wanted):
        return Shapes(given, given)
    if math.prod(given) == math.prod(wanted) and (len(given) < 2 or len(wanted) < 2 or given[-1] == wanted[-1]):
        return Shapes(given, wanted)
    if len(given) == len(wanted) - wanted.count(1):
        return Shapes(given, tuple(1 if extent == 1 else extents.pop(0) for extent in wanted))
    return Shapes(given, padded(given, len(wanted)))
