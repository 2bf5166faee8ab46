"""The pass: each product of a graph becomes a call of estoc, with the nodes that its epilogue takes over."""

import itertools
import operator
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, Node

from estoc import _core
from estoc._compiler_pool import Kernel, compile_all
from estoc._config import public_config
from estoc._errors import CompileError
from estoc.torch._backend.calls import COMPILED_CALL, encoded
from estoc.torch._backend.nodes import Position, are_equal, aten, erase_unused, has_side_effect, value_of
from estoc.torch._backend.plans import Plan, best_plan
from estoc.torch._backend.products import READERS, Product, products_of
from estoc.torch._backend.region import Region, Source, is_identity
from estoc.torch._backend.small_kernels import batch_small_kernels, fold_affine_chains, share_equal_operands


class _Placed(NamedTuple):
    node: Node
    plan: Plan


def _as_argument(source: Source, product: Product, position: Position) -> Node:
    node = source.node
    position.bring(node)
    if source.varies is None:
        return node
    if source.order:
        for _ in range(len(source.order) - value_of(node).dim()):
            node = position.insert(aten.unsqueeze.default, node, 0)
        node = position.insert(aten.permute.default, node, list(source.order))
    shape, extents = value_of(node).shape, value_of(product.node).shape
    wanted = [extent if varies else 1 for extent, varies in zip(extents, source.varies, strict=True)]
    if len(shape) <= len(wanted) and all(map(are_equal, [1] * (len(wanted) - len(shape)) + [*shape], wanted)):
        return node
    if sum(source.varies) == 1:
        return position.insert(aten.reshape.default, node, [-1 if varies else 1 for varies in source.varies])
    sizes = [
        position.extent(product.b if axis == len(wanted) - 1 else product.a, axis) if varies else 1
        for axis, varies in enumerate(source.varies)
    ]
    return position.insert(aten.reshape.default, node, sizes)


def _place(plan: Plan) -> _Placed:
    region = plan.region
    product, position = region.product, region.position
    tensors = [product.a, product.b, *product.scales, *(_as_argument(each, product, position) for each in plan.sources)]
    order, like = region.members[product.node].order, product.gradient_of
    shape = [position.extent(like, axis) for axis in range(len(order))] if like else []
    call = position.insert(COMPILED_CALL, tensors, encoded([plan.spec]), shape, not is_identity(order))
    results = (position.insert(operator.getitem, call, index) for index in itertools.count())
    for node in plan.results:
        if node in region.quantizers:
            values_and_scales = next(results), next(results)
            for user in list(node.users):
                user.replace_all_uses_with(values_and_scales[user.args[1]])
                node.graph.erase_node(user)
            continue
        result, there = next(results), Position(node)
        if node in region.sums:
            result = there.insert(aten.reshape.default, result, list(value_of(node).shape))
        for view in region.members[node].views if node in region.members else ():
            result = there.insert(view.target, result, *view.args[1:])
        node.replace_all_uses_with(result)
    return _Placed(call, plan)


def _take_over(products: list[Product], side_effects: Sequence[Node], fuses: bool) -> list[_Placed]:
    """The products of one node."""
    call = products[0].call
    position, placed = Position(call, side_effects), []
    if not all(best_plan(Region(product, position, grows=False)) for product in products):
        return []
    for product in products:
        if fuses:
            fold_affine_chains(product.node, position)
        plan = best_plan(Region(product, position, grows=fuses))
        assert plan is not None
        placed.append(_place(plan))
    if call.target is aten.convolution_backward.default:
        dy = call.args[0]
        for user in [user for user in call.users if user.target is operator.getitem and user.args[1] == 2]:
            user.replace_all_uses_with(position.insert(aten.sum.dim_IntList, dy, [0, *range(2, value_of(dy).dim())]))
            erase_unused(user)
    erase_unused(call, *(node for each in placed for node in each.plan.results))
    return placed


def _can_share_launch(plan: Plan) -> bool:
    """A list of products has one result for each, and neither splits K nor has a GEMV kernel."""
    config = public_config(plan.explanation.config)
    is_plain = plan.spec.kind == "product" and plan.spec.has_one_plain_result
    return is_plain and config.split_k in (None, 1) and config.reduction != "stream_k" and config.schedule != "gemv"


def _can_join(first: _Placed, later: _Placed, side_effects: Sequence[Node]) -> bool:
    position, tensors = Position(first.node, side_effects), later.node.args[0]
    if tensors[0] is not first.node.args[0][0] or not position.reaches(later.node) or not position.can_have(*tensors):
        return False
    return _can_share_launch(first.plan) and _can_share_launch(later.plan)


def _merged(placed: list[_Placed], side_effects: Sequence[Node]) -> list[_Placed]:
    """Consecutive products of one `a`, such as Q, K and V, share a launch. Returns those that stay alone."""
    groups: list[list[_Placed]] = []
    for each in placed:
        if groups and _can_join(groups[-1][0], each, side_effects):
            groups[-1].append(each)
        else:
            groups.append([each])
    for group in (group for group in groups if len(group) > 1):
        position, tensors = Position(group[0].node, side_effects), [x for each in group for x in each.node.args[0]]
        position.bring(*tensors)
        call = position.insert(COMPILED_CALL, tensors, encoded([each.plan.spec for each in group]), [], False)
        for index, each in enumerate(group):
            for user in list(each.node.users):
                user.args = call, index
        erase_unused(*(each.node for each in group))
    return [group[0] for group in groups if len(group) == 1]


def _compile_kernels(placed: Sequence[_Placed]) -> None:
    """Side by side, where the first run would compile one after another. That run reports any failure."""
    kernels = {
        Kernel(name, code, _core.gpu_capability(a.get_device()))
        for each in placed
        if (a := value_of(each.node)[0]).is_cuda
        for name, code in _core.sources(each.plan.call, load=False)
    }
    with suppress(CompileError):
        deque(compile_all([kernel for kernel in kernels if not kernel.is_cached]), maxlen=0)


def move_to_estoc(graph: Graph, fuses: bool = True) -> None:
    nodes: list[Any] = [node for node in graph.nodes if node.target in READERS and any(products_of(node))]
    if not nodes:
        return
    with value_of(nodes[0].all_input_nodes[0]).fake_mode, enable_python_dispatcher(), torch.no_grad():
        share_equal_operands(graph)
        side_effects = list(filter(has_side_effect, graph.nodes))
        placed = []
        for node in nodes:
            if products := list(products_of(node)):
                placed += _take_over(products, side_effects, fuses)
        alone = _merged(placed, side_effects)
        batch_small_kernels(graph.find_nodes(op="call_function", target=COMPILED_CALL), side_effects)
    _compile_kernels(alone)
