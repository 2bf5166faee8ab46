"""CUTLASS's enumerations for plans. `estoc` re-exports them, as CUTLASS does."""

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


class EpilogueScheduleType(enum.Enum):
    ScheduleAuto = enum.auto()
    NoSmemWarpSpecialized = enum.auto()
    TmaWarpSpecialized = enum.auto()
    TmaWarpSpecializedCooperative = enum.auto()


for _enum in (LayoutType, OpcodeClass, KernelScheduleType, EpilogueScheduleType):
    _enum.__module__ = "estoc"  # pickles then name the public path
