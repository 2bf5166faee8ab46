"""The operator estoc::fused, through which PyTorch sees estoc.matmul, grouped_matmul and the convolutions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _any_requires_grad, _are_functorch_transforms_active
from torch._C._functorch import TransformType, peek_interpreter_stack
from torch.utils.flop_counter import register_flop_formula

from estoc._calls.frameworks.torch_tensors import is_traced
from estoc._errors import ArgumentError
from estoc.torch._autograd import dense, is_in_forward_mode
from estoc.torch._fused_call import SCHEMA, SINGLE_TENSORS, FusedCall
from estoc.torch._fused_gradients import Gradients
from estoc.torch._library import CALLS, LIBRARY

LIBRARY.define("fused" + SCHEMA, tags=(torch.Tag.pt2_compliant_tag,))
FUSED = torch.ops.estoc.fused.default


class EstocFused(torch.autograd.Function):  # type: ignore[misc]
    """Its inputs are the function that computes a call's result, the one that makes the call, and its tensors."""

    generate_vmap_rule = True

    @staticmethod
    def forward(compute: Callable[[FusedCall], Tensor], call_of: Callable[..., FusedCall], *tensors: Any) -> Tensor:
        return compute(call_of(tensors))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        call = inputs[1](inputs[2:])
        context.gradients = Gradients(call, output.dtype, apply)
        context.save_for_backward(*context.gradients.to_save(call, output))

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        with torch._C._DisableAutocast():  # the forward pass ignores it too
            return None, None, *context.gradients.of(dense(dy), context.saved_tensors, context.needs_input_grad[2:])

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Tensor:
        raise ArgumentError(
            "this call has no forward-mode derivative; use reverse mode, or the operators of estoc.torch"
        )


def _through_dispatcher(call: FusedCall) -> Tensor:
    return FUSED(*call)


def _below_autograd(call: FusedCall) -> Tensor:
    with torch._C._AutoDispatchBelowAutograd():
        return FUSED(*call)


def _recorded(compute: Callable[[FusedCall], Tensor], call: FusedCall) -> Tensor:
    tensors = call.tensors
    if (
        _are_functorch_transforms_active()
        or is_in_forward_mode()
        or (is_grad_enabled() and _any_requires_grad(*tensors))
    ):
        return EstocFused.apply(compute, call.with_tensors, *tensors)
    return compute(call)


def apply(call: FusedCall) -> Tensor:
    """The operator's result. A call on plain tensors skips the dispatcher."""
    if torch.compiler.is_dynamo_compiling():
        return FUSED(*call)
    # functionalize has no rule for an autograd.Function, and needs none for an operator that writes no input.
    if _are_functorch_transforms_active() and peek_interpreter_stack().key() != TransformType.Functionalize:
        return _recorded(_through_dispatcher, call)
    if is_traced() or not CALLS.are_plain(call.tensors):
        return FUSED(*call)
    return _recorded(FusedCall.run, call)


def _batched(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Tensor, int]:
    call, tensor_axes = FusedCall(*arguments), (*axes[:SINGLE_TENSORS], *axes[SINGLE_TENSORS])

    def member(index: int) -> Tensor:
        pairs = zip(call.tensors, tensor_axes, strict=True)
        return FUSED(
            *call.with_tensors([tensor if axis is None else tensor.select(axis, index) for tensor, axis in pairs])
        )

    return torch.stack([member(index) for index in range(info.batch_size)]), 0


def _flops(*arguments: Any, out_val: Tensor) -> int:
    call = FusedCall(*arguments)
    flops = call.operator.flops(*(call.as_nchw(tensor.shape) for tensor in (call.a, call.b, out_val)))
    return 2 * flops if call.activation == "swiglu" else flops


def _kernel(function: Callable[[FusedCall], Tensor]) -> Callable[..., Tensor]:
    return lambda *arguments: function(FusedCall(*arguments))


LIBRARY.impl("fused", _kernel(FusedCall.run), "CompositeExplicitAutograd")
LIBRARY.impl("fused", _kernel(partial(_recorded, _below_autograd)), "Autograd")
torch.library.register_fake(FUSED, _kernel(FusedCall.new_result), lib=LIBRARY)
torch.library.register_vmap(FUSED, _batched, lib=LIBRARY)
register_flop_formula(FUSED.overloadpacket, get_raw=True)(_flops)
