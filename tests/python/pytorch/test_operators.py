"""The values and derivatives of estoc.torch's operators."""

from functools import partial

import pytest

import estoc
from support import REAL_DEVICES, in_ci, output_of
from torch_cases import (
    ACTIVATIONS,
    MAIN,
    OTHERS,
    F,
    assert_equal,
    assert_same,
    each_of,
    result_and_gradients,
    torch,
)

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:There is a performance drop")


def test_estoc_alone_imports_no_framework():
    assert output_of("import sys, estoc; print({'torch', 'jax', 'cupy'} & set(sys.modules))") == "set()\n"


@each_of(MAIN | OTHERS)
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_results_and_gradients_are_exact(case, device):
    actual = result_and_gradients(case.ours, case.inputs(torch.bfloat16, device, integers=True))
    assert_equal(actual, result_and_gradients(case.plain, case.inputs(integers=True)))
    assert all(tensor.dtype == torch.bfloat16 for tensor in actual)


@each_of(MAIN)
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_activations(case, activation):
    ours, inputs = partial(case.ours, activation=activation), case.inputs()
    if "glu" in str(activation) and case is MAIN["conv2d"]:
        with pytest.raises(estoc.ArgumentError, match="a gate, which is not for convolutions"):
            ours(*inputs)
        return
    expected = result_and_gradients(partial(case.plain, activation=activation), inputs)
    assert_same(result_and_gradients(ours, inputs), expected)
    with torch.inference_mode():
        assert_same([ours(*inputs)], expected[:1])


