"""The nodes after a product that its epilogue could compute."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from estoc._quantized.rows_operator import QUANTIZE_ROWS
from estoc.epilogue._program import Axis
from estoc.epilogue._reductions import SCALE_BLOCK
from estoc.torch._backend.nodes import (
    CAST,
    Position,
    are_equal,
    aten,
    elements_of,
    is_dense,
    is_sized_tensor,
    name_of,
    value_of,
)
from estoc.torch._backend.pointwise import constant_of, function_of
from estoc.torch._backend.products import Product

_RESHAPES = {"reshape", "view", "_unsafe_view", "unsqueeze", "squeeze", "expand", "alias"}
_MOST_MEMBERS, _MOST_DEPTH = 200, 50


class Source(NamedTuple):
    """An array that the epilogue reads. With `varies`, it is first permuted by `order`, and then reshaped."""

    node: Node
    order: tuple[int, ...] = ()
    varies: tuple[bool, ...] | None = None  # along each axis of the product


@dataclass(eq=False)
class Term:
    """function(*arguments, **keywords), whose arguments may be terms and sources. With no function, the accumulator."""

    function: Callable[..., Any] | None = None
    arguments: Sequence[Any] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)
    full_sources: frozenset[Node] = frozenset()  # those of all its sources that are as large as the product


class Member(NamedTuple):
    """A node with one element for each of the product's, at the same place in memory."""

    term: Term
    order: tuple[int, ...]  # of its axes in memory
    views: tuple[Node, ...] = ()  # which lead from the product's shape to its own
    is_view: bool = False


class Sum(NamedTuple):
    term: Term
    axis: Axis


