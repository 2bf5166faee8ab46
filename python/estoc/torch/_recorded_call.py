"""A call of estoc itself that a tracer or autograd must see. torch.compile traces this code."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from estoc._calls.arguments import boolean, checked_config, library_math, real_number
from estoc._calls.call import Call
from estoc._calls.frameworks import framework_of
from estoc._calls.frameworks.torch_tensors import TORCH_DTYPES, is_traced
from estoc._calls.fusion import Fusion, is_number
from estoc._calls.streams import ordered_on
from estoc._errors import ArgumentError, DTypeError
from estoc._types import library_type
from estoc.torch._fused_call import FusedCall
from estoc.torch._fused_encoding import encoded_config, encoded_convolution
from estoc.torch._fused_gradients import rows_in_groups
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


def _fused_call(call: Call) -> FusedCall:
    a_name, b_name = call.operand_names()
    out, convolution, fusion = call.out, call.convolution, _NO_FUSION if call.fusion is None else call.fusion
    shape = None if convolution is None else convolution.gradient_shape
    if call.math is not None:
        library_math(call.math)  # refuses an unknown name
    activation, slope = fusion.activation_and_slope()
    program, inputs = fusion.traced()
    scales = {"scale_a": fusion.scale_a, "scale_b": fusion.scale_b, "scale_d": fusion.scale_d}
    scale_a, scale_b, scale_d = [
        None if is_number(scale) else _as_tensor(name, scale) for name, scale in scales.items()
    ]
    if shape is not None and isinstance(out, Tensor) and tuple(out.shape) != shape:
        raise ArgumentError(f"out has shape {tuple(out.shape)}, but the result's is {shape}; they must be the same")
    return FusedCall(
        a=_as_tensor(a_name, call.a),
        b=_as_tensor(b_name, call.b),
        c=_as_tensor("c", call.c),
        bias=_as_tensor("bias", fusion.bias),
        scale_a=scale_a,
        scale_b=scale_b,
        scale_d=scale_d,
        offsets=_as_tensor("offsets", fusion.offsets),
        arrays=[_as_tensor(f"inputs['{name}']", inputs[name]) for name in program.arrays],
        alpha=real_number("alpha", call.alpha),
        beta=float(call.c is not None) if call.beta is None else real_number("beta", call.beta),
        scales=[float(scale) if is_number(scale) else 1.0 for scale in scales.values()],
        activation=activation,
        slope=slope,
        steps="\n".join([f"{name} {first} {second} {third}" for name, first, second, third in program.steps]),
        numbers=program.values_of_numbers(inputs),
        names="\n".join([name.replace("\n", "\\n") for name in program.arrays]),
        convolution=[] if convolution is None else encoded_convolution(convolution),
        shape=shape if out is None else out.shape,
        dtype=_result_type(out, call.out_dtype),
        math=call.math,
        batch_invariant=call.batch_invariant is not False and boolean("batch_invariant", call.batch_invariant),
        config=[] if call.config is None else encoded_config(checked_config(call.config)),
        device=None if call.device is None else str(call.device) or None,
        quantization=list(call.quantization or ()),
    )


def _without_aliases_of(out: Tensor, call: FusedCall) -> FusedCall:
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
    result = apply(_without_aliases_of(out, call))
    if call.has_row_groups:
        result = torch.where(rows_in_groups(call.offsets, out.shape[0]), result, out)
    elif not is_traced() and out.grad_fn is not None and out._base is None:
        out.detach_()  # or a buffer that is written in a loop would keep every earlier call's graph alive
    return out.copy_(result)


def record(call: Call) -> Any:
    fused, out = _fused_call(call), call.out
    if call.stream is None:
        return apply(fused) if out is None else _write(out, fused)
    if is_traced():
        raise ArgumentError("stream is given, but a traced call runs on the current stream; leave it out")
    with ordered_on(call.stream, call.operand_names()[0], fused.a, (*fused.tensors, out)):
        return apply(fused) if out is None else _write(out, fused)
