"""Chooses how much of a region goes into the epilogue, by the time of estoc's kernel and of what Inductor is left."""

import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.fx import Node

from estoc import _core, epilogue
from estoc._calls.frameworks.base import HOST, channels_last_strides
from estoc._calls.frameworks.meta_arrays import MetaArray
from estoc._calls.frameworks.torch_tensors import DTYPES_OF_TORCH
from estoc._calls.lowering import lower_for_planning
from estoc._errors import ArgumentError, DTypeError
from estoc.epilogue._linearize import linearized
from estoc.epilogue._recognition import Recognizer
from estoc.epilogue._value import Value, as_value
from estoc.torch._backend.calls import Spec, library_type_of
from estoc.torch._backend.nodes import (
    CAST,
    bytes_of,
    elements_of,
    feeds_selection,
    hints,
    is_generated,
    is_view,
    name_of,
    value_of,
    values_of,
)
from estoc.torch._backend.region import Region, Source, Term
from estoc.torch._math import math_for

# A pointwise kernel takes this long, and then moves its bytes at that share of the memory's bandwidth.
_SEPARATE_KERNEL_US, _SEPARATE_SHARE_OF_PEAK = 3, 0.8
_STAND_IN = "emulator:sm90"  # for host tensors, since the CPU device has no cost model


class _Translation:
    """From terms to the values of one trace."""

    def __init__(self, recognizes: bool) -> None:
        self.accumulator = Value("sum")
        self.sources: dict[Source, Value] = {}
        self._values: dict[Term, Value] = {}
        self._recognizer = Recognizer() if recognizes else None

    def of(self, term: Any) -> Any:
        if isinstance(term, Source):
            return self.sources.setdefault(term, Value("source", leaf=str(len(self.sources))))
        if not isinstance(term, Term):
            return term
        if term.function is None:
            return self.accumulator
        if term not in self._values:
            value = as_value(term.function(*[self.of(each) for each in term.arguments], **term.keywords))
            self._values[term] = self._recognizer.simplified(value) if self._recognizer else value
        return self._values[term]


@dataclass
class Plan:
    """One call of estoc, whose results take the places of these nodes."""

    region: Region
    results: list[Node]
    sources: list[Source]
    spec: Spec

    @cached_property
    def call(self) -> _core.Call:
        """For the sizes of the first run, on arrays without memory."""
        product, a = self.region.product, value_of(self.region.product.a)
        arrays = [*map(self._array, [*map(Source, (product.a, product.b, *product.scales)), *self.sources])]
        shape = hints(value_of(product.node).shape)
        call = lower_for_planning(self.spec.call(arrays, shape, None if a.is_cuda else _STAND_IN))
        if a.dtype is torch.float32:
            call.math = math_for(None, a, self.spec.switch)
        return call

    @cached_property
    def explanation(self) -> _core.Explanation:
        return _core.explain(self.call)

    def _array(self, source: Source) -> MetaArray:
        value, product = value_of(source.node), self.region.product
        shape, strides = hints(value.shape), hints(value.stride())
        if source.varies is not None:
            extents = zip(hints(value_of(product.node).shape), source.varies, strict=True)
            shape, strides = tuple(size if varies else 1 for size, varies in extents), ()
        elif product.convolution and value.dim() == 4:
            strides = channels_last_strides(shape)
        return MetaArray(shape, library_type_of(value), strides, value.get_device() if value.is_cuda else HOST)


def _plan_for(region: Region, results: list[Node]) -> Plan:
    translation = _Translation(recognizes=value_of(region.product.node).dtype is not torch.float64)
    returned: dict[str | None, Any] = {}
    for node in results:
        if node in region.sums:
            returned[node.name] = epilogue.sum(translation.of(region.sums[node].term), region.sums[node].axis)
        elif node in region.quantizers:
            quantized = epilogue.quantize_rows(translation.of(region.members[node.args[0]].term), node.args[1])
            returned[node.name], returned[f"scales of {node.name}"] = quantized
        else:
            returned[node.name] = translation.of(region.members[node].term)
    by_name = {value._leaf: (source, value) for source, value in translation.sources.items()}
    program = linearized(returned, translation.accumulator, {name: value for name, (_, value) in by_name.items()})
    typed = [
        result._replace(name=str(index), dtype=DTYPES_OF_TORCH[value.dtype].name)
        for index, (result, value) in enumerate(zip(program.results, values_of(*results), strict=True))
    ]
    product = region.product
    spec = Spec.of(program._replace(results=tuple(typed)), product.convolution, len(product.scales), product.math)
    return Plan(region, results, [by_name[name][0] for name in program.arrays], spec)


