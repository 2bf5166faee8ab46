"""DTensor's rules for the operators, which follow from the labels of their axes."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

if torch.distributed.is_available():
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, experimental
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    DISTRIBUTED_TYPES: tuple[type, ...] = (DTensor,)
else:
    DISTRIBUTED_TYPES = ()

Axes = Sequence[Hashable | None]


class Labels(NamedTuple):
    """Axes with one label are sharded together, as in einsum. None marks an axis that cannot be sharded."""

    a: Axes
    b: Axes
    bias: Axes
    result: Axes
    activation: str


def is_sharded_along(tensor: Tensor, axis: int | None) -> bool:
    if axis is None or not isinstance(tensor, DISTRIBUTED_TYPES):
        return False
    sharded: Any = tensor
    return any(
        placement.is_shard(axis if axis >= 0 else max(sharded.ndim + axis, 0)) for placement in sharded.placements
    )


def _placement(axes: Axes, label: Hashable | None) -> Any:
    return Shard(axes.index(label)) if label is not None and label in axes else Replicate()


def _choices(labels: Labels) -> list[tuple[Any, dict[str, Any]]]:
    """The result's placement and those of a, b and the bias: with nothing sharded, and for each label."""
    choices = []
    for label in dict.fromkeys((None, *labels.a, *labels.b)):
        a, b, bias, result = (_placement(axes, label) for axes in labels[:4])
        if label is not None and label not in labels.result:
            if labels.activation != "identity":
                continue
            bias = result = Partial()  # each rank adds its share of the bias to its partial sum
        choices.append((result, {"a": a, "b": b, "bias": bias}))
    return choices


def register_sharding(op: Any, labels_of: Callable[..., Labels]) -> None:
    if not DISTRIBUTED_TYPES:
        return
    roles = ["a", "b", *(argument.name for argument in op._schema.arguments[2:])]

    def rules(*arguments: Any) -> list[tuple[list[Any], list[Any]]]:
        given = [role for role, value in zip(roles, arguments, strict=False) if hasattr(value, "placements")]
        return [
            ([result], [inputs.get(role, Replicate()) for role in given])
            for result, inputs in _choices(labels_of(*arguments))
        ]

    experimental.register_sharding(op)(rules)
    # DTensor would otherwise remember one choice for all activations, since they are strings.
    DTensor._op_dispatcher.sharding_propagator.op_to_schema_info[op] = RuntimeSchemaInfo(2, needs_pytree=True)
