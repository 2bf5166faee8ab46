"""Runs a call on its arrays' memory, where no tracer or autograd sees it."""

from collections.abc import Sequence
from typing import Any

from estoc import _core
from estoc._calls.call import Call
from estoc._calls.frameworks import framework_of, view_of
from estoc._calls.frameworks.base import HOST
from estoc._calls.lowering import checked_out, lower, result_dtype, set_results, traced_results
from estoc._calls.results import as_returned
from estoc.epilogue._program import Result


def run_eagerly(call: Call, stream: int | None = None, out_is_new: bool = False) -> Any:
    """On the stream with this handle, or on the current stream of a's framework.

    out_is_new: `call.out` is uninitialized, so rows that nothing is stored in must become zeros.
    """
    a, out = call.a, call.out
    a_name, b_name = call.operand_names()
    framework = framework_of(a_name, a)
    a_view = framework.view(a_name, a, stream)
    if stream is None and (location := a_view.location) != HOST:
        stream = framework.current_stream(location)
    b_view = view_of(b_name, call.b, stream)
    results = traced_results(call)
    lowered = lower(call, a_view, b_view, stream, out_is_new)
    if results:
        return _run_with_results(call, results, lowered, (a_view, b_view), stream)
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


def _run_with_results(
    call: Call, results: Sequence[Result], lowered: _core.Call, views: tuple[_core.View, _core.View], stream: int | None
) -> Any:
    framework, new_arrays = framework_of("a", call.a), set()

    def new_result(shape: tuple[int, ...], dtype: _core.DType, is_channels_last: bool) -> tuple[Any, _core.View]:
        new = framework.new_channels_last if is_channels_last else framework.new_result
        array, view = new(call.a, views[0], shape, dtype, stream)
        new_arrays.add(id(array))
        return array, view

    arrays = set_results(
        call, results, lowered, *views, new_result, lambda out: framework_of("out", out).output_view(out, stream)
    )
    _core.run(lowered, stream or 0, framework.allocate_workspace)
    return as_returned(
        results, [framework.result(call.a, array) if id(array) in new_arrays else array for array in arrays]
    )


def run_all_eagerly(calls: Sequence[Call], stream: int | None) -> None:
    """Unrelated products with an `out` each, in as few launches as their types and layouts allow."""
    all_lowered = []
    for call in calls:
        lowered = lower(call, view_of("a", call.a, stream), view_of("b", call.b, stream), stream)
        lowered.out = checked_out(call, framework_of("out", call.out).output_view(call.out, stream))
        all_lowered.append(lowered)
    _core.run_all(all_lowered, stream or 0, framework_of("a", calls[0].a).allocate_workspace)