@each_of(MAIN)
@pytest.mark.parametrize("activation", [None, "tanh", "silu"])
def test_gradcheck_in_both_modes_and_of_second_order(case, activation):
    ours = partial(case.ours, activation=activation)
    assert torch.autograd.gradcheck(ours, case.inputs(), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(ours, case.inputs(), check_fwd_over_rev=True, fast_mode=True)


@each_of(MAIN)
def test_full_gradcheck_with_batched_gradients(case):
    assert torch.autograd.gradcheck(case.ours, case.inputs(), check_batched_grad=True)


def operator_calls(device):
    def tensor(*shape, **keywords):
        return torch.randn(shape, device=device).to(**keywords or {"copy": False}).requires_grad_()

    offsets, window = torch.tensor([2, 2, 5], dtype=torch.int32, device=device), ([2, 1], [1, 0], [1, 1], 1)
    x, w, dy = tensor(2, 4, 5, 5, memory_format=torch.channels_last), tensor(6, 4, 3, 3), tensor(2, 6, 3, 3)
    return {
        "matmul": (tensor(2, 3, 5), tensor(5, 4), tensor(4), "relu"),
        "linear": (tensor(2, 3, 5), tensor(4, 5), tensor(4), "swiglu"),
        "grouped_matmul": (tensor(7, 3), tensor(3, 3, 4), offsets, tensor(3, 4)),
        "conv2d": (x, w, tensor(6), *window),
        "conv": (tensor(2, 4, 5), tensor(6, 4, 3), tensor(6), [1], [2, 0], [1], 1),
        "conv_transpose": (dy, w, tensor(4), *window, [1, 0]),
        "_conv_dgrad": (dy, w, None, *window, [5, 5], True),
        "_conv_wgrad": (dy, x, None, *window, [3, 3], False),
    }


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize(
    "name",
    [
        "matmul",
        "linear",
        "grouped_matmul",
        "conv2d",
        pytest.param("conv", marks=in_ci),
        pytest.param("conv_transpose", marks=in_ci),
        pytest.param("_conv_dgrad", marks=in_ci),
        pytest.param("_conv_wgrad", marks=in_ci),
    ],
)
def test_opcheck(name, device):
    torch.manual_seed(0)
    outcomes = torch.library.opcheck(getattr(torch.ops.estoc, name).default, operator_calls(device)[name])
    assert set(outcomes.values()) == {"SUCCESS"}


def test_operators_have_defaults_and_gradients_when_called_directly():
    for name in ("matmul", "linear", "conv2d"):
        case = MAIN[name] if name != "conv2d" else OTHERS["pointwise"]
        inputs = case.inputs()[:2]
        assert_same(
            result_and_gradients(getattr(torch.ops.estoc, name), inputs), result_and_gradients(case.plain, inputs)
        )


@each_of(MAIN | OTHERS)
def test_meta_results_have_the_real_shapes_and_strides(case):
    real, meta = (result_and_gradients(case.ours, case.inputs(device=device)) for device in ("cpu", "meta"))
    assert [(each.shape, each.stride()) for each in meta] == [(each.shape, each.stride()) for each in real]


@each_of(MAIN)
def test_function_transforms(case):
    def transformed(function):
        def loss(*inputs):
            return function(*inputs, activation="sigmoid").square().sum()

        a, b, bias = (tensor.detach() for tensor in case.inputs())
        per_sample = torch.func.vmap(torch.func.grad(loss, (0, 1, 2)), (0, None, None))(torch.stack([a, -a]), b, bias)
        return [*per_sample, *torch.func.jvp(loss, (a, b, bias), (a.cos(), b.cos(), bias.cos()))]

    assert_same(transformed(case.ours), transformed(case.plain))


@pytest.mark.parametrize("name", ["rows", "ragged k"])
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_what_lies_past_the_last_offset_reaches_nothing(name, device):
    case = MAIN[name]
    inputs, clean = case.inputs(torch.bfloat16, device, integers=True), case.inputs(integers=True)
    with torch.no_grad():
        for past_the_end in [inputs[0][5:]] if name == "rows" else [inputs[0][:, 5:], inputs[1][5:]]:
            past_the_end.fill_(torch.nan)
    expected = result_and_gradients(partial(case.plain, activation="relu"), clean)
    torch.use_deterministic_algorithms(True)  # which fills each new tensor with NaN
    try:
        assert_equal(result_and_gradients(partial(case.ours, activation="relu"), inputs), expected)
    finally:
        torch.use_deterministic_algorithms(False)
    if name == "rows":
        result = case.ours(*inputs)
        seed = torch.ones_like(result).index_fill(0, torch.tensor([5, 6], device=device), torch.nan)
        assert_equal(torch.autograd.grad(result, inputs, seed), torch.autograd.grad(case.plain(*clean).sum(), clean))


@pytest.mark.parametrize("x_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("w_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("channels", "side", "taps"), [(4, 5, 3), (4, 5, 1), (1, 5, 3), (4, 1, 1)])
def test_memory_formats(x_format, w_format, channels, side, taps):
    x = torch.randn(2, channels, side, side).to(memory_format=x_format).requires_grad_()
    weight = torch.randn(6, channels, taps, taps).to(memory_format=w_format).requires_grad_()
    actual, expected = (result_and_gradients(conv2d, [x, weight]) for conv2d in (estoc.torch.conv2d, F.conv2d))
    assert_same(actual, expected)
    assert [each.stride() for each in actual] == [expected[0].stride(), x.stride(), weight.stride()]
    assert estoc.torch.conv2d(x.to("meta"), weight.to("meta")).stride() == actual[0].stride()


def test_views_as_inputs():
    tokens, weight = torch.randn(3, 2, 8, dtype=torch.float64), torch.randn(4, 5, dtype=torch.float64)
    negated = torch.complex(tokens, tokens).conj().imag
    for x in (tokens[..., 1:6], tokens.transpose(0, 1)[..., :5], tokens[:1, :, :5].expand(3, 2, 5), negated[..., :5]):
        assert_same([estoc.torch.linear(x, weight), estoc.torch.matmul(x, weight.T)], [x @ weight.T] * 2)


@each_of(MAIN)
def test_weights_mapped_at_an_odd_byte(case):
    def unaligned(tensor):
        mapped = torch.frombuffer(bytearray(tensor.nbytes + 1), dtype=tensor.dtype, offset=1)
        return mapped.view(tensor.shape).copy_(tensor.detach()).requires_grad_()

    inputs = case.inputs()
    actual = result_and_gradients(case.ours, [inputs[0], *map(unaligned, inputs[1:])])
    assert_same(actual, result_and_gradients(case.plain, inputs))


@each_of(MAIN)
def test_result_can_be_changed_in_place(case):
    def changed(function):
        return result_and_gradients(lambda *inputs: function(*inputs).mul_(2).relu_(), case.inputs())

    assert_same(changed(case.ours), changed(case.plain))


def test_frozen_layer_keeps_only_its_weight_and_makes_one_node():
    x, weight, saved = torch.randn(2, 3, 5, requires_grad=True), torch.randn(4, 5), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda kept: kept):
        result = estoc.torch.linear(x, weight)
    assert [tensor.shape for tensor in saved] == [weight.shape]
    assert result.grad_fn.next_functions[0][0].variable is x


