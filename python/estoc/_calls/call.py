"""The way from the caller's arrays to the library, for products and convolutions."""

import sys
from typing import Any

from estoc import _core
from estoc._calls.arguments import Math, call_options, truth
from estoc._calls.frameworks import HOST, framework_of, torch_framework
from estoc._calls.fusion import ACTIVATION_CODES, Fusion
from estoc._calls.geometry import PRODUCT, Geometry, check_out_shape
from estoc._calls.streams import ordered_on
from estoc._config import Config
from estoc._errors import DTypeError
from estoc._types import DEFAULT_RESULT_CODES, DataType, type_code

# alpha, beta, out_dtype, math, config, device and batch_invariant, as the caller gave them. A plain tuple is quicker
# to make than a named one, and on small GPU arrays this file is most of a call's time.
Options = tuple[float, float | None, Any, Math | None, Config | None, str | None, bool]


def run_call(
    a: Any, b: Any, c: Any, out: Any, fusion: Fusion | None, geometry: Geometry, options: Options, stream: Any
) -> Any:
    arrays = (a, b, c, out) if fusion is None else (a, b, c, out, *fusion.arrays())
    if hasattr(type(a if out is None else out), "__torch_function__"):
        if sys.modules["torch"].compiler.is_dynamo_compiling() or torch_framework().needs_operator(arrays):
            from estoc.torch._recorded_call import record_call

            return record_call(a, b, c, out, fusion, geometry, options, stream)
        if geometry is PRODUCT and c is stream is None:
            result = _usual_product(a, b, out, fusion, options)
            if result is not None:
                return result
    if stream is None and framework_of(geometry[0], a).plain_types.issuperset(map(type, arrays)):
        return run_on_memory(a, b, c, out, fusion, geometry, options)
    with ordered_on(stream, geometry[0], a, arrays) as handle:
        return run_on_memory(a, b, c, out, fusion, geometry, options, handle)


def _usual_product(a: Any, b: Any, out: Any, fusion: Fusion | None, options: tuple[Any, ...]) -> Any:
    """The result of a layer's product on PyTorch's tensors, by the shortest way. None for any other call."""
    alpha, beta, out_dtype, math, config, device, batch_invariant = options
    has_defaults = beta is out_dtype is math is config is device is None and batch_invariant is False
    if not (has_defaults and type(alpha) is float and alpha == 1):
        return None
    if fusion is None:
        return torch_framework().usual_product(a, b, None, 0, 0.0, out)
    bias, _, scale_a, scale_b, scale_d, epilogue, inputs, offsets = fusion
    if not (scale_a is scale_b is scale_d is offsets is epilogue is None and inputs is None):
        return None
    activation, slope = fusion.activation_and_slope()
    return torch_framework().usual_product(a, b, bias, ACTIVATION_CODES[activation], slope, out)


def run_on_memory(
    a: Any,
    b: Any,
    c: Any,
    out: Any,
    fusion: Fusion | None,
    geometry: Geometry,
    options: Options,
    stream: int | None = None,
    out_is_new: bool = False,
) -> Any:
    """On a stream's handle, or on the current stream of a's framework. No tracer sees it."""
    a_name, b_name, convolution, given_shape = geometry
    alpha, beta, out_dtype, math, config, device, batch_invariant = options
    framework = framework_of(a_name, a)
    a_view = framework.view(a_name, a, stream)
    if stream is None and (location := a_view.location) != HOST:
        stream = framework.current_stream(location)
    b_view = framework_of(b_name, b).view(b_name, b, stream)
    c_view = None if c is None else framework_of("c", c).view("c", c, stream)
    fused = None if fusion is None else fusion.lowered(stream, out_is_new or out is None)

    if out is None:
        dtype = DEFAULT_RESULT_CODES[a_view.dtype] if out_dtype is None else type_code("out_dtype", out_dtype)
        if convolution is None:
            shape, channels_last = _core.result_shape(a_view, b_view, c_view, fused), False
        else:
            shape, channels_last = _core.conv2d_result(a_view, b_view, c_view, fused, convolution, given_shape)
        new = framework.new_channels_last if channels_last else framework.new_result
        result, d_view = new(a, a_view, shape, dtype, stream)
    else:
        d_view = framework_of("out", out).output_view(out, stream)
        check_out_dtype(d_view, out_dtype)
        if given_shape is not None:
            check_out_shape(d_view, geometry)

    alpha, beta, fields, device, mode = call_options(alpha, beta, config, device, math)
    allocate, queue = framework.allocate_workspace, stream or 0
    fixed = batch_invariant is not False and truth("batch_invariant", batch_invariant)
    _core.run(
        a_view, b_view, c_view, d_view, alpha, beta, fields, device, queue, allocate, mode, fused, convolution, fixed
    )
    return framework.result(a, result) if out is None else out


def check_out_dtype(out: _core.View, out_dtype: Any) -> None:
    if out_dtype is not None and type_code("out_dtype", out_dtype) != out.dtype:
        raise DTypeError(f"out is {DataType(out.dtype).name} but out_dtype is {out_dtype}; leave out_dtype out")
