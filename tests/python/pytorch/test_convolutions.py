"""estoc.torch's convolutions of one to three axes, transposed or not, and the layers that `convert` makes of them."""

import copy
import itertools
import pickle
from functools import partial

import pytest

import estoc
from support import CUDA, REAL_DEVICES, in_ci
from torch_cases import ACTIVATIONS, Case, F, assert_equal, assert_same, each_of, result_and_gradients, torch

nn, make_fx = torch.nn, pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
pytestmark = pytest.mark.filterwarnings(
    "error::estoc.torch.ConversionWarning", "ignore:Using padding='same'", "ignore:There is a performance drop"
)


def sides_of(padding):
    return [side for pair in reversed(padding) for side in pair]


def conv(*shapes, padding, **window):
    def plain(x, weight, bias=None, activation=None):
        convolve = getattr(F, f"conv{len(padding)}d")
        return ACTIVATIONS[activation](convolve(F.pad(x, sides_of(padding)), weight, bias, **window))

    return Case(partial(estoc.torch.conv, padding=padding, **window), plain, shapes)


def transposed(*shapes, padding, **window):
    def plain(x, weight, bias=None, activation=None):
        whole = getattr(F, f"conv_transpose{len(padding)}d")(x, weight, bias, **window)
        return ACTIVATIONS[activation](F.pad(whole, [-side for side in sides_of(padding)]))

    return Case(partial(estoc.torch.conv_transpose, padding=padding, **window), plain, shapes)


CASES = {
    "causal": conv((2, 4, 7), (6, 2, 3), (6,), padding=[(4, 0)], dilation=2, groups=2),
    "one sequence": conv((2, 7), (3, 2, 3), (3,), padding=[(1, 1)], stride=2),
    "volume": conv((2, 2, 4, 5, 3), (3, 2, 2, 3, 1), (3,), padding=[(1, 0), (1, 1), (0, 0)], stride=(1, 2, 1)),
    "transposed sequence": transposed(
        (2, 4, 5), (4, 3, 3), (6,), padding=[(1, 1)], stride=2, output_padding=1, groups=2
    ),
    "pixels that no window reaches": transposed(
        (1, 2, 3, 4), (2, 3, 2, 2), (3,), padding=[(1, 0), (0, 2)], stride=(1, 2), dilation=3, output_padding=2
    ),
    "transposed volume": transposed((2, 2, 2, 3, 2), (2, 3, 2, 1, 3), (3,), padding=[(0, 0), (0, 0), (1, 1)], stride=2),
}


@each_of(CASES)
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_results_and_gradients_are_exact(case, device):
    ours, plain = (partial(function, activation="relu") for function in case[:2])
    actual = result_and_gradients(ours, case.inputs(torch.bfloat16, device, integers=True))
    assert_equal(actual, result_and_gradients(plain, case.inputs(integers=True)))


