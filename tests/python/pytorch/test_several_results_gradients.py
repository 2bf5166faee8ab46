"""Calls with several results, gathers or scatters, under autograd and tracers."""

from functools import partial

import numpy as np
import pytest

import estoc
from estoc import ArgumentError
from estoc import epilogue as ep
from feed_forward_cases import TORCH_DEVICES
from several_results import EPILOGUES, TRACED
from torch_cases import torch

SMOOTH = [name for name in EPILOGUES if not name.startswith("quantized")]


def randn(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def inputs_of(name, random, m, n, device="cpu"):
    arrays = EPILOGUES[name][1](random, m, n) if EPILOGUES[name][1] else {}
    return {
        key: torch.tensor(each, device=device) if each.dtype.kind == "i" else randn(*each.shape, device=device)
        for key, each in arrays.items()
    }


def gradcheck(call, **tensors):
    def function(*values):
        results = call(**dict(zip(tensors, values, strict=True)))
        return tuple(results.values()) if isinstance(results, dict) else results

    assert torch.autograd.gradcheck(function, tuple(tensors.values()))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("name", SMOOTH)
def test_gradcheck(device, name, random):
    def call(a, b, **inputs):
        return estoc.matmul(a, b, epilogue=partial(EPILOGUES[name][0], TRACED), inputs=inputs)

    gradcheck(call, a=randn(3, 2, device=device), b=randn(2, 4, device=device), **inputs_of(name, random, 3, 4, device))


@pytest.mark.parametrize("name", ["add_and_measure", "every_reduction", "halves_gradient", "pairs"])
def test_gradcheck_of_groups_with_gathers_and_scatters(name, random):
    indices = {"rows": torch.tensor([1, -1, 0, 1, 2]), "out_rows": torch.tensor([4, 0, -1, 2, 1])}

    def call(a, b, scale_a, bias, **inputs):
        function = partial(EPILOGUES[name][0], TRACED)
        return estoc.grouped_matmul(
            a, b, torch.tensor([1, 4]), scale_a=scale_a, bias=bias, epilogue=function, inputs=inputs, **indices
        )

    gradcheck(
        call, a=randn(3, 2), b=randn(2, 2, 4), scale_a=randn(3, 1), bias=randn(2, 4), **inputs_of(name, random, 5, 4)
    )


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("activation", [None, "relu", "geglu"])
@pytest.mark.parametrize("argument", ["rows", "columns", "out_rows"])
def test_gradcheck_of_indices(device, activation, argument):
    indices = torch.tensor([2, -1, 0] if argument == "out_rows" else [2, -1, 2, 0], device=device)
    b = randn(4 if argument == "columns" else 3, 4, device=device)
    gradcheck(partial(estoc.matmul, activation=activation, **{argument: indices}), a=randn(3, 3, device=device), b=b)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_gradcheck_of_a_convolution(layout):
    def function(y, gain):
        return {
            "gated": ep.swiglu(y * gain),
            "sums": ep.sum(y * y, axis="channels"),
            "placed": y * ep.row() + y * ep.column(),
        }

    def call(x, w, gain):
        return estoc.conv(x, w, layout=layout, epilogue=function, inputs={"gain": gain})

    gradcheck(
        call,
        x=randn(2, 3, 3, 3),
        w=randn(4, 3, 2, 2) if layout == "nchw" else randn(4, 2, 2, 3),
        gain=randn(4, 1, 1) if layout == "nchw" else randn(4),
    )


def test_a_quantized_result_has_no_gradient():
    a, b = (torch.randn(shape, requires_grad=True) for shape in ((3, 8), (8, 130)))
    results = estoc.matmul(a, b, epilogue=partial(EPILOGUES["quantized"][0], TRACED))
    assert {name: each.requires_grad for name, each in results.items()} == {"x": True, "q": False, "scale": False}
    torch.testing.assert_close(torch.autograd.grad(results["x"].sum(), a)[0], b.sum(1).expand(3, 8))


def test_only_the_stored_rows_of_out_change():
    a, b, out_rows = randn(3, 2), randn(2, 4), torch.tensor([5, -1, 0])
    out = {"x": torch.full((7, 4), 9.0).double(), "sums": torch.full((7,), 9.0)}
    expected = np.full((7, 4), 9.0)
    expected[[5, 0]] = (a @ b).detach()[[0, 2]]
    results = estoc.matmul(a, b, out_rows=out_rows, epilogue=partial(EPILOGUES["row_sum"][0], TRACED), out=out)
    assert results["x"] is out["x"]
    np.testing.assert_allclose(out["x"].detach(), expected)
    np.testing.assert_allclose(out["sums"].detach(), np.where(expected[:, 0] == 9, 9, expected.sum(1)), rtol=1e-6)
    with pytest.raises(ArgumentError, match=r"out\['sums'\] has shape \(7,\)"):
        estoc.matmul(a, b, epilogue=partial(EPILOGUES["row_sum"][0], TRACED), out={"sums": out["sums"]})


@pytest.mark.parametrize("name", ["add_and_measure", "halves_gradient", "cross_entropy", "quantized_gate"])
def test_torch_compile_and_vmap(name, random):
    function = EPILOGUES[name][0]

    def call(a, b, rows, inputs):
        return estoc.matmul(a, b, rows=rows, epilogue=lambda x, **named: function(TRACED, x, **named), inputs=inputs)

    a, b = (torch.randn(shape, requires_grad=True) for shape in ((5, 8), (8, 6)))
    arguments = b, torch.tensor([4, 4, 0]), {key: each.float() for key, each in inputs_of(name, random, 3, 6).items()}
    torch.compiler.reset()
    expected, actual = call(a, *arguments), torch.compile(call, backend="aot_eager", fullgraph=True)(a, *arguments)
    mapped = torch.vmap(lambda a: call(a, *arguments))(torch.stack((2 * a, a)))
    for key, each in expected.items():
        assert torch.equal(actual[key].double(), each.double())
        assert torch.equal(mapped[key][1].double(), each.double())
        if each.requires_grad:
            torch.testing.assert_close(
                *(torch.autograd.grad(result.sum(), a, retain_graph=True) for result in (each, actual[key]))
            )
