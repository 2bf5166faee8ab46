"""Matrix products and convolutions on GPUs, their emulator and the CPU. Importing this loads no driver or framework."""

from estoc import emit, emulator, epilogue, op, swizzle
from estoc._calls.conv import conv, conv2d, conv2d_dgrad, conv2d_wgrad, conv_dgrad, conv_transpose, conv_wgrad
from estoc._calls.explain import Explanation, explain
from estoc._calls.explain_conv import (
    explain_conv,
    explain_conv2d,
    explain_conv2d_dgrad,
    explain_conv2d_wgrad,
    explain_conv_dgrad,
    explain_conv_transpose,
    explain_conv_wgrad,
)
from estoc._calls.matmul import grouped_matmul, matmul
from estoc._config import Config
from estoc._devices import device_cc
from estoc._devices import suggest_nvrtc_of_wheels as _suggest_nvrtc_of_wheels
from estoc._errors import ArgumentError, CompileError, DeviceError, DTypeError, Error, KernelError
from estoc._logging import logger, set_log_level
from estoc._quantized.rows import quantize_rows
from estoc._quantized.sparse import SparseWeight, sparsify
from estoc._quantized.weight import QuantizedWeight, quantize
from estoc._types import DataType
from estoc.epilogue._visitor import Tensor
from estoc.op import Conv2d, Conv2dDgrad, Conv2dFprop, Conv2dWgrad, Gemm, GroupedGemm
from estoc.op._enums import (
    EpilogueScheduleType,
    KernelScheduleType,
    LayoutType,
    MathOperation,
    OpcodeClass,
    TileSchedulerType,
)

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "CompileError",
    "Config",
    "Conv2d",
    "Conv2dDgrad",
    "Conv2dFprop",
    "Conv2dWgrad",
    "DTypeError",
    "DataType",
    "DeviceError",
    "EpilogueScheduleType",
    "Error",
    "Explanation",
    "Gemm",
    "GroupedGemm",
    "KernelError",
    "KernelScheduleType",
    "LayoutType",
    "MathOperation",
    "OpcodeClass",
    "QuantizedWeight",
    "SparseWeight",
    "Tensor",
    "TileSchedulerType",
    "conv",
    "conv2d",
    "conv2d_dgrad",
    "conv2d_wgrad",
    "conv_dgrad",
    "conv_transpose",
    "conv_wgrad",
    "device_cc",
    "emit",
    "emulator",
    "epilogue",
    "explain",
    "explain_conv",
    "explain_conv2d",
    "explain_conv2d_dgrad",
    "explain_conv2d_wgrad",
    "explain_conv_dgrad",
    "explain_conv_transpose",
    "explain_conv_wgrad",
    "grouped_matmul",
    "logger",
    "matmul",
    "op",
    "quantize",
    "quantize_rows",
    "set_log_level",
    "sparsify",
    "swizzle",
]

_suggest_nvrtc_of_wheels()
