"""The operator estoc::fused, through which PyTorch sees estoc.matmul, grouped_matmul and the convolutions.

estoc::fused_results is the same, but returns a list.
"""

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
from estoc.torch._fused_call import SCHEMA, FusedCall
from estoc.torch._fused_indices import GradientsWithIndices
from estoc.torch._inductor import register_lowering
from estoc.torch._library import CALLS, LIBRARY

LIBRARY.define(f"fused{SCHEMA} -> Tensor", tags=(torch.Tag.pt2_compliant_tag,))
LIBRARY.define(f"fused_results{SCHEMA} -> Tensor[]", tags=(torch.Tag.pt2_compliant_tag,))
FUSED, FUSED_RESULTS = torch.ops.estoc.fused.default, torch.ops.estoc.fused_results.default


class EstocFused(torch.autograd.Function):  # type: ignore[misc]
    """Its inputs are the function that computes a call's result, the one that makes the call, and its tensors."""

    generate_vmap_rule = True

    @staticmethod
    def forward(compute: Callable[[FusedCall], Any], call_of: Callable[..., FusedCall], *tensors: Any) -> Any:
        output = compute(call_of(tensors))
        return tuple(output) if isinstance(output, list) else output

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        call, outputs = inputs[1](inputs[2:]), output if isinstance(output, tuple) else (output,)
        context.gradients = GradientsWithIndices(call, outputs[0].dtype, apply)
        context.save_for_backward(*context.gradients.to_save(call, outputs[0]))
        quantized = (
            each for each, result in zip(outputs, call.program.results, strict=False) if not result.has_derivative
        )
        context.mark_non_differentiable(*quantized)

    @staticmethod
    def backward(context: Any, *dys: Tensor) -> tuple[Tensor | None, ...]:
        with torch._C._DisableAutocast():  # the forward pass ignores it too
            return (
                None,
                None,
                *context.gradients.of([*map(dense, dys)], context.saved_tensors, context.needs_input_grad[2:]),
            )

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Tensor:
        raise ArgumentError(
            "this call has no forward-mode derivative; use reverse mode, or the operators of estoc.torch"
        )


def _through_dispatcher(call: FusedCall) -> Any:
    return (FUSED_RESULTS if call.results else FUSED)(*call)


def _below_autograd(call: FusedCall) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return _through_dispatcher(call)


def _recorded(compute: Callable[[FusedCall], Any], call: FusedCall) -> Any:
    tensors = call.tensors
    if (
        _are_functorch_transforms_active()
        or is_in_forward_mode()
        or (is_grad_enabled() and _any_requires_grad(*tensors))
    ):
        return EstocFused.apply(compute, call.with_tensors, *tensors)
    return compute(call)


def apply(call: FusedCall) -> Any:
    """The operator's result. A call on plain tensors skips the dispatcher."""
    if torch.compiler.is_dynamo_compiling():
        return _through_dispatcher(call)
    # functionalize has no rule for an autograd.Function, and needs none for an operator that writes no input.
    if _are_functorch_transforms_active() and peek_interpreter_stack().key() != TransformType.Functionalize:
        return _recorded(_through_dispatcher, call)
    if is_traced() or not CALLS.are_plain(call.tensors):
        return _through_dispatcher(call)
    return _recorded(FusedCall.run, call)


def _batched(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
    call, tensor_axes = FusedCall(*arguments), FusedCall(*axes).tensors

    def member(index: int) -> Any:
        pairs = zip(call.tensors, tensor_axes, strict=True)
        return _through_dispatcher(
            call.with_tensors([tensor if axis is None else tensor.select(axis, index) for tensor, axis in pairs])
        )

    members = [member(index) for index in range(info.batch_size)]
    if not call.results:
        return torch.stack(members), 0
    return [torch.stack(each) for each in zip(*members, strict=True)], [0] * len(members[0])


def _flops(*arguments: Any, out_val: Any) -> int:
    call = FusedCall(*arguments)
    return call.operator.flops(*map(call.as_nchw, (call.a_shape, call.b_shape, call.shape_of_product)))


def _fake(call: FusedCall) -> Any:
    register_lowering(FUSED_RESULTS, None)
    return call.as_output(call.new_results())


def _kernel(function: Callable[[FusedCall], Any]) -> Callable[..., Any]:
    return lambda *arguments: function(FusedCall(*arguments))


for _operator in (FUSED, FUSED_RESULTS):
    LIBRARY.impl(_operator, _kernel(FusedCall.run), "CompositeExplicitAutograd")
    LIBRARY.impl(_operator, _kernel(partial(_recorded, _below_autograd)), "Autograd")
    torch.library.register_fake(_operator, _kernel(_fake), lib=LIBRARY)
    torch.library.register_vmap(_operator, _batched, lib=LIBRARY)
    register_flop_formula(_operator.overloadpacket, get_raw=True)(_flops)
