"""A linear layer's three products in e4m3, with a scale for each row or for each block."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from estoc._calls.call import Call
from estoc._calls.fusion import Fusion
from estoc._quantized.rows import quantize_rows
from estoc.torch._recorded_call import record

FP8 = torch.float8_e4m3fn
_LARGEST, _LEAST_SCALE = torch.finfo(FP8).max, torch.finfo(torch.float32).tiny


def _quantized_over(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    scale = (x.abs().amax(axes, keepdim=True).float() / _LARGEST).clamp_min(_LEAST_SCALE)
    return (x / scale).to(FP8).contiguous(), scale


def _quantized_rows(x: Tensor, block: int | None) -> tuple[Tensor, Tensor]:
    """Inductor fuses PyTorch's own operators into the kernel that makes x, such as a norm."""
    if block is None and torch.compiler.is_compiling() and x.numel() > 0:
        return _quantized_over(x, (-1,))
    return quantize_rows(x, block=block)


def quantized_weight(weight: Tensor, block: int | None, is_stored: bool = False) -> tuple[Tensor, Tensor]:
    """Both are oriented like the weight. A stored one may meet compiled code, so its rows of zeros get a tiny scale."""
    weight = weight.detach().float() if weight.dtype is torch.float64 else weight.detach()
    if block is None:
        return _quantized_over(weight, (-1,)) if is_stored else _quantized_rows(weight, None)
    rows, columns = weight.shape
    padded = functional.pad(weight, (0, -columns % block, 0, -rows % block))
    blocks, scale = _quantized_over(padded.reshape(-1, block, padded.shape[1] // block, block), (1, 3))
    return blocks.view(padded.shape)[:rows, :columns].contiguous(), scale[:, 0, :, 0]


def dequantized_weight(weight: Tensor, scale: Tensor, block: int | None) -> Tensor:
    if block is not None:
        scale = scale.repeat_interleave(block, 0).repeat_interleave(block, 1)[: weight.shape[0], : weight.shape[1]]
    return weight.float() * scale


def _multiply(a: Tensor, b: Tensor, dtype: torch.dtype, **fusion: Any) -> Tensor:
    return record(Call(a, b, fusion=Fusion(**fusion), out_dtype=dtype))


def _times_scaled_rows(a: Tensor, b: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    """a @ (b * scale). A kernel cannot scale along K, so a takes the scales, and b need not be quantized again."""
    # quantize_rows gives a row of zeros the scale 1, which would swamp the rest of a.
    is_used = (b.view(torch.uint8) & 0x7F).any(-1) if not torch.compiler.is_compiling() else True
    q, scale_a = _quantized_rows(a * (scale[:, 0] * is_used), None)
    return _multiply(q, b, dtype, scale_a=scale_a)


def _times_scaled_columns(a: Tensor, b: Tensor, scale: Tensor, dtype: torch.dtype, block: int | None) -> Tensor:
    """The same for scales of b's columns or blocks. Inductor's own kernels would be slow for a transposed a."""
    q, scale_a = quantize_rows(a, block=block)
    return _multiply(q, b, dtype, scale_a=scale_a, scale_b=scale)


def _forward(x: Tensor, bias: Tensor | None, weight: Tensor, scale: Tensor, block: int | None) -> Tensor:
    q, scale_a = _quantized_rows(x, block)
    return _multiply(q, weight.T, x.dtype, scale_a=scale_a, scale_b=scale.T, bias=bias)


class _Fp8Linear(torch.autograd.Function):  # type: ignore[misc]
    """`master` is the weight in its own type, which only receives the gradient."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, master: Any, bias: Any, weight: Tensor, scale: Tensor, block: int | None
    ) -> Tensor:
        saved_x = [each.T for each in quantize_rows(x.T, block=block)] if context.needs_input_grad[1] else []
        context.save_for_backward(weight, scale, *saved_x)
        context.block, context.types = block, [None if each is None else each.dtype for each in (x, master, bias)]
        return _forward(x, bias, weight, scale, block)

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (weight, scale, *saved_x), types, needed = context.saved_tensors, context.types, context.needs_input_grad
        dx = dw = None
        if needed[0] and context.block is None:
            dx = _times_scaled_rows(dy, weight, scale, types[0])
        elif needed[0]:
            dx = _times_scaled_columns(dy, weight, scale, types[0], context.block)
        if needed[1]:
            dw = _times_scaled_columns(dy.T, saved_x[0], saved_x[1], types[1], context.block)
        return dx, dw, dy.sum(0, dtype=types[2]) if needed[2] else None, None, None, None


def fp8_linear(
    x: Tensor, master: Tensor | None, bias: Tensor | None, weight: Tensor, scale: Tensor, block: int | None
) -> Tensor:
    """For a matrix x."""
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in (x, master, bias)):
        return _Fp8Linear.apply(x, master, bias, weight, scale, block)
    return _forward(x, bias, weight, scale, block)
