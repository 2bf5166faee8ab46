"""What the plans share: types, layouts, and the choice of a kernel."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from estoc import _core
from estoc._calls.arguments import Math, boolean, library_math, real_number, stream_handle
from estoc._calls.call import Call
from estoc._calls.frameworks import framework_of, view_of
from estoc._calls.frameworks.base import HOST
from estoc._calls.fusion import ActivationLike, Fusion, parse_activation
from estoc._calls.lowering import lower_for_planning
from estoc._config import Config, positive_integer
from estoc._devices import best_device, device_cc
from estoc._errors import ArgumentError, DTypeError
from estoc._logging import logger
from estoc._types import FP8_TYPES, INTEGER_TYPES, NUMPY_TYPES, PUBLIC_TYPES, DataType
from estoc.epilogue._functions import ACTIVATIONS
from estoc.epilogue._visitor import EpilogueVisitor
from estoc.op._enums import LayoutType, MathOperation, OpcodeClass
from estoc.op._kernel_choice import GFX942, KernelChoice
from estoc.op._nearest import nearest
from estoc.op._operands import Operand, accumulator_of, check_product, is_mixed, names_tf32, resolve
from estoc.op._operation import Arguments, EpilogueFunctor, Operation, TensorDescription
from estoc.op._tile_description import TileDescription
from estoc.swizzle import SwizzlingFunctor

_OPCLASSES = {"simt": OpcodeClass.Simt, "tensor_op": OpcodeClass.TensorOp}
_CUTLASS_SLOPE = 0.2
_SWIZZLES = {
    SwizzlingFunctor.IdentitySwizzle1: None,
    SwizzlingFunctor.IdentitySwizzle2: 2,
    SwizzlingFunctor.IdentitySwizzle4: 4,
    SwizzlingFunctor.IdentitySwizzle8: 8,
    SwizzlingFunctor.HorizontalSwizzle: 1,
}
_MATHS: dict[MathOperation, Math] = {
    MathOperation.multiply_add_fast_bf16: "tf32",  # which is at least as exact
    MathOperation.multiply_add_fast_f16: "tf32",
    MathOperation.multiply_add_fast_f32: "tf32x3",
    MathOperation.multiply_add_fast_accum: "fp8_fast",
}


class _WithSlope(NamedTuple):
    """It also equals the function alone, which is what CUTLASS's plans return."""

    function: Callable[..., Any]
    slope: float

    def __eq__(self, other: object) -> bool:
        return other is self.function or tuple(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))


