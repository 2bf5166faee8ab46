"""Checks a call's arguments, and sets them by name in the library's own `Call`."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from estoc import _core
from estoc._calls.arguments import boolean, checked_config, complex_number, library_math
from estoc._calls.call import Call
from estoc._calls.frameworks import view_of
from estoc._calls.frameworks.base import channels_last_strides
from estoc._calls.frameworks.meta_arrays import RESULT_ADDRESS, MetaArray
from estoc._calls.fusion import LIBRARY_ACTIVATIONS, Fusion, is_number, masks_as_bytes
from estoc._calls.geometry import SHAPE_NAMES, Convolution
from estoc._calls.results import destinations, type_of_result
from estoc._config import library_config
from estoc._errors import ArgumentError, DTypeError
from estoc._quantized.quantization import library_quantization
from estoc._types import default_result_type, library_type
from estoc.epilogue._program import Program, Result

_OPERATIONS = dict(_core.Operation.__members__)
_SINK_KINDS = {**_core.SinkKind.__members__, "scales": _core.SinkKind.quantize}


def traced_results(call: Call) -> tuple[Result, ...]:
    """Traces the call's epilogue, if it has one, and leaves the program in its place."""
    results: tuple[Result, ...] = ()
    if call.fusion is not None and call.fusion.epilogue is not None:
        program, _ = call.fusion.traced()
        call.fusion, results = call.fusion._replace(epilogue=program), program.results
    if not results and (isinstance(call.out, dict) or isinstance(call.out_dtype, dict)):
        destinations(results, call.out, call.out_dtype)  # raises
    return results


def lower(call: Call, a: _core.View, b: _core.View, stream: int | None, out_is_new: bool = False) -> _core.Call:
    """The library's `Call`, with every field but `out`. Setting one takes time, so default values are left alone."""
    lowered = _core.Call(a, b)
    if call.c is not None:
        lowered.c = view_of("c", call.c, stream)
    if call.convolution is not None:
        lowered.convolution = library_convolution(call.convolution)
    if call.quantization is not None:
        lowered.quantization = library_quantization(call.quantization)
    if call.fusion is not None:
        _lower_fusion(call.fusion, lowered, stream)
        lowered.out_is_new = out_is_new or call.out is None
    if call.config is not None:
        lowered.config = library_config(checked_config(call.config))
    if type(call.alpha) is not float or call.alpha != 1:
        lowered.alpha, lowered.alpha_imag = complex_number("alpha", call.alpha)
    if call.beta is not None:
        lowered.beta, lowered.beta_imag = complex_number("beta", call.beta)
    if call.device is not None:
        lowered.device = str(call.device)
    if call.math is not None:
        lowered.math = library_math(call.math)
    if call.batch_invariant is not False:
        lowered.batch_invariant = boolean("batch_invariant", call.batch_invariant)
    return lowered


def lower_for_planning(call: Call) -> _core.Call:
    """For a call that will not run. Without `out`, a meta array stands for the result that it would allocate."""
    a_name, b_name = call.operand_names()
    a, b = view_of(a_name, call.a), view_of(b_name, call.b)
    results = traced_results(call)
    lowered = lower(call, a, b, None)

    def new_result(shape: tuple[int, ...], dtype: _core.DType, is_channels_last: bool) -> tuple[Any, _core.View]:
        array = MetaArray(
            shape, dtype, channels_last_strides(shape) if is_channels_last else (), a.location, RESULT_ADDRESS
        )
        return array, view_of("out", array)

    if results:
        set_results(call, results, lowered, a, b, new_result, lambda array: view_of("out", array))
    elif call.out is None:
        shape = lowered.result_shape(call.convolution and call.convolution.gradient_shape)
        _, lowered.out = new_result(shape, result_dtype(call, a, b), lowered.result_is_channels_last())
    else:
        lowered.out = checked_out(call, view_of("out", call.out))
    return lowered


def result_dtype(call: Call, a: _core.View, b: _core.View) -> _core.DType:
    return (
        default_result_type(a.dtype, b.dtype) if call.out_dtype is None else library_type("out_dtype", call.out_dtype)
    )


