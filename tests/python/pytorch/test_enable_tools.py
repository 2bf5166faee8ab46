"""PyTorch's tools give the same results under `enable`, since it leaves the model unchanged."""

import copy
import functools

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

import estoc.torch  # noqa: E402
from aten_cases import KINDS, small_integers  # noqa: E402
from support import in_ci  # noqa: E402


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 16), nn.Tanh(), nn.Linear(16, 4))


@pytest.fixture
def images():
    return torch.randn(2, 3, 6, 6)


def both_ways(run, kind="cpu"):
    """Asserts that the outcomes agree, and gives the number of calls that ran on estoc."""
    torch.manual_seed(1)
    expected = run()
    with estoc.torch.enable(kind):
        torch.manual_seed(1)
        actual = run()
    if isinstance(expected, str):
        assert actual == expected
    else:
        torch.testing.assert_close(actual, expected)
    return estoc.torch.report().calls


def gradients(output, model):
    return output, torch.autograd.grad(output.square().sum(), [x for x in model.parameters() if x.requires_grad])


def test_flop_counter(model, images):
    def count():
        with FlopCounterMode(display=False) as counter:
            model(images).sum().backward()
        return str({name: dict(counts) for name, counts in counter.get_flop_counts().items()})

    assert both_ways(count) == 8


@pytest.mark.parametrize("dynamo", [False, pytest.param(True, marks=in_ci)])
@pytest.mark.filterwarnings("ignore")
def test_onnx_export(dynamo, model, images, tmp_path):
    onnx = pytest.importorskip("onnx", reason="onnx is not installed")
    pytest.importorskip("onnxscript", reason="onnxscript is not installed")

    def export():
        torch.onnx.export(model.eval(), (images,), tmp_path / "model.onnx", dynamo=dynamo, verbose=False)
        text = onnx.printer.to_text(onnx.load(tmp_path / "model.onnx").graph)
        assert "Conv" in text
        assert "Gemm" in text
        return text

    both_ways(export)


@pytest.mark.filterwarnings("ignore")
def test_dynamic_quantization(model, images):
    def quantize():
        quantized = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
        assert type(quantized[3]) is torch.ao.nn.quantized.dynamic.Linear
        return quantized(images)

    assert both_ways(quantize) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_nested_and_sparse_inputs(kind):
    weight, parts = small_integers(8, 16, device=kind), [small_integers(rows, 16, device=kind) for rows in (3, 5)]

    def nested():
        layouts = torch.strided, torch.jagged
        return [
            functional.linear(torch.nested.nested_tensor(parts, layout=layout), weight).unbind() for layout in layouts
        ]

    assert both_ways(nested, kind) >= 1
    for sparse in (parts[1].to_sparse(), parts[1].to_sparse_csr()):
        both_ways(lambda x=sparse: (x @ weight.T, functional.linear(x, weight, weight[:, 0])), kind)


def test_selective_checkpointing(model, images):
    saved = [torch.ops.aten.addmm.default, torch.ops.aten.convolution.default]

    def step(policy):
        contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, policy)
        return gradients(checkpoint.checkpoint(model, images, use_reentrant=False, context_fn=contexts), model)

    assert both_ways(lambda: step(saved)) == 8
    assert both_ways(lambda: step([])) > 8


def test_transforms_and_attention(model, images):
    attention, tokens = nn.MultiheadAttention(16, 2), torch.randn(5, 2, 16)
    assert both_ways(lambda: gradients(attention(tokens, tokens, tokens)[0], attention)) >= 8
    assert both_ways(lambda: torch.func.vmap(torch.func.grad(lambda x: model(x[None]).sum()))(images)) >= 6
    assert both_ways(lambda: torch.func.jvp(model, (images,), (images,))) >= 6


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore")
def test_lora_on_gpt2():
    peft = pytest.importorskip("peft", reason="peft is not installed")
    transformers = pytest.importorskip("transformers", reason="transformers is not installed")
    config = transformers.GPT2Config(vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    base, tokens = transformers.GPT2LMHeadModel(config), torch.randint(50, (2, 8))

    def tune_and_merge():
        options = peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False)
        tuned = peft.get_peft_model(copy.deepcopy(base), options).eval()
        return gradients(tuned(tokens).logits, tuned), tuned.merge_and_unload()(tokens).logits

    assert both_ways(tune_and_merge) > 10
    assert estoc.torch.report().share == 1
