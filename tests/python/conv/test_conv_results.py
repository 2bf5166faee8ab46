"""Convolutions whose epilogue has several results, against float64."""

from functools import partial

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem, convolve
from convolutions import geometry_of, in_storage, operands
from several_results import TRACED, Reference, compare
from support import BF16, CUDA, F64, in_ci

LAYERS = {
    "plain": Problem(2, (9, 7), 16, 24, (3, 3), (1, 1)),
    "strided groups": Problem(3, (9, 8), 32, 48, (3, 2), (1, 0), (2, 2), groups=2),
    "depthwise": Problem(2, (6, 7), 16, 16, (3, 3), (1, 1), groups=16),
}
MORE_EMULATORS = [pytest.param(name, marks=in_ci) for name in ("emulator:sm90", "emulator:sm80")]


def batch_statistics(ep, y):
    return {
        "y": y,
        "rectified": ep.relu(y),
        "sum": ep.sum(y + 1, axis="channels"),
        "squares": ep.sum(y * y, axis="channels"),
        "max": ep.max(-abs(y) - 1),
    }


def gated(ep, y):
    gate, up = ep.halves(y)
    return {"y": ep.relu(gate) * up, "by_image": ep.min(up, axis=(1, 2, 3)), "swapped": ep.from_pairs(up, gate)}


def check(device, random, kind, problem, function, layout):
    a, b = operands(random, kind, problem, BF16)
    exact = convolve(kind, problem, a.astype(F64), b.astype(F64))
    if layout == "nchw":
        a, b, exact = (np.moveaxis(each, -1, 1) for each in (a, b, exact))
    a, b = (in_storage(each, "nhwc") for each in (a, b))
    arguments = {
        "fprop": {"x": a, "w": b},
        "dgrad": {"x_shape": exact.shape, "w": b, "dy": a},
        "wgrad": {"x": b, "w_shape": exact.shape, "dy": a},
    }[kind]
    call = partial(
        getattr(estoc, "conv" if kind == "fprop" else f"conv_{kind}"),
        epilogue=partial(function, TRACED),
        layout=layout,
        **geometry_of(problem),
    )
    compare(
        device,
        call,
        function(Reference(1 if layout == "nchw" else -1), exact),
        {"y": BF16, "rectified": BF16},
        **arguments,
    )


@pytest.mark.parametrize("device", ["cpu", *MORE_EMULATORS, CUDA])
@pytest.mark.parametrize("kind", ["fprop", "dgrad", "wgrad"])
@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_the_statistics_of_a_batch_norm(device, kind, layer, layout, random):
    check(device, random, kind, LAYERS[layer], batch_statistics, layout)


@pytest.mark.parametrize("device", ["cpu", *MORE_EMULATORS, CUDA])
@pytest.mark.parametrize("layer", ["strided groups", "depthwise"])
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_halves_of_the_channels(device, layer, layout, random):
    check(device, random, "fprop", LAYERS[layer], gated, layout)


def test_the_main_kernel_stores_and_reduces(random):
    x, w = operands(random, "fprop", LAYERS["plain"], BF16)
    plan = estoc.explain_conv(
        x, w, padding=1, layout="nhwc", epilogue=partial(batch_statistics, TRACED), device="emulator:sm90"
    )
    assert not any("splitk_reduce" in kernel for kernel in plan.kernels)
    check("emulator:sm90", random, "fprop", LAYERS["plain"], batch_statistics, "nhwc")
