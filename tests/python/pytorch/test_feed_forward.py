"""moe and mlp, against loops of plain PyTorch in float64."""

from functools import partial

import pytest

import estoc
from estoc import ArgumentError, DTypeError
from estoc import epilogue as ep
from feed_forward_cases import (
    PLAIN,
    TORCH_DEVICES,
    WITH_EMULATORS,
    assert_all_close,
    clamped_gate,
    layer,
    moved,
    place_of,
    plain_mlp,
    plain_moe,
    poison_free_memory,
    with_gradients,
)
from support import CUDA, in_ci
from torch_cases import F, torch

moe, mlp = estoc.torch.moe, estoc.torch.mlp


def check(arguments, place, dtype, bound, function=moe, **options):
    expected = with_gradients(plain_moe, moved(arguments, "cpu"), **options)
    poison_free_memory(place)
    assert_all_close(with_gradients(function, moved(arguments, place, dtype), **options), expected, bound)
    with torch.no_grad():
        assert_all_close({"result": function(**moved(arguments, place, dtype), **options)}, expected, bound)


@pytest.mark.parametrize("activation", PLAIN, ids=lambda each: getattr(each, "__name__", str(each)))
def test_each_activation(activation):
    check(layer(activation=activation, biases=True), "cpu", torch.float64, 1e-12, activation=activation)


@pytest.mark.parametrize("device", WITH_EMULATORS)
def test_a_layer_in_bf16(device, monkeypatch):
    arguments = layer(tokens=150, hidden=136, inner=72)
    arguments |= {name: arguments[name].mT.contiguous().mT for name in ("w_in", "w_out")}
    check(arguments, place_of(device, monkeypatch), torch.bfloat16, 0.008)


@pytest.mark.parametrize("device", [*TORCH_DEVICES, pytest.param("emulator:sm90", marks=in_ci)])
@pytest.mark.parametrize(
    ("dtype", "bound"), [(torch.float16, 0.02), (torch.float32, 1e-5), (torch.float64, 1e-12)], ids=str
)
def test_odd_extents_and_a_gate_of_the_users(device, dtype, bound, monkeypatch):
    arguments = layer(tokens=33, hidden=37, inner=21, activation=clamped_gate, biases=True)
    arguments["experts"] = arguments["experts"].int() - 2
    check(arguments, place_of(device, monkeypatch), dtype, bound, activation=clamped_gate)


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize(("tokens", "count", "top"), [(1, 128, 8), (700, 300, 2), (40000, 3, 2)])
def test_few_and_many_tokens(device, tokens, count, top):
    check(layer(tokens, 1024 if tokens == 1 else 16, 32, count, top), device, torch.bfloat16, 0.012)


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("empty", ["tokens", "hidden", "inner", "top"])
def test_empty_extents(device, empty):
    check(layer(biases=True, **{empty: 0}), device, torch.float32, 1e-5)


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_a_skipped_slot_never_counts(device):
    arguments = moved(layer(), device, torch.bfloat16)
    expected = with_gradients(moe, arguments)
    weights = torch.where(arguments["experts"] < 5, arguments["weights"].detach(), torch.nan).requires_grad_()
    far = torch.where(arguments["experts"] < 5, arguments["experts"], 2**32 + 1)
    assert_all_close(with_gradients(moe, arguments | {"weights": weights, "experts": far}), expected, 0)


def every_function(z):
    gate, up = ep.halves(z)
    positive = abs(up) + 0.5
    terms = ep.sqrt(positive), ep.rsqrt(positive), ep.log(positive), positive**gate, gate / positive, ep.exp(-gate)
    return (
        sum(terms)
        + ep.sin(gate) * ep.cos(up)
        - ep.where(gate > up, ep.erf(gate), ep.floor(up))
        + ep.leaky_relu(gate, up) * ep.column()
    )


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("activation", ["swiglu", every_function, lambda z: ep.pairs(z)[1]])
def test_gradcheck(device, activation):
    arguments = moved(layer(4, 3, 2, 2, 2, biases=True), device)
    experts = arguments.pop("experts") - 1

    def function(*values):
        return moe(**dict(zip(arguments, values, strict=True)), experts=experts, activation=activation)

    def dense(x, w_in, w_out, _, bias_in, bias_out):
        return mlp(x, w_in[0], w_out[0], bias_in=bias_in[0], bias_out=bias_out[0], activation=activation)

    assert torch.autograd.gradcheck(function, tuple(arguments.values()))
    assert torch.autograd.gradcheck(dense, tuple(arguments.values()))


@pytest.mark.parametrize("name", ["x", "w_in", "w_out", "weights", "bias_in", "bias_out"])
def test_one_gradient_alone(name):
    arguments = layer(biases=True)
    arguments[name].requires_grad_()
    assert_all_close(with_gradients(moe, arguments), with_gradients(plain_moe, arguments), 1e-12)