def set_results(
    call: Call,
    results: Sequence[Result],
    lowered: _core.Call,
    a: _core.View,
    b: _core.View,
    new_result: Callable[[tuple[int, ...], _core.DType, bool], tuple[Any, _core.View]],
    output_view: Callable[[Any], _core.View],
) -> list[Any]:
    """Gives each result the caller's array, or one from new_result(shape, type, is channels-last). Returns those."""
    arrays = []
    shapes = lowered.result_shapes(call.convolution and call.convolution.gradient_shape)
    for index, (result, given) in enumerate(zip(results, destinations(results, call.out, call.out_dtype), strict=True)):
        dtype = type_of_result(result, given.out_dtype, a.dtype, b.dtype)
        if given.out is None:
            array, view = new_result(shapes[index], dtype, result.kind == "store" and lowered.result_is_channels_last())
        else:
            array, view = given.out, output_view(given.out)
        if given.out_dtype is not None and view.dtype is not dtype:
            raise DTypeError(
                f"{result.label('out')} is {view.dtype.name} but {result.label('out_dtype')} is {given.out_dtype}; "
                "leave out_dtype out"
            )
        lowered.set_result(index, view, given.out is None or lowered.out_is_new)
        arrays.append(array)
    return arrays


def checked_out(call: Call, out: _core.View) -> _core.View:
    """Compares it with `out_dtype`, `x_shape` and `w_shape`, which the library never sees."""
    if call.out_dtype is not None and library_type("out_dtype", call.out_dtype) is not out.dtype:
        raise DTypeError(f"out is {out.dtype.name} but out_dtype is {call.out_dtype}; leave out_dtype out")
    if call.convolution is not None and (shape := call.convolution.gradient_shape) is not None and out.shape != shape:
        name = SHAPE_NAMES[call.convolution.kind]
        raise ArgumentError(f"out has shape {out.shape}, but {name} is {shape}; they must be the same")
    return out


@lru_cache(maxsize=1024)
def library_convolution(convolution: Convolution) -> _core.Convolution:
    return _core.Convolution(
        kind=_core.ConvPass["dgrad" if convolution.kind == "transpose" else convolution.kind],
        stride=convolution.stride,
        padding=convolution.padding,
        dilation=convolution.dilation,
        groups=convolution.groups,
        layout=_core.ConvLayout[convolution.layout],
        output_padding=convolution.output_padding,
    )


def _lower_fusion(fusion: Fusion, lowered: _core.Call, stream: int | None) -> None:
    if fusion.activation is not None:
        activation, lowered.slope = fusion.activation_and_slope()
        lowered.activation = LIBRARY_ACTIVATIONS[activation]
    if fusion.epilogue is not None or fusion.inputs is not None:
        _lower_epilogue(*fusion.traced(), lowered, stream)
    if fusion.bias is not None:
        lowered.bias = view_of("bias", fusion.bias, stream)
    if fusion.offsets is not None:
        lowered.offsets = view_of("offsets", fusion.offsets, stream)
    if fusion.rows is not None:
        lowered.rows = view_of("rows", fusion.rows, stream)
    if fusion.columns is not None:
        lowered.columns = view_of("columns", fusion.columns, stream)
    if fusion.out_rows is not None:
        lowered.out_rows = view_of("out_rows", fusion.out_rows, stream)
    if fusion.scale_a is not None:
        lowered.scale_a = _scale("scale_a", fusion.scale_a, stream)
    if fusion.scale_b is not None:
        lowered.scale_b = _scale("scale_b", fusion.scale_b, stream)
    if fusion.scale_d is not None:
        lowered.scale_d = _scale("scale_d", fusion.scale_d, stream)


def _scale(name: str, given: Any, stream: int | None) -> _core.View | float:
    return float(given) if is_number(given) else view_of(name, given, stream)


def _lower_epilogue(program: Program, inputs: Mapping[str, Any], lowered: _core.Call, stream: int | None) -> None:
    arrays = []
    for name in program.arrays:
        label = f"inputs[{name!a}]"
        arrays.append((label, view_of(label, masks_as_bytes(inputs[name]), stream)))
    lowered.set_epilogue(
        steps=[(_OPERATIONS[name], first, second, third) for name, first, second, third in program.steps],
        numbers=program.values_of_numbers(inputs),
        arrays=arrays,
    )
    for result in program.results:
        kind, holds_scales = _SINK_KINDS[result.kind], result.kind == "scales"
        lowered.add_result(
            result.label("out"),
            kind,
            result.split,
            result.first,
            result.second,
            result.axis,
            result.partner,
            holds_scales,
        )
