"""Layers of experts and the loss in plain PyTorch, and random arguments for them."""

import pytest

import estoc
from support import CUDA, in_ci
from torch_cases import ACTIVATIONS, F, torch

TORCH_DEVICES = ["cpu", CUDA]
WITH_EMULATORS = [
    *TORCH_DEVICES,
    "emulator:sm90",
    pytest.param("emulator:sm80", marks=in_ci),
    pytest.param("emulator:gfx942", marks=in_ci),
]


def place_of(device, monkeypatch):
    """The tensors' device. The emulators run on host tensors."""
    if device.startswith("emulator"):
        monkeypatch.setenv("ESTOC_DEVICE", device)
    return "cuda" if device == "cuda" else "cpu"


def clamped_gate(z):
    gate, up = estoc.epilogue.pairs(z)
    gate = gate.clip(None, 0.75)
    return (up.clip(-0.75, 0.75) + 1) * gate * estoc.epilogue.sigmoid(1.702 * gate)


def plain_clamped_gate(z):
    gate = z[..., ::2].clamp(max=0.75)
    return (z[..., 1::2].clamp(-0.75, 0.75) + 1) * gate * torch.sigmoid(1.702 * gate)


PLAIN = ACTIVATIONS | {clamped_gate: plain_clamped_gate}


def layer(tokens=19, hidden=24, inner=16, count=5, top=3, activation="swiglu", biases=False, seed=0):
    """In f64, with values that bf16 holds. Some slots are skipped, a token may repeat an expert, and one has none."""
    torch.manual_seed(seed)
    columns = inner * 2 // PLAIN[activation](torch.zeros(2)).numel()
    shapes = {
        "x": (tokens, hidden),
        "w_in": (count, hidden, columns),
        "w_out": (count, inner, hidden),
        "weights": (tokens, top),
    }
    shapes |= {"bias_in": (count, columns), "bias_out": (count, hidden)} if biases else {}
    scale = {"w_in": max(hidden, 1) ** -0.5, "w_out": max(inner, 1) ** -0.5}
    floats = {name: (torch.randn(shape) * scale.get(name, 1)).bfloat16().double() for name, shape in shapes.items()}
    return floats | {"experts": torch.randint(1, count + 2, (tokens, top))}


def moved(arguments, device, dtype=torch.float64):
    return {
        name: each.to(device, dtype, copy=True).requires_grad_() if each.is_floating_point() else each.to(device)
        for name, each in arguments.items()
    }


def plain_mlp(x, w_in, w_out, bias_in=0, bias_out=0, activation="gelu"):
    return PLAIN[activation](x @ w_in + bias_in) @ w_out + bias_out


def plain_moe(x, w_in, w_out, experts, weights, activation="swiglu", **biases):
    y = 0 * x
    for expert in range(len(w_in)):
        own = {name: bias[expert] for name, bias in biases.items()}
        weight = torch.where(experts == expert, weights, 0).sum(-1, keepdim=True)
        y = y + weight * plain_mlp(x, w_in[expert], w_out[expert], activation=activation, **own)
    return y


def plain_loss(x, weight, target, softcap=None, **options):
    logits = (x @ weight.T).to(torch.promote_types(x.dtype, torch.float32))
    logits = logits if softcap is None else softcap * torch.tanh(logits / softcap)
    losses = F.cross_entropy(logits.reshape(-1, len(weight)), target.reshape(-1).long(), **options)
    return losses.reshape(target.shape) if options.get("reduction") == "none" else losses


def with_gradients(function, arguments, **options):
    """The result, and the gradient of each argument that requires one, by name."""
    result = function(**arguments, **options)
    varied = {name: each for name, each in arguments.items() if getattr(each, "requires_grad", False)}
    seed = (torch.arange(result.numel(), device=result.device) * 7 % 5 - 1.5).reshape(result.shape).to(result.dtype)
    return {
        "result": result.detach(),
        **dict(zip(varied, torch.autograd.grad(result, [*varied.values()], seed), strict=True)),
    }


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    expected = expected.cpu().double()
    return float((actual.cpu().double() - expected).norm() / expected.norm().clamp(min=1e-300))


def assert_all_close(actual, expected, bound):
    errors = {name: relative_error(each, expected[name]) for name, each in actual.items()}
    assert all(error <= bound for error in errors.values()), errors


def poison_free_memory(device):
    """So that a row that nothing has written holds NaN."""
    blocks = [torch.full((2**size,), torch.nan, device=device) for size in range(6, 19) for _ in range(4)]
    del blocks