def test_second_derivatives():
    def penalty(function, **arguments):
        (dx,) = torch.autograd.grad(function(**arguments).square().sum(), arguments["x"], create_graph=True)
        return dx

    ours, theirs = (
        with_gradients(partial(penalty, each), moved(layer(biases=True), "cpu")) for each in (moe, plain_moe)
    )
    assert_all_close(ours, theirs, 1e-12)


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("activation", ["gelu", "swiglu"])
def test_mlp_under_autocast(device, activation):
    arguments = layer(66, 40, 56, activation=activation, biases=True)
    arguments = {name: arguments[name][0] for name in ("w_in", "w_out", "bias_in", "bias_out")} | {
        "x": arguments["x"].view(2, 33, 40)
    }
    expected = with_gradients(plain_mlp, moved(arguments, "cpu"), activation=activation)
    actual = with_gradients(
        torch.autocast(device, torch.bfloat16)(mlp), moved(arguments, device, torch.float32), activation=activation
    )
    assert actual["result"].dtype == torch.bfloat16
    assert_all_close(actual, expected, 0.008)


@pytest.mark.parametrize("device", [*TORCH_DEVICES, pytest.param("emulator:sm90", marks=in_ci)])
@pytest.mark.parametrize("format", ["int4", "fp8", "mxfp4"])
def test_quantized_experts(device, format, monkeypatch):
    place, arguments = place_of(device, monkeypatch), layer(21, 128, 160, biases=True)
    quantized = {name: estoc.quantize(arguments.pop(name), format) for name in ("w_in", "w_out")}
    plain = {name: weight.dequantize(device="cpu").double() for name, weight in quantized.items()}
    expected = with_gradients(plain_moe, moved(arguments, "cpu") | plain)
    given = moved(arguments, place, torch.bfloat16) | {name: weight.to(place) for name, weight in quantized.items()}
    assert_all_close(with_gradients(moe, given), expected, 0.01)


@pytest.mark.parametrize("device", [*TORCH_DEVICES, pytest.param("emulator:sm90", marks=in_ci)])
@pytest.mark.parametrize("has_blocks", [False, True])
def test_fp8_experts(device, has_blocks, monkeypatch):
    place, arguments = place_of(device, monkeypatch), layer(40, 192, 256, count=3)
    given = moved(arguments, place, torch.bfloat16)
    for side in ("in", "out"):
        count, k, n = arguments[f"w_{side}"].shape
        scale = (torch.rand((count, -(-k // 128), -(-n // 128)) if has_blocks else (count, 1, n)) + 0.5) / 64
        factors = scale.repeat_interleave(128, 1).repeat_interleave(128, 2)[:, :k, :n] if has_blocks else scale
        weight = (arguments[f"w_{side}"] / factors).to(torch.float8_e4m3fn)
        arguments[f"w_{side}"] = weight.double() * factors
        given |= {f"w_{side}": weight.mT.contiguous().mT.to(place), f"scale_{side}": scale.to(place).requires_grad_()}
    expected, actual = with_gradients(plain_moe, moved(arguments, "cpu")), with_gradients(moe, given)
    for side in ("in", "out"):
        terms = expected[f"w_{side}"] * arguments[f"w_{side}"]
        sums = (
            F.avg_pool2d(terms, 128, ceil_mode=True, divisor_override=1) if has_blocks else terms.sum(1, keepdim=True)
        )
        expected[f"scale_{side}"] = sums / given[f"scale_{side}"].detach().cpu()
    assert_all_close(actual, expected, 0.08)  # e4m3 rounds each activation by up to 6%


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_under_torch_compile(device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(partial(moe, activation=clamped_gate), backend=backend, fullgraph=True, dynamic=True)
    for tokens in (19, 23):
        arguments = moved(layer(tokens, activation=clamped_gate, biases=True), device, torch.float32)
        assert_all_close(
            with_gradients(compiled, arguments), with_gradients(moe, arguments, activation=clamped_gate), 0
        )


@pytest.mark.parametrize("device", [CUDA])
def test_it_repeats_in_a_graph_with_other_experts(device):
    arguments = moved(layer(600, 256, 128, 16, 4), device, torch.bfloat16)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        with_gradients(moe, arguments)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            captured = with_gradients(moe, arguments)
        for _ in range(3):
            arguments["experts"].random_(18)
            graph.replay()
            assert_all_close(captured, with_gradients(moe, arguments), 0)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (lambda a: {"w_in": a["w_in"].mT}, ArgumentError, r"\(E, H, 2I\).*as \.mT"),
        (lambda a: {"activation": "gelu"}, ArgumentError, r"\(E, H, I\)"),
        (lambda a: {"w_out": a["w_out"][1:]}, ArgumentError, "w_in and w_out are"),
        (lambda a: {"w_out": a["w_out"].float()}, DTypeError, "w_out is torch.float32"),
        (lambda a: {"w_in": a["w_in"].numpy()}, DTypeError, "w_in is a ndarray"),
        (lambda a: {"experts": a["experts"][1:]}, ArgumentError, "x, experts and weights are"),
        (lambda a: {"experts": a["weights"]}, DTypeError, "int32 or int64"),
        (lambda a: {"weights": a["weights"].to("meta")}, ArgumentError, "move them to one"),
        (lambda a: {"bias_in": a["x"]}, ArgumentError, r"bias_in has shape .* \(5, 32\)"),
        (lambda a: {"scale_in": a["x"]}, ArgumentError, "w_in is not FP8"),
        (lambda a: {"activation": ep.sum}, ArgumentError, "must return one value"),
        (lambda a: {"activation": "glu"}, ArgumentError, "must be one of"),
    ],
)
def test_refusals(changes, error, message):
    arguments = layer()
    with pytest.raises(error, match=message):
        moe(**arguments | changes(arguments))