class Region:
    """`members` are in the graph's order, and begin with the product."""

    def __init__(self, product: Product, position: Position, grows: bool) -> None:
        self.product, self.position = product, position
        self._value = value_of(product.node)
        is_f64 = self._value.dtype is torch.float64
        self._types = {torch.bool, *([torch.float64] if is_f64 else [torch.float16, torch.bfloat16, torch.float32])}
        self._terms: dict[tuple[Node, tuple[Node, ...]], Term | None] = {}
        self.members = {product.node: Member(self._linear_term(), product.order or ())}
        self.sums: dict[Node, Sum] = {}
        self.quantizers: set[Node] = set()  # calls of quantize_rows on a member
        waiting = sorted(product.node.users) if grows else []
        while waiting and len(self.members) < _MOST_MEMBERS and position.reaches(waiting[0]):
            node = heapq.heappop(waiting)
            if self._is_quantizer(node):
                self.quantizers.add(node)
            if node in self.members or not is_sized_tensor(node):
                continue
            if member := self._as_view(node) or self._as_pointwise(node):
                self.members[node] = member
                for user in node.users:
                    heapq.heappush(waiting, user)
            elif reduction := self._as_sum(node):
                self.sums[node] = reduction

    def _linear_term(self) -> Term:
        product, term = self.product, Term()
        if product.alpha != 1:
            term = Term(lambda x: x * product.alpha, [term])
        if (addend := product.addend) is None:
            return term
        while addend.target is CAST and function_of(addend, self._types - {torch.bool}):
            addend = addend.args[0]
        channels = tuple(axis == 1 for axis in range(self._value.dim()))
        read = self._read(Source(addend, (), channels if product.convolution else None))
        if product.beta != 1:
            read = _applied(lambda x: x * product.beta, [read])
        return _applied(lambda x, y: x + y, [term, read])

    def _as_view(self, node: Node) -> Member | None:
        name = name_of(node)
        if self.product.convolution or name not in {"permute", *_RESHAPES} or node.args[0] not in self.members:
            return None
        viewed, rank = self.members[node.args[0]], value_of(node).dim()
        if name == "permute":
            order = tuple([axis % rank for axis in node.args[1]].index(axis) for axis in viewed.order)
        elif is_identity(viewed.order) and are_equal(value_of(node).numel(), self._value.numel()):
            order = tuple(range(rank))
        else:
            return None
        is_reinterpreted = value_of(node).dtype is not value_of(node.args[0]).dtype
        return None if is_reinterpreted else Member(viewed.term, order, (*viewed.views, node), is_view=True)

    def _as_pointwise(self, node: Node) -> Member | None:
        function = function_of(node, self._types)
        inside = [each for each in node.all_input_nodes if each in self.members]
        first = self.members[inside[0]]
        if function is None or not all(_has_shape_of(each, node) for each in inside):
            return None
        if any(self.members[each].order != first.order for each in inside) or not is_dense(node, first.order):
            return None
        if not self.position.can_have(*(each for each in node.all_input_nodes if each not in self.members)):
            return None
        term = self._term_from(function, node, inside[0], 0)
        return Member(term, first.order, first.views) if term else None

    def _as_sum(self, node: Node) -> Sum | None:
        if node.target is not aten.sum.dim_IntList or node.args[0] not in self.members or not node.args[1]:
            return None
        summed, result = value_of(node.args[0]), value_of(node)
        member, axes = self.members[node.args[0]], {axis % max(summed.dim(), 1) for axis in node.args[1]}
        if result.dtype not in self._types - {torch.bool} or not all(isinstance(size, int) for size in result.shape):
            return None
        if self.product.convolution:
            return Sum(member.term, "channels") if axes == {*range(summed.dim())} - {1} else None
        shape = [1 if axis in axes else size for axis, size in enumerate(summed.shape)]
        varies = self._varying_axes(shape, summed.shape) if is_identity(member.order) else None
        if varies is None or all(varies):
            return None
        return Sum(member.term, tuple(axis for axis, remains in enumerate(varies) if not remains))

    def _is_quantizer(self, node: Node) -> bool:
        if node.target is not QUANTIZE_ROWS or node.args[2] != SCALE_BLOCK or self.product.convolution:
            return False
        return is_identity(self.members[node.args[0]].order) and _has_shape_of(node.args[0], self.product.node)

    def _term_from(self, function: Callable[..., Any], node: Node, beside: Node, depth: int) -> Term | None:
        terms = {
            each: self.members[each].term if each in self.members else self._outside_term(each, beside, depth + 1)
            for each in node.all_input_nodes
        }
        if None in terms.values():
            return None
        return _applied(function, [terms[each] if isinstance(each, Node) else each for each in node.args], node.kwargs)

    def _outside_term(self, node: Node, beside: Node, depth: int) -> Term | None:
        """For a node that does not depend on the product, and broadcasts against the member `beside`."""
        key = node, self.members[beside].views
        if key not in self._terms:
            self._terms[key] = self._recomputed(node, beside, depth) or self._as_source(node, beside)
        return self._terms[key]

    def _recomputed(self, node: Node, beside: Node, depth: int) -> Term | None:
        """Where that reads no more than the node itself, or saves Inductor from storing it."""
        if (constant := constant_of(node)) is not None:
            return Term(float, [constant])
        if name_of(node) == "expand":
            return self._outside_term(node.args[0], beside, depth + 1)
        function = function_of(node, self._types)
        if function is None or depth > _MOST_DEPTH or not (node.target is CAST or self._is_full(node)):
            return None
        term = self._term_from(function, node, beside, depth)
        return term if term and (len(term.full_sources) <= 1 or len(node.users) == 1) else None

    def _as_source(self, node: Node, beside: Node) -> Term | None:
        value, order = value_of(node), self.members[beside].order
        if value.device != self._value.device:
            return None
        if self.product.convolution:
            return self._read(Source(node))
        padded = (1,) * (len(order) - value.dim()) + tuple(value.shape)
        varies = self._varying_axes([padded[axis] for axis in order], [value_of(beside).shape[axis] for axis in order])
        return None if varies is None else self._read(Source(node, () if is_identity(order) else order, varies))

    def _varying_axes(self, shape: Sequence[Any], full: Sequence[Any]) -> tuple[bool, ...] | None:
        """`shape` broadcasts to `full`, a reshape of the product. None if it varies along part of a product's axis."""
        axes = [(size, whole) for size, whole in zip(shape, full, strict=True) if not are_equal(whole, 1)]
        if all(are_equal(size, whole) for size, whole in axes):
            return (True,) * int(self._value.dim())
        varies = []
        for extent in self._value.shape:
            counts = range(len(axes) + 1)
            count = next((n for n in counts if are_equal(math.prod(whole for _, whole in axes[:n]), extent)), None)
            if count is None:
                return None
            group, axes = axes[:count], axes[count:]
            varies.append(not all(are_equal(size, 1) for size, _ in group))
            if varies[-1] and not all(are_equal(size, whole) for size, whole in group):
                return None
        return tuple(varies)

    def _is_full(self, node: Node) -> bool:
        return elements_of(node) == elements_of(self.product.node)

    def _read(self, source: Source) -> Term:
        return Term(lambda x: x, [source], full_sources=frozenset([source.node] if self._is_full(source.node) else []))


def _applied(function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any] | None = None) -> Term:
    sources = [each.full_sources for each in arguments if isinstance(each, Term)]
    return Term(function, arguments, keywords or {}, frozenset[Node]().union(*sources))


def is_identity(order: Sequence[int]) -> bool:
    return list(order) == sorted(order)


def _has_shape_of(first: Node, second: Node) -> bool:
    shapes = value_of(first).shape, value_of(second).shape
    return len(shapes[0]) == len(shapes[1]) and all(map(are_equal, *shapes))
