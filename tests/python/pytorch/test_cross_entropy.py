"""linear_cross_entropy, against PyTorch's loss of all the logits in float64."""

from functools import partial

import pytest

import estoc
from estoc import ArgumentError, DTypeError
from feed_forward_cases import (
    TORCH_DEVICES,
    WITH_EMULATORS,
    assert_all_close,
    moved,
    place_of,
    plain_loss,
    poison_free_memory,
    relative_error,
    with_gradients,
)
from support import CUDA
from torch_cases import torch

loss = estoc.torch.linear_cross_entropy
# Few tokens recompute the logits. More take one pass of two or four chunks, and very many have sums in f32.
TOKENS = [5, 50, 83, 4200]


def head(tokens, hidden=40, classes=601, spread=2.0):
    """With ignored tokens and repeated targets, in values that bf16 holds."""
    torch.manual_seed(tokens)
    x, weight = torch.randn(tokens, hidden), torch.randn(classes, hidden) * spread / hidden**0.5
    target = torch.where(torch.rand(tokens) < 0.3, classes - 1, torch.randint(classes, (tokens,)))
    target[1::7] = -100
    return {"x": x.bfloat16().double(), "weight": weight.bfloat16().double(), "target": target}


def check(arguments, place, dtype, bound, function=loss, **options):
    expected = with_gradients(plain_loss, moved(arguments, "cpu"), **options)
    poison_free_memory(place)
    assert_all_close(with_gradients(function, moved(arguments, place, dtype), **options), expected, bound)
    with torch.no_grad():
        assert_all_close({"result": function(**moved(arguments, place, dtype), **options)}, expected, bound)


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("tokens", TOKENS)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("softcap", [None, 3.0])
def test_options(device, tokens, reduction, softcap):
    check(head(tokens), device, torch.float64, 1e-12, reduction=reduction, softcap=softcap)


@pytest.mark.parametrize("device", WITH_EMULATORS)
@pytest.mark.parametrize("tokens", [5, 83])
def test_in_bf16(device, tokens, monkeypatch):
    check(head(tokens), place_of(device, monkeypatch), torch.bfloat16, 0.004)


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("tokens", TOKENS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("spread", [1, 8, 300])
def test_it_is_as_exact_as_pytorch(device, tokens, dtype, spread):
    """With the widest spread, the exponential of a logit less its target's would overflow."""
    arguments = head(tokens, spread=spread)
    exact = with_gradients(plain_loss, moved(arguments, "cpu"))
    ours, theirs = (with_gradients(each, moved(arguments, device, dtype)) for each in (loss, plain_loss))
    for name, expected in exact.items():
        assert relative_error(ours[name], expected) <= 1.25 * relative_error(theirs[name], expected), name


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("tokens", [2, 9])
@pytest.mark.parametrize("options", [{}, {"softcap": 2, "reduction": "sum"}, {"reduction": "none"}], ids=str)
def test_gradcheck(device, tokens, options):
    x, weight, target = moved(head(tokens, 8, 5), device).values()
    assert torch.autograd.gradcheck(partial(loss, target=target, **options), (x, weight))


@pytest.mark.parametrize("tokens", [6, 84])
@pytest.mark.parametrize("name", ["x", "weight"])
def test_one_gradient_with_leading_axes_and_strides(tokens, name):
    x, weight, target = head(tokens).values()
    arguments = {
        "x": x.view(-1, 2, 40).transpose(0, 1),
        "weight": weight.T.contiguous().T,
        "target": target.abs().int().view(-1, 2).T,
    }
    arguments[name].requires_grad_()
    assert_all_close(*(with_gradients(each, arguments, ignore_index=600) for each in (loss, plain_loss)), 1e-12)


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("tokens", [0, 5, 83])
def test_no_token_counts(device, tokens):
    arguments = moved(head(tokens) | {"target": torch.full((tokens,), -100)}, device, torch.float32)
    results = with_gradients(loss, arguments)
    assert results["result"].isnan()
    assert not results["x"].any()
    assert not results["weight"].any()
    assert loss(**arguments, reduction="sum") == 0


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("tokens", [5, 83])
def test_under_torch_compile(device, tokens):
    compiled = torch.compile(loss, backend="inductor" if device == "cuda" else "aot_eager", fullgraph=True)
    check(head(tokens), device, torch.float32, 1e-5, compiled, softcap=5.0)


@pytest.mark.parametrize("device", [CUDA])
def test_it_holds_a_part_of_the_logits_and_repeats(device):
    arguments = moved(head(4096, 128, 50257), device, torch.bfloat16)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    first = with_gradients(loss, arguments)
    assert torch.cuda.max_memory_allocated() - before < 0.4 * 4096 * 50257 * 2
    assert_all_close(with_gradients(loss, arguments), first, 0)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("tokens", [5, 83])
def test_a_target_that_is_no_class_gives_nan_on_a_gpu(device, tokens):
    arguments = moved(head(tokens), device, torch.float32)
    arguments["target"][0] = 2**40
    assert with_gradients(loss, arguments)["result"].isnan()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"target": torch.tensor([0, 601, 1])}, ArgumentError, "target has 601"),
        ({"target": torch.tensor([0, -1, 1])}, ArgumentError, "target has -1"),
        ({"target": torch.zeros(3)}, DTypeError, "int32 or int64"),
        ({"target": torch.tensor([0])}, ArgumentError, "x, weight and target are"),
        ({"weight": torch.zeros(40, 601).double()}, ArgumentError, r"\(V, H\)"),
        ({"weight": torch.zeros(601, 40)}, DTypeError, "convert one"),
        ({"reduction": "max"}, ArgumentError, "'mean', 'sum' or 'none'"),
        ({"softcap": 0}, ArgumentError, "must be positive"),
    ],
)
def test_refusals(changes, error, message):
    with pytest.raises(error, match=message):
        loss(**head(3) | changes)
