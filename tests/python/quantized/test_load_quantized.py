"""estoc.torch.load_quantized, on small Llamas in the layouts that quantizing tools save."""

import json

import pytest

import estoc
from language_models import TOKENS, TOOLS, logits, safetensors, tensor_of, transformers
from support import REAL_DEVICES
from torch_cases import torch


def llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=2, tie_word_embeddings=True, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def save_checkpoint(folder, random, tool="gptq", change=lambda tensors, config: None):
    """In two shards, with a layer's tensors in both. Returns the decoded model, in float64."""
    model, (make_layer, scheme) = llama(), TOOLS[tool]
    tensors, config = model.state_dict(), model.config.to_dict() | {"quantization_config": dict(scheme)}
    del tensors["lm_head.weight"]
    for name, layer in model.double().named_modules():
        if name.endswith("proj"):
            own, values = make_layer(random, layer.in_features, layer.out_features)
            del tensors[f"{name}.weight"]
            tensors |= {f"{name}.{key}": tensor_of(array) for key, array in own.items()}
            layer.weight.data = torch.from_numpy(values.T.copy())
    config["architectures"] = ["LlamaForCausalLM"]
    change(tensors, config)
    shard_of = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        safetensors.save_file({name: tensors[name] for name in tensors if shard_of[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    (folder / "config.json").write_text(json.dumps(config))
    return model


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("tool", TOOLS)
def test_it_gives_the_decoded_models_logits(tmp_path, random, device, tool):
    plain = save_checkpoint(tmp_path, random, tool)
    model, exact = estoc.torch.load_quantized(tmp_path, device=device), logits(plain)
    assert sum(isinstance(layer, estoc.torch.QuantizedLinear) for layer in model.modules()) == 14
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert (model.dtype, model.device.type, model.training) == (torch.bfloat16, device, False)
    assert (logits(model) - exact).norm() < 2 * (logits(plain.bfloat16()) - exact).norm()
    assert (
        logits(estoc.torch.load_quantized(tmp_path, device=device, dtype="f64")) - exact
    ).norm() < 1e-4 * exact.norm()
    assert model.generate(TOKENS.to(device), min_new_tokens=3, max_new_tokens=3).shape == (1, 9)


@pytest.mark.parametrize("format", ["int4", "nvfp4"])
def test_a_converted_model_is_saved_and_loaded(tmp_path, format):
    model = llama()
    estoc.torch.convert(model, quantize=format).save_pretrained(tmp_path, max_shard_size="20KB")
    assert len([*tmp_path.glob("*.safetensors")]) > 1
    assert torch.equal(logits(estoc.torch.convert(estoc.torch.load_quantized(tmp_path, device="cpu"))), logits(model))


def test_names_that_differ_between_a_model_and_its_files(tmp_path):
    text = llama().config.to_dict()
    vision = {"model_type": "clip_vision_model", "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    config = transformers.LlavaConfig(text_config=text, vision_config=vision | {"num_attention_heads": 2})
    model = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).eval()
    estoc.torch.convert(model, quantize="int4").save_pretrained(tmp_path)
    assert safetensors.load_file(tmp_path / "model.safetensors").keys().isdisjoint(model.state_dict())
    assert torch.equal(logits(estoc.torch.convert(estoc.torch.load_quantized(tmp_path, device="cpu"))), logits(model))


def test_layers_whose_weights_the_model_reads_stay_as_they_are():
    config = transformers.T5Config(vocab_size=50, d_model=32, d_kv=16, d_ff=64, num_layers=1, num_heads=2)
    model = estoc.torch.convert(transformers.T5EncoderModel(config).eval(), quantize="int8")
    states = model(TOKENS).last_hidden_state
    assert isinstance(model.encoder.block[0].layer[1].DenseReluDense.wi, estoc.torch.QuantizedLinear)
    torch.testing.assert_close(states, estoc.torch.restore(model)(TOKENS).last_hidden_state)


@pytest.mark.filterwarnings("ignore")
def test_mamba_reads_weights_itself(tmp_path):
    config = transformers.MambaConfig(vocab_size=50, hidden_size=32, num_hidden_layers=1, tie_word_embeddings=False)
    model = estoc.torch.convert(transformers.MambaForCausalLM(config).eval(), quantize="int8")
    mixer = model.backbone.layers[0].mixer
    assert isinstance(mixer.in_proj, estoc.torch.QuantizedLinear)
    assert mixer.dt_proj.weight.is_floating_point()
    before = logits(model)
    estoc.torch.convert(mixer.dt_proj, quantize="int8")
    model.save_pretrained(tmp_path)
    loaded = estoc.torch.load_quantized(tmp_path, device="cpu", dtype=torch.float32)
    expected = logits(estoc.torch.restore(model))
    torch.testing.assert_close(logits(loaded), expected, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(before, expected, atol=1e-3, rtol=1e-2)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_lora_trains_over_it(tmp_path, random, device):
    peft = pytest.importorskip("peft", reason="peft is not installed")
    plain, gradients = save_checkpoint(tmp_path, random).to(device), []
    for base in (plain, estoc.torch.load_quantized(tmp_path, device=device)):
        model = peft.get_peft_model(base, peft.LoraConfig(target_modules="all-linear"))
        trained = [each for each in model.parameters() if each.requires_grad]
        torch.manual_seed(0)
        for each in trained:
            each.data.copy_(torch.randn(each.shape) / 20)
        model(TOKENS.to(device), labels=TOKENS.to(device)).loss.backward()
        gradients.append(torch.cat([each.grad.flatten() for each in trained]))
    assert (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm()


Q = "model.layers.0.self_attn.q_proj"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, config: tensors.pop(f"{Q}.scales"), f"{Q}: .*scales"),
        (lambda tensors, config: tensors.pop("model.norm.weight"), "lacks model.norm.weight"),
        (lambda tensors, config: tensors.update(extra=torch.ones(1)), "has extra, for which LlamaForCausalLM has no"),
        (lambda tensors, config: config.update(intermediate_size=128), r"the model's config makes it \(\d+, \d+\)"),
        (lambda tensors, config: config["quantization_config"].update(bits=3), "bits"),
        (lambda tensors, config: config["quantization_config"].update(quant_method="hqq"), "quant_method is hqq"),
        (lambda tensors, config: config["quantization_config"].update(format="marlin"), "stored as marlin"),
    ],
)
def test_a_checkpoint_that_does_not_fit(tmp_path, random, change, message):
    save_checkpoint(tmp_path, random, change=change)
    with pytest.raises(estoc.ArgumentError, match=message):
        estoc.torch.load_quantized(tmp_path, device="cpu")


def test_other_refusals(tmp_path, random):
    with pytest.raises(estoc.ArgumentError, match="is neither a folder nor"):
        estoc.torch.load_quantized(tmp_path / "absent")
    llama().save_pretrained(tmp_path / "plain")
    with pytest.raises(estoc.ArgumentError, match="has no quantized layer"):
        estoc.torch.load_quantized(tmp_path / "plain")
    save_checkpoint(tmp_path, random)
    with pytest.raises(estoc.ArgumentError, match="device_map is neither an option"):
        estoc.torch.load_quantized(tmp_path, device_map="auto")
    (tmp_path / "model-1.safetensors").write_bytes(b"cut short")
    with pytest.raises(estoc.ArgumentError, match=r"model-1\.safetensors cannot be read"):
        estoc.torch.load_quantized(tmp_path)
