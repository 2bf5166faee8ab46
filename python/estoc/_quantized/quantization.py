"""What describes a quantized weight's bytes."""

from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from estoc import _core

Format = Literal["int4", "int8", "fp8", "mxfp4", "nvfp4", "nf4"]
SparseFormat = Literal["sparse_f16", "sparse_bf16", "sparse_e4m3", "sparse_e5m2", "sparse_s8"]
QUANTIZED_FORMATS: tuple[Format, ...] = get_args(Format)
SPARSE_FORMATS: tuple[SparseFormat, ...] = get_args(SparseFormat)
# Checkpoints and exported graphs store places in these two tables, so a new entry goes at the end.
FORMATS = QUANTIZED_FORMATS + SPARSE_FORMATS
SCALE_TYPES = ("f16", "bf16", "f32")


class Quantization(NamedTuple):
    """The library's Quantization, as the integers that checkpoints and exported graphs store."""

    format: int
    k: int
    n: int
    group_size: int
    scale_type: int
    has_zero_points: int
    reordered_k: int

    @classmethod
    def of_library(cls, weight: _core.Quantization) -> "Quantization":
        format_, scale_type = FORMATS.index(weight.format.name), SCALE_TYPES.index(weight.scale_type.name)
        has_zero_points = int(weight.has_zero_points)
        return cls(format_, weight.k, weight.n, weight.group_size, scale_type, has_zero_points, weight.reordered_k)


@lru_cache(maxsize=1024)
def library_quantization(numbers: tuple[int, ...]) -> _core.Quantization:
    format_, k, n, group_size, scale_type, has_zero_points, reordered_k = numbers
    library_format, library_type = _core.WeightFormat[FORMATS[format_]], _core.DType[SCALE_TYPES[scale_type]]
    return _core.Quantization(library_format, k, n, group_size, library_type, bool(has_zero_points), reordered_k)
