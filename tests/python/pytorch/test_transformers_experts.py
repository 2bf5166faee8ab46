"""The experts of transformers' models, converted, quantized and loaded."""

import copy
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import estoc
from estoc import ArgumentError
from feed_forward_cases import TORCH_DEVICES, relative_error
from language_models import TOKENS, TOOLS, logits, safetensors, tensor_of, transformers
from support import ROOT
from torch_cases import torch
from weights import MXFP4, random_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::estoc.torch.ConversionWarning")  # for the routers
SIZES = {
    "vocab_size": 50,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
}
CONFIGS = {
    "qwen3_moe": {"moe_intermediate_size": 96, "num_experts": 4},
    "mixtral": {"intermediate_size": 96, "num_local_experts": 4},
    "gpt_oss": {"intermediate_size": 96, "num_local_experts": 4},
}


def model_of(kind, dtype=torch.float32, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | CONFIGS[kind] | {"num_experts_per_tok": 2} | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, experts_implementation="eager").eval()
    for name, parameter in model.named_parameters():
        if re.search("experts|gate|router", name):  # so that the experts matter, and the router has no near ties
            parameter.data.normal_(std=0.15 if "experts" in name else 1)
    return model


def experts_of(model):
    return {name: module for name, module in model.named_modules() if name.endswith(".experts")}


def loss_and_gradients(model):
    tokens = TOKENS.to(model.device)
    loss = model(tokens, labels=tokens).loss
    return [loss.detach(), *torch.autograd.grad(loss, [each for each in model.parameters() if each.requires_grad])]


def operators_in(function):
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        function()
    return {str(operator) for operator in counter.get_flop_counts()["Global"]}


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize(
    ("kind", "changes"),
    [*((kind, {}) for kind in CONFIGS), ("mixtral", {"hidden_act": "gelu_new"}), ("mixtral", {"hidden_act": "relu2"})],
    ids=str,
)
def test_convert_selects_it_and_restore_undoes_that(device, kind, changes):
    model = model_of(kind, **changes).to(device)
    expected = loss_and_gradients(model)
    estoc.torch.convert(model)
    assert "estoc.feed_forward" in operators_in(lambda: logits(model))
    assert estoc.torch.left_alone(model).keys().isdisjoint(experts_of(model))
    for actual, wanted in zip(loss_and_gradients(pickle.loads(pickle.dumps(model))), expected, strict=True):
        assert relative_error(actual, wanted) < 1e-3
    assert estoc.torch.restore(model).config._experts_implementation == "eager"


def test_a_changed_gate_is_followed():
    model = model_of("gpt_oss")
    converted = estoc.torch.convert(copy.deepcopy(model))
    for module in (*experts_of(model).values(), *experts_of(converted).values()):
        module.limit = 0.5
    torch.testing.assert_close(logits(converted), logits(model), rtol=1e-4, atol=1e-5)


