"""A call of estoc.matmul, grouped_matmul or a convolution, as the arguments of the operator estoc::fused."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc._calls.arguments import Math
from estoc._calls.call import Call
from estoc._calls.eager import run_eagerly
from estoc._calls.frameworks.torch_tensors import DTYPES_OF_TORCH, TORCH_DTYPES
from estoc._calls.fusion import Fusion
from estoc._calls.geometry import OPERAND_NAMES, SHAPE_NAMES, Convolution
from estoc._calls.results import as_returned, type_of_result
from estoc._errors import ArgumentError
from estoc._quantized.quantization import Quantization
from estoc._types import unsupported_type
from estoc.epilogue._columns import GATES
from estoc.epilogue._program import UNSPLIT, Program, Result
from estoc.epilogue._reductions import SCALE_BLOCK
from estoc.torch._activations import halved
from estoc.torch._convolutions import CONV, CONV_TRANSPOSE, DGRAD, WGRAD
from estoc.torch._epilogues import Axes
from estoc.torch._fused_encoding import (
    decoded_config,
    decoded_convolution,
    decoded_names,
    decoded_results,
    decoded_steps,
)
from estoc.torch._memory_formats import is_channels_last, new_images
from estoc.torch._operator import Operator
from estoc.torch._products import GROUPED_MATMUL, MATMUL, shape_of_product

SCHEMA = """(
    Tensor a, Tensor b, Tensor? c, Tensor? bias, Tensor? scale_a, Tensor? scale_b, Tensor? scale_d, Tensor? offsets,
    Tensor[] arrays, float alpha, float beta, float[] scales, str activation, float slope, str steps, float[] numbers,
    str names, int[] convolution, SymInt[]? shape, ScalarType? dtype, str? math, bool batch_invariant, int[] config,
    str? device, int[] quantization=[], Tensor? rows=None, Tensor? columns=None, Tensor? out_rows=None,
    SymInt? out_row_count=None, str results="", float[] imaginary=[])"""
# The order of FusedCall.tensors. The epilogue's arrays follow these.
TENSOR_NAMES = ("a", "b", "c", "bias", "scale_a", "scale_b", "scale_d", "offsets", "rows", "columns", "out_rows")
_PASSES = {operator.kind: operator for operator in (CONV, CONV_TRANSPOSE, DGRAD, WGRAD)}


_ONLY_RESULT = Result(None, "store", UNSPLIT, 0, 0)


class FusedCall(NamedTuple):
    """The fields of SCHEMA, in its order. Exported graphs store them, so a new one goes last, with a default."""

    a: Tensor
    b: Tensor
    c: Tensor | None
    bias: Tensor | None
    scale_a: Tensor | None
    scale_b: Tensor | None
    scale_d: Tensor | None
    offsets: Tensor | None
    arrays: Sequence[Tensor]  # of the epilogue
    alpha: float
    beta: float
    scales: Sequence[float]  # scale_a, scale_b and scale_d where they are numbers, else 1
    activation: str
    slope: float
    steps: str  # of the epilogue, encoded
    numbers: Sequence[float]
    names: str  # of the arrays
    convolution: Sequence[int]  # encoded; empty for a product
    shape: Sequence[int] | None  # of the result, if the caller gave one
    dtype: torch.dtype | None
    math: Math | None
    batch_invariant: bool
    config: Sequence[int]  # encoded; empty if there is none
    device: str | None
    quantization: Sequence[int] = ()  # if b is a quantized weight's bytes
    rows: Tensor | None = None
    columns: Tensor | None = None
    out_rows: Tensor | None = None
    out_row_count: int | None = None  # the rows that `out_rows` chooses among, if the caller gave `out`
    results: str = ""  # encoded, with the types that the caller gave. With any, the operator is estoc::fused_results
    imaginary: Sequence[float] = ()  # the parts of alpha and beta, if either has one

    @property
    def tensors(self) -> tuple[Any, ...]:
        """With None for each that is not given."""
        return *self[:8], self.rows, self.columns, self.out_rows, *self.arrays

    def with_tensors(self, tensors: Sequence[Tensor | None]) -> "FusedCall":
        fields: dict[str, Any] = dict(zip(TENSOR_NAMES, tensors, strict=False))
        return self._replace(**fields, arrays=list(tensors[len(TENSOR_NAMES) :]))

    @property
    def b_shape(self) -> tuple[int, ...]:
        """Of the weights, even if they are quantized."""
        return (*self.b.shape[:-1], *self.quantization[1:3]) if self.quantization else tuple(self.b.shape)

    @property
    def has_row_groups(self) -> bool:
        return self.offsets is not None and len(self.b_shape) == 3

    @property
    def program(self) -> Program:
        names = decoded_names(self.names)[: len(self.arrays)]
        return Program(decoded_steps(self.steps), list(self.numbers), names, decoded_results(self.results))

    @property
    def a_shape(self) -> tuple[int, ...]:
        """After any gather."""
        if self.a.dim() == 2 and self.rows is not None:
            return self.rows.numel(), self.a.shape[1]
        if self.a.dim() == 2 and self.columns is not None:
            return self.a.shape[0], self.columns.numel()
        return tuple(self.a.shape)

    @property
    def axes(self) -> Axes:
        if self.convolution:
            return Axes(split=-1 if self.is_nhwc else 1 - self.a.dim())
        has_columns = len(self.b_shape) != 1
        return Axes(None if self.a.dim() == 1 else -1 - has_columns, -1 if has_columns else None)

    @property
    def splits_columns(self) -> bool:
        return self.activation in GATES or self.program.split != UNSPLIT

    @property
    def decoded_convolution(self) -> Convolution:
        return decoded_convolution(tuple(self.convolution))

    @property
    def operand_names(self) -> tuple[str, str]:
        return OPERAND_NAMES[self.decoded_convolution.kind] if self.convolution else ("a", "b")

    @property
    def operator(self) -> Operator:
        """The one that computes the same product, and knows its gradients."""
        if self.convolution:
            return _PASSES[self.decoded_convolution.kind]
        return MATMUL if self.offsets is None else GROUPED_MATMUL

    @property
    def is_nhwc(self) -> bool:
        return bool(self.convolution) and self.decoded_convolution.layout == "nhwc"

    @property
    def geometry(self) -> tuple[Any, ...]:
        """A convolution's stride, padding, dilation, groups and any output padding."""
        convolution = self.decoded_convolution
        geometry = convolution.stride, convolution.padding, convolution.dilation, convolution.groups
        return geometry if convolution.output_padding is None else (*geometry, convolution.output_padding)

    def as_nchw(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (shape[0], shape[-1], *shape[1:-1]) if self.is_nhwc else tuple(shape)

    @property
    def shape_of_product(self) -> tuple[int, ...]:
        return self._shape_of_images() if self.convolution else self._shape_of_matrices()

    def row_axis_of(self, result: Result | None, rank: int) -> int | None:
        """Where the rows of a product with this rank lie in one of its results, if they do."""
        reduced = [] if result is None else self.axes.reduced(result, rank)
        if self.axes.row is None or (row := rank + self.axes.row) in reduced:
            return None
        return row - len([axis for axis in reduced if axis < row])

    def new_results(self) -> list[Tensor]:
        """For real and for fake tensors. The library checks the rest when the call runs."""
        a_name, b_name = self.operand_names
        if self.a.dtype not in DTYPES_OF_TORCH:
            raise unsupported_type(a_name, self.a.dtype)
        for name, tensor in zip((b_name, *TENSOR_NAMES[2:], *self.program.arrays), self.tensors[1:], strict=True):
            if tensor is not None and tensor.device != self.a.device:
                raise ArgumentError(f"{a_name} is on {self.a.device} but {name} is on {tensor.device}; move one")
        shape = list(self.shape_of_product)
        if self.splits_columns:
            if not self.quantization and not self.convolution:
                self.operator.check_gate(self.b)
            shape[self.axes.split] = halved(shape[self.axes.split])
        if self.out_row_count is not None and self.axes.row is not None:
            shape[self.axes.row] = self.out_row_count
        if self.shape is not None and not self._is_gradient and list(self.shape) != shape:
            raise ArgumentError(f"out has shape {tuple(self.shape)} but must have the result's, {tuple(shape)}")
        return [self._new_result(result, shape.copy()) for result in self.program.results or [_ONLY_RESULT]]

    @property
    def _is_gradient(self) -> bool:
        return bool(self.convolution) and self.decoded_convolution.kind in SHAPE_NAMES

    def _new_result(self, result: Result, shape: list[int]) -> Tensor:
        types = DTYPES_OF_TORCH[self.a.dtype], DTYPES_OF_TORCH.get(self.b.dtype)
        dtype = self.dtype or TORCH_DTYPES[type_of_result(result, None, *types)]
        if result.split != UNSPLIT and shape:
            shape[self.axes.split] *= 2
        if result.kind == "scales" and shape:
            shape[-1] = (shape[-1] + SCALE_BLOCK - 1) // SCALE_BLOCK
        if result.kind != "store" or not self.convolution or self.is_nhwc:
            reduced = self.axes.reduced(result, len(shape))
            return self.a.new_empty([extent for axis, extent in enumerate(shape) if axis not in reduced], dtype=dtype)
        followed, other = (self.b, self.a) if self.operator is WGRAD else (self.a, self.b)
        fits_both_formats = followed.shape[1] == 1 or all(extent == 1 for extent in followed.shape[2:])
        channels_last = is_channels_last(followed.shape, followed.stride()) or (
            fits_both_formats and is_channels_last(other.shape, other.stride())
        )
        return new_images(self.a, tuple(shape), channels_last, dtype)

    def _shape_of_matrices(self) -> tuple[int, ...]:
        shape = shape_of_product(self.a_shape, self.b_shape)
        if self.offsets is not None:
            return shape[-2:] if self.has_row_groups else (self.offsets.numel(), *shape)
        if self.c is None:
            return shape
        try:
            return tuple(torch.broadcast_shapes(shape, self.c.shape))
        except RuntimeError:
            raise ArgumentError(f"c {tuple(self.c.shape)} does not broadcast against the result {shape}") from None

    def _shape_of_images(self) -> tuple[int, ...]:
        convolution = self.decoded_convolution
        dimensions = len(convolution.stride) + 2
        if self.a.dim() != dimensions or self.b.dim() != dimensions:
            a_name, b_name = self.operand_names
            raise ArgumentError(
                f"{a_name} is {tuple(self.a.shape)} and {b_name} is {tuple(self.b.shape)}, "
                f"but each needs {dimensions} dimensions"
            )
        if self._is_gradient:
            return tuple(self.shape or ())
        shape_of = (CONV if convolution.kind == "fprop" else CONV_TRANSPOSE).shape_of
        shape = shape_of(self.as_nchw(self.a.shape), self.as_nchw(self.b.shape), *self.geometry)
        return (shape[0], *shape[2:], shape[1]) if self.is_nhwc else shape

    def as_output(self, results: list[Tensor]) -> Any:
        """What its operator returns."""
        return results if self.results else results[0]

    def run(self) -> Any:
        results, program = self.new_results(), self.program
        convolution = self.decoded_convolution if self.convolution else None
        if convolution is not None and self._is_gradient and self.results:  # its results may have other shapes
            convolution = convolution._replace(gradient_shape=tuple(self.shape or ()))
        scale_a, scale_b, scale_d = (
            number if array is None else array
            for array, number in zip((self.scale_a, self.scale_b, self.scale_d), self.scales, strict=True)
        )
        fusion = Fusion(
            bias=self.bias,
            activation=(self.activation, self.slope) if self.activation == "leaky_relu" else self.activation,
            scale_a=scale_a,
            scale_b=scale_b,
            scale_d=scale_d,
            epilogue=program if self.steps else None,
            inputs=dict(zip(program.arrays, self.arrays, strict=True)) if self.steps else None,
            offsets=self.offsets,
            rows=self.rows,
            columns=self.columns,
            out_rows=self.out_rows,
        )
        call = Call(
            self.a,
            self.b,
            self.c,
            as_returned(program.results, results),
            complex(self.alpha, self.imaginary[0]) if self.imaginary else self.alpha,
            complex(self.beta, self.imaginary[1]) if self.imaginary else self.beta,
            fusion,
            math=self.math,
            batch_invariant=self.batch_invariant,
            config=decoded_config(tuple(self.config)) if self.config else None,
            device=self.device,
            convolution=convolution,
            quantization=Quantization(*self.quantization) if self.quantization else None,
        )
        run_eagerly(call, out_is_new=True)
        return self.as_output(results)
