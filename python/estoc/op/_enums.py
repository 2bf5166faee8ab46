"""CUTLASS's enumerations for plans. `estoc` re-exports those that CUTLASS has at its top level."""

import enum


class LayoutType(enum.Enum):
    RowMajor = enum.auto()
    ColumnMajor = enum.auto()
    TensorNHWC = enum.auto()


class OpcodeClass(enum.Enum):
    Simt = enum.auto()
    TensorOp = enum.auto()


class KernelScheduleType(enum.Enum):
    ScheduleAuto = enum.auto()
    Multistage = enum.auto()
    Tma = enum.auto()
    TmaWarpSpecialized = enum.auto()
    TmaWarpSpecializedPingpong = enum.auto()
    TmaWarpSpecializedCooperative = enum.auto()
    CpAsyncWarpSpecialized = enum.auto()
    CpAsyncWarpSpecializedPingpong = enum.auto()
    CpAsyncWarpSpecializedCooperative = enum.auto()
    TmaWarpSpecializedFP8FastAccum = enum.auto()
    TmaWarpSpecializedPingpongFP8FastAccum = enum.auto()
    TmaWarpSpecializedCooperativeFP8FastAccum = enum.auto()


class EpilogueScheduleType(enum.Enum):
    ScheduleAuto = enum.auto()
    NoSmemWarpSpecialized = enum.auto()
    TmaWarpSpecialized = enum.auto()
    TmaWarpSpecializedCooperative = enum.auto()
    EpilogueTransposed = enum.auto()


class TileSchedulerType(enum.Enum):
    Default = enum.auto()
    Persistent = enum.auto()
    StreamK = enum.auto()


class MathOperation(enum.Enum):
    multiply_add = enum.auto()
    multiply_add_saturate = enum.auto()
    multiply_add_mixed_input_upcast = enum.auto()
    multiply_add_fast_bf16 = enum.auto()
    multiply_add_fast_f16 = enum.auto()
    multiply_add_fast_f32 = enum.auto()
    multiply_add_fast_accum = enum.auto()


for _enum in (LayoutType, OpcodeClass, KernelScheduleType, EpilogueScheduleType, TileSchedulerType, MathOperation):
    _enum.__module__ = "estoc"  # pickles then name the public path


# A plan takes a member of these three wherever it takes the member's value.
class ConvKind(enum.Enum):
    Fprop = "fprop"
    Dgrad = "dgrad"
    Wgrad = "wgrad"


class SplitKMode(enum.Enum):
    Serial = "serial"
    Parallel = "parallel"


class IteratorAlgorithm(enum.Enum):
    Analytic = "analytic"
    Optimized = "optimized"
    FixedChannels = "fixed_channels"
    FewChannels = "few_channels"
