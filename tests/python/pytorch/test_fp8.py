"""convert(quantize="fp8")."""

import copy
import io

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch import nn  # noqa: E402

import estoc.torch  # noqa: E402
from compiled_graphs import fused_since, without_code_generation  # noqa: E402
from estoc.torch import convert, restore  # noqa: E402
from support import CPU_AND_HOPPER, REAL_DEVICES, ROOT  # noqa: E402

FP8 = torch.float8_e4m3fn
GROUP_SIZES = pytest.mark.parametrize("group_size", [None, 128])


def rounded(matrix, rows, columns):
    """To e4m3 and back, in float64, with a scale for each block of that many rows and columns."""
    result = matrix.detach().double().clone()
    for row in result.split(rows):
        for block in row.split(columns or row.shape[1], 1):
            scale = (block.abs().max().float() / 448).clamp_min(1e-30)
            block.copy_((block.float() / scale).to(FP8).double() * scale)
    return result


def error(actual, expected):
    return ((actual.double() - expected).norm() / expected.norm()).item()


def uneven(*shape, device):
    """Its rows differ widely in size, so that one scale would not serve them all."""
    return torch.randn(shape, device=device) * 8 ** torch.randn(*shape[:-1], 1, device=device).clamp(-1, 1)


def layer_and_input(device, training):
    torch.manual_seed(0)
    return nn.Linear(272, 144, device=device).train(training), uneven(3, 50, 272, device=device)


@pytest.mark.parametrize("device", REAL_DEVICES)
@GROUP_SIZES
@pytest.mark.parametrize("training", [False, True])
def test_the_result_is_the_product_of_the_rounded_operands(device, group_size, training):
    layer, x = layer_and_input(device, training)
    expected = (
        rounded(x.flatten(0, 1), 1, group_size) @ rounded(layer.weight, group_size or 1, group_size).T + layer.bias
    )
    master = layer.weight
    convert(layer, quantize="fp8", group_size=group_size)
    assert (layer.weight is master) if training else (layer.weight.dtype is FP8)
    for needs_gradients in (False, True):
        with torch.set_grad_enabled(needs_gradients):
            assert error(layer(x).flatten(0, 1), expected) < 2e-3  # a few elements may round the other way


@pytest.mark.parametrize("device", REAL_DEVICES)
@GROUP_SIZES
@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_are_close_to_exact_ones(device, group_size, compiled):
    layer, x = layer_and_input(device, training=True)
    with torch.no_grad():  # rows of zeros must not spoil the scales of the others
        x[1] *= -0.0
        x *= 1e-3
        layer.weight[:70] = 0
    exact_layer, dy = copy.deepcopy(layer).double(), uneven(3, 50, 144, device=device)
    inputs, exact_inputs = (x.requires_grad_(), *layer.parameters()), (x.double(), *exact_layer.parameters())
    expected = torch.autograd.grad(exact_layer(exact_inputs[0]), exact_inputs, dy.double())
    convert(layer, quantize="fp8", group_size=group_size)
    torch.compiler.reset()
    run, before = (
        torch.compile(layer, backend=without_code_generation, fullgraph=True) if compiled else layer,
        estoc.torch.report(),
    )
    dx, dw, dbias = torch.autograd.grad(run(x), inputs, dy)
    assert 0.02 < error(dx, expected[0]) < 0.05
    assert 0.02 < error(dw, expected[1]) < 0.05
    assert error(dbias, expected[2]) < 1e-5
    assert fused_since(before) == ({"FP8 product: add": 1, "FP8 product": 2} if compiled else {})


@GROUP_SIZES
@pytest.mark.parametrize("shape", [(8,), (0, 8), (2, 0, 8)], ids=str)
def test_vectors_and_empty_batches(shape, group_size):
    layer, x = convert(nn.Linear(8, 5), quantize="fp8", group_size=group_size), torch.ones(shape, requires_grad=True)
    layer(x).sum().backward()
    assert x.grad.shape == shape
    torch.testing.assert_close(layer.weight.grad, torch.full((5, 8), x.numel() / 8))


def test_autocast_decides_the_result_but_not_the_gradients_type():
    layer = convert(nn.Linear(8, 5), quantize="fp8")
    with torch.autocast("cpu", torch.bfloat16):
        y = layer(torch.randn(3, 8))
    y.sum().backward()
    assert (y.dtype, layer.weight.grad.dtype, layer.bias.grad.dtype) == (torch.bfloat16, torch.float32, torch.float32)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_frozen_layer_passes_gradients_to_its_input(compiled):
    layer, x = layer_and_input("cpu", training=True)
    layer.requires_grad_(False).weight.mul_(1e-3)[:70] = 0
    convert(layer, quantize="fp8")
    run = torch.compile(layer, backend="aot_eager") if compiled else layer
    (dx,) = torch.autograd.grad(run(x.requires_grad_()), x, dy := torch.randn(3, 50, 144))
    assert layer.weight.dtype is FP8
    assert error(dx, dy.double() @ restore(layer).weight.double()) < 0.03


