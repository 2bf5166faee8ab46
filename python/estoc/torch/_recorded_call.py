"""A call of estoc itself that a tracer or autograd must see. torch.compile follows this code."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from estoc._calls.arguments import call_options, truth
from estoc._calls.call import Options
from estoc._calls.frameworks import framework_of
from estoc._calls.fusion import Fusion, is_number
from estoc._calls.geometry import Geometry
from estoc._calls.streams import ordered_on
from estoc._calls.torch_tensors import TYPES, is_watched
from estoc._errors import ArgumentError, DTypeError
from estoc._types import type_code
from estoc.torch._fused_call import FusedCall
from estoc.torch._fused_gradients import rows_in_groups
from estoc.torch._fused_operator import apply


def _as_tensor(name: str, array: Any) -> Any:
    if array is None or hasattr(type(array), "__torch_function__"):
        return array
    framework_of(name, array)  # refuses what is no array
    if isinstance(array, np.ndarray):  # a copy, since PyTorch takes neither negative strides nor ml_dtypes
        dense = np.array(array, array.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(dense.view(f"i{dense.itemsize}")).view(getattr(torch, dense.dtype.name))
    return torch.from_dlpack(array)


def _result_type(out: Any, out_dtype: Any) -> torch.dtype | None:
    is_known = out_dtype is None or isinstance(out_dtype, torch.dtype)
    dtype = out_dtype if is_known else TYPES[type_code("out_dtype", out_dtype)]
    if out is None:
        return dtype
    if dtype is not None and dtype != out.dtype:
        raise DTypeError(f"out is {out.dtype} but out_dtype is {out_dtype}; leave out_dtype out")
    return out.dtype


def _fused_call(a: Any, b: Any, c: Any, out: Any, fusion: Fusion, geometry: Geometry, options: Options) -> FusedCall:
    a_name, b_name, convolution, shape = geometry
    alpha, beta, out_dtype, math, config, device, batch_invariant = options
    alpha, beta, fields, device, _ = call_options(alpha, beta, config, device, math)
    activation, slope = fusion.activation_and_slope()
    program, inputs = fusion.traced()
    scales = {"scale_a": fusion.scale_a, "scale_b": fusion.scale_b, "scale_d": fusion.scale_d}
    scale_a, scale_b, scale_d = [
        None if is_number(scale) else _as_tensor(name, scale) for name, scale in scales.items()
    ]
    if shape is not None and isinstance(out, Tensor) and tuple(out.shape) != shape:
        raise ArgumentError(f"out has shape {tuple(out.shape)}, but the result's is {shape}; they must be the same")
    return FusedCall(
        a=_as_tensor(a_name, a),
        b=_as_tensor(b_name, b),
        c=_as_tensor("c", c),
        bias=_as_tensor("bias", fusion.bias),
        scale_a=scale_a,
        scale_b=scale_b,
        scale_d=scale_d,
        offsets=_as_tensor("offsets", fusion.offsets),
        arrays=[_as_tensor(f"inputs['{name}']", inputs[name]) for name in program.arrays],
        alpha=alpha,
        beta=float(c is not None) if beta is None else beta,
        scales=[float(scale) if is_number(scale) else 1.0 for scale in scales.values()],
        activation=activation,
        slope=slope,
        steps="\n".join([f"{name} {first} {second} {third}" for name, first, second, third in program.steps]),
        numbers=program.values_of_numbers(inputs),
        names="\n".join([name.replace("\n", "\\n") for name in program.arrays]),
        convolution=list(convolution or ()),
        shape=shape if out is None else out.shape,
        dtype=_result_type(out, out_dtype),
        math=math,
        batch_invariant=batch_invariant is not False and truth("batch_invariant", batch_invariant),
        config=list(fields or ()),
        device=device or None,
    )


def _apart_from(out: Tensor, call: FusedCall) -> FusedCall:
    """The backward pass may need c, or an input of the epilogue, as it was before `out` overwrote it."""
    if not torch.is_grad_enabled():
        return call
    storage = out if out._base is None else out._base

    def apart(tensor: Any) -> Any:
        return tensor.clone() if tensor is storage or (tensor is not None and tensor._base is storage) else tensor

    return call._replace(c=apart(call.c), arrays=[apart(array) for array in call.arrays])


def _write(out: Any, call: FusedCall) -> Any:
    if not isinstance(out, Tensor):  # a proxy of torch.fx
        return out.copy_(apply(call))
    if out.device != call.a.device:
        raise ArgumentError(f"out is on {out.device} but the other arrays are on {call.a.device}; move one")
    if out.requires_grad and out.is_leaf and torch.is_grad_enabled():
        raise ArgumentError("out requires a gradient and is a leaf, so it cannot be written; use a plain tensor")
    result = apply(_apart_from(out, call))
    if call.offsets is not None and call.b.dim() == 3:
        result = torch.where(rows_in_groups(call.offsets, out.shape[0]), result, out)
    elif not is_watched() and out.grad_fn is not None and out._base is None:
        out.detach_()  # or a buffer that is written in a loop would keep every earlier call's graph alive
    return out.copy_(result)


def record_call(
    a: Any, b: Any, c: Any, out: Any, fusion: Fusion | None, geometry: Geometry, options: Options, stream: Any
) -> Any:
    call = _fused_call(a, b, c, out, Fusion() if fusion is None else fusion, geometry, options)
    if stream is None:
        return apply(call) if out is None else _write(out, call)
    if is_watched():
        raise ArgumentError("stream is given, but a traced call runs on the current stream; leave it out")
    with ordered_on(stream, geometry[0], call.a, (*call.tensors, out)):
        return apply(call) if out is None else _write(out, call)
