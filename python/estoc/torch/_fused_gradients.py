"""The gradients of y = scale_d * f(z, inputs), where z = alpha * scale_a * scale_b * product(a, b) + beta * c + bias.

The kernel keeps neither z nor the product, so the backward pass computes them again where it needs them.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from estoc._calls.geometry import SHAPE_NAMES
from estoc._quantized.dequantize_operator import DEQUANTIZE
from estoc.torch._activations import activate, times_derivative
from estoc.torch._autograd import Metadata, metadata_of
from estoc.torch._complex_gradients import complex_gradients
from estoc.torch._epilogues import evaluate
from estoc.torch._fused_call import TENSOR_NAMES, FusedCall
from estoc.torch._library import accumulator_type
from estoc.torch._products import shape_of_product, sums_of_groups

A, B, C, BIAS, SCALE_A, SCALE_B, SCALE_D, OFFSETS, ROWS, COLUMNS, OUT_ROWS, ARRAYS = range(len(TENSOR_NAMES) + 1)
_BLOCK = 128  # of K, for block scales


def _ends(offsets: Tensor) -> Tensor:
    """The offsets as the kernel reads them: none is less than its predecessor."""
    return offsets.cummax(0).values.long()


def rows_in_groups(offsets: Tensor, rows: int) -> Tensor:
    """A column that is false past the last offset."""
    return (torch.arange(rows, device=offsets.device).unsqueeze(1) < _ends(offsets)[-1:]).any(1, keepdim=True)


def _summed_to(gradient: Tensor, shape: Sequence[int]) -> Tensor:
    """Sums over the axes along which `shape` broadcasts, in the accumulator type."""
    padded = [*[1] * (gradient.dim() - len(shape)), *shape]
    axes = [
        axis
        for axis, extent in enumerate(padded[len(padded) - gradient.dim() :])
        if extent == 1 and gradient.shape[axis] != 1
    ]
    return (gradient.sum(axes, dtype=accumulator_type(gradient)) if axes else gradient).reshape(shape)


def _times(gradient: Tensor, factor: float) -> Tensor:
    return gradient if factor == 1 else torch.zeros_like(gradient) if factor == 0 else gradient * factor


class Gradients:
    """Made in the forward pass. It holds no tensor, since those must go through `save_for_backward`."""

    def __init__(self, call: FusedCall, result_type: torch.dtype, apply: Callable[[FusedCall], Tensor]) -> None:
        self._call = call.with_tensors([None] * len(call.tensors))
        self._metadata: list[Any] = [None if tensor is None else metadata_of(tensor) for tensor in call.tensors]
        self._metadata[B] = self._metadata[B]._replace(shape=call.b_shape)
        self._metadata[A] = self._metadata[A]._replace(shape=call.a_shape)
        self._operator, self._apply, self._accumulator_type = call.operator, apply, accumulator_type(call.a)
        self._has_row_groups, self._axes = call.has_row_groups, call.axes
        self._factor = call.alpha * call.scales[0] * call.scales[1]
        self._is_linear = call.activation == "identity" and not call.steps and call.scale_d is None
        # These derivatives need only the sign of the result, which rounding keeps.
        self._uses_result = (
            not call.steps
            and call.scale_d is None
            and call.scales[2] == 1
            and result_type.itemsize > 1
            and (call.activation == "relu" or (call.activation == "leaky_relu" and call.slope >= 0))
        )

    def to_save(self, call: FusedCall, result: Tensor) -> list[Tensor | None]:
        """The call's tensors and its result, with None for each that no gradient needs."""
        kept = list(call.tensors)
        if self._is_linear or self._uses_result:
            kept[C] = kept[BIAS] = None
            # Beneath a transform of torch.func, requires_grad does not tell.
            if call.scale_a is None and call.scale_b is None and not torch._C._are_functorch_transforms_active():
                kept[A], kept[B] = call.a if call.b.requires_grad else None, call.b if call.a.requires_grad else None
        return [*kept, result if self._uses_result else None]

    def of(self, dys: Sequence[Tensor], saved: Sequence[Any], wanted: Sequence[bool]) -> list[Tensor | None]:
        """`saved` must hold no indices."""
        call = self._call.with_tensors(saved[:-1])
        if dys[0].is_complex():
            return complex_gradients(call, dys[0], self._metadata, wanted, self._apply)
        gradients: list[Tensor | None] = [None] * len(wanted)
        dy = dys[0].float() if dys[0].dtype.itemsize == 1 else dys[0]
        has_unwritten_rows = self._has_row_groups and (any(wanted[C:]) or call.results)
        in_groups = rows_in_groups(call.offsets, self._metadata[A].shape[0]) if has_unwritten_rows else None

        def written(gradient: Tensor) -> Tensor:
            """Zero in the rows past the last offset, which the kernel does not compute."""
            return gradient if in_groups is None else torch.where(in_groups, gradient, 0)

        if self._is_linear:
            dz = _times(dy, call.scales[2])
        elif self._uses_result:
            dz = times_derivative(dy, saved[-1], call.activation, call.slope)
        else:
            dz, of_others = self._through_function(call, dys, wanted, written, in_groups)
            for index, gradient in of_others.items():
                gradients[index] = _summed_to(written(gradient), self._metadata[index].shape)
        dz = written(dz)
        if wanted[C]:
            gradients[C] = _times(_summed_to(dz, self._metadata[C].shape), call.beta)
        if wanted[A] or wanted[B] or wanted[BIAS] or wanted[SCALE_A] or wanted[SCALE_B]:
            for index, gradient in self._of_product(call, self._as_matrices(dz), wanted, written).items():
                gradients[index] = gradient
        return gradients

    def _recomputed(self, call: FusedCall, **changes: Any) -> Tensor:
        """The call's result before the activation, in the accumulator type."""
        linear = call._replace(
            activation="identity",
            steps="",
            numbers=[],
            arrays=[],
            names="",
            scale_d=None,
            results="",
            out_row_count=None,
        )
        is_gradient = bool(call.convolution) and call.decoded_convolution.kind in SHAPE_NAMES
        scales, shape = [*call.scales[:2], 1.0], call.shape if is_gradient else None
        return self._apply(
            linear._replace(dtype=self._accumulator_type, scales=scales, shape=shape, config=[], **changes)
        )

    def _through_function(
        self,
        call: FusedCall,
        dys: Sequence[Tensor],
        wanted: Sequence[bool],
        written: Callable[[Tensor], Tensor],
        in_groups: Tensor | None,
    ) -> tuple[Tensor, dict[int, Tensor]]:
        """The gradient of z, and those of scale_d and the inputs, which have a row for each of z's in row groups."""
        z, tensors, program = self._recomputed(call), call.tensors, call.program
        varied = [index for index in (SCALE_D, *range(ARRAYS, len(tensors))) if wanted[index]]

        def function(z: Tensor, *values: Tensor) -> list[Tensor]:
            changed = dict(zip(varied, values, strict=True))
            now = call.with_tensors([changed.get(index, tensor) for index, tensor in enumerate(tensors)])
            if call.steps:
                ys = evaluate(program, z, now.arrays, self._axes, in_groups)
            else:
                ys = [z if call.activation == "identity" else activate(z, call.activation, call.slope)]
            if now.scale_d is None:
                return [_times(y, call.scales[2]) for y in ys]
            return [y * (now.scale_d if wanted[SCALE_D] else now.scale_d.to(z.dtype).reshape(())) for y in ys]

        def spread(index: int) -> Tensor:
            """So that the rows past the last offset can be left out of its gradient."""
            value = (tensors[index].reshape(()) if index == SCALE_D else tensors[index]).to(z.dtype)
            return written(value)

        dys = [dy for dy, result in zip_longest(dys, program.results) if result is None or result.has_derivative]
        dz, *others = torch.func.vjp(function, written(z), *map(spread, varied))[1]([dy.to(z.dtype) for dy in dys])
        return dz, dict(zip(varied, others, strict=True))

    def _as_matrices(self, result: Tensor) -> Tensor:
        """Restores the axes that a vector operand drops, since the bias and the scales broadcast against them."""
        if len(self._metadata[B].shape) == 1:
            result = result.unsqueeze(-1)
        return result.unsqueeze(-2) if len(self._metadata[A].shape) == 1 else result

    def _broadcast_shape(self, index: int) -> tuple[int, ...]:
        """The shape in which the bias, or a scale that has no blocks, broadcasts against z."""
        shape = tuple(self._metadata[index].shape)
        if all(extent == 1 for extent in shape):
            return ()
        if self._call.convolution:
            return shape[-1:] if self._call.is_nhwc else (shape[-1], *[1] * (len(self._metadata[A].shape) - 2))
        is_bias_of_groups = index == BIAS and self._metadata[OFFSETS] is not None and len(shape) == 2
        return (shape[0], 1, shape[1]) if is_bias_of_groups else shape

    def _is_by_group(self, index: int) -> bool:
        shape = self._broadcast_shape(index)
        return self._has_row_groups and len(shape) >= 3 and shape[-3] != 1

    def _has_blocks(self, index: int) -> bool:
        if self._metadata[index] is None or self._call.convolution or not self._broadcast_shape(index):
            return False
        rows, columns = self._metadata[index].shape[-2:]
        if index == SCALE_A:
            return bool(columns != 1)
        return bool(rows != 1 or (columns != 1 and columns != self._metadata[B].shape[-1]))

    def _spread(self, call: FusedCall, index: int) -> Tensor:
        """A scale of each row or column, in a shape that broadcasts against z."""
        scale = call.tensors[index].to(self._accumulator_type).reshape(self._broadcast_shape(index))
        if not self._has_row_groups or scale.dim() < 3:
            return scale
        if not self._is_by_group(index):
            return scale.reshape(scale.shape[-2:])
        rows = torch.arange(self._metadata[A].shape[0], device=scale.device)
        groups = torch.searchsorted(_ends(call.offsets), rows, right=True).clamp(max=scale.shape[-3] - 1)
        return scale.flatten(0, -2)[groups]

    def _reduced(self, call: FusedCall, index: int, gradient: Tensor) -> Tensor:
        """Sums a gradient that has z's shape down to the shape of the bias or the scale."""
        if self._is_by_group(index):
            gradient = sums_of_groups(gradient, call.offsets)
        return _summed_to(gradient, self._broadcast_shape(index)).reshape(self._metadata[index].shape)

    def _of_product(
        self, call: FusedCall, dz: Tensor, wanted: Sequence[bool], written: Callable[[Tensor], Tensor]
    ) -> dict[int, Tensor]:
        gradients = {BIAS: self._reduced(call, BIAS, dz)} if wanted[BIAS] else {}
        blocks = [index for index in (SCALE_A, SCALE_B) if self._has_blocks(index)]
        vectors = {
            index: self._spread(call, index)
            for index in (SCALE_A, SCALE_B)
            if self._metadata[index] is not None and index not in blocks
        }
        if any(wanted[index] for index in vectors):
            without = {call._fields[index]: None for index in vectors}
            weighted = dz * self._as_matrices(self._recomputed(call, c=None, beta=0.0, bias=None, **without))
            for index in (index for index in vectors if wanted[index]):
                other = vectors.get(SCALE_A + SCALE_B - index)
                gradients[index] = self._reduced(call, index, weighted if other is None else written(weighted * other))
        if wanted[A] or wanted[B] or any(wanted[index] for index in blocks):
            for scale in vectors.values():
                dz = dz.to(self._accumulator_type) * scale
            gradients |= self._of_operands(call, dz, wanted, blocks)
        return gradients

    def _of_operands(
        self, call: FusedCall, d_product: Tensor, wanted: Sequence[bool], blocks: list[int]
    ) -> dict[int, Tensor]:
        dtype = max(self._metadata[A].dtype, self._metadata[B].dtype, key=lambda each: each.itemsize)
        if dtype.itemsize == 1:
            dtype = torch.float32 if call.dtype is torch.float32 else torch.bfloat16
        b = DEQUANTIZE(call.b, call.quantization, dtype) if call.quantization and call.b is not None else call.b
        factors = {index - SCALE_A: self._block_factors(call, index) for index in blocks}
        operands = [
            None if operand is None else (operand.float() * factors[side] if side in factors else operand).to(dtype)
            for side, operand in enumerate((call.a, b))
        ]
        gradients = {}
        for side in (A, B):
            wants_scale = side in factors and wanted[SCALE_A + side]
            if not (wanted[side] or wants_scale):
                continue
            metadata = self._metadata[side]
            if side in factors:  # the scales may add batch dimensions
                metadata = metadata_of(operands[side])
            gradient = _times(
                self._of_operand(call, side, d_product, operands[1 - side], metadata, dtype), self._factor
            )
            if wants_scale:
                gradients[SCALE_A + side] = self._of_block_scales(
                    SCALE_A + side, gradient.float() * call.tensors[side].float()
                )
            if wanted[side]:
                gradients[side] = (
                    _summed_to(gradient * factors[side], self._metadata[side].shape) if side in factors else gradient
                )
        return gradients

    def _of_operand(
        self, call: FusedCall, side: int, d_product: Tensor, other: Tensor, metadata: Metadata, dtype: torch.dtype
    ) -> Tensor:
        gradient_of = self._operator.gradient_of_b if side == B else self._operator.gradient_of_a
        math = "exact" if call.math in (None, "fp8_fast") else call.math  # estoc's own calls ignore PyTorch's switches
        if call.offsets is not None:
            return gradient_of(d_product.to(dtype), other, metadata, math, call.offsets)
        if call.is_nhwc:
            metadata = Metadata(call.as_nchw(metadata.shape), call.as_nchw(metadata.strides), metadata.dtype)
            images = (tensor.movedim(-1, 1) for tensor in (d_product.to(dtype), other))
            return gradient_of(*images, metadata, math, *call.geometry).movedim(1, -1)
        if call.convolution:
            return gradient_of(d_product.to(dtype), other, metadata, math, *call.geometry)
        a, b = (other.shape, metadata.shape) if side == B else (metadata.shape, other.shape)
        matrices = shape_of_product((1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b)  # c may add a batch
        return gradient_of(
            _summed_to(d_product, matrices).reshape(shape_of_product(a, b)).to(dtype), other, metadata, math
        )

    def _block_extents(self, index: int) -> tuple[int, int]:
        if index == SCALE_A:
            return 1, _BLOCK
        return _BLOCK, 1 if self._metadata[index].shape[-1] == self._metadata[B].shape[-1] else _BLOCK

    def _block_factors(self, call: FusedCall, index: int) -> Tensor:
        """The block scales, repeated so that each element of the operand has one."""
        (down, across), shape = self._block_extents(index), self._metadata[index - SCALE_A].shape
        factors = call.tensors[index].float().repeat_interleave(down, -2).repeat_interleave(across, -1)
        if len(shape) == 1:
            return factors.flatten()[: shape[0]]
        factors = factors[..., : shape[-2], : shape[-1]]
        return factors.reshape(shape) if index == SCALE_A and self._has_row_groups else factors

    def _of_block_scales(self, index: int, of_factors: Tensor) -> Tensor:
        (down, across), shape = self._block_extents(index), self._metadata[index].shape
        if of_factors.dim() == 1:
            of_factors = of_factors.unsqueeze(0 if index == SCALE_A else 1)
        rows, columns = shape[-2:]
        padding = 0, columns * across - of_factors.shape[-1], 0, rows * down - of_factors.shape[-2]
        by_block = (
            torch.nn.functional.pad(of_factors, padding).unflatten(-1, (columns, across)).unflatten(-3, (rows, down))
        )
        return _summed_to(by_block.sum((-3, -1)), shape)
