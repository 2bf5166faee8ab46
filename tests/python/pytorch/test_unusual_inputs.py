"""Unusual tensors (freed, zero, sparse, nested, subclassed), and PyTorch's tools on a converted model."""

import copy

import pytest

import estoc
from support import REAL_DEVICES

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch import nn  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

import estoc.torch  # noqa: E402

on_real_devices = pytest.mark.parametrize("device", REAL_DEVICES)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def with_converted(model):
    return model, estoc.torch.convert(copy.deepcopy(model))


@on_real_devices
@pytest.mark.parametrize(("offset", "left"), [(64, 0), (0, 0), (64, 300), (0, 16)])
@pytest.mark.parametrize(
    "call",
    [
        estoc.torch.linear,
        lambda x, w: estoc.torch.linear(x.requires_grad_(), w),
        torch.ops.estoc.linear,
        lambda x, w: estoc.matmul(x[:, :4], w),
        lambda x, w: estoc.matmul(x[:, :4], x, out=w),
        lambda x, w: estoc.matmul(x[:, :4].requires_grad_(), x, c=w),
    ],
)
def test_a_view_of_freed_storage_is_refused(call, offset, left, device):
    flat = torch.ones(128, device=device)
    x, w = torch.ones(4, 8, device=device), flat[offset : offset + 32].view(4, 8)
    flat.untyped_storage().resize_(left)
    with pytest.raises(estoc.ArgumentError, match=f"needs {4 * offset + 128} bytes of storage but has {left}"):
        call(x, w)


@on_real_devices
@pytest.mark.parametrize(
    ("layer", "shape"),
    [(lambda: nn.Linear(8, 4), (3, 8)), (lambda: nn.Conv2d(2, 4, 3), (2, 2, 5, 5))],
    ids=["linear", "conv"],
)
def test_zero_tensors_give_zero_gradients(layer, shape, device):
    model, x = estoc.torch.convert(layer().to(device)), torch.randn(shape, device=device, requires_grad=True)
    torch.cat([model(x), model(x)], 1).sgn().sum().backward()
    assert not any(tensor.grad.any() for tensor in (x, model.weight, model.bias))


@on_real_devices
def test_zero_tensors_in_the_calls_of_estoc_itself(device):
    x, w = (torch.randn(4, 4, device=device, requires_grad=True) for _ in range(2))
    torch.cat([estoc.matmul(x, w), estoc.matmul(x, w, activation="gelu")], 1).sgn().sum().backward()
    assert not x.grad.any()
    assert not w.grad.any()
    zeros = torch._efficientzerotensor((8, 4), device=device)[4:]
    assert not estoc.matmul(zeros, w.detach()).any()


def test_a_sparse_gradient():
    models, x, rows = with_converted(nn.Linear(8, 4)), torch.randn(5, 8), torch.tensor([1, 3])
    for model in models:
        nn.functional.embedding(rows, model(x), sparse=model is models[1]).sum().backward()
    torch.testing.assert_close(*(model.weight.grad for model in models))


@on_real_devices
@pytest.mark.parametrize(
    ("mode", "change"),
    [
        (torch.inference_mode, lambda weight: weight.data.copy_(torch.ones_like(weight))),
        (torch.no_grad, lambda weight: weight.fill_(1)),
        (torch.no_grad, lambda weight: setattr(weight, "data", torch.ones_like(weight))),
    ],
)
def test_a_cast_does_not_outlive_its_weight(mode, change, device):
    model, x = estoc.torch.convert(nn.Linear(16, 4, bias=False, device=device)), torch.ones(2, 16, device=device)
    with mode(), torch.autocast(device, torch.bfloat16):
        model(x)
        change(model.weight)
        assert (model(x) == 16).all()


@on_real_devices
@pytest.mark.parametrize("layout", [torch.jagged, torch.strided])
def test_nested_inputs(layout, device):
    x = torch.nested.nested_tensor([torch.randn(3, 8), torch.randn(5, 8)], layout=layout, device=device)
    for grad_mode in (torch.enable_grad, torch.no_grad):
        with grad_mode():
            torch.testing.assert_close(*(model(x).unbind() for model in with_converted(nn.Linear(8, 4, device=device))))


@pytest.mark.filterwarnings("ignore")
def test_an_encoder_with_a_padding_mask_and_a_hook():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2).eval()
    encoder.layers[0].linear1.register_forward_hook(lambda *_: None)
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[3], [5]])
    with torch.no_grad():
        torch.testing.assert_close(*(model(x, src_key_padding_mask=padding) for model in with_converted(encoder)))


class Doubling(torch.Tensor):
    """Like a quantized weight, it overrides only PyTorch's own linear function."""

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*arguments, **options or {})
        return 2 * result if function is nn.functional.linear else result


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "changes",
    [
        {"x": torch.Tensor.to_sparse},
        {"x": torch.Tensor.to_sparse_csr},
        {"x": lambda x: x.as_subclass(Doubling)},
        {"weight": lambda weight: weight.as_subclass(Doubling)},
        {"weight": torch.Tensor.to_sparse, "bias": lambda _: None},
        {"weight": lambda weight: weight[0], "bias": lambda _: None},
        {"bias": lambda bias: bias[:1]},
        {"bias": lambda bias: bias.expand(3, 4)},
        dict.fromkeys(("x", "weight", "bias"), torch.Tensor.cfloat),
        dict.fromkeys(("x", "weight", "bias"), lambda tensor: (9 * tensor).long()),
    ],
)
def test_a_converted_layer_takes_what_the_original_took(changes):
    given = {"x": torch.randn(3, 8), "weight": torch.randn(4, 8), "bias": torch.randn(4)}
    given |= {name: change(given[name]) for name, change in changes.items()}
    x = given.pop("x")
    results = [torch.func.functional_call(model, given, x) for model in with_converted(nn.Linear(8, 4))]
    torch.testing.assert_close(*(result.to_dense() for result in results))


def test_a_complex_convolution():
    given = {"weight": torch.randn(4, 2, 3, 3, dtype=torch.cfloat), "bias": torch.randn(4, dtype=torch.cfloat)}
    x, models = (
        torch.randn(1, 2, 5, 5, dtype=torch.cfloat),
        with_converted(nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect")),
    )
    torch.testing.assert_close(*(torch.func.functional_call(model, given, x) for model in models))


@pytest.mark.parametrize("groups", [1, 2])
def test_flops_are_counted_as_before(groups):
    network = nn.Sequential(nn.Conv2d(4, 6, 3, 2, 1, groups=groups), nn.Flatten(2), nn.Linear(16, 5))
    counts = []
    for model in with_converted(network):
        with FlopCounterMode(display=False) as counter:
            y = model(torch.randn(2, 4, 8, 8, requires_grad=True))
            forward = counter.get_total_flops()
            y.sum().backward()
        counts.append((forward, counter.get_total_flops()))
    assert counts[0] == counts[1]
    assert min(counts[0]) > 0
