"""What FP8 costs in accuracy: in training a small language model, and in a pretrained model's perplexity.

It needs transformers, and downloads the pretrained model. The text is the language reference that comes with Python.
"""

import argparse
import copy
import importlib
import math
import statistics
import warnings
from pydoc_data.topics import topics

import torch
from torch import Tensor, nn

import estoc.torch

transformers = importlib.import_module("transformers")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXT = "\n".join(topics.values())
PRETRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS, LAST_STEPS, BATCH, LENGTH = 300, 50, 32, 256
WINDOWS, WINDOW = 8, 512


def variants_of(model: nn.Module) -> dict[str, nn.Module]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", estoc.torch.ConversionWarning)
        return {"bf16": model} | {
            f"FP8 by {name}": estoc.torch.convert(copy.deepcopy(model), quantize="fp8", group_size=group_size)
            for name, group_size in (("rows", None), ("blocks", 128))
        }


def loss_of(model: nn.Module, tokens: Tensor) -> Tensor:
    with torch.autocast(DEVICE, torch.bfloat16):
        return model(tokens, labels=tokens, use_cache=False).loss


def trained_loss(model: nn.Module, batches: Tensor) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=STEPS)
    losses = []
    for tokens in batches:
        losses.append(loss_of(model, tokens))
        losses[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return float(torch.stack(losses[-LAST_STEPS:]).detach().mean())


def training() -> dict[str, float]:
    """The mean loss of the last steps, for a Llama of two layers that reads bytes."""
    text = torch.tensor(list(TEXT.encode()), device=DEVICE)
    batches = text.unfold(0, LENGTH, 1)[torch.randint(len(text) - LENGTH, (STEPS, BATCH))]
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 4, "num_hidden_layers": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=256, **sizes)).to(DEVICE)
    return {name: trained_loss(each, batches) for name, each in variants_of(model).items()}


def perplexity() -> dict[str, float]:
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(PRETRAINED)(TEXT, verbose=False).input_ids)
    windows = tokens.unfold(0, WINDOW, len(tokens) // WINDOWS)[:WINDOWS, None].to(DEVICE)
    model = transformers.AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.bfloat16).to(DEVICE)
    with torch.no_grad():
        return {
            name: math.exp(statistics.mean(loss_of(each, window).item() for window in windows))
            for name, each in variants_of(model).items()
        }


def main() -> None:
    measures = {"training": training, "perplexity": perplexity}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    torch.manual_seed(0)
    figures = measure()
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU")
    for name, figure in figures.items():
        print(f"{name}: {figure:.4f} ({figure / figures['bf16'] - 1:+.2%})")


if __name__ == "__main__":
    main()