def test_a_gate_that_is_no_epilogue_stays_with_transformers():
    model = model_of("mixtral")
    name, module = next(iter(experts_of(model).items()))
    module.act_fn = torch.nn.Softmax(-1)
    expected = logits(model)
    assert "no epilogue can apply" in estoc.torch.left_alone(model)[name]
    torch.testing.assert_close(logits(estoc.torch.convert(model)), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_it_compiles(device):
    model = model_of("gpt_oss").to(device)
    expected = logits(model)
    model.set_experts_implementation("estoc")
    for is_one_graph in (False, True):  # the first call translates the gate
        torch.compiler.reset()
        compiled = torch.compile(model, backend="aot_eager", fullgraph=is_one_graph)
        torch.testing.assert_close(logits(compiled), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.thorough
def test_it_is_registered_without_importing_transformers():
    code = (
        "import sys, estoc.torch; assert 'transformers' not in sys.modules\n"
        "from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS; assert 'estoc' in ALL_EXPERTS_FUNCTIONS"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize("kind", CONFIGS)
def test_quantized_experts_are_saved_loaded_and_restored(tmp_path, device, kind):
    model = estoc.torch.convert(model_of(kind, torch.bfloat16).to(device), quantize="int4", group_size=32)
    assert all(isinstance(module, estoc.torch.QuantizedExperts) for module in experts_of(model).values())
    model.save_pretrained(tmp_path)
    loaded = estoc.torch.convert(estoc.torch.load_quantized(tmp_path, device=device))
    assert torch.equal(logits(loaded), logits(model))
    assert torch.equal(logits(pickle.loads(pickle.dumps(model))), logits(model))
    assert all(gradient.isfinite().all() for gradient in loss_and_gradients(model))
    in_f32 = logits(model.float())
    assert relative_error(logits(estoc.torch.restore(model)), in_f32) < 1e-5
    assert model.state_dict().keys() == model_of(kind).state_dict().keys()


def test_stored_experts_keep_their_meaning():
    stored = {
        name: torch.from_numpy(each) for name, each in np.load(ROOT / "tests/data/quantized-experts-v1.npz").items()
    }
    values = stored.pop("gate_up_proj"), stored.pop("down_proj")
    model = estoc.torch.convert(model_of("mixtral", intermediate_size=16), quantize="int8")
    module = next(iter(experts_of(model).values()))
    module.load_state_dict(stored)
    estoc.torch.restore(model)
    torch.testing.assert_close((module.gate_up_proj.data, module.down_proj.data), values, rtol=0, atol=0)


def save_checkpoint(folder, random, kind, make_layer, scheme, change=lambda tensors: None):
    """With quantized experts, under the names that the model's own files have. Returns the decoded model."""
    model = model_of(kind)
    tensors = model.state_dict()
    for name, module in experts_of(model).items():
        del tensors[f"{name}.gate_up_proj"], tensors[f"{name}.down_proj"]
        names = ("w1", "w3", "w2") if kind == "mixtral" else ("gate_proj", "up_proj", "down_proj")
        for own in ("gate_up_proj", "down_proj") if make_layer is None else ():
            _, stored, _, values = random_checkpoint(random, MXFP4, getattr(module, own).shape, exact=False)
            blocks, scales = (tensor_of(stored[key]) for key in ("weight_packed", "weight_scale"))
            tensors |= {f"{name}.{own}_blocks": blocks.unflatten(-1, (-1, 16)), f"{name}.{own}_scales": scales}
            getattr(module, own).data.copy_(torch.from_numpy(values))
        for expert in range(4) if make_layer is not None else ():
            first, second = module.gate_up_proj.data[expert], module.down_proj.data[expert]
            weights = (first.T[::2], first.T[1::2], second.T) if kind == "gpt_oss" else (*first.chunk(2), second)
            for layer, weight in zip(names, weights, strict=True):
                stored, values = make_layer(random, *weight.T.shape, f"{name}.{expert}.{layer == names[2]}")
                tensors |= {f"{name}.{expert}.{layer}.{key}": tensor_of(array) for key, array in stored.items()}
                weight.copy_(torch.from_numpy(values.T))
        if kind == "gpt_oss" and make_layer is not None:
            first, second = tensors.pop(f"{name}.gate_up_proj_bias"), tensors.pop(f"{name}.down_proj_bias")
            for layer, biases in zip(names, (first[:, ::2], first[:, 1::2], second), strict=True):
                tensors |= {
                    f"{name}.{e}.{layer}.bias": bias.normal_().contiguous().clone() for e, bias in enumerate(biases)
                }
    if kind == "mixtral":
        tensors = {name.replace(".mlp.", ".block_sparse_moe."): tensor for name, tensor in tensors.items()}
    change(tensors)
    safetensors.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(model.config.to_dict() | {"quantization_config": scheme}))
    return model


@pytest.mark.parametrize("device", TORCH_DEVICES)
@pytest.mark.parametrize(
    ("kind", "tool"),
    [
        ("qwen3_moe", "gptq"),
        ("qwen3_moe", "modelopt"),
        ("mixtral", "compressed-tensors"),
        ("qwen3_moe", "fp8"),
        ("gpt_oss", "mxfp4"),
        ("gpt_oss", "gptq"),
    ],
)
def test_published_layouts(tmp_path, random, device, kind, tool):
    plain = save_checkpoint(tmp_path, random, kind, *TOOLS.get(tool, (None, {"quant_method": tool})))
    model = estoc.torch.load_quantized(tmp_path, device=device, dtype="f32")
    assert all(isinstance(module, estoc.torch.QuantizedExperts) for module in experts_of(model).values())
    assert relative_error(logits(model), logits(plain)) < 1e-4


EXPERT = "model.layers.1.mlp.experts.2"


def test_experts_that_the_tool_left_in_16_bits(tmp_path, random):
    def change(tensors):
        for name in [name for name in tensors if name.startswith("model.layers.1.mlp.experts")]:
            if name.endswith("weight"):
                tensors[name] = tensors[name].float() * tensors[f"{name}_scale"].repeat_interleave(32, 1)
                del tensors[f"{name}_scale"]

    plain = save_checkpoint(tmp_path, random, "qwen3_moe", *TOOLS["fp8"], change)
    assert relative_error(logits(estoc.torch.load_quantized(tmp_path, device="cpu", dtype="f32")), logits(plain)) < 1e-4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda tensors: [tensors.pop(name) for name in list(tensors) if f"{EXPERT}.up_proj" in name],
            r"lacks .*2\.up_proj",
        ),
        (lambda tensors: tensors.pop(f"{EXPERT}.up_proj.scales"), r"2\.up_proj: a gptq layer needs the tensor scales"),
        (lambda tensors: tensors.update({f"{EXPERT}.up_proj.g_idx": torch.arange(64) // 32}), "g_idx for its gates"),
        (lambda tensors: tensors[f"{EXPERT}.up_proj.bias"].fill_(1), "has a bias"),
        (lambda tensors: tensors.update({f"{EXPERT}7.up_proj.scales": torch.ones(1)}), r"27\.up_proj, for which"),
    ],
)
def test_refusals(tmp_path, random, change, message):
    save_checkpoint(tmp_path, random, "qwen3_moe", *TOOLS["gptq"], change)
    with pytest.raises(ArgumentError, match=message):
        estoc.torch.load_quantized(tmp_path, device="cpu")
