"""Bias, residual and the built-in activations, and split-K within a cluster."""

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import ACTIVATIONS, ELEMENTWISE, assert_close, check, scales
from support import (
    BF16,
    E4M3,
    F16,
    F32,
    F64,
    HOPPERS,
    REAL_DEVICES,
    S8,
    S32,
    assert_exact,
    integers,
    needs_hopper,
    reference,
    stored,
)


def operands(random, m, n, k, batch=(), dtype=F16, layout="c"):
    return integers(random, (*batch, m, k), dtype), stored(integers(random, (*batch, k, n), dtype), layout)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_activations_have_pytorchs_values(torch, device, name, dtype):
    x = np.append(np.linspace(-12, 12, 4001), [-1e4, -90, -1e-20, 1e-20, 90, 1e4, np.nan]).astype(dtype)[:, None]
    functional = torch.nn.functional
    own = {"identity": lambda x: x, "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh")}
    expected = (own.get(name) or getattr(functional, name))(torch.from_numpy(x).double()).numpy()
    for activation in (name, getattr(estoc.epilogue, name)):
        assert_close(estoc.matmul(x, np.ones((1, 1), dtype), activation=activation, device=device), expected)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("activation", [*ACTIVATIONS, ("leaky_relu", 0.3)], ids=str)
@pytest.mark.parametrize("result", [F32, BF16], ids=str)
def test_the_whole_formula(device, activation, result, random):
    a, b = operands(random, 70, 48, 72, (2,))
    addends = {"c": integers(random, (2, 70, 48)), "beta": 0.5, "bias": integers(random, 48, F32)}
    check(device, a, b, alpha=0.125, activation=activation, scale_d=3, out_dtype=result, **addends)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
@pytest.mark.parametrize(("m", "n"), [(1, 45), (70, 1), (70, 45)])
def test_kinds_of_bias(device, m, n, order, random):
    a, b = operands(random, m, n, 72, (3,))
    for bias in (integers(random, n), integers(random, (3, 1, n), F32), integers(random, 2 * n, BF16)[::-2]):
        check(device, a, b, bias=bias, out_order=order)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_vectors_and_an_empty_k(device, random):
    a, b = operands(random, 1, 48, 72)
    check(device, a[0], b, bias=integers(random, 48), alpha=0.125, activation="swiglu")
    check(device, *operands(random, 5, 48, 0), bias=integers(random, 48), activation="gelu")


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_integer_bias_and_relu_pass_through_no_float(device, random):
    a, b = operands(random, 40, 24, 80, dtype=S8)
    check(device, a, b, bias=random.integers(-(2**30), 2**30, 24).astype(S32), activation="relu", out_dtype=S32)


@pytest.mark.parametrize("device", ["cpu", *HOPPERS])
def test_residual_in_place_with_bias_and_gelu(device, random):
    (a, b), bias, c = operands(random, 150, 136, 72, (2,)), integers(random, 136), integers(random, (2, 150, 136))
    expected = ACTIVATIONS["gelu"](reference(a, b, c, alpha=0.125) + bias)
    assert_close(estoc.matmul(a, b, alpha=0.125, c=c, bias=bias, activation="gelu", out=c, device=device), expected)


SWIGLUS = {
    "several tiles": (150, 400, "c", None),
    "narrow": (9, 400, "c", Config(split_k=1)),
    "split": (70, 144, "c", Config(split_k=3, reduction="parallel")),
    "unaligned halves of a row-major b": (70, 150, "r", None),
    "row-major b": (70, 272, "r", None),
    "multistage": (70, 150, "c", Config(schedule="multistage")),
}


@pytest.mark.parametrize("device", ["cpu", *HOPPERS])
@pytest.mark.parametrize("name", SWIGLUS)
def test_swiglu(device, name, random):
    m, n, layout, config = SWIGLUS[name]
    a, b = operands(random, m, n, 200, (2,), BF16, layout)
    check(device, a, b, alpha=1 / 16, bias=integers(random, n), activation="swiglu", config=config, out_dtype=BF16)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("shapes", [((70, 1), (1, 512)), ((70, 2), (2, 4))], ids=["rowwise", "blocks"])
def test_swiglu_of_scaled_fp8(device, shapes, random):
    a, b = operands(random, 70, 512, 256, dtype=E4M3)
    scale_a, scale_b = (scales(random, *shape) / 4 for shape in shapes)
    check(device, a, b, scale_a=scale_a, scale_b=scale_b, activation="swiglu", out_dtype=BF16)


def test_result_of_swiglu_has_half_the_columns(random):
    a, b = operands(random, 5, 12, 8, (2,))
    assert estoc.matmul(a, b, activation="swiglu").shape == (2, 5, 6)


@pytest.mark.parametrize("dtype", [BF16, E4M3], ids=str)
@pytest.mark.parametrize(
    ("device", "slices"),
    [("emulator:sm90", 3), *(pytest.param("cuda", slices, marks=needs_hopper) for slices in range(2, 9))],
)
def test_split_inside_a_cluster(device, slices, dtype, random):
    config = Config(reduction="cluster", split_k=slices, schedule="cooperative")
    for m, k in ((13, 1168), (16, 144)):  # the second has fewer K tiles than split-K slices
        a, b = operands(random, m, 200, k, (2,), dtype)
        check(device, a, b, bias=integers(random, 200), activation="relu", config=config, out_dtype=BF16)


@pytest.mark.parametrize("slices", range(2, 9))
def test_split_inside_a_cluster_is_one_kernel(slices):
    a, b = np.empty((16, 4096), BF16), np.empty((512, 4096), BF16).T
    config = Config(reduction="cluster", split_k=slices, schedule="cooperative")
    explanation = estoc.explain(a, b, activation="gelu", config=config, device="emulator:sm90")
    assert (explanation.config.reduction, explanation.config.split_k) == ("cluster", slices)
    assert (len(explanation.kernels), explanation.workspace_bytes) == (1, 0)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_nan_passes_through_relu(device):
    a = np.array([[np.nan], [-1], [2]], F16)
    assert_exact(estoc.matmul(a, np.ones((1, 8), F16), activation="relu", device=device), np.maximum(a, [0] * 8))
