"""Quantizes activations, with a scale for each row or for each block of a row."""

from typing import Any

from estoc._calls.frameworks import torch_framework
from estoc._config import positive_integer
from estoc._quantized.eager_rows import quantized_rows
from estoc.epilogue._reductions import quantized_type


def quantize_rows(
    x: Any, dtype: Any = "e4m3", block: int | None = None, *, device: str | None = None, stream: Any = None
) -> tuple[Any, Any]:
    """(q, scale), where q * scale is about x. They serve as `a` and `scale_a` of a product. No gradient flows.

    x: (..., K), of f16, bf16 or f32, with any strides.
    dtype: "e4m3", "e5m2" or "int8". The largest magnitude in each block becomes the type's largest value.
    block: the columns that share a scale, which is then (..., ceil(K / block)). Default: a whole row, for (..., 1).
        The scales are f32, and 1 for zeros. NaN or an infinity passes to its block's scale.
    device, stream: as in `matmul`.
    """
    name, length = quantized_type(dtype), 0 if block is None else positive_integer("block", block)
    if hasattr(type(x), "__torch_function__") and device is None and stream is None and _is_traced(x):
        from estoc._quantized.rows_operator import quantize_rows_operator  # which tracers can record

        return quantize_rows_operator(x, name, length)
    return quantized_rows(x, name, length, device, stream)


def _is_traced(tensor: Any) -> bool:
    import torch  # Dynamo would fail on sys.modules, which changes while it traces

    if torch.compiler.is_dynamo_compiling():
        return True
    framework = torch_framework()
    return framework.is_traced() or framework.calls.needs_operator((tensor,), False)
