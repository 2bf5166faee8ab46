"""torch.compile(backend="estoc")."""

import copy
import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402

import estoc.torch  # noqa: E402
from compiled_graphs import fused_since, without_code_generation  # noqa: E402
from random_graphs import check_random_graph, outcome  # noqa: E402
from support import CPU_AND_HOPPER, ROOT, in_ci, needs_gpu  # noqa: E402

on_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=in_ci) for seed in range(8, 32))])
def test_random_graphs(seed):
    check_random_graph(seed, "cpu", without_code_generation)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=in_ci) for seed in (2, 6)])
def test_random_graphs_on_the_emulator(seed, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    check_random_graph(seed, "cpu", without_code_generation)


@on_gpu
@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_on_the_gpu(seed, device):
    check_random_graph(seed, device, "estoc")


@pytest.mark.thorough
def test_a_second_process_takes_the_graphs_from_the_cache(tmp_path):
    script = """
from torch._dynamo.utils import counters
from random_graphs import check_random_graph
check_random_graph(17, "cpu", "estoc")
print(counters["inductor"]["fxgraph_cache_miss"], counters["inductor"]["fxgraph_cache_hit"])
"""
    paths = os.pathsep.join([str(ROOT / "tests/python/helpers"), *sys.path])
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "PYTHONPATH": paths}
    first, second = (subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in range(2))
    assert (first.split(), second.split()) == ([b"2", b"0"], [b"0", b"2"])


def fused_in(function, *shapes, trains=False):
    """Also checks the results against float64."""
    x, *parameters = (torch.randn(shape) / shape[-1] ** 0.5 for shape in shapes)
    before, compiled = estoc.torch.report(), torch.compile(function, backend=without_code_generation, fullgraph=True)
    exact = outcome(function, x.double(), [each.double() for each in parameters], trains)
    torch.testing.assert_close([each.double() for each in outcome(compiled, x, parameters, trains)], exact, **CLOSE)
    return fused_since(before)


CLOSE = {"rtol": 1e-4, "atol": 1e-4}
X, W = (2, 128, 64), (64, 64)
IMAGES, FILTERS = (2, 16, 8, 8), (16, 16, 3, 3)


def residual_block(x, w, mean, variance, gain, bias):
    return [(functional.batch_norm(functional.conv2d(x, w, padding=1), mean, variance**2 + 1, gain, bias) + x).relu()]


def clamped_silu(x, w):
    y = x @ w
    return [y.clamp(max=100) * y.sigmoid()]


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda x, w, b: [functional.gelu(functional.linear(x, w, b))], [X, W, (64,)], {"product: add, gelu": 1}),
        (lambda x, g, u: [functional.silu(x @ g) * (x @ u)], [X, W, W], {"product": 1, "product: silu, multiply": 1}),
        (lambda x, q, k, v: [x @ q, x @ k, x @ v], [X, W, W, W], {"product | product | product": 1}),
        (lambda x, w: [(x @ w * 3).softmax(-1)], [X, W], {"product": 1}),
        (lambda x, w: [(x @ w).transpose(0, 2).tanh()], [X, W], {"product: tanh": 1}),
        (lambda x, w, position: [x @ w + position], [X, W, (128, 64)], {"product": 1}),
        (lambda x, w: [(x @ w) ** 0], [X, W], {"product": 1}),
        (clamped_silu, [X, W], {"product: minimum, sigmoid, multiply": 1}),
        (residual_block, [IMAGES, FILTERS, *[(16,)] * 4], {"fprop: multiply, add, add, relu": 1}),
    ],
    ids=["gelu", "gate", "qkv", "softmax", "transpose", "part of an axis", "constant", "clamp", "batch norm"],
)
def test_what_is_fused(function, shapes, expected):
    assert fused_in(function, *shapes) == expected


def test_training_stores_the_activations_input_and_fuses_its_gradient():
    fused = fused_in(lambda x, a, b: [functional.silu(x @ a) @ b], X, W, W, trains=True)
    assert fused["product: silu -> store, store"] == 1
    assert sum(count for description, count in fused.items() if "sigmoid" in description) == 1


@pytest.mark.parametrize(
    ("options", "gradients"),
    [
        ({"stride": 2, "padding": 1, "output_padding": 1}, {"fprop": 1, "wgrad": 1}),
        ({"stride": (3, 1), "output_padding": (2, 0), "dilation": 2, "groups": 2}, {"fprop": 1, "wgrad": 1}),
        ({"stride": (2, 1), "output_padding": 1, "dilation": 2}, {}),
    ],
    ids=["upsampling", "groups", "output padding as large as the stride"],
)
def test_the_gradients_of_a_transposed_convolution(options, gradients):
    def function(x, w, bias):
        return [functional.conv_transpose2d(x, w, bias, **options)]

    fused = fused_in(function, (2, 8, 5, 6), (8, 4, 3, 3), (4 * options.get("groups", 1),), trains=True)
    assert fused == {"transpose: add": 1} | gradients


