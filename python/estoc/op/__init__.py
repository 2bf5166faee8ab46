"""Plans: an operation's types and choices, fixed once and run many times, in the manner of CUTLASS's Python API."""

from estoc.op._gemm import Arguments, Gemm, Operation
from estoc.op._tile_description import MathInstruction, TileDescription

__all__ = ["Arguments", "Gemm", "MathInstruction", "Operation", "TileDescription"]
