"""A quantized weight, and how an array becomes one."""

import operator
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estoc import _core
from estoc._calls.arguments import boolean
from estoc._calls.frameworks import framework_of, view_of
from estoc._calls.frameworks.base import HOST
from estoc._errors import ArgumentError, DTypeError
from estoc._quantized.checkpoints import Kind, packed_parts, read_parts
from estoc._quantized.dequantize import dequantized
from estoc._quantized.quantization import FORMATS, QUANTIZED_FORMATS, Format, Quantization, SparseFormat
from estoc._types import library_type


@dataclass(frozen=True, eq=False, repr=False)
class QuantizedWeight:
    """The `b` of `matmul` or `grouped_matmul`, packed for the kernels. `quantize` and `from_checkpoint` make one.

    data: all its bytes, as one uint8 array. They are the same on every device.
    """

    data: Any
    quantization: Quantization

    @classmethod
    def from_checkpoint(cls, kind: Kind, tensors: Mapping[str, Any], **config: Any) -> "QuantizedWeight":
        """One layer of a quantized checkpoint, as (K, N) or for experts (G, K, N), where its tensors are.

        kind: "gptq", "gptq_v2", "awq", "compressed-tensors", "mxfp4", "nvfp4", "fp8" or "nf4".
        tensors: the layer's own, by their names within it, such as "qweight" and "scales", as they are stored.
        config: the entries of the checkpoint's quantization config. Those that the shapes can tell may be left out.
        """
        parts, like = read_parts(kind, tensors, config)
        quantization, data = packed_parts(parts)
        return cls(framework_of("a tensor", like).from_numpy(like, data), Quantization.of_library(quantization))

    @property
    def format(self) -> Format | SparseFormat:
        return FORMATS[self.quantization.format]

    @property
    def shape(self) -> tuple[int, ...]:
        """(K, N) or (G, K, N)."""
        return *self.data.shape[:-1], self.quantization.k, self.quantization.n

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes)

    @property
    def device(self) -> Any:
        """As its framework names it."""
        return getattr(self.data, "device", "cpu")

    def __getitem__(self, groups: int | slice) -> "QuantizedWeight":
        """Some of the G matrices, without a copy."""
        if self.data.ndim != 2 or not isinstance(groups, slice | int | np.integer):
            raise ArgumentError(f"a quantized weight {self.shape} can be indexed only along G; dequantize it first")
        return replace(self, data=self.data[groups])

    def to(self, device: Any) -> "QuantizedWeight":
        """On another device of its framework. From NumPy, a GPU's array is CuPy's if only that is imported, else
        PyTorch's."""
        return replace(self, data=framework_of("data", self.data).moved(self.data, device))

    def dequantize(self, dtype: Any = "f32", *, device: str | None = None) -> Any:
        """The weights, each rounded once, as a column-major array of f32, f16 or bf16. `device` is as in `matmul`."""
        wanted = library_type("dtype", dtype)
        if hasattr(type(self.data), "__torch_function__") and device is None:
            from estoc._quantized.dequantize_operator import dequantize  # which tracers can record

            return dequantize(self.data, self.quantization, wanted)
        return dequantized(self.data, self.quantization, wanted, device)

    def __repr__(self) -> str:
        size = self.quantization.group_size
        scales = f"groups of {size}" if size else "column scales"
        zero_points = ", zero points" if self.quantization.has_zero_points else ""
        return f"QuantizedWeight({self.format}, {self.shape}, {scales}{zero_points}, on {self.device})"


QuantizedWeight.__module__ = "estoc"  # pickles then name the public path


def host_view(b: Any) -> _core.View:
    view = view_of("b", b)
    return view if view.location == HOST else view_of("b", framework_of("b", b).to_numpy(b))


def quantize(b: Any, format: Format, *, group_size: int | None = None, zero_point: bool = False) -> QuantizedWeight:
    """Rounds each weight to the nearest that the format has. The result is of b's framework, and on b's device.

    b: (K, N) or (G, K, N), of finite f16, bf16, f32 or f64. The work is done on the host, so this waits for a GPU.
    format: "int4", "int8", "fp8", "mxfp4", "nvfp4" or "nf4".
    group_size: the rows that share a scale: 16 or more, or -1 for all. Default: 128 for int4, 64 for nf4, all for int8
        and fp8, and the format's own for mxfp4 and nvfp4.
    zero_point: gives each group of int4 or int8 a range of its own, which need not be symmetric.
    """
    if not isinstance(format, str) or format not in QUANTIZED_FORMATS:
        raise ArgumentError(f"format is {format!r}, but must be one of {', '.join(QUANTIZED_FORMATS)}")
    try:
        size = None if group_size is None else max(min(operator.index(group_size), sys.maxsize), -sys.maxsize)
    except TypeError:
        raise DTypeError(f"group_size is {group_size!r}, but must be an integer or None") from None
    view = host_view(b)
    quantization, data = _core.quantize(view, _core.WeightFormat[format], size, boolean("zero_point", zero_point))
    return QuantizedWeight(framework_of("b", b).from_numpy(b, data), Quantization.of_library(quantization))
