"""Has other tools quantize and save a pretrained model, and checks what `load_quantized` makes of their folders.

The reference is the model in float64, with the weights that the tool's own layers decode. It needs transformers,
auto-round, bitsandbytes, llmcompressor, gptqmodel and optimum, and downloads 270 MB. The exit status is 1 if a model
does not agree.
"""

import argparse
import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import estoc.torch

transformers = importlib.import_module("transformers")
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]


def load(source: Any = NAME, dtype: torch.dtype = torch.bfloat16, **options: Any) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=dtype, **options)


def auto_round(format: str, sym: bool, folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    tool = importlib.import_module("auto_round").AutoRound
    tool(load(), tokenizer, group_size=64, sym=sym, iters=0, disable_opt_rtn=True).quantize_and_save(
        folder, format=format
    )


def bitsandbytes(folder: Path) -> None:
    options = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True, "bnb_4bit_compute_dtype": torch.float32}
    load(quantization_config=transformers.BitsAndBytesConfig(load_in_4bit=True, **options)).save_pretrained(folder)


def llm_compressor(scheme: str, folder: Path) -> None:
    modifier = importlib.import_module("llmcompressor.modifiers.quantization").QuantizationModifier
    model = load()
    importlib.import_module("llmcompressor").oneshot(model, recipe=modifier(scheme=scheme, ignore=["lm_head"]))
    model.save_pretrained(folder, max_shard_size="40MB")


TOOLS: dict[str, Callable[[Path], None]] = {
    "gptq": partial(auto_round, "auto_gptq", True),
    "awq": partial(auto_round, "auto_awq", False),
    "nf4": bitsandbytes,
    "mxfp4": partial(llm_compressor, "MXFP4A16"),
    "nvfp4": partial(llm_compressor, "NVFP4A16"),
}


def decoded_model(folder: Path) -> nn.Module:
    """A layer's product with the identity is its weight."""
    theirs, plain = load(folder, device_map="cpu"), load(dtype=torch.float64)
    theirs(torch.zeros(1, 1, dtype=torch.long))  # some layers are set up by the first call
    for name, layer in plain.model.named_modules(prefix="model"):
        if isinstance(layer, nn.Linear):
            layer.weight.copy_(theirs.get_submodule(name)(torch.eye(layer.in_features, dtype=theirs.dtype)).T)
    return plain


def same_weights(model: nn.Module, decoded: nn.Module) -> bool:
    """A tool's layer rounds to bf16 twice, and may do so before it subtracts the zero point."""
    for name, layer in model.named_modules():
        if isinstance(layer, estoc.torch.QuantizedLinear):
            ours = layer.quantized_weight.dequantize().cpu()
            if ((ours - decoded.get_submodule(name).weight.T).abs() > 2**-6 * ours.abs().amax(0)).any():
                return False
    return True


def agrees(format: str, folder: Path) -> bool:
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt")
    model, decoded = estoc.torch.load_quantized(folder, dtype=torch.bfloat16), decoded_model(folder)
    tokens = model.generate(**prompt.to(model.device), max_new_tokens=12, do_sample=False)
    exact, in_bf16 = decoded(tokens.cpu()).logits, load()
    in_bf16.load_state_dict(decoded.state_dict())

    def error(logits: Tensor) -> float:
        return float((logits.cpu() - exact).norm() / exact.norm())

    ours, rounding = error(model(tokens).logits), error(in_bf16(tokens.cpu()).logits)
    answer = tokenizer.decode(tokens[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)
    verdict = "" if (good := same_weights(model, decoded) and ours < 1.5 * rounding) else " WRONG"
    print(f"{format} on {model.device}: error {ours:.4f}, PyTorch's in bf16 {rounding:.4f}.{verdict} {answer!r}")
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the checkpoints go; those that are there already are used")
    parser.add_argument("--formats", nargs="+", choices=TOOLS, default=TOOLS)
    options, outcomes = parser.parse_args(), []
    for name in options.formats:
        if not (options.folder / name).exists():
            TOOLS[name](options.folder / name)
        with torch.no_grad():
            outcomes.append(agrees(name, next((options.folder / name).rglob("config.json")).parent))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
