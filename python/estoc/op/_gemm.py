import copy
import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from estoc import _core
from estoc._arguments import real_number, stream_handle
from estoc._config import Config, positive_integer
from estoc._devices import best_device, device_cc
from estoc._errors import ArgumentError, DTypeError
from estoc._explain import explanation_of, imagined
from estoc._frameworks import HOST, framework_of
from estoc._logging import logger
from estoc._matmul import matmul
from estoc._types import NUMPY_TYPES, DataType, LayoutType, OpcodeClass, type_code
from estoc.op._tile_description import MathInstruction, TileDescription, config_of

# Kernels do not depend on sizes, but their choice does. Without arrays, a plan chooses as for this cube.
_TYPICAL_SIZE = 4096


@dataclass(frozen=True)
class Operation:
    """A validated choice of kernel. Without a description, the planner chooses for each shape."""

    tile_description: TileDescription | None


class Arguments:
    """A run that may still be in progress."""

    __slots__ = ("_location", "_stream")

    def __init__(self, location: int, stream: int) -> None:
        self._location, self._stream = location, stream

    def sync(self) -> None:
        """Waits until D is written."""
        if self._location != HOST:
            _core.synchronize(self._location, self._stream)


@dataclass(frozen=True)
class _Operand:
    dtype: int
    layout: LayoutType


def _view(name: str, array: Any) -> _core.View:
    return framework_of(name, array).view(name, array, None)


def _resolve(name: str, tensor: Any, element: Any, layout: Any, defaults: tuple[Any, Any]) -> _Operand:
    """From the tensor, else from element_X and layout_X, else from `element` and `layout`."""
    if tensor is not None:
        if element is not None or layout is not None:
            raise ArgumentError(f"{name} has its own type and layout; leave out element_{name} and layout_{name}")
        view = _view(name, tensor)
        by_columns = len(view.strides) > 1 and view.strides[-2] == 1 and view.strides[-1] != 1
        return _Operand(view.dtype, LayoutType.ColumnMajor if by_columns else LayoutType.RowMajor)
    element = defaults[0] if element is None else element
    layout = defaults[1] if layout is None else layout
    if element is None:
        raise ArgumentError(f"{name} has no type; give the tensor, element_{name} or element")
    if layout not in (LayoutType.RowMajor, LayoutType.ColumnMajor):
        raise ArgumentError(f"{name} has layout {layout}; give the tensor, or RowMajor or ColumnMajor as its layout")
    return _Operand(type_code(f"element_{name}", element), layout)


