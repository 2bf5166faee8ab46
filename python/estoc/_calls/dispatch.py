"""Chooses a call's path: PyTorch's fast path, an operator that PyTorch records, or straight to the arrays' memory.

On small GPU arrays this file is much of a call's time. So it writes `x is y is None` to test that both are None.
"""

from typing import TYPE_CHECKING, Any

from estoc import _core
from estoc._calls.call import Call
from estoc._calls.eager import run_eagerly
from estoc._calls.frameworks import framework_of, torch_framework
from estoc._calls.fusion import LIBRARY_ACTIVATIONS
from estoc._calls.streams import ordered_on

if TYPE_CHECKING:
    from estoc._calls.frameworks.torch_tensors import Torch

_IDENTITY, _EXACT = _core.Activation.identity, _core.Math.exact  # reading a member of an enumeration is slow


def dispatch(call: Call) -> Any:
    if hasattr(type(call.a if call.out is None or isinstance(call.out, dict) else call.out), "__torch_function__"):
        import torch as pytorch  # Dynamo would fail on sys.modules, which changes while it traces

        # The first test keeps torch.compile from tracing the rest.
        if pytorch.compiler.is_dynamo_compiling() or (torch := torch_framework()).is_traced():
            return _record(call)
        grad_enabled = torch.is_grad_enabled()
        is_plain = call.convolution is call.c is call.quantization is None
        if is_plain and (result := _try_fast_path(call, torch, grad_enabled)) is not None:
            return result
        arrays = call.arrays()
        if torch.calls.needs_operator(arrays, grad_enabled):
            return _record(call)
    else:
        arrays = call.arrays()
    a_name, _ = call.operand_names()
    if call.stream is None and framework_of(a_name, call.a).plain_types.issuperset(map(type, arrays)):
        return run_eagerly(call)
    with ordered_on(call.stream, a_name, call.a, arrays) as handle:
        return run_eagerly(call, handle)


def _record(call: Call) -> Any:
    from estoc.torch import _recorded_call  # PyTorch is optional, and slow to import

    return _recorded_call.record(call)


def _try_fast_path(call: Call, torch: "Torch", grad_enabled: bool) -> Any:
    """activation(a @ b + bias) with no other option, by the binding's fast path. None if that does not take it."""
    if not (call.beta is call.out_dtype is call.math is None and call.config is call.stream is call.device is None):
        return None
    if not (call.batch_invariant is False and type(call.alpha) is float and call.alpha == 1):
        return None
    fusion, out = call.fusion, call.out
    if isinstance(out, dict):
        return None
    if fusion is None:
        bias, activation, slope = None, _IDENTITY, 0.0
    elif (
        fusion.epilogue is fusion.scale_a is fusion.scale_b is fusion.scale_d is fusion.offsets is fusion.inputs is None
        and fusion.rows is fusion.columns is fusion.out_rows is None
    ):
        name, slope = fusion.activation_and_slope()
        bias, activation = fusion.bias, LIBRARY_ACTIVATIONS[name]
    else:
        return None
    result = torch.calls.fast_product(call.a, call.b, False, bias, activation, slope, _EXACT, out, grad_enabled)
    if out is not None and result is out:
        torch.mark_written(out)
    return result
