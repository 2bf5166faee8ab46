"""`cutlass_library`: the enumerations, their names and sizes, and the descriptions in CUTLASS's order of arguments."""

import enum
import re
from collections.abc import Mapping
from typing import Any

from estoc import op
from estoc._types import NUMPY_TYPES, DataType
from estoc.op._enums import (
    ConvKind,
    EpilogueScheduleType,
    IteratorAlgorithm,
    KernelScheduleType,
    LayoutType,
    MathOperation,
    OpcodeClass,
    SplitKMode,
    TileSchedulerType,
)
from estoc.op._operation import TensorDescription
from estoc.swizzle import SwizzlingFunctor

__all__ = [
    "ConvKind",
    "ConvMode",
    "DataType",
    "DataTypeNames",
    "DataTypeSize",
    "EpilogueScheduleSuffixes",
    "EpilogueScheduleType",
    "GemmUniversalMode",
    "IteratorAlgorithm",
    "KernelScheduleSuffixes",
    "KernelScheduleType",
    "LayoutType",
    "MathInstruction",
    "MathOperation",
    "OpcodeClass",
    "OpcodeClassNames",
    "ShortDataTypeNames",
    "ShortLayoutTypeNames",
    "SplitKMode",
    "SubstituteTemplate",
    "SwizzlingFunctor",
    "TensorDescription",
    "TileDescription",
    "TileSchedulerType",
]

# Programs may name these as members of DataType. A plan refuses them.
MissingType = enum.Enum("MissingType", "b1 s4 u4 s16 u16 u32 s64 u64")


class ConvMode(enum.Enum):
    CrossCorrelation = enum.auto()
    Convolution = enum.auto()


class GemmUniversalMode(enum.Enum):
    Gemm = enum.auto()
    GemmSplitKParallel = enum.auto()
    Batched = enum.auto()


def _suffixes(schedules: type[enum.Enum], prefix: str) -> dict[enum.Enum, str]:
    return {each: "" if each.name == "ScheduleAuto" else f"_{prefix}{each.name.lower()}" for each in schedules}


DataTypeNames = {kind: kind.name for kind in (*DataType, *MissingType)}
ShortDataTypeNames = {DataType.f16: "h", DataType.f32: "s", DataType.f64: "d", DataType.s32: "i"}
ShortDataTypeNames |= {kind: kind.name for kind in (DataType.e4m3, DataType.e5m2)}
DataTypeSize: dict[enum.Enum, int] = {DataType.void: 0, DataType.tf32: 32}
DataTypeSize |= {kind: 8 * dtype.itemsize for kind, dtype in NUMPY_TYPES.items()}
DataTypeSize |= {kind: int(kind.name[1:]) for kind in MissingType}
ShortLayoutTypeNames = {LayoutType.RowMajor: "t", LayoutType.ColumnMajor: "n", LayoutType.TensorNHWC: "nhwc"}
OpcodeClassNames = {opclass: opclass.name.lower() for opclass in OpcodeClass}
KernelScheduleSuffixes = _suffixes(KernelScheduleType, "")
EpilogueScheduleSuffixes = _suffixes(EpilogueScheduleType, "epi_")


def SubstituteTemplate(template: str, values: Mapping[str, str]) -> str:
    """Replaces each ${name} that `values` has, also in what is put in."""
    while (text := re.sub(r"\$\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)) != template:
        template = text
    return template


def MathInstruction(
    instruction_shape: list[int],
    element_a: DataType,
    element_b: DataType,
    element_accumulator: DataType,
    opcode_class: OpcodeClass = OpcodeClass.Simt,
    math_operation: MathOperation = MathOperation.multiply_add,
) -> op.MathInstruction:
    """The instruction's shape is left to the planner."""
    return op.MathInstruction(opcode_class, math_operation, element_a, element_b, element_accumulator)


def TileDescription(
    threadblock_shape: list[int],
    stages: int | None,
    warp_count: list[int] | None,
    math_instruction: op.MathInstruction,
    *more: Any,
    **fields: Any,
) -> op.TileDescription:
    """cutlass_library's goes on with a range of capabilities, and that of `backend` with the cluster."""
    has_range = bool(more) and isinstance(more[0], int)
    names = ("min_compute", "max_compute") * has_range
    names += ("cluster_shape", "kernel_schedule", "epilogue_schedule", "tile_scheduler")
    fields |= dict(zip(names, more, strict=False))
    return op.TileDescription(
        threadblock_shape=threadblock_shape,
        stages=stages,
        warp_count=warp_count,
        math_instruction=math_instruction,
        **{name: value for name, value in fields.items() if name not in ("min_compute", "max_compute")},
    )