class Plan:
    # No other attribute can be set, so a setting that would be ignored is an error.
    __slots__ = (
        "_activation",
        "_batch_invariant",
        "_choice",
        "_description",
        "_operands",
        "_tensors",
        "_visitor",
        "alpha",
        "beta",
        "cc",
    )

    def __init__(
        self,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        element_accumulator: Any = None,
        element: Any = None,
        layout: LayoutType | None = None,
        element_A: Any = None,
        element_B: Any = None,
        element_C: Any = None,
        element_D: Any = None,
        layout_A: LayoutType | None = None,
        layout_B: LayoutType | None = None,
        layout_C: LayoutType | None = None,
        cc: int | None = None,
        kernel_cc: int | None = None,
    ) -> None:
        defaults = (element, layout)
        operands = {
            "A": resolve("A", A, element_A, layout_A, defaults),
            "B": resolve("B", B, element_B, layout_B, defaults),
        }
        has_c = element_C is not DataType.void and (C is not None or element_C is not None or element is not None)
        if has_c:
            operands["C"] = resolve("C", C, element_C, layout_C, defaults)
        d_layout = operands["C"].layout if has_c else layout_C or layout
        operands["D"] = resolve("D", D, element_D, None, (element, d_layout))
        self._operands = operands
        self._tensors = {"A": A, "B": B, "C": C, "D": D}
        self.alpha, self.beta = real_number("alpha", alpha), real_number("beta", beta)
        self.cc = device_cc() if cc is None else positive_integer("cc", cc)
        generation = (self.cc or 90) if kernel_cc is None else positive_integer("kernel_cc", kernel_cc)
        if self.cc and generation > self.cc:
            raise ArgumentError(f"kernel_cc is {kernel_cc}, but must not be newer than the device's {self.cc}")
        a, b = operands["A"], operands["B"]
        check_product(a.element, b.element, element_accumulator)
        as_tf32 = any(names_tf32(element if own is None else own) for own in (element_A, element_B))
        self._choice = KernelChoice(
            a=a,
            b=b,
            d=operands["D"],
            cc=GFX942 if self.cc == GFX942 else generation,
            math="tf32" if as_tf32 and a.element is DataType.f32 else None,
        )
        self._description: TileDescription | None = None
        self._activation: tuple[str, float | None] = ("identity", None)
        self._visitor: EpilogueVisitor | None = None
        self._batch_invariant = False

    @staticmethod
    def activations() -> list[Callable[..., Any]]:
        """The eight that CUTLASS lists. `activation` also takes gelu_tanh."""
        return [function for name, function in ACTIVATIONS.items() if name != "gelu_tanh"]

    @property
    def activation(self) -> ActivationLike:
        """Takes one from `estoc.epilogue`, its name, or (leaky_relu, slope). Without a pair the slope is 0.2."""
        name, slope = self._activation
        return ACTIVATIONS[name] if slope is None else _WithSlope(ACTIVATIONS[name], slope)

    @activation.setter
    def activation(self, wanted: ActivationLike) -> None:
        name, slope = parse_activation(wanted)
        if name not in ACTIVATIONS:
            raise ArgumentError(f"activation is {name}, but a plan's must be elementwise; use estoc.matmul")
        self._activation, self._visitor = (name, slope), None

    @property
    def opclass(self) -> OpcodeClass:
        """TensorOp wherever that is exact, so Simt for f32. Setting TensorOp there asks for TF32."""
        return self._choice.opclass

    @opclass.setter
    def opclass(self, wanted: OpcodeClass | str) -> None:
        opclass = _OPCLASSES.get(wanted, wanted) if isinstance(wanted, str) else wanted
        if not isinstance(opclass, OpcodeClass):
            raise ArgumentError(f"opclass is {wanted!r}, but must be an OpcodeClass, 'simt' or 'tensor_op'")
        simt = opclass is OpcodeClass.Simt
        implied = "tf32" if self._choice.a.element is DataType.f32 else None
        self._choose(self._description, simt=simt, math=None if simt else self.math or implied)

    @property
    def math(self) -> Math | None:
        """For f32: "tf32" or "tf32x3" on the tensor cores, and `opclass` follows it. For FP8: "fp8_fast". Or None."""
        return self._choice.math

    @math.setter
    def math(self, wanted: Math | None) -> None:
        element = self._choice.a.element
        kind, fitting = ("FP8", FP8_TYPES) if wanted == "fp8_fast" else ("f32", (DataType.f32,))
        if wanted is not None:
            library_math(wanted)  # refuses an unknown name
        if wanted is not None and element not in fitting:
            raise ArgumentError(
                f"math is {wanted}, which is for {kind} inputs, but A is {element.name}; leave it unset"
            )
        self._choose(self._description, math=wanted, simt=self._choice.simt and wanted is None)

    @property
    def math_operation(self) -> MathOperation:
        """CUTLASS's name for `math`: multiply_add_fast_f32 is "tf32x3", and multiply_add_fast_accum is "fp8_fast"."""
        return self._choice.math_instruction.math_operation

    @math_operation.setter
    def math_operation(self, wanted: MathOperation | str) -> None:
        operation = MathOperation.__members__.get(wanted) if isinstance(wanted, str) else wanted
        if not isinstance(operation, MathOperation):
            raise ArgumentError(f"math_operation is {wanted!r}, but must be a MathOperation")
        a, b = self._choice.a.element, self._choice.b.element
        if (operation is MathOperation.multiply_add_saturate and not {a, b} <= {*INTEGER_TYPES}) or (
            operation is MathOperation.multiply_add_mixed_input_upcast and not is_mixed(a, b)
        ):
            raise ArgumentError(f"math_operation is {operation.name}, but A is {a.name} and B is {b.name}; leave it")
        self.math = _MATHS.get(operation, "tf32" if self.math == "tf32" else None)

    @property
    def batch_invariant(self) -> bool:
        """As in `matmul` and `conv`."""
        return self._batch_invariant

    @batch_invariant.setter
    def batch_invariant(self, wanted: bool) -> None:
        if boolean("batch_invariant", wanted) and self._reduces_over_batch():
            raise ArgumentError("batch_invariant is True, but wgrad sums over the batch; leave it unset")
        self._batch_invariant = bool(wanted)

    @property
    def swizzling_functor(self) -> SwizzlingFunctor:
        """The order of tiles, from `estoc.swizzle`. The default, IdentitySwizzle1, leaves it to the planner."""
        if self._choice.stream_k:
            return SwizzlingFunctor.ThreadblockSwizzleStreamK
        return next(functor for functor, swizzle in _SWIZZLES.items() if swizzle == self._choice.swizzle)

    @swizzling_functor.setter
    def swizzling_functor(self, wanted: SwizzlingFunctor) -> None:
        if not isinstance(wanted, SwizzlingFunctor):
            raise DTypeError(f"swizzling_functor is {wanted!r}, but must be one from estoc.swizzle")
        stream_k = wanted is SwizzlingFunctor.ThreadblockSwizzleStreamK
        self._choose(self._description, swizzle=_SWIZZLES.get(wanted), stream_k=stream_k)

    @staticmethod
    def swizzling_functors() -> list[SwizzlingFunctor]:
        return list(SwizzlingFunctor)

    def tile_descriptions(self) -> list[TileDescription]:
        """New descriptions that are valid for this plan's types and opclass, the best for large products first."""
        return self._choice.descriptions(self._c_if_read())

    @property
    def tile_description(self) -> TileDescription | None:
        """None lets the planner choose for each shape. A dict overrides fields of the current or first description."""
        return self._description

    @tile_description.setter
    def tile_description(self, wanted: TileDescription | Mapping[str, Any] | None) -> None:
        self._choose(self._described(wanted))

    def construct(
        self,
        tile_description: TileDescription | None = None,
        alignment_A: int | None = None,
        alignment_B: int | None = None,
        alignment_C: int | None = None,
    ) -> Operation:
        """Validates and remembers a description and alignments.

        The multistage kernel loads with the lesser of A's and B's. Any other alignment is found from `run`'s arrays.
        """
        for name, operand, alignment in (("A", "A", alignment_A), ("B", "B", alignment_B), ("C", "D", alignment_C)):
            most = 16 // NUMPY_TYPES[self._operands[operand].element].itemsize
            if alignment is not None and most % positive_integer(f"alignment_{name}", alignment):
                raise ArgumentError(
                    f"alignment_{name} is {alignment}, but must divide {most}, the elements in 128 bits"
                )
        self._choose(
            self._description if tile_description is None else self._described(tile_description),
            alignment=min(filter(None, (alignment_A, alignment_B)), default=self._choice.alignment),
        )
        return self._operation({"A": alignment_A, "B": alignment_B, "C": alignment_C})

    def compile(
        self,
        tile_description: TileDescription | None = None,
        alignment_A: int | None = None,
        alignment_B: int | None = None,
        alignment_C: int | None = None,
        print_module: bool = False,
    ) -> Operation:
        """`construct`, and builds the kernel that a large, aligned product would run."""
        operation = self.construct(tile_description, alignment_A, alignment_B, alignment_C)
        source = self._source(load=True)
        if print_module:
            print(source)
        return operation

    def _operation(self, alignments: Mapping[str, int | None]) -> Operation:
        plan = copy.copy(self)
        plan._tensors, plan._description = dict.fromkeys("ABCD"), copy.deepcopy(self._description)
        a, b, d = self._choice.a, self._choice.b, self._choice.d
        operands = {"A": a, "B": b, "C": self._operands.get("C", Operand(DataType.void, d.layout))}
        return Operation(
            tile_description=plan._description,
            arch=self._choice.cc,
            **{name: TensorDescription(x.element, x.layout, alignments[name] or 1) for name, x in operands.items()},
            epilogue_functor=EpilogueFunctor(d.element, accumulator_of(a.element, b.element)),
            swizzling_functor=self.swizzling_functor,
            _plan=plan,
        )

    def _run(
        self,
        multiply: Callable[..., object],
        first: Any,
        alpha: float | None,
        beta: float | None,
        sync: bool,
        print_module: bool,
        stream: Any,
    ) -> Arguments:
        """`multiply` takes the keywords of `matmul` other than arrays. All arrays are where `first` is."""
        location = view_of("A", first).location
        device = best_device() if location == HOST else None
        config = self._choice.config(self._description)
        logger.info("%s on %s with %s", type(self).__name__, device or f"cuda:{location}", config)
        if print_module:
            print(self._source(load=False))

        def attempt(config: Config) -> None:
            multiply(
                alpha=self.alpha if alpha is None else alpha,
                beta=self.beta if beta is None else beta,
                activation=self._activation_of_calls(),
                math=self.math,
                batch_invariant=self._batch_invariant,
                config=config,
                device=device,
                stream=stream,
            )

        # These arrays or this epilogue may rule out the kernel that a typical call has. A refused call writes nothing.
        self._choice.log_nearest(*nearest(config, attempt, self._choice.tiles))
        default_stream = 0 if location == HOST else framework_of("A", first).current_stream(location)
        arguments = Arguments(location, default_stream if stream is None else stream_handle(stream))
        if sync:
            arguments.sync()
        return arguments

    def _reduces_over_batch(self) -> bool:
        return False

    def _activation_of_calls(self) -> ActivationLike | None:
        name, slope = self._activation
        if name == "leaky_relu":
            return name, _CUTLASS_SLOPE if slope is None else slope
        return None if name == "identity" else name

    def _arrays(self, A: Any, B: Any, C: Any, D: Any, beta: float | None) -> list[Any]:
        """As given, else the plan's own."""
        given = {"A": A, "B": B, "C": C, "D": D}
        return [self._checked(name, self._or_default(name, one), beta) for name, one in given.items()]

    def _or_default(self, name: str, given: Any) -> Any:
        return self._tensors[name] if given is None else given

    def _checked(self, name: str, tensor: Any, beta: float | None = None) -> Any:
        if tensor is None:
            if name == "C":
                return None
            raise ArgumentError(f"{name} is missing; give it to run or to the plan")
        view = view_of(name, tensor)
        is_read = name != "C" or (self.beta if beta is None else beta) != 0
        if is_read and name in self._operands and PUBLIC_TYPES[view.dtype] is not self._operands[name].element:
            actual, planned = view.dtype.name, self._operands[name].element.name
            raise DTypeError(f"{name} is {actual} but the plan's is {planned}; convert it, or make another plan")
        self._check_shape(name, view.shape)
        return tensor

    def _check_shape(self, name: str, shape: tuple[int, ...]) -> None:
        if len(shape) < 2:
            raise ArgumentError(f"{name} has shape {shape}, but a plan takes matrices; use estoc.matmul for vectors")

    def _described(self, wanted: TileDescription | Mapping[str, Any] | None) -> TileDescription | None:
        if isinstance(wanted, Mapping):
            known = [field.name for field in dataclasses.fields(TileDescription)]
            if unknown := [key for key in wanted if key not in known]:
                raise ArgumentError(f"tile_description has no field {unknown[0]!r}; its fields are {', '.join(known)}")
            base = self._description or dataclasses.replace(self.tile_descriptions()[0], cluster_shape=[1, 1, 1])
            wanted = dataclasses.replace(base, **wanted)
        if wanted is not None and not isinstance(wanted, TileDescription):
            raise DTypeError(f"tile_description is a {type(wanted).__name__}, but must be a description or a dict")
        return copy.deepcopy(wanted)

    def _choose(self, description: TileDescription | None, **changes: Any) -> None:
        """Changes nothing if the settings are refused."""
        choice = dataclasses.replace(self._choice, **changes)
        if description is not None and choice.math_instruction != self._choice.math_instruction:
            description = dataclasses.replace(description, math_instruction=choice.math_instruction)
        choice.config(description)
        self._choice, self._description = choice, description

    def _c_if_read(self) -> Operand | None:
        return self._operands.get("C") if self.beta else None

    def _typical_call(self, device: str) -> Call:
        call = self._choice.typical_call(None, device, self._c_if_read(), self.alpha, self.beta)
        call.fusion, call.batch_invariant = Fusion(activation=self._activation_of_calls()), self._batch_invariant
        return call

    def _source(self, load: bool) -> str:
        """Of a typical call's kernels. The CPU has none, so there they are those of the plan's generation."""
        device = best_device()
        call = self._typical_call(self._choice.emulator if device == "cpu" else device)
        sources: list[tuple[str, str]] = []

        def attempt(config: Config) -> None:
            call.config = config
            sources.extend(_core.sources(lower_for_planning(call), load and device != "cpu"))

        config, _ = nearest(self._choice.config(self._description), attempt, self._choice.tiles)
        return "\n".join([f"// {config}", *(code for _, code in sources)])
