"""Plans: an operation's types and choices, fixed once and run many times, in the manner of CUTLASS's Python API."""

from estoc.op._conv import Conv
from estoc.op._conv2d import Conv2d, Conv2dDgrad, Conv2dFprop, Conv2dWgrad
from estoc.op._gemm import Gemm
from estoc.op._grouped_gemm import GroupedGemm
from estoc.op._operation import Arguments, Operation
from estoc.op._tile_description import MathInstruction, TileDescription

__all__ = [
    "Arguments",
    "Conv",
    "Conv2d",
    "Conv2dDgrad",
    "Conv2dFprop",
    "Conv2dWgrad",
    "Gemm",
    "GroupedGemm",
    "MathInstruction",
    "Operation",
    "TileDescription",
]