def test_math_reaches_the_kernels_of_all_passes(monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm80")
    beyond_tf32 = 1 + 2.0**-15
    x, weight = ((torch.eye(64) * beyond_tf32).requires_grad_() for _ in range(2))
    result = estoc.torch.linear(x, weight, math="tf32")
    assert_equal([result, *torch.autograd.grad(result, [x, weight], x.detach())], [torch.eye(64)] * 3)


def test_math_is_ignored_by_other_types():
    x, weight = MAIN["linear"].inputs()[:2]
    assert_same([estoc.torch.linear(x, weight, math="tf32")], [F.linear(x, weight)])


def ones(*shape, **keywords):
    return torch.ones(shape, **keywords)


@pytest.mark.parametrize(
    ("name", "arguments", "keywords", "message"),
    [
        ("linear", (ones(2, 3), ones(4, 5)), {}, r"x \(2, 3\) has 3 columns but weight \(4, 5\) takes 5"),
        ("linear", (ones(2, 3), ones(3)), {}, r"must be \(..., K\) and \(N, K\)"),
        ("linear", (ones(2, 3), ones(4, 3), ones(1)), {}, r"bias has shape \(1,\)"),
        ("linear", (ones(2, 3), ones(4, 3).double()), {}, "x is torch.float32 but weight is torch.float64"),
        ("linear", (ones(2, 3).cfloat(), ones(4, 3).cfloat()), {}, "x is torch.complex64"),
        ("linear", (ones(2, 3), ones(4, 3), ones(4).cfloat()), {}, "bias is c64"),
        ("linear", (ones(2, 3).numpy(), ones(4, 3)), {}, "x is a ndarray, but must be a PyTorch tensor"),
        ("linear", (ones(2, 3), ones(4, 3, device="meta")), {}, "x is on cpu but weight is on meta"),
        ("linear", (ones(2, 3), ones(5, 3)), {"activation": "swiglu"}, "5 columns, but a gate needs an even"),
        ("linear", (ones(2, 3, requires_grad=True), ones(5, 3)), {"activation": "swiglu"}, "needs an even"),
        ("linear", (ones(2, 3), ones(4, 3)), {"activation": "elu"}, "activation is 'elu'"),
        ("linear", (ones(2, 3), ones(4, 3)), {"math": "fp8_fast"}, "math is 'fp8_fast'"),
        ("matmul", (ones(2, 2, 3), ones(3, 3, 4)), {}, "do not broadcast"),
        ("matmul", (ones(), ones(3)), {}, "a is a scalar"),
        ("matmul", (ones(2, 4), ones(4, requires_grad=True)), {"activation": "swiglu"}, "a gate needs an even"),
        ("grouped_matmul", (ones(4, 3), ones(2, 3, 5), ones(2)), {}, "offsets is f32"),
        ("grouped_matmul", (ones(4, 3), ones(2, 3, 5), ones(3).int()), {}, "offsets has 3 elements"),
        ("grouped_matmul", (ones(3), ones(2, 3, 5), ones(2).int()), {}, r"must be \(M, K\)"),
        ("conv2d", (ones(1, 3, 5, 5), ones(2, 4, 3, 3)), {}, "where groups is 1"),
        ("conv2d", (ones(1, 5, 5, 3).permute(0, 3, 1, 2), ones(2, 4, 3, 3)), {}, r"has 3 channels but w .* has 4"),
        ("conv2d", (ones(1, 3, 2, 2), ones(2, 3, 3, 3)), {}, "does not fit"),
        ("conv2d", (ones(1, 3, 5, 5), ones(2, 3, 3, 3)), {"stride": (0, 1)}, r"stride is \(0, 1\)"),
        ("conv2d", (ones(1, 3, 5, 5), ones(2, 3, 3, 3)), {"padding": (-1, 0)}, r"padding is \(-1, 0\)"),
        ("conv2d", (ones(1, 3, 5, 5), ones(2, 3, 3, 3)), {"padding": "same", "stride": 2}, "needs a stride of 1"),
    ],
)
def test_errors(name, arguments, keywords, message):
    with pytest.raises(estoc.Error, match=message):
        getattr(estoc.torch, name)(*arguments, **keywords)