@pytest.mark.parametrize("groups", [1, 64])
@pytest.mark.parametrize("device", [CUDA, *(pytest.param(f"emulator:sm{cc}", marks=in_ci) for cc in (80, 90))])
def test_gradients_leave_out_the_pixels_that_no_window_reaches(groups, device, monkeypatch):
    """Only these run fprop and wgrad with a negative padding."""
    window = {"padding": [(1, 0), (0, 0)], "stride": (2, 1), "dilation": 3, "output_padding": 2, "groups": groups}
    case = transposed((2, 64, 3, 4), (64, 64 // groups, 2, 3), **window)
    if device != "cuda":
        monkeypatch.setenv("ESTOC_DEVICE", device)
    inputs = case.inputs(torch.float16, "cuda" if device == "cuda" else "cpu", integers=True)
    actual = result_and_gradients(case.ours, [*map(channels_last, inputs)])
    assert_equal(actual, result_and_gradients(case.plain, case.inputs(integers=True)))


@each_of(CASES)
def test_gradcheck_in_both_modes_and_of_second_order(case):
    ours = partial(case.ours, activation="silu")
    assert torch.autograd.gradcheck(ours, case.inputs(), check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, case.inputs(), check_fwd_over_rev=True, fast_mode=True)


@each_of(CASES)
def test_meta_results_have_the_real_shapes_and_strides(case):
    for orders in itertools.product([False, True], repeat=2):

        def outcome(device, orders=orders):
            *operands, bias = case.inputs(device=device)
            stored = [channels_last(each) if is_last else each for each, is_last in zip(operands, orders, strict=True)]
            result, *gradients = result_and_gradients(case.ours, [*stored, bias])
            return result.shape, result.stride(), [each.shape for each in gradients]

        assert outcome("meta") == outcome("cpu")


@each_of(CASES)
def test_vmap_autocast_and_flops(case):
    def outcome(function):
        x, weight, bias = case.inputs(torch.float32, integers=True)
        with FlopCounterMode(display=False) as counter:
            function(x, weight, bias)
        with torch.autocast("cpu", torch.bfloat16):
            narrow = function(x, weight, bias)
        mapped = torch.func.vmap(function, (0, None, None))(torch.stack([x, -x]), weight, bias)
        return [narrow, mapped], (counter.get_total_flops(), narrow.dtype)

    (actual, counted), (expected, pytorchs_count) = outcome(case.ours), outcome(case.plain)
    assert_equal(actual, expected)
    assert counted == pytorchs_count


@pytest.mark.parametrize(
    ("backend", "device"),
    [
        ("aot_eager", "cpu"),
        pytest.param("inductor", "cpu", marks=in_ci),
        pytest.param("inductor", "cuda", marks=CUDA.marks),
    ],
)
@pytest.mark.parametrize("name", ["causal", "volume", "pixels that no window reaches"])
def test_compiled_with_dynamic_shapes(name, backend, device):
    torch.compiler.reset()
    case = CASES[name]
    x, weight, bias = case.inputs(device=device)
    compiled = torch.compile(lambda x: case.ours(x * 2, weight, bias).tanh(), fullgraph=True, backend=backend)
    torch._dynamo.mark_dynamic(x, x.dim() - 1)
    actual, expected = (
        result_and_gradients(lambda x, *_, f=f: f(x), [x, weight, bias])
        for f in (compiled, lambda x: case.plain(x * 2, weight, bias).tanh())
    )
    assert_same(actual, expected)


@each_of(CASES)
def test_what_pytorch_computes_while_a_kernel_is_compiled(case, monkeypatch):
    class Deferring:
        fast_convolution = fast_gradients = convolve = staticmethod(lambda *_: None)

    monkeypatch.setattr(estoc.torch._convolutions, "CALLS", Deferring)
    assert_same(result_and_gradients(case.ours, case.inputs()), result_and_gradients(case.plain, case.inputs()))


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def outcome(layer, x, *arguments):
    x = x.clone().requires_grad_()
    return result_and_gradients(lambda *_: layer(x, *arguments), [x, *layer.parameters()])


LAYERS = {
    "Conv1d": lambda: nn.Conv1d(4, 6, 4, padding="same", groups=2),
    "circular Conv1d": lambda: nn.Conv1d(4, 6, 3, 2, 1, padding_mode="circular"),
    "Conv3d": lambda: nn.Conv3d(4, 2, (2, 3, 1), padding="same", bias=False),
    "reflected Conv3d": lambda: nn.Conv3d(4, 4, 3, padding=(1, 0, 2), groups=4, padding_mode="reflect"),
    "ConvTranspose1d": lambda: nn.ConvTranspose1d(4, 2, 3, dilation=2, output_padding=1),
    "ConvTranspose2d": lambda: nn.ConvTranspose2d(4, 6, 4, 2, 1, groups=2),
    "ConvTranspose3d": lambda: nn.ConvTranspose3d(4, 2, 2, (1, 2, 2), output_padding=(0, 1, 0)),
}


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_converted_layers(make, batch, device):
    plain = make().to(device, torch.float64)
    x = torch.randn(*batch, 4, *(3, 4, 5)[-len(plain.kernel_size) :], dtype=torch.float64, device=device)
    layer, expected = estoc.torch.convert(copy.deepcopy(plain)), outcome(plain, x)
    assert type(layer) is getattr(estoc.torch, type(plain).__name__)
    for same in (layer, pickle.loads(pickle.dumps(layer)), torch.fx.symbolic_trace(nn.Sequential(layer))):
        assert_same(outcome(same, x), expected)
    assert "estoc" in str(make_fx(layer)(x).graph)
    assert type(estoc.torch.restore(layer)) is type(plain)


def test_same_padding_makes_no_copy():
    layer, x = estoc.torch.convert(nn.Conv2d(2, 2, (2, 4), padding="same", bias=False)), torch.randn(1, 2, 5, 5)
    graph = make_fx(layer)(x).graph
    assert [str(node.target) for node in graph.nodes if node.op == "call_function"] == ["estoc.conv.default"]


def test_output_size():
    plain, x = nn.ConvTranspose2d(2, 3, 3, 3).double(), torch.randn(1, 2, 3, 3, dtype=torch.float64)
    layer = estoc.torch.convert(copy.deepcopy(plain))
    for size in ([9, 11], (1, 3, 10, 9)):
        assert_same(outcome(layer, x, size), outcome(plain, x, size))
    with pytest.raises(ValueError, match="requested an output size"):
        layer(x, [9, 12])


def test_memory_formats():
    x, weight = torch.randn(2, 4, 3, 4, 5), torch.randn(4, 4, 2, 2, 2)
    for function in (estoc.torch.conv, estoc.torch.conv_transpose):
        assert function(x, weight).is_contiguous()
        assert function(channels_last(x), weight).is_contiguous(memory_format=torch.channels_last_3d)
        assert function(x, channels_last(weight)).is_contiguous(memory_format=torch.channels_last_3d)
    sequences, filters = channels_last(x[:, :, 0, 0]), weight[:, :, 0, 0].contiguous()
    assert estoc.torch.conv(sequences, filters).stride() == F.conv1d(sequences, filters).stride()


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("name", "x", "weight", "keywords", "message"),
    [
        ("conv", (1, 3, 5), (2, 3), {}, "weight has 2 dimensions"),
        ("conv", (1, 3, 5, 5), (2, 3, 3), {}, r"must be \(N, C, W\) and \(K, C / groups, S\)"),
        ("conv", (1, 3, 1), (2, 3, 3), {"padding": (1, 0)}, "does not fit"),
        ("conv", (1, 3, 5), (2, 3, 3), {"padding": (1, -1)}, r"padding\[0\] is -1"),
        ("conv_transpose", (1, 3, 5), (2, 3, 3), {}, r"has 3 channels but w .* has 2.*\(C, K / groups, S\)"),
        ("conv_transpose", (1, 2, 5), (2, 3, 3), {"stride": 2, "output_padding": 2}, r"output_padding is \(2,\)"),
        ("conv_transpose", (1, 2, 2), (2, 3, 3), {"padding": 2}, "leaves nothing"),
    ],
)
def test_errors(name, x, weight, keywords, message, device):
    with pytest.raises(estoc.ArgumentError, match=message):
        getattr(estoc.torch, name)(torch.ones(x, device=device), torch.ones(weight, device=device), **keywords)
