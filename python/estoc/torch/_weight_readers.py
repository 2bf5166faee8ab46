"""Finds the layers whose weight another module reads, as Mamba's mixer does. Those cannot hold packed bytes."""

import dis
import inspect
from functools import cache
from types import FunctionType
from typing import Any

from torch import nn


@cache
def _names_before_weight(module_type: Any) -> frozenset[str]:
    """Each `name` of a `name.weight` in `forward`, or in the methods that it leads to."""
    names, pending, seen = set(), ["forward"], {"forward"}
    while pending:
        method = inspect.unwrap(getattr(module_type, pending.pop(), None))  # type: ignore[arg-type]
        if not isinstance(method, FunctionType):
            continue
        loads = [each.argval if each.opname == "LOAD_ATTR" else None for each in dis.get_instructions(method)]
        for owner, attribute, following in zip(loads, loads[1:], loads[2:], strict=False):
            if owner and attribute == "weight" and following != "device":
                names.add(owner)
        pending += {*method.__code__.co_names} - seen
        seen.update(pending)
    return frozenset(names)


def layers_read_by_parents(model: nn.Module) -> set[nn.Module]:
    return {
        child
        for parent in model.modules()
        if not isinstance(parent, nn.TransformerEncoderLayer)  # a hook stops its reads
        for name, child in parent.named_children()
        if name in _names_before_weight(parent.__class__)
    }