class Gemm:
    """A plan for D = alpha * A @ B + beta * C.

    Tensors, alpha and beta given here become the defaults of `run`. Host arrays run on ESTOC_DEVICE, else on the GPU
    if there is one and it has kernels for their type, else on the CPU. Sums are f32 (f64 for f64), even where
    `element_accumulator` would allow less.
    """

    # No other attribute can be set, so a setting that would be ignored is an error.
    __slots__ = ("_description", "_kernel_cc", "_operands", "_tensors", "alpha", "beta", "cc")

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
            "A": _resolve("A", A, element_A, layout_A, defaults),
            "B": _resolve("B", B, element_B, layout_B, defaults),
        }
        has_c = element_C is not DataType.void and (C is not None or element_C is not None or element is not None)
        if has_c:
            operands["C"] = _resolve("C", C, element_C, layout_C, defaults)
        d_layout = operands["C"].layout if has_c else layout_C or layout
        operands["D"] = _resolve("D", D, element_D, None, (element, d_layout))
        self._operands = operands
        self._tensors = {"A": A, "B": B, "C": C, "D": D}
        self.alpha, self.beta = real_number("alpha", alpha), real_number("beta", beta)
        self.cc = device_cc() if cc is None else positive_integer("cc", cc)
        self._kernel_cc = (self.cc or 90) if kernel_cc is None else positive_integer("kernel_cc", kernel_cc)
        if self.cc and self._kernel_cc > self.cc:
            raise ArgumentError(f"kernel_cc is {kernel_cc}, but must not be newer than the device's {self.cc}")
        self._description: TileDescription | None = None
        self._check_types(element_accumulator)

    def _check_types(self, accumulator: Any) -> None:
        a, b = (DataType(self._operands[name].dtype) for name in "AB")
        if a is not b:
            raise DTypeError(f"A is {a.name} but B is {b.name}; they must have one type, so convert one")
        asks_f64 = accumulator is not None and DataType(type_code("element_accumulator", accumulator)) is DataType.f64
        if asks_f64 and a is not DataType.f64:
            raise DTypeError(f"element_accumulator is f64, but sums of {a.name} are f32; convert A and B to f64")

    @property
    def opclass(self) -> OpcodeClass:
        """TensorOp for f16 and bf16; Simt for f32 and f64, which are multiplied exactly."""
        return OpcodeClass.TensorOp if NUMPY_TYPES[self._operands["A"].dtype].itemsize == 2 else OpcodeClass.Simt

    @opclass.setter
    def opclass(self, wanted: OpcodeClass | str) -> None:
        by_name: dict[object, OpcodeClass] = {"simt": OpcodeClass.Simt, "tensor_op": OpcodeClass.TensorOp}
        if by_name.get(wanted, wanted) is not self.opclass:
            kind = DataType(self._operands["A"].dtype).name
            raise ArgumentError(
                f"opclass is {wanted}, but the kernels for {kind} are {self.opclass.name}; leave it unset"
            )

    def tile_descriptions(self) -> list[TileDescription]:
        """New descriptions that are valid for this plan, the best for large products first."""
        base = Config(schedule=None if self._kernel_cc == 90 else "multistage", split_k=1)
        configs = [config for config, _ in explanation_of(*self._imagined_call(base)).candidates]
        shapes = dict.fromkeys((tuple(config.tile or ()), tuple(config.cluster or ())) for config in configs)
        return [
            TileDescription(
                threadblock_shape=list(tile),
                cluster_shape=[*cluster, 1],
                math_instruction=MathInstruction(self.opclass),
            )
            for tile, cluster in shapes
        ]

    @property
    def tile_description(self) -> TileDescription | None:
        """None lets the planner choose for each shape. A dict overrides fields of the current or first description."""
        return self._description

    @tile_description.setter
    def tile_description(self, wanted: TileDescription | Mapping[str, Any] | None) -> None:
        if isinstance(wanted, Mapping):
            known = [field.name for field in dataclasses.fields(TileDescription)]
            if unknown := [key for key in wanted if key not in known]:
                raise ArgumentError(f"tile_description has no field {unknown[0]!r}; its fields are {', '.join(known)}")
            base = self._description or dataclasses.replace(self.tile_descriptions()[0], cluster_shape=[1, 1, 1])
            wanted = dataclasses.replace(base, **wanted)
        if wanted is not None:
            if not isinstance(wanted, TileDescription):
                raise DTypeError(f"tile_description is a {type(wanted).__name__}, but must be a description or a dict")
            explanation_of(*self._imagined_call(config_of(wanted, self._kernel_cc)))
        self._description = copy.deepcopy(wanted)

    def construct(
        self,
        tile_description: TileDescription | None = None,
        alignment_A: int | None = None,
        alignment_B: int | None = None,
        alignment_C: int | None = None,
    ) -> Operation:
        """Validates and remembers a description. Alignments are only checked: `run` finds those of its arrays."""
        for name, operand, alignment in (("A", "A", alignment_A), ("B", "B", alignment_B), ("C", "D", alignment_C)):
            most = 16 // NUMPY_TYPES[self._operands[operand].dtype].itemsize
            if alignment is not None and most % positive_integer(f"alignment_{name}", alignment):
                raise ArgumentError(
                    f"alignment_{name} is {alignment}, but must divide {most}, the elements in 128 bits"
                )
        if tile_description is not None:
            self.tile_description = tile_description
        return Operation(self._description)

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
        self._build(print_module, load=True)
        return operation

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
        visitor_args: None = None,
        stream: Any = None,
    ) -> Arguments:
        """Writes D. Its batch shape rules: A, B and C each have that shape or broadcast to it. Any strides will do."""
        if visitor_args is not None:
            raise ArgumentError("visitor_args is given, but the plan has no epilogue visitor; leave it out")
        a, b, c, d = (self._tensor(name, given) for name, given in zip("ABCD", (A, B, C, D), strict=True))
        beta = self.beta if beta is None else beta
        location = _view("A", a).location
        device = self._device_for_host() if location == HOST else None
        logger.info("Gemm on %s with %s", device or f"cuda:{location}", self._config() or "the planner's config")
        if print_module:
            self._build(print_module, load=False)
        alpha = self.alpha if alpha is None else alpha
        matmul(a, b, c=c, alpha=alpha, beta=beta, out=d, config=self._config(), device=device, stream=stream)
        default_stream = 0 if location == HOST else framework_of("A", a).current_stream(location)
        arguments = Arguments(location, default_stream if stream is None else stream_handle(stream))
        if sync:
            arguments.sync()
        return arguments

    def _tensor(self, name: str, given: Any) -> Any:
        tensor = self._tensors[name] if given is None else given
        if tensor is None:
            if name == "C":
                return None
            raise ArgumentError(f"{name} is missing; give it to run or to the plan")
        view = _view(name, tensor)
        if name in self._operands and view.dtype != self._operands[name].dtype:
            actual, planned = DataType(view.dtype).name, DataType(self._operands[name].dtype).name
            raise DTypeError(f"{name} is {actual} but the plan's is {planned}; convert it, or make another plan")
        if len(view.shape) < 2:
            raise ArgumentError(
                f"{name} has shape {view.shape}, but a plan takes matrices; use estoc.matmul for vectors"
            )
        return tensor

    def _device_for_host(self) -> str:
        return best_device() if self.opclass is OpcodeClass.TensorOp or os.environ.get("ESTOC_DEVICE") else "cpu"

    def _config(self) -> Config | None:
        if self._description is not None:
            return config_of(self._description, self._kernel_cc)
        return None if self._kernel_cc == 90 else Config(schedule="multistage")

    def _imagined_call(self, config: Config | None, device: str | None = None) -> tuple[Any, ...]:
        """The library's arguments for a typical product. With no device: for the kernels of this plan's generation."""

        def matrix(name: str) -> _core.View:
            operand = self._operands[name]
            dtype = operand.dtype if device or self.opclass is OpcodeClass.TensorOp else DataType.f16.value
            strides = (_TYPICAL_SIZE, 1) if operand.layout is LayoutType.RowMajor else (1, _TYPICAL_SIZE)
            return imagined((_TYPICAL_SIZE, _TYPICAL_SIZE), dtype, HOST, strides)

        c = matrix("C") if self.beta and "C" in self._operands else None
        target = device or ("emulator:sm90" if self._kernel_cc == 90 else "emulator:sm80")
        fields = None if config is None else config._fields
        return matrix("A"), matrix("B"), c, matrix("D"), self.alpha, None if c is None else self.beta, fields, target

    def _build(self, print_module: bool, load: bool) -> None:
        a, b, c, d, alpha, beta, fields, device = self._imagined_call(self._config(), self._device_for_host())
        for _, code in _core.sources(a, b, c, d, alpha, beta, fields, device, load):
            if print_module:
                print(code)