@pytest.mark.thorough
@GROUP_SIZES
def test_layers_with_one_input_quantize_it_once_and_share_a_launch(group_size, monkeypatch):
    layers, x = nn.ModuleList(nn.Linear(256, 512) for _ in "qk").eval(), torch.randn(600, 256)
    convert(layers, quantize="fp8", group_size=group_size)

    @torch.no_grad()
    def both(x):
        return [layer(x) for layer in layers]

    expected, before = both(x), estoc.torch.report()
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(both, backend=without_code_generation)(x), expected, rtol=0, atol=0.02)
    assert fused_since(before) == {"FP8 product: add | FP8 product: add": 1}


@pytest.mark.thorough
@pytest.mark.parametrize("device", CPU_AND_HOPPER)
def test_an_epilogue_quantizes_the_blocks_of_the_next_layer(device, monkeypatch):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 400), nn.GELU(), nn.Linear(400, 64)).to(device).eval()
    x, (first, gelu, second) = uneven(70, 256, device=device), model
    hidden = gelu(rounded(x, 1, 128) @ rounded(first.weight, 128, 128).T + first.bias)
    expected = rounded(hidden, 1, 128) @ rounded(second.weight, 128, 128).T + second.bias
    convert(model, quantize="fp8", group_size=128)
    if device == "cpu":
        monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    torch.compiler.reset()
    before = estoc.torch.report()
    with torch.no_grad():
        assert error(torch.compile(model, backend="estoc")(x), expected) < 0.01  # some elements round the other way
    assert fused_since(before) == {"FP8 product: add, gelu -> quantize, scales": 1, "FP8 product: add": 1}


def test_a_layer_that_was_converted_for_inference_refuses_to_train():
    layer = convert(nn.Linear(8, 5).eval(), quantize="fp8").train()
    with pytest.raises(estoc.ArgumentError, match="converted for inference"):
        layer(torch.ones(8))


@GROUP_SIZES
def test_a_stored_weight_survives_casts_copies_and_checkpoints(group_size):
    layer, x = layer_and_input("cpu", training=False)
    expected_weight = rounded(layer.weight, group_size or 1, group_size)
    other = convert(nn.Linear(272, 144).eval(), quantize="fp8", group_size=group_size)
    other.load_state_dict(convert(layer, quantize="fp8", group_size=group_size).state_dict())
    torch.save(layer, saved := io.BytesIO())
    for each in (
        other,
        torch.load(io.BytesIO(saved.getvalue()), weights_only=False),
        copy.deepcopy(layer).double().float(),
    ):
        assert torch.equal(each(x), layer(x))
    assert (layer.bfloat16().weight.dtype, layer.weight_scale.dtype) == (FP8, torch.float32)
    assert type(restore(other)) is nn.Linear
    assert other.weight.requires_grad
    assert [*other.state_dict()] == ["weight", "bias"]
    assert error(other.weight, expected_weight) < 2e-3


def test_version_1_of_the_state_loads():
    stored = {name: torch.from_numpy(array) for name, array in np.load(ROOT / "tests/data/fp8-state-v1.npz").items()}
    x, expected = stored.pop("x"), stored.pop("y")
    for name, group_size in (("rows", None), ("blocks", 128)):
        state = {key.removeprefix(f"{name}."): each for key, each in stored.items() if key.startswith(name)}
        layer = convert(nn.Linear(136, 6).eval(), quantize="fp8", group_size=group_size)
        layer.load_state_dict(state | {"weight": state["weight"].view(FP8)})
        assert error(layer(x), expected) < 0.08


@pytest.mark.parametrize(
    ("training", "change", "message"),
    [
        (False, {"weight": torch.ones(5, 8)}, "must be e4m3"),
        (False, {"fp8_version": torch.tensor(2)}, "upgrade estoc"),
        (True, {}, "must be unquantized"),
    ],
)
def test_a_checkpoint_of_the_other_kind_is_refused(training, change, message):
    state = convert(nn.Linear(8, 5).eval(), quantize="fp8").state_dict() | change
    with pytest.raises(RuntimeError, match=message):
        convert(nn.Linear(8, 5).train(training), quantize="fp8").load_state_dict(state, strict=False)


@pytest.mark.parametrize("options", [{"group_size": 64}, {"zero_point": True}], ids=str)
def test_wrong_options_change_nothing(options):
    layer = nn.Linear(8, 5)
    with pytest.raises(estoc.ArgumentError, match=next(iter(options))):
        convert(layer, quantize="fp8", **options)
    assert type(layer) is nn.Linear
