"""The name of a case's quantized weights, as `explain` and the kernels spell it: int4, or int4_g32_f16_zeros."""

import re

from estoc._quantized.quantization import FORMATS, QUANTIZED_FORMATS, SCALE_TYPES, SPARSE_FORMATS, Quantization

PLAIN_WEIGHTS = ("s8", "u8", "e4m3", "e5m2")  # an ordinary array, in a mixed pair
_ALL_WEIGHTS = (*QUANTIZED_FORMATS, "sparse", *PLAIN_WEIGHTS)
WEIGHTS_HELP = f"{', '.join(_ALL_WEIGHTS)}, or with options as in int4_g32_f16_zeros or int8_column"

_NAME = re.compile(
    rf"(?P<format>{'|'.join(QUANTIZED_FORMATS)})(_g(?P<size>16|32|64|128)|(?P<column>_column))?"
    rf"(_(?P<type>{'|'.join(SCALE_TYPES)}))?(?P<zeros>_zeros)?"
)
_USUAL_SIZES = {"int4": 128, "nf4": 64, "mxfp4": 32, "nvfp4": 16}  # those of `quantize`


def quantization_of(name: str, k: int, n: int) -> Quantization | None:
    """None if it names no quantized or sparse weight."""
    if name in SPARSE_FORMATS:
        return Quantization(FORMATS.index(name), k, n, 0, SCALE_TYPES.index("f32"), 0, 0)
    if (parts := _NAME.fullmatch(name)) is None:
        return None
    format_, usual_size = parts["format"], _USUAL_SIZES.get(parts["format"], 0)
    size = 0 if parts["column"] else int(parts["size"] or usual_size)
    is_fp4 = format_.endswith("fp4")
    if (is_fp4 and (size != usual_size or parts["type"])) or (parts["zeros"] and not format_.startswith("int")):
        return None
    size = size if is_fp4 or size < k else 0
    scale_type = "f16" if format_ == "nvfp4" else (parts["type"] or "bf16") if size else "f32"
    return Quantization(FORMATS.index(format_), k, n, size, SCALE_TYPES.index(scale_type), int(bool(parts["zeros"])), 0)