@pytest.mark.parametrize("device", CPU_AND_HOPPER)
@pytest.mark.parametrize(
    ("dtype", "view", "block", "expected"),
    [
        (torch.float16, lambda y: y, 128, "product: relu -> quantize, scales"),
        (torch.float32, lambda y: y, 128, "product: relu"),
        (torch.float16, lambda y: y, 64, "product: relu"),
        (torch.float16, lambda y: y.T, 128, "product: relu"),
        (torch.float16, lambda y: y.reshape(-1, 80), 128, "product: relu"),
    ],
    ids=["blocks", "no wgmma", "other blocks", "transposed", "other rows"],
)
def test_an_epilogue_quantizes_blocks_of_its_own_rows(device, dtype, view, block, expected):
    def function(x, w):
        return estoc.quantize_rows(view((x @ w).relu()), block=block)

    before, compiled = estoc.torch.report(), torch.compile(function, backend=without_code_generation, fullgraph=True)
    for rows in (256, 3):
        x, w = (torch.randint(-3, 4, shape, dtype=dtype, device=device) for shape in ((rows, 64), (64, 400)))
        torch._dynamo.maybe_mark_dynamic(x, 0)
        (q, scale), exact = compiled(x, w), view((x.double() @ w.double()).relu())
        largest = torch.stack([each.amax(1) for each in exact.split(block, 1)], 1)
        torch.testing.assert_close(scale.double(), torch.where(largest > 0, largest / 448, 1), **CLOSE)
        restored = q.double() * scale.repeat_interleave(block, 1)[:, : q.shape[1]]
        torch.testing.assert_close(restored, exact, rtol=1 / 16, atol=0)
    assert fused_since(before) == {expected: 2}


@pytest.mark.parametrize(("dtype", "expected"), [(torch.float32, "product: add"), (torch.bfloat16, "product")])
def test_a_residual_stream_is_not_rounded_more_often_than_by_inductor(dtype, expected):
    def function(x, first, second):
        stream = x + x @ first
        return stream + functional.layer_norm(stream, (64,)) @ second

    before = estoc.torch.report()
    torch.compile(function, backend=without_code_generation)(*(torch.randn(shape, dtype=dtype) for shape in (X, W, W)))
    assert fused_since(before)[expected] == (2 if dtype is torch.float32 else 1)


def test_a_maximum_finds_its_argument_again():
    def function(x, w, v):
        activated = functional.gelu(x @ w)
        return [activated @ v, activated.amax(-1)]

    assert all("gelu" not in each for each in fused_in(function, X, W, W, trains=True))


def test_an_input_is_read_before_it_is_overwritten():
    def function(x, w, total):
        y = (x @ w + total).relu()
        total.add_(y)
        return y * total

    x, w, total = torch.randn(8, 8), torch.randn(8, 8), torch.randn(8, 8)
    expected_total = total.clone()
    expected = function(x, w, expected_total)
    actual = torch.compile(function, backend=without_code_generation)(x, w, total)
    torch.testing.assert_close((actual, total), (expected, expected_total), **CLOSE)


def test_other_types_stay_with_inductor():
    a, before = torch.randint(-9, 9, (4, 4)), estoc.torch.report()
    assert torch.equal(torch.compile(lambda a: (a @ a).relu(), backend=without_code_generation)(a), (a @ a).relu())
    assert fused_since(before) == {}


@pytest.mark.thorough
def test_inductors_cpp_wrapper_takes_epilogues_and_lists_of_one_result():
    name = 'a "name";\n\\'

    def function(x, w):
        y = (x @ w).relu()
        own = estoc.matmul(y, w, epilogue=lambda z, p, q: {name: z * p + q}, inputs={"p": x, "q": y})
        return own[name], estoc.torch.mlp(x, w, w, activation="relu")

    x, w, before = torch.randn(5, 8), torch.randn(8, 8), estoc.torch.report()
    actual = torch.compile(function, backend="estoc", fullgraph=True, options={"cpp_wrapper": True})(x, w)
    y = (x @ w).relu()
    torch.testing.assert_close(actual, (y @ w * x + y, y @ w), **CLOSE)
    assert fused_since(before) == {"product: relu": 1}


def test_modes_options_and_the_users_own_pass_reach_inductor(monkeypatch):
    from torch._inductor import compile_fx

    seen = []

    def record(module, inputs, config_patches, **_):
        seen.append(config_patches)
        config_patches["post_grad_custom_post_pass"](module.graph)
        return module

    monkeypatch.setattr(compile_fx, "compile_fx", record)
    torch.compile(torch.sin, backend="estoc", mode="reduce-overhead")(torch.ones(2))
    torch.compile(torch.cos, backend="estoc", options={"post_grad_custom_post_pass": seen.append})(torch.ones(2))
    assert seen[0]["triton.cudagraphs"]
    assert seen[0]["post_grad_custom_post_pass"].uuid() is not None
    assert seen[1]["post_grad_custom_post_pass"].uuid() is None  # a plain function cannot be cached
    assert isinstance(seen[2], torch.fx.Graph)


@on_gpu
@pytest.mark.parametrize(("mode", "trains"), [("reduce-overhead", False), ("default", True)])
def test_a_network_under_autocast_is_as_exact_as_under_inductor(device, mode, trains):
    def block(channels):
        return nn.Conv2d(channels, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.SiLU()

    model = nn.Sequential(*block(3), *block(32), nn.Flatten(), nn.Linear(32 * 64, 96), nn.GELU(), nn.Linear(96, 10))
    model, x = model.to(device).train(trains), torch.randn(64, 3, 8, 8, device=device)

    def results(run, x):
        with torch.set_grad_enabled(trains), torch.autocast(device, torch.bfloat16):
            y = run(x)
        gradients = torch.autograd.grad(y.float().square().sum(), [*run.parameters()]) if trains else ()
        return torch.cat([each.flatten().double() for each in (y, *gradients)])

    def error(backend):
        compiled = torch.compile(model, backend=backend, mode=mode)
        return max((results(compiled, x) - exact).norm() for _ in range(3))

    exact, before = results(copy.deepcopy(model).double(), x.double()), estoc.torch.report()
    assert error("estoc") < 1.2 * error("inductor")
    assert any("gelu" in each for each in fused_since(before))
