"""The part of `cutlass.backend` that runs a constructed GEMM on raw memory."""

import math
from collections.abc import Sequence
from typing import Any

from estoc._calls.frameworks import framework_of, view_of
from estoc._calls.matmul import matmul
from estoc._config import Config, positive_integer
from estoc._core import DType
from estoc._errors import ArgumentError, DTypeError
from estoc._types import DataType
from estoc.compat._library import GemmUniversalMode
from estoc.compat._shape import GemmCoord, MatrixCoord
from estoc.epilogue._arrays import permuted, reshaped
from estoc.op import Arguments, Gemm, Operation
from estoc.op._enums import LayoutType
from estoc.op._kernel_choice import with_split
from estoc.op._operation import Factors

__all__ = ["GemmArguments", "GemmOperationUniversal", "ReductionArguments", "ReductionOperation", "compiler"]

GemmOperationUniversal = Operation


class _Compiler:
    """A kernel is compiled by NVRTC at its first run, when its problem is known. So these have nothing to do."""

    def nvcc(self) -> None: ...

    def nvrtc(self) -> None: ...

    def add_module(
        self, operations: Sequence[Any], compile_options: Any = None, bypass_cache: bool = False
    ) -> None: ...


compiler = _Compiler()


class _Launch:
    _arguments: Arguments | None = None

    def sync(self) -> None:
        if self._arguments is not None:
            self._arguments.sync()

    def free(self) -> None:
        """A run has given back its workspace already."""


class GemmArguments(_Launch):
    """The arrays are dense memory of any shape, which is read in the operation's layouts.

    In the mode GemmSplitKParallel, both of estoc's kernels are launched by the reduction's `run`.
    """

    def __init__(
        self,
        operation: Operation,
        problem_size: GemmCoord,
        A: Any,
        B: Any,
        C: Any,
        D: Any,
        gemm_mode: GemmUniversalMode = GemmUniversalMode.Gemm,
        *,
        output_op: Factors | None = None,
        split_k_slices: int = 1,
        batch: int = 1,
        stream: Any = None,
    ) -> None:
        if not isinstance(operation, Operation) or not isinstance(operation._plan, Gemm) or operation._plan._visitor:
            raise DTypeError("operation must come from construct of a Gemm plan that has no epilogue_visitor")
        self._operation, self._size, self._mode, self._stream = operation, problem_size, gemm_mode, stream
        is_batched = gemm_mode is GemmUniversalMode.Batched
        self._batch = positive_integer("batch", batch) if is_batched else 1
        self._slices = 1 if is_batched else positive_integer("split_k_slices", split_k_slices)
        self._a = self._matrices("A", A, problem_size.mk, operation.A.layout)
        self._b = self._matrices("B", B, problem_size.kn, operation.B.layout)
        self._epilogue = C, D, output_op or Factors()

    @property
    def ptr_D(self) -> "GemmArguments":
        """The `workspace` of a reduction."""
        return self

    def launch(self) -> None:
        if self._mode is not GemmUniversalMode.GemmSplitKParallel:
            self._arguments = self._multiply("serial", *self._epilogue)

    def _multiply(self, reduction: str, C: Any, D: Any, factors: Factors) -> Arguments:
        operation, plan = self._operation, self._operation._plan
        d = self._matrices("D", D, self._size.mn, operation.C.layout)
        has_c = C is not None and operation.C.element is not DataType.void
        c = self._matrices("C", C, self._size.mn, operation.C.layout) if has_c else None
        # CUTLASS's SM90 operations keep the low 8 bits of an integer, where estoc saturates.
        wraps = operation.arch == 90 and operation.epilogue_functor.element_output in (DataType.s8, DataType.u8)
        if wraps and self._stream is not None:
            raise ArgumentError(
                "stream is given, but 8-bit results take a second step on the current one; leave it out"
            )
        out = framework_of("D", d).empty(d, tuple(d.shape), DType["s32"]) if wraps else d

        def multiply(config: Config, **options: Any) -> None:
            matmul(self._a, self._b, c=c, out=out, config=with_split(config, reduction, self._slices), **options)
            if wraps:
                d[...] = out

        arguments: Arguments = plan._run(
            multiply, self._a, factors.alpha, factors.beta * has_c, False, False, self._stream
        )
        return arguments

    def _matrices(self, name: str, array: Any, size: MatrixCoord, layout: LayoutType) -> Any:
        view = view_of(name, array)
        if math.prod(view.shape) != self._batch * size.row * size.column:
            raise ArgumentError(
                f"{name} has shape {view.shape}, but must hold {self._batch} x {size.row} x {size.column} elements"
            )
        in_memory = permuted(array, sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis]))
        if layout is LayoutType.RowMajor:
            matrices = reshaped(in_memory, (self._batch, size.row, size.column), name)
        else:
            matrices = permuted(reshaped(in_memory, (self._batch, size.column, size.row), name), (0, 2, 1))
        return self._operation._plan._checked(name, matrices, 1.0)


class ReductionOperation:
    """The second kernel of parallel split-K. Its types and activation are those of the GEMM's operation."""

    epilogue_type = Factors

    def __init__(self, shape: MatrixCoord, C: Any, element_accumulator: DataType, **_tuning: Any) -> None:
        self.shape, self.C, self.element_accumulator = shape, C, element_accumulator

    def run(self, arguments: "ReductionArguments") -> None:
        arguments.launch()


class ReductionArguments(_Launch):
    def __init__(
        self,
        operation: ReductionOperation,
        problem_size: Sequence[int],
        partitions: int,
        workspace: GemmArguments,
        destination: Any,
        source: Any,
        *,
        output_op: Factors | None = None,
    ) -> None:
        if not isinstance(workspace, GemmArguments) or workspace._mode is not GemmUniversalMode.GemmSplitKParallel:
            raise DTypeError("workspace must be the ptr_D of GemmArguments in the mode GemmSplitKParallel")
        if (*problem_size, partitions) != (*workspace._size.mn, workspace._slices):
            raise ArgumentError("problem_size and partitions must be the GEMM's M, N and split_k_slices")
        self._product, self._epilogue = workspace, (source, destination, output_op or Factors())

    def launch(self) -> None:
        self._arguments = self._product._multiply("parallel", *self._epilogue)
