"""What the pass needs to know about the nodes of Inductor's graphs, and how it edits them."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import is_concrete_int, statically_known_true
from torch.utils._pytree import tree_leaves

aten, prims = torch.ops.aten, torch.ops.prims
CAST = prims.convert_element_type.default
_ALSO_GENERATED = {
    *("sum", "mean", "var", "var_mean", "amax", "amin", "max", "min", "any", "prepare_softmax_online"),
    *("fma", "full", "scalar_tensor", "cat", "index", "embedding", "gather"),
}
_CHECKS = {"_assert_scalar", "_assert_async", "_assert_tensor_metadata", "sym_constrain_range_for_size"}


def value_of(node: Node) -> Any:
    """A fake tensor, with the shape and the strides that PyTorch would give it."""
    return node.meta.get("val")


def values_of(*nodes: Node) -> list[Any]:
    """All of their tensors, since a node may have several."""
    return tree_leaves([*map(value_of, nodes)])  # type: ignore[no-any-return]


def name_of(node: Node) -> str:
    """Of PyTorch's operator, without its overload. Empty for any other node."""
    is_pytorchs = isinstance(node.target, torch._ops.OpOverload) and node.target.namespace in ("aten", "prims")
    return node.target._opname if is_pytorchs else ""


def hints(sizes: Iterable[Any]) -> tuple[Any, ...]:
    """The sizes of the first call, which adds no guard. None for one that depends on data."""
    return tuple(size if isinstance(size, int) else size.node.hint for size in sizes)


def elements_of(node: Node) -> int:
    return math.prod(hints(value_of(node).shape))


def bytes_of(node: Node) -> int:
    return elements_of(node) * int(value_of(node).itemsize)


def is_sized_tensor(node: Any) -> bool:
    value = value_of(node) if isinstance(node, Node) else None
    if not isinstance(value, Tensor) or value.layout is not torch.strided or value.is_conj() or value.is_neg():
        return False
    return all(hints(value.shape)) and None not in hints(value.stride())


def are_equal(first: Any, second: Any) -> bool:
    """For all the sizes that the graph may see."""
    return bool(statically_known_true(first == second))


def is_dense(node: Node, order: Sequence[int]) -> bool:
    """Whether it is contiguous once its axes are in that order."""
    shape, strides, expected = hints(value_of(node).shape), hints(value_of(node).stride()), 1
    for axis in reversed(order):
        if shape[axis] != 1 and strides[axis] != expected:
            return False
        expected *= shape[axis]
    return True


def is_view(node: Node) -> bool:
    return bool(name_of(node)) and (node.target.is_view or name_of(node) == "_unsafe_view")


def is_pointwise(node: Node) -> bool:
    if not name_of(node) or node.target._schema.is_mutable:
        return False
    tags = node.target.tags
    return node.target is CAST or (torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags)


def is_generated(node: Node) -> bool:
    """Whether Inductor writes the code for it, and so can compute its inputs on the way. It has no side effect."""
    if isinstance(value_of(node), torch.SymInt):
        return node.op == "call_function" and None not in hints([value_of(node)])
    return node.target is operator.getitem or is_pointwise(node) or is_view(node) or name_of(node) in _ALSO_GENERATED


def has_side_effect(node: Node) -> bool:
    return node.op == "call_function" and node.is_impure(impure_random=False) and name_of(node) not in _CHECKS


def feeds_selection(node: Node) -> bool:
    """The gradient of a maximum finds it by equality, in values that Inductor may recompute from that node.

    So nothing else may compute those values in the forward pass, since the last bits would differ.
    """
    seen, waiting = set(), [node]
    while waiting:
        for user in waiting.pop().users:
            if name_of(user) in ("amax", "amin", "max", "min", "median", "nanmedian"):
                return True
            if user not in seen and is_generated(user):
                seen.add(user)
                waiting.append(user)
    return False


class Position:
    """A place in a graph, before which nodes can be inserted. Nothing moves across a side effect to get there."""

    def __init__(self, node: Node, side_effects: Sequence[Node] = ()) -> None:
        self.node = node
        self._limit = next((each for each in side_effects if node < each), None)

    def reaches(self, node: Node) -> bool:
        return self._limit is None or node < self._limit

    def can_have(self, *nodes: Node) -> bool:
        return self._late_ancestors(nodes) is not None

    def bring(self, *nodes: Node) -> None:
        for late in self._late_ancestors(nodes) or ():
            self.node.prepend(late)

    def insert(self, target: Any, *arguments: Any) -> Node:
        with self.node.graph.inserting_before(self.node):
            node = self.node.graph.call_function(target, arguments)
        node.meta = {key: self.node.meta[key] for key in ("custom", "stack_trace") if key in self.node.meta}
        node.meta["val"] = target(*map_arg(arguments, value_of))
        return node

    def extent(self, node: Node, axis: int) -> Any:
        """As an argument of another node."""
        size = value_of(node).shape[axis]
        return int(size) if is_concrete_int(size) else self.insert(aten.sym_size.int, node, axis % value_of(node).dim())

    def _late_ancestors(self, nodes: Sequence[Node]) -> list[Node] | None:
        late: set[Node] = set()
        waiting = list(nodes)
        while waiting:
            node = waiting.pop()
            if node in late or node < self.node:
                continue
            if node is self.node or not self.reaches(node) or not (node.op == "get_attr" or is_generated(node)):
                return None
            late.add(node)
            waiting += node.all_input_nodes
        return sorted(late)


def erase_unused(*nodes: Node) -> None:
    """Those nodes, which must have no side effect, and then the generated nodes that only they needed."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if not node.users and not node._erased:
            waiting += filter(is_generated, node.all_input_nodes)
            node.graph.erase_node(node)
