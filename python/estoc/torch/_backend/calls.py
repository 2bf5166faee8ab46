"""The operator that compiled graphs call. Its arguments say all, since Inductor's cache outlives the process."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from estoc import _core
from estoc._calls.call import Call
from estoc._calls.frameworks.meta_arrays import MetaArray
from estoc._calls.frameworks.torch_tensors import DTYPES_OF_TORCH, TORCH_DTYPES
from estoc._calls.fusion import Fusion
from estoc._calls.geometry import SHAPE_NAMES, Convolution
from estoc._calls.lowering import lower_for_planning
from estoc._quantized.eager_rows import shape_of_scales
from estoc.epilogue._program import Program
from estoc.epilogue._reductions import SCALE_BLOCK
from estoc.torch._convolution_shapes import convolved_shape, transposed_shape
from estoc.torch._enable import enabled_settings
from estoc.torch._epilogues import Axes
from estoc.torch._fused_encoding import (
    decoded_convolution,
    decoded_results,
    decoded_steps,
    encoded_convolution,
    encoded_results,
    encoded_steps,
)
from estoc.torch._inductor import keep_images_channels_last
from estoc.torch._library import CALLS, define_operator
from estoc.torch._math import math_for
from estoc.torch._memory_formats import new_images
from estoc.torch._report import count_compiled_call


def library_type_of(tensor: Tensor) -> _core.DType:
    return _core.DType.u8 if tensor.dtype is torch.bool else DTYPES_OF_TORCH[tensor.dtype]


class Spec(NamedTuple):
    """A product and its epilogue, in JSON's types. Its tensors are a, b, their scales, and the epilogue's arrays."""

    steps: str
    numbers: list[Any]
    arrays: int
    results: str
    convolution: list[int]
    scales: int
    math: Any

    @staticmethod
    def of(program: Program, convolution: Convolution | None, scales: int, math: str | None) -> "Spec":
        steps, results = encoded_steps(program.steps), encoded_results(program.results)
        geometry = encoded_convolution(convolution) if convolution else []
        return Spec(steps, program.numbers, len(program.arrays), results, geometry, scales, math)

    @property
    def tensor_count(self) -> int:
        return 2 + self.scales + self.arrays

    @property
    def kind(self) -> str:
        return decoded_convolution(tuple(self.convolution)).kind if self.convolution else "product"

    @property
    def switch(self) -> Literal["matmul", "conv"]:
        return "conv" if self.convolution else "matmul"

    @property
    def has_one_plain_result(self) -> bool:
        return [result.kind for result in decoded_results(self.results)] == ["store"]

    @property
    def description(self) -> str:
        steps = [name for name, *_ in decoded_steps(self.steps) if name not in ("sum", "number", "source")]
        results = [result.kind for result in decoded_results(self.results)]
        outcome = "" if self.has_one_plain_result else f" -> {', '.join(results)}"
        return f"{'FP8 ' * bool(self.scales)}{self.kind}{': ' * bool(steps)}{', '.join(steps)}{outcome}"

    def call(self, arrays: Sequence[MetaArray], shape: Sequence[int], device: str | None = None) -> Call:
        a, b, *rest = arrays
        scale_a, scale_b = (rest.pop(0) if index < self.scales else None for index in range(2))
        results, inputs = decoded_results(self.results), {str(index): each for index, each in enumerate(rest)}
        program = Program(decoded_steps(self.steps), self.numbers, [*inputs], results)
        call = Call(a, b, fusion=Fusion(None, None, scale_a, scale_b, None, program, inputs), device=device)
        call.math = self.math
        if self.has_one_plain_result and call.fusion:
            only = None if program.steps == [("sum", 0, 0, 0)] else program._replace(results=())
            call.fusion, call.out_dtype = call.fusion._replace(epilogue=only), _type_of(results[0].dtype)
        if self.convolution:
            gradient_shape = tuple(shape) if self.kind in SHAPE_NAMES else None
            call.convolution = decoded_convolution(tuple(self.convolution))._replace(gradient_shape=gradient_shape)
        return call

    def new_results(self, a: Tensor, b: Tensor, shape: Sequence[int], channels_last: bool) -> list[Tensor]:
        if self.kind == "product":
            shape = (*a.shape[:-1], b.shape[-1])
        elif self.kind not in SHAPE_NAMES:
            geometry = decoded_convolution(tuple(self.convolution))
            arguments = a.shape, b.shape, geometry.stride, geometry.padding, geometry.dilation, geometry.groups
            extra = geometry.output_padding
            shape = convolved_shape(*arguments) if extra is None else transposed_shape(*arguments, extra)
        tensors = []
        for result in decoded_results(self.results):
            reduced = Axes(split=1 - len(shape)).reduced(result, len(shape))
            sizes = tuple(size for axis, size in enumerate(shape) if axis not in reduced)
            sizes = shape_of_scales(sizes, SCALE_BLOCK) if result.kind == "scales" else sizes
            dtype = _type_of(result.dtype)
            is_images = channels_last and not reduced
            tensors.append(new_images(a, sizes, True, dtype) if is_images else a.new_empty(sizes, dtype=dtype))
        return tensors


def _type_of(name: Any) -> torch.dtype:
    return TORCH_DTYPES[_core.DType[name]]


def encoded(specs: Sequence[Spec]) -> str:
    """Inductor pastes it into C++ without escaping its quotes."""
    return quote(json.dumps(specs), safe=" ,;'()[]")


@lru_cache(maxsize=1024)
def _decoded(specs: str) -> list[Spec]:
    return [Spec(*fields) for fields in json.loads(unquote(specs))]


def _with_tensors(specs: str, tensors: Sequence[Tensor]) -> list[tuple[Spec, list[Tensor]]]:
    rest = iter(tensors)
    return [(spec, [next(rest) for _ in range(spec.tensor_count)]) for spec in _decoded(specs)]


class _Prepared(NamedTuple):
    calls: list[_core.Call]
    switch: Literal["matmul", "conv"]
    description: str


_prepared: dict[str, _Prepared] = {}


def _prepare(specs: str, tensors: Sequence[Tensor], shape: Sequence[int]) -> _Prepared:
    calls = [
        lower_for_planning(spec.call([MetaArray(tuple(each.shape), library_type_of(each)) for each in own], shape))
        for spec, own in _with_tensors(specs, tensors)
    ]
    description = " | ".join(spec.description for spec in _decoded(specs))
    return _prepared.setdefault(specs, _Prepared(calls, _decoded(specs)[0].switch, description))


def _compute(tensors: list[Tensor], specs: str, shape: Sequence[int], channels_last: bool) -> list[Tensor]:
    calls, switch, description = _prepared.get(specs) or _prepare(specs, tensors, shape)
    a = tensors[0]
    math, batch_invariant = enabled_settings.get("cuda" if a.is_cuda else "cpu", (None, False))
    results, flops = CALLS.run_prepared(
        calls, tensors, tuple(shape), channels_last, math_for(math, a, switch), batch_invariant
    )
    count_compiled_call(description, flops)
    return results


def _fake(tensors: list[Tensor], specs: str, shape: Sequence[int], channels_last: bool) -> list[Tensor]:
    groups = _with_tensors(specs, tensors)
    return [result for spec, (a, b, *_) in groups for result in spec.new_results(a, b, shape, channels_last)]


def _takes_channels_last(images: Tensor) -> bool:
    """If a tensor that is saved for the backward pass changes its strides, PyTorch fixes the sizes in them."""
    from torch._inductor import config
    from torch._inductor.virtualized import V

    has_fixed_strides = all(map(is_concrete_int, images.shape[1:]))
    return images.dim() == 4 and config.layout_optimization and (has_fixed_strides or V.graph.is_inference)


def _constrain_layouts(node: Node, tensors: list[Any], specs: str, shape: Any, channels_last: bool) -> Any:
    """Images become channels-last. A weight's gradient stays in the weight's own format."""
    from torch._inductor.ir import ExternKernel

    kind = _decoded(specs)[0].kind
    if kind != "product" and _takes_channels_last(node.args[0][0].meta["val"]):
        keep_images_channels_last(node)
        count = 2 if kind == "wgrad" else len(tensors)
        tensors = [
            ExternKernel.require_channels_last(each) if index < count and len(each.get_size()) == 4 else each
            for index, each in enumerate(tensors)
        ]
        channels_last = channels_last or kind != "wgrad"
    return (tensors, specs, shape, channels_last), {}


# Several specs share a launch. `shape` is that of a convolution's gradient, and empty otherwise.
COMPILED_CALL = define_operator(
    "_compiled_call",
    "(Tensor[] tensors, str specs, SymInt[] shape, bool channels_last) -> Tensor[]",
    _compute,
    _fake,
    constrain_layouts=_constrain_layouts,
)
COMPILED_CALL.compute = _compute
