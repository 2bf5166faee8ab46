"""Runs a call on its arrays' memory, where no tracer or autograd sees it."""

from collections.abc import Sequence
from typing import Any

from estoc import _core
from estoc._calls.call import Call
from estoc._calls.frameworks import framework_of, view_of
from estoc._calls.frameworks.base import HOST
from estoc._calls.lowering import checked_out, lower, result_dtype


def run_eagerly(call: Call, stream: int | None = None, out_is_new: bool = False) -> Any:
    """On the stream with this handle, or on the current stream of a's framework.

    out_is_new: `call.out` is uninitialized, so rows past a grouped product's last offset must become zeros.
    """
    a, out = call.a, call.out
    a_name, b_name = call.operand_names()
    framework = framework_of(a_name, a)
    a_view = framework.view(a_name, a, stream)
    if stream is None and (location := a_view.location) != HOST:
        stream = framework.current_stream(location)
    b_view = view_of(b_name, call.b, stream)
    lowered = lower(call, a_view, b_view, stream, out_is_new)
    if out is None:
        dtype = result_dtype(call, a_view, b_view)
        shape = lowered.result_shape(call.convolution and call.convolution.gradient_shape)
        is_channels_last = call.convolution is not None and lowered.result_is_channels_last()
        new = framework.new_channels_last if is_channels_last else framework.new_result
        result, lowered.out = new(a, a_view, shape, dtype, stream)
    else:
        lowered.out = checked_out(call, framework_of("out", out).output_view(out, stream))
    _core.run(lowered, stream or 0, framework.allocate_workspace)
    return framework.result(a, result) if out is None else out


def run_all_eagerly(calls: Sequence[Call], stream: int | None) -> None:
    """Unrelated products with an `out` each, in as few launches as their types and layouts allow."""
    all_lowered = []
    for call in calls:
        lowered = lower(call, view_of("a", call.a, stream), view_of("b", call.b, stream), stream)
        lowered.out = checked_out(call, framework_of("out", call.out).output_view(call.out, stream))
        all_lowered.append(lowered)
    _core.run_all(all_lowered, stream or 0, framework_of("a", calls[0].a).allocate_workspace)
