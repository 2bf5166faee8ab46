"""A call of estoc itself that a tracer or autograd must see. torch.compile traces this code."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from estoc._calls.arguments import boolean, checked_config, complex_number, library_math
from estoc._calls.call import Call
from estoc._calls.frameworks import framework_of
from estoc._calls.frameworks.torch_tensors import DTYPES_OF_TORCH, TORCH_DTYPES, is_traced
from estoc._calls.fusion import Fusion, is_number
from estoc._calls.results import Destination, as_returned, destinations
from estoc._calls.streams import ordered_on
from estoc._errors import ArgumentError, DTypeError
from estoc._types import library_type, unsupported_type
from estoc.epilogue._program import Result
from estoc.torch._fused_call import FusedCall
from estoc.torch._fused_encoding import (
    encoded_config,
    encoded_convolution,
    encoded_names,
    encoded_results,
    encoded_steps,
)
from estoc.torch._fused_gradients import rows_in_groups
from estoc.torch._fused_indices import clamped
from estoc.torch._fused_operator import apply

_NO_FUSION = Fusion()


def _as_tensor(name: str, array: Any) -> Any:
    if array is None or hasattr(type(array), "__torch_function__"):
        return array
    framework_of(name, array)  # raises if it is not an array
    if isinstance(array, np.ndarray):  # a copy, since PyTorch takes neither negative strides nor ml_dtypes
        dense = np.array(array, array.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(dense.view(f"i{dense.itemsize}")).view(getattr(torch, dense.dtype.name))
    return torch.from_dlpack(array)


def _result_type(out: Any, out_dtype: Any) -> torch.dtype | None:
    is_known = out_dtype is None or isinstance(out_dtype, torch.dtype)
    dtype = out_dtype if is_known else TORCH_DTYPES[library_type("out_dtype", out_dtype)]
    if out is None:
        return dtype
    if dtype is not None and dtype != out.dtype:
        raise DTypeError(f"out is {out.dtype} but out_dtype is {out_dtype}; leave out_dtype out")
    return out.dtype


def _with_type(result: Result, given: Destination) -> Result:
    dtype = _result_type(*given)
    if dtype is not None and dtype not in DTYPES_OF_TORCH:
        raise unsupported_type(result.label("out"), dtype)
    return result if dtype is None else result._replace(dtype=DTYPES_OF_TORCH[dtype].name)


def _fused_call(call: Call) -> tuple[FusedCall, Sequence[Result], list[Any]]:
    """With the epilogue's results, and the caller's array for each that the operator returns, or None."""
    a_name, b_name = call.operand_names()
    out, convolution, fusion = call.out, call.convolution, _NO_FUSION if call.fusion is None else call.fusion
    shape = None if convolution is None else convolution.gradient_shape
    if call.math is not None:
        library_math(call.math)  # refuses an unknown name
    activation, slope = fusion.activation_and_slope()
    program, inputs = fusion.traced()
    results, given = program.results, destinations(program.results, out, call.out_dtype)
    scales = {"scale_a": fusion.scale_a, "scale_b": fusion.scale_b, "scale_d": fusion.scale_d}
    scale_a, scale_b, scale_d = [
        None if is_number(scale) else _as_tensor(name, scale) for name, scale in scales.items()
    ]
    alpha, alpha_imag = complex_number("alpha", call.alpha)
    beta, beta_imag = complex_number("beta", float(call.c is not None) if call.beta is None else call.beta)
    fused = FusedCall(
        a=_as_tensor(a_name, call.a),
        b=_as_tensor(b_name, call.b),
        c=_as_tensor("c", call.c),
        bias=_as_tensor("bias", fusion.bias),
        scale_a=scale_a,
        scale_b=scale_b,
        scale_d=scale_d,
        offsets=_as_tensor("offsets", fusion.offsets),
        arrays=[_as_tensor(f"inputs['{name}']", inputs[name]) for name in program.arrays],
        alpha=alpha,
        beta=beta,
        scales=[float(scale) if is_number(scale) else 1.0 for scale in scales.values()],
        activation=activation,
        slope=slope,
        steps=encoded_steps(program.steps),
        numbers=program.values_of_numbers(inputs),
        names=encoded_names(*program.arrays),
        convolution=[] if convolution is None else encoded_convolution(convolution),
        shape=out.shape if shape is None and out is not None and not results else shape,
        dtype=None if results else _result_type(out, call.out_dtype),
        math=call.math,
        batch_invariant=call.batch_invariant is not False and boolean("batch_invariant", call.batch_invariant),
        config=[] if call.config is None else encoded_config(checked_config(call.config)),
        device=None if call.device is None else str(call.device) or None,
        quantization=list(call.quantization or ()),
        rows=_as_tensor("rows", fusion.rows),
        columns=_as_tensor("columns", fusion.columns),
        out_rows=_as_tensor("out_rows", fusion.out_rows),
        results=encoded_results([_with_type(result, each) for result, each in zip(results, given, strict=True)]),
        imaginary=[alpha_imag, beta_imag] if alpha_imag or beta_imag else [],
    )
    return fused, results, [each.out for each in given] if results else [out]


def _without_aliases_of(out: Tensor, call: FusedCall) -> FusedCall:
    """The backward pass may need c, or an input of the epilogue, as it was before `out` overwrote it."""
    if not torch.is_grad_enabled():
        return call
    storage = out if out._base is None else out._base

    def apart(tensor: Any) -> Any:
        return tensor.clone() if tensor is storage or (tensor is not None and tensor._base is storage) else tensor

    return call._replace(c=apart(call.c), arrays=[apart(array) for array in call.arrays])


def _row_axes(call: FusedCall, results: Sequence[Result]) -> list[int | None]:
    """Only where some rows may not be stored."""
    if call.out_rows is None and not call.has_row_groups:
        return [None] * max(len(results), 1)
    rank = len(call.shape_of_product)
    return [call.row_axis_of(result, rank) for result in results] or [call.row_axis_of(None, rank)]


def _stored_rows(call: FusedCall, count: int) -> Tensor:
    if call.out_rows is None:
        return rows_in_groups(call.offsets, count).squeeze(1)
    places = clamped(call.out_rows, count)
    if call.has_row_groups:
        places = torch.where(rows_in_groups(call.offsets, places.numel()).squeeze(1), places, count)
    return places.new_zeros(count + 1, dtype=torch.bool).index_fill(0, places, True)[:-1]


def _check_writable(name: str, out: Tensor, call: FusedCall) -> None:
    if out.device != call.a.device:
        raise ArgumentError(f"{name} is on {out.device} but the other arrays are on {call.a.device}; move one")
    if out.requires_grad and out.is_leaf and torch.is_grad_enabled():
        raise ArgumentError(f"{name} requires a gradient and is a leaf, so it cannot be written; use a plain tensor")


def _write(out: Tensor, result: Tensor, call: FusedCall, row_axis: int | None) -> Tensor:
    if row_axis is not None:
        stored = _stored_rows(call, out.shape[row_axis])
        result = torch.where(stored.reshape(-1, *[1] * (out.dim() - 1 - row_axis)), result, out)
    elif not is_traced() and out.grad_fn is not None and out._base is None:
        out.detach_()  # or a buffer that is written in a loop would keep every earlier call's graph alive
    return out.copy_(result)


def _run(call: FusedCall, results: Sequence[Result], outs: list[Any]) -> Any:
    if all(out is None for out in outs):
        return as_returned(results, apply(call)) if results else apply(call)
    if not results and not isinstance(outs[0], Tensor):  # a proxy of torch.fx
        return outs[0].copy_(apply(call))
    names, axes = [result.label("out") for result in results] or ["out"], _row_axes(call, results)
    given = [(index, out) for index, out in enumerate(outs) if out is not None]
    for index, out in given:
        _check_writable(names[index], out, call)
        call = _without_aliases_of(out, call)
        if call.out_rows is not None and (axis := axes[index]) is not None and axis < out.dim():
            call = call._replace(out_row_count=out.shape[axis])
    values = list(apply(call)) if results else [apply(call)]
    for index, out in given:
        if out.shape != values[index].shape:
            needed = tuple(values[index].shape)
            raise ArgumentError(
                f"{names[index]} has shape {tuple(out.shape)}, but the result's is {needed}; they must be the same"
            )
    for index, out in given:
        values[index] = _write(out, values[index], call, axes[index])
    return as_returned(results, values)


def record(call: Call) -> Any:
    fused, results, outs = _fused_call(call)
    if call.stream is None:
        return _run(fused, results, outs)
    if is_traced():
        raise ArgumentError("stream is given, but a traced call runs on the current stream; leave it out")
    with ordered_on(call.stream, call.operand_names()[0], fused.a, (*fused.tensors, *outs)):
        return _run(fused, results, outs)
