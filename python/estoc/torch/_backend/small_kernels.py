"""Rewrites that spare an epilogue some arrays, or Inductor some kernels."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from estoc._quantized.rows_operator import QUANTIZE_ROWS
from estoc.torch._backend.nodes import (
    CAST,
    Position,
    aten,
    elements_of,
    erase_unused,
    feeds_selection,
    has_side_effect,
    is_generated,
    is_pointwise,
    is_sized_tensor,
    is_view,
    value_of,
)
from estoc.torch._backend.products import READERS

_AFFINE = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor)
# Beyond the first, a kernel's launch hardly counts. The second bounds the memory that is filled ahead of its use.
_MOST_ELEMENTS, _MOST_ELEMENTS_TOGETHER = 1 << 22, 1 << 25


def share_equal_operands(graph: Graph) -> None:
    """Layers with the same input each reshape, cast or quantize it, and for inference nothing else merges those."""
    first_with: dict[Any, Node] = {}
    first_of: dict[Node, Node] = {}
    repeated = []
    for node in list(graph.nodes):
        if has_side_effect(node):
            first_with.clear()
        elif is_generated(node) or node.target is QUANTIZE_ROWS:
            arguments = map_arg((node.args, node.kwargs), lambda each: first_of.get(each, each))
            first_of[node] = first_with.setdefault((node.target, repr(arguments)), node)
        elif node.target in READERS:
            for operand in node.all_input_nodes:
                if (first := first_of.get(operand, operand)) is not operand:
                    node.replace_input_with(operand, first)
                    repeated.append(operand)
    erase_unused(*repeated)
    erase_unused(*graph.find_nodes(op="call_function", target=QUANTIZE_ROWS))


def _affine_chain(first: Node, x: Node, position: Position) -> list[Node]:
    """Sums and products of x with small arrays of one shape, such as a batch norm's in inference."""
    chain: list[Node] = []
    node = first
    while node.target in _AFFINE and not node.kwargs and node.args[0] is x and is_sized_tensor(operand := node.args[1]):
        value, other = value_of(node), value_of(operand)
        is_small = elements_of(operand) < elements_of(x) == elements_of(node) and other.device == value.device
        is_alike = not chain or str(other.shape) == str(value_of(chain[0].args[1]).shape)
        is_wide = value.dtype is value_of(first).dtype and value.dtype in (torch.float32, torch.float64)
        if not (is_small and is_alike and is_wide and position.can_have(operand)):
            break
        chain.append(node)
        if len(node.users) != 1:
            break
        x, node = node, next(iter(node.users))
    return chain


def fold_affine_chains(product: Node, position: Position) -> None:
    """Each becomes x * scale + shift."""
    for x in [product, *(user for user in product.users if user.target is CAST)]:
        for chain in [_affine_chain(user, x, position) for user in x.users]:
            if len(chain) < 3 or feeds_selection(product):
                continue
            here, scale, shift = Position(chain[-1]), None, None
            for node in chain:
                operand = here.insert(CAST, node.args[1], value_of(node).dtype)
                if node.target is aten.mul.Tensor:
                    scale = here.insert(node.target, scale, operand) if scale else operand
                    shift = shift and here.insert(node.target, shift, operand)
                elif shift:
                    shift = here.insert(node.target, shift, operand)
                else:
                    shift = here.insert(aten.neg.default, operand) if node.target is aten.sub.Tensor else operand
            scaled = here.insert(aten.mul.Tensor, x, scale) if scale else x
            chain[-1].replace_all_uses_with(here.insert(aten.add.Tensor, scaled, shift) if shift else scaled)
            erase_unused(chain[-1])


def _is_small_function_of_inputs(node: Node) -> bool:
    value = value_of(node)
    if not is_pointwise(node) or value.itemsize < 2 or not value.dtype.is_floating_point:
        return False
    if not all(isinstance(size, int) for size in value.shape) or value.numel() > _MOST_ELEMENTS:
        return False
    seen: set[Node] = set()
    waiting = [node]
    while waiting:
        each = waiting.pop()
        if each.op != "placeholder" and not is_pointwise(each) and not is_view(each):
            return False
        waiting += {*each.all_input_nodes} - seen
        seen |= {*each.all_input_nodes}
    return True


def _beneath_views(node: Node) -> Node:
    while is_view(node):
        node = node.args[0]
    return node


def batch_small_kernels(calls: Iterable[Node], side_effects: Sequence[Node]) -> None:
    """The casts of weights and the folded batch norms would each take a kernel. A foreach operator computes many."""
    operands = {_beneath_views(operand) for call in calls for operand in call.args[0]}
    waiting = sorted(filter(_is_small_function_of_inputs, operands))
    while len(waiting) > 1:
        batch = [waiting.pop(0)]
        copies = Position(batch[0].next).insert(aten._foreach_mul.Scalar, batch[:], 1)
        position, elements = Position(copies, side_effects), elements_of(batch[0])
        while waiting and elements < _MOST_ELEMENTS_TOGETHER and position.can_have(waiting[0]):
            position.bring(waiting[0])
            elements += elements_of(waiting[0])
            batch.append(waiting.pop(0))
        copies.args = batch, 1
        copies.meta["val"] = copies.target([*map(value_of, batch)], 1)
        after = Position(copies.next)
        for index, node in enumerate(batch):
            copy = after.insert(operator.getitem, copies, index)
            for user in [user for user in node.users if copy < user]:
                user.replace_input_with(node, copy)
