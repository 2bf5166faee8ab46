"""The way from the caller's arrays to the library, for products and convolutions."""

from typing import Any

from estoc import _core
from estoc._arguments import Math, call_options, stream_handle, truth
from estoc._config import Config
from estoc._errors import DTypeError
from estoc._frameworks import HOST, framework_of
from estoc._fusion import Fusion
from estoc._geometry import PRODUCT, Geometry, check_out_shape
from estoc._types import DEFAULT_RESULT_CODES, DataType, type_code


def run_call(
    a: Any,
    b: Any,
    c: Any,
    alpha: float,
    beta: float | None,
    fusion: Fusion | None,
    out: Any,
    out_dtype: Any,
    math: Math | None,
    config: Config | None,
    device: str | None,
    stream: Any,
    geometry: Geometry = PRODUCT,
    batch_invariant: bool = False,
) -> Any:
    # This path is kept short: on small GPU arrays it is most of a call's time.
    a_name, b_name, convolution, given_shape = geometry
    framework = framework_of(a_name, a)
    handle = None if stream is None else stream_handle(stream)
    a_view = framework.view(a_name, a, handle)
    location = a_view.location
    if location != HOST and framework.shares_streams:
        current = framework.current_stream(location)
        if handle is not None and handle != current:
            with framework.on_stream(location, handle):
                return run_call(
                    a, b, c, alpha, beta, fusion, out, out_dtype, math, config, device, None, geometry, batch_invariant
                )
        handle = current

    b_framework = framework_of(b_name, b)
    b_view = b_framework.view(b_name, b, handle)
    shares_streams = framework.shares_streams and b_framework.shares_streams
    c_view = None
    if c is not None:
        c_framework = framework_of("c", c)
        c_view = c_framework.view("c", c, handle)
        shares_streams &= c_framework.shares_streams
    fused = None
    if fusion is not None:
        fused, all_share = fusion.lowered(handle)
        shares_streams &= all_share

    if out is None:
        dtype = DEFAULT_RESULT_CODES[a_view.dtype] if out_dtype is None else type_code("out_dtype", out_dtype)
        if convolution is None:
            shape, channels_last = _core.result_shape(a_view, b_view, c_view, fused), False
        else:
            shape, channels_last = _core.conv2d_result(a_view, b_view, c_view, fused, convolution, given_shape)
        new = framework.new_channels_last if channels_last else framework.new_result
        result, d_view = new(a, a_view, shape, dtype, handle)
    else:
        out_framework = framework_of("out", out)
        d_view = out_framework.output_view(out, handle)
        shares_streams &= out_framework.shares_streams
        check_out_dtype(d_view, out_dtype)
        if given_shape is not None:
            check_out_shape(d_view, geometry)

    alpha, beta, fields, device, mode = call_options(alpha, beta, config, device, math)
    allocate, queue = framework.allocate_workspace, handle or 0
    fixed = batch_invariant is not False and truth("batch_invariant", batch_invariant)
    _core.run(
        a_view, b_view, c_view, d_view, alpha, beta, fields, device, queue, allocate, mode, fused, convolution, fixed
    )
    if location != HOST and not shares_streams:
        _core.synchronize(location, queue)
    return framework.result(a, result) if out is None else out


def check_out_dtype(out: _core.View, out_dtype: Any) -> None:
    if out_dtype is not None and type_code("out_dtype", out_dtype) != out.dtype:
        raise DTypeError(f"out is {DataType(out.dtype).name} but out_dtype is {out_dtype}; leave out_dtype out")
