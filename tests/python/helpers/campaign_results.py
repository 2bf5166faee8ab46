"""Gives a call of the campaign further results: arrays, reductions, and values of its halves or pairs."""

import dataclasses
from functools import partial

import numpy as np

from campaign_draws import surroundings
from several_results import TRACED, Reference, placed_rows
from support import BF16, F16, F32, F64, Embedded, poisoned


def several(ep, x, split, reductions):
    value = x if split is None else np.subtract(*getattr(ep, split)(x))
    reduced = {
        f"{kind} {index}": getattr(ep, kind)(value + 1, axis=axis) for index, (kind, axis) in enumerate(reductions)
    }
    return {"x": x, "second": 2 * value, **reduced}


def can_have_results(call):
    """Then `expected` is the epilogue's input."""
    arguments = call.arguments
    return (
        call.error is None
        and arguments.get("activation") == "identity"
        and not {"scale_d", "out_rows"} & arguments.keys()
    )


def with_results(draw, call, computed_rows=None):
    arguments, is_product = call.arguments, "a" in call.arguments
    reference = Reference(1 if arguments.get("layout") == "nchw" else -1)
    x = call.expected if computed_rows is None else call.expected[:computed_rows]
    axes = [-1, -1, -2, None, (0, -1) if x.ndim > 2 else -1] if is_product else ["channels", "channels", None, 0, -1]
    reductions = [
        (draw.trait(f"reduction {index}", ["sum", "sum", "max", "min", "logsumexp"]), draw.trait(f"axis {index}", axes))
        for index in range(draw.trait("reductions", [0, 1, 1, 2, 3]))
    ]
    may_split = x.shape[reference.axis] % 2 == 0 and "scale_b" not in arguments
    split = draw.trait("split", [None, None, "halves", "pairs"]) if may_split else None
    function = partial(several, split=split, reductions=reductions)

    expected, out = function(reference, x) | {"x": call.expected}, {"x": arguments["out"]}
    first_input = next(arguments[name] for name in ("a", "x", "dy") if name in arguments)
    types = [F64, F32] if first_input.view.dtype == F64 else [F32, BF16, F16]
    for name in list(expected)[1:]:
        if computed_rows is not None and getattr(expected[name], "keeps_rows", True):
            expected[name] = placed_rows(expected[name], np.arange(computed_rows), len(call.expected), np.nan)
        values = poisoned(expected[name].shape, draw.trait(f"type of {name}", types))
        order = (
            draw.matrix_order(name, values.ndim)
            if is_product
            else np.argsort([-abs(step) for step in out["x"].view.strides])
        )
        out[name] = Embedded(values, order if name == "second" else None, **surroundings("out", values.dtype))
    arguments = {name: value for name, value in arguments.items() if name != "activation"}
    return dataclasses.replace(
        call, arguments=arguments | {"out": out, "epilogue": partial(function, TRACED)}, expected=expected
    )
