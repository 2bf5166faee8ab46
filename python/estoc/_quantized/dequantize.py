"""Expands a quantized weight's bytes, in any framework."""

from typing import Any

from estoc import _core
from estoc._calls.frameworks import framework_of
from estoc._calls.streams import ordered_on
from estoc._quantized.quantization import Quantization, library_quantization


def dequantized(data: Any, weight: Quantization, dtype: _core.DType, device: str | None = None) -> Any:
    framework = framework_of("data", data)
    with ordered_on(None, "data", data, [data]) as stream:
        view = framework.view("data", data, stream)
        result, written = framework.new_result(data, view, (*data.shape[:-1], weight.n, weight.k), dtype, stream)
        _core.dequantize(view, library_quantization(weight), written, str(device or ""), stream or 0)
    return framework.result(data, result).swapaxes(-1, -2)
