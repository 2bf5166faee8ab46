"""Quantized weights under PyTorch: gradients, tracers, and convert(quantize=...)."""

import copy
import gc
import io

import pytest

import estoc
from support import REAL_DEVICES, in_ci, needs_gpu
from torch_cases import ACTIVATIONS, torch

nn, F = torch.nn, torch.nn.functional
FORMATS = ["int4", "int8", "mxfp4", "nvfp4", "nf4"]


def assert_near(actual, exact, roundings=2):
    """Within so many roundings to bf16 of the largest element."""
    assert actual.shape == exact.shape
    assert (actual.double() - exact).abs().max() <= roundings * 2**-8 * exact.abs().max()


def mlp(device="cpu", dtype=torch.bfloat16, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(96, 200), nn.GELU(), nn.Linear(200, 40, bias=False)).to(device, dtype)


def decoded(model):
    """The same layers in plain PyTorch, in float64."""
    plain = mlp(model[0].weight.device, torch.float64)
    for ours, theirs in ((model[0], plain[0]), (model[2], plain[2])):
        theirs.weight.data = ours.quantized_weight.dequantize().T.double()
    plain[0].bias.data = model[0].bias.double()
    return plain


def rows(device, *batch, dtype=torch.bfloat16):
    return torch.randn(*batch, 96, device=device).to(dtype)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("format", FORMATS)
def test_results_and_gradients(device, format):
    original, model = mlp(device), estoc.torch.convert(mlp(device), quantize=format)
    assert type(model[0]) is estoc.torch.QuantizedLinear
    assert format in repr(model)
    plain, x = decoded(model), rows(device, 2, 5).requires_grad_()
    assert (plain[0].weight - original[0].weight).norm() < 0.15 * original[0].weight.norm()
    exact_x = x.detach().double().requires_grad_()
    y, exact = model(x), plain(exact_x)
    assert_near(y, exact)
    with torch.no_grad():
        assert torch.equal(model(x), y)
    for result in (y, exact):
        result.square().sum().backward()
    assert_near(x.grad, exact_x.grad, 4)
    assert_near(model[0].bias.grad, plain[0].bias.grad, 4)
    assert [name for name, each in model.named_parameters() if each.requires_grad] == ["0.bias"]


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("activation", [None, "gelu", "swiglu"])
def test_gradients_of_fused_and_grouped_products(device, activation):
    torch.manual_seed(0)
    w = estoc.quantize(torch.randn(3, 96, 48, device=device) / 10, "int4", group_size=32)
    x, bias = rows(device, 9).requires_grad_(), torch.randn(48, device=device).bfloat16().requires_grad_()
    values, offsets = w.dequantize().double(), torch.tensor([4, 4, 9], dtype=torch.int32, device=device)
    ours = (
        estoc.matmul(x, w[1], bias=bias, activation=activation),
        estoc.grouped_matmul(x, w, offsets, bias=bias, activation=activation),
    )
    sums = x.double() @ values[1], torch.cat([x[:4].double() @ values[0], x[4:].double() @ values[2]])
    for y, exact in zip(ours, (ACTIVATIONS[activation](each + bias) for each in sums), strict=True):
        assert_near(y, exact)
        gradients = (torch.autograd.grad(each.square().sum(), (x, bias)) for each in (y, exact))
        for actual, expected in zip(*gradients, strict=True):
            assert_near(actual, expected.double(), 4)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=in_ci)])
def test_compiled_with_changing_shapes(device, backend):
    torch.compiler.reset()
    model = estoc.torch.convert(mlp(device), quantize="int4")
    compiled, plain = torch.compile(model, fullgraph=True, backend=backend, dynamic=True), decoded(model)
    for count in (3, 70):
        x = rows(device, count).requires_grad_()
        y, exact = compiled(x), plain(x.double())
        assert_near(y, exact)
        assert_near(torch.autograd.grad(y.sum(), x)[0], torch.autograd.grad(exact.sum(), x)[0].double(), 4)


def test_a_weight_in_a_compiled_function():
    torch.compiler.reset()
    x = rows("cpu", 3)
    product = torch.compile(lambda w: estoc.matmul(x, w, activation="relu"), fullgraph=True, backend="aot_eager")
    for format in ("int4", "nf4"):
        w = estoc.quantize(torch.randn(96, 16), format)
        assert_near(product(w), F.relu(x.double() @ w.dequantize().double()))


