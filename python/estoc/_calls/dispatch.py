"""Chooses a call's path: PyTorch's fast path, an operator that PyTorch records, or straight to the arrays' memory.

On small GPU arrays this file is much of a call's time.
"""

import sys
from typing import Any

from estoc._calls.call import Call
from estoc._calls.eager import run_eagerly
from estoc._calls.frameworks import framework_of, torch_framework
from estoc._calls.fusion import LIBRARY_ACTIVATIONS
from estoc._calls.streams import ordered_on

_IDENTITY = LIBRARY_ACTIVATIONS["identity"]


def dispatch(call: Call) -> Any:
    has_tensors = hasattr(type(call.a if call.out is None else call.out), "__torch_function__")
    is_compiling = has_tensors and sys.modules["torch"].compiler.is_dynamo_compiling()
    if has_tensors and not is_compiling and (result := _linear_layer(call)) is not None:
        return result
    arrays = call.arrays()
    if is_compiling or (has_tensors and torch_framework().needs_operator(arrays)):
        import estoc.torch._recorded_call as recorded_call

        return recorded_call.record(call)
    a_name, _ = call.operand_names()
    if call.stream is None and framework_of(a_name, call.a).plain_types.issuperset(map(type, arrays)):
        return run_eagerly(call)
    with ordered_on(call.stream, a_name, call.a, arrays) as handle:
        return run_eagerly(call, handle)


def _linear_layer(call: Call) -> Any:
    """activation(a @ b + bias) with no other option, by PyTorch's fast path. None if that does not take the call."""
    if not (
        call.convolution is call.c is call.beta is call.out_dtype is call.math is None
        and call.config is call.stream is call.device is None
        and call.batch_invariant is False
        and type(call.alpha) is float
        and call.alpha == 1
    ):
        return None
    fusion = call.fusion
    if fusion is None:
        return torch_framework().fast_product(call.a, call.b, None, _IDENTITY, 0.0, call.out)
    if not (fusion.offsets is fusion.scale_a is fusion.scale_b is fusion.scale_d is fusion.epilogue is None):
        return None
    if fusion.inputs is not None:
        return None
    activation, slope = fusion.activation_and_slope()
    return torch_framework().fast_product(call.a, call.b, fusion.bias, LIBRARY_ACTIVATIONS[activation], slope, call.out)