def _readers(node: Node) -> Iterator[Node]:
    """The users that need its elements, and not just its sizes."""
    return (user for user in node.users if name_of(user) not in ("sym_size", "sym_numel"))


def _readers_beyond_views(node: Node) -> Iterator[Node]:
    for user in _readers(node):
        yield from _readers_beyond_views(user) if is_view(user) or user.target is operator.getitem else [user]


def _next_call(node: Node) -> Node:
    """Inductor fuses nothing across it."""
    while (node := node.next).op == "get_attr" or is_generated(node):
        pass
    return node


class _Cuts:
    """The ways to divide a region between the epilogue and Inductor. In each, the epilogue takes those quantizers."""

    def __init__(self, region: Region, quantizers: Collection[Node]) -> None:
        self.region, self.quantizers = region, sorted(quantizers)
        self.inside = {*region.members, *region.sums, *quantizers}
        self.needed = {node for node, member in region.members.items() if not member.is_view and self._is_needed(node)}

    def _is_needed(self, node: Node) -> bool:
        """Whether some kernel must store it, or a later kernel would otherwise read its arrays again.

        That kernel would recompute it in f32. So a residual stream of 16 bits is left to it, since it would lose bits.
        """
        readers = [each for each in _readers_beyond_views(node) if each not in self.inside]
        if not all(map(is_generated, readers)):
            return True
        saves_reading = bool(self.region.members[node].term.full_sources) and value_of(node).itemsize >= 4
        return saves_reading and any(_next_call(node) < each for each in readers)

    def up_to(self, wanted: Collection[Node]) -> tuple[list[Node], set[Node]]:
        """The results of an epilogue that computes the wanted nodes, and the nodes that remain for Inductor."""
        region = self.region
        results = [*self.quantizers, *(node for node in region.sums if node in wanted)]
        absorbed, remaining = {*wanted, *results, region.product.node}, {*region.sums} - {*wanted}
        for node in reversed(region.members):
            if not absorbed.isdisjoint(node.users):
                absorbed.add(node)
            if not any(each in remaining or each not in self.inside for each in _readers(node)):
                continue
            if node in absorbed and self._is_worth_storing(node):
                results.insert(0, node)
            else:
                remaining.add(node)
        return results, remaining

    def _is_worth_storing(self, node: Node) -> bool:
        widens = node.target is CAST and value_of(node).itemsize > value_of(node.args[0]).itemsize
        is_float = value_of(node).dtype.is_floating_point
        return is_float and not self.region.members[node].is_view and (node in self.needed or not widens)

    def remaining_bytes(self, results: list[Node], remaining: set[Node]) -> int:
        """Of the kernel that Inductor generates after the call, if there is one."""
        members = self.region.members

        def is_read_there(node: Node) -> bool:
            readers = _readers_beyond_views(node)
            return any(each in remaining if each in self.inside else each < _next_call(node) for each in readers)

        read = [node for node in results if node in members and is_read_there(node)]
        sources = {each for node in remaining & {*members} for each in members[node].term.full_sources}
        sources -= {each for node in read for each in members[node].term.full_sources}
        return sum(map(bytes_of, {*read, *sources, *(remaining & self.needed)})) if read else 0


def _priced_plans(region: Region, quantizers: Collection[Node]) -> Iterator[tuple[float, Plan]]:
    """Each with its time in µs, which includes that of the kernels that it leaves."""
    cuts = _Cuts(region, quantizers)
    quantizing = [bytes_of(node.args[0]) + elements_of(node.args[0]) for node in region.quantizers - {*quantizers}]
    for wanted in dict.fromkeys(map(frozenset, [(), cuts.needed, {*cuts.needed, *region.sums}])):
        results, remaining = cuts.up_to(wanted)
        if not results or (len(results) > 1 and feeds_selection(region.product.node)):
            continue
        plan = _plan_for(region, results)
        try:
            total_us = plan.explanation.candidates[0].predicted_us
        except (ArgumentError, DTypeError):  # such as too many steps or arrays
            continue
        if quantizers and len(plan.explanation.kernels) > 1:  # the library may quantize in a kernel that has no price
            continue
        for size in filter(None, [cuts.remaining_bytes(results, remaining), *quantizing]):
            bytes_per_us = _core.hardware_of(plan.explanation.device).bytes_per_us
            total_us += _SEPARATE_KERNEL_US + size / (_SEPARATE_SHARE_OF_PEAK * bytes_per_us)
        yield total_us, plan


def best_plan(region: Region) -> Plan | None:
    """None if estoc refuses even the product."""
    priced = [*_priced_plans(region, ()), *(_priced_plans(region, region.quantizers) if region.quantizers else ())]
    return min(priced, key=operator.itemgetter(0))[1] if priced else None