def test_export_and_fx():
    model, x, file = estoc.torch.convert(mlp(), quantize="nvfp4"), rows("cpu", 3), io.BytesIO()
    torch.export.save(torch.export.export(model, (x,)), file)
    file.seek(0)
    assert torch.equal(torch.export.load(file).module()(x), model(x))
    assert torch.equal(torch.fx.symbolic_trace(model)(x), model(x))


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_moves_and_cuda_graphs(device):
    model = estoc.torch.convert(mlp(), quantize="int4", zero_point=True).to(device).requires_grad_(False)
    x, graph = rows(device, 1), torch.cuda.CUDAGraph()
    gc.collect()  # an earlier test's graph would invalidate the capture if it were freed during it
    with torch.cuda.graph(graph):
        y = model(x)
    x.copy_(rows(device, 1))
    graph.replay()
    assert_near(y, decoded(model)(x.double()))
    assert_near(model.cpu()(x.cpu()), y.cpu().double())


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_other_types_and_autocast(device):
    model = estoc.torch.convert(mlp(device, torch.float32), quantize="int8", math="exact")
    x = rows(device, 4, dtype=torch.float32)
    exact = decoded(model)(x.double())
    assert_near(model(x), exact, 0.001)
    with torch.autocast(device, torch.bfloat16):
        assert model(x).dtype == torch.bfloat16
    assert_near(model.half()(x.half()), exact, 0.5)
    assert model(x.half()[:0]).shape == (0, 40)
    with pytest.raises(estoc.ArgumentError, match=r"is torch\.int64, but must be floating-point"):
        model(x.long())
    with pytest.raises(estoc.ArgumentError, match="95 columns"):
        model(x.half()[:, :95])


def test_restore_keeps_the_rounded_weights():
    model, calls = mlp(), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    model[2].requires_grad_(False)
    values = estoc.torch.convert(model, quantize="nf4")[0].quantized_weight.dequantize("f16").T
    estoc.torch.restore(model.half())(rows("cpu", 1).half())
    assert [type(layer) for layer in model] == [type(layer) for layer in mlp()]
    assert model.state_dict().keys() == mlp().state_dict().keys()
    assert torch.equal(model[0].weight, values)
    assert (calls, model[0].weight.requires_grad, model[2].weight.requires_grad) == ([1], True, False)


def test_shared_weights():
    model = nn.ModuleList([nn.Embedding(64, 32), *(nn.Linear(32, 64) for _ in range(3))])
    model[1].weight, model[3].weight = model[0].weight, model[2].weight
    estoc.torch.convert(model, quantize="int4")
    assert model[1].weight is model[0].weight
    assert model[3].weight is model[2].weight
    assert [layer.weight.dtype for layer in model[1:]] == [torch.float32, torch.uint8, torch.uint8]


@pytest.mark.filterwarnings("ignore::estoc.torch.ConversionWarning")
def test_pytorchs_encoder_layer():
    torch.manual_seed(0)
    model, x = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval(), torch.randn(2, 5, 32)
    with torch.no_grad():
        y = estoc.torch.convert(model, quantize="int4")(x)
        assert_near(y, estoc.torch.restore(model).double()(x.double()), 0.001)


@pytest.mark.parametrize("assign", [False, True])
def test_state_dicts_load_into_any_format(assign):
    model, x, file = estoc.torch.convert(mlp(), quantize="int4", group_size=32), rows("cpu", 3), io.BytesIO()
    assert list(model.state_dict()) == ["0.weight", "0.bias", "0.quantization", "2.weight", "2.quantization"]
    torch.save(model.state_dict(), file)
    file.seek(0)
    other = estoc.torch.convert(mlp(seed=1), quantize="int8")
    other.load_state_dict(torch.load(file), assign=assign)
    assert torch.equal(other(x), model(x))


def test_copies_and_pickles():
    model, x, file = estoc.torch.convert(mlp(), quantize="mxfp4"), rows("cpu", 3), io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    for same in (torch.load(file, weights_only=False), copy.deepcopy(model)):
        assert torch.equal(same(x), model(x))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("0.quantization", lambda numbers: numbers + 1, "version 2, but this release reads version 1"),
        ("0.quantization", lambda numbers: numbers[:4], "describes no weight"),
        ("0.quantization", lambda numbers: None, r"needs both 0\.weight and 0\.quantization"),
        ("0.weight", lambda data: data[:-16], r"0\.quantization makes it \d+ bytes"),
    ],
)
def test_a_damaged_state_dict_is_refused(name, change, message):
    model, x = estoc.torch.convert(mlp(), quantize="int4"), rows("cpu", 3)
    state, before = model.state_dict(), model(x)
    state[name] = change(state[name])
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict({key: value for key, value in state.items() if value is not None})
    assert torch.equal(model(x), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int5"}, "quantize is 'int5', but must be None or one of int4"),
        ({"group_size": 32}, "quantize is not"),
        ({"quantize": "nf4", "zero_point": True}, "nf4 has none"),
        ({"quantize": "int4"}, "the weight of 2 cannot be quantized, since it holds NaN"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(options, message):
    model = mlp()
    model[2].weight.data[3, 3] = torch.nan
    with pytest.raises(estoc.ArgumentError, match=message):
        estoc.torch.convert(model, **options)
    assert type(model[0]) is nn.Linear
