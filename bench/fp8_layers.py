"""Times two layers of Llama-3-8B after convert(quantize="fp8"), beside PyTorch in bf16. docs/fp8.md has the method.

It needs transformers and a GPU. The weights are random. The exit status is 1 if a result in FP8 is far from bf16's.
"""

import argparse
import copy
import importlib
import math
import statistics
import sys
from functools import partial

import torch
from torch import Tensor, nn

import estoc.torch
from models_row import Variant, errors, speedups
from models_workloads import LLAMA_3_8B
from quantized_decode import ROUNDS, VOCABULARY, Decoder

transformers = importlib.import_module("transformers")
CASES = ("decode", "prefill", "training", "eager_prefill")
SEQUENCES, CACHE_LENGTH, TOKENS = 16, 128, 2048
TOLERANCE = 0.25  # each product of e4m3 is off by about 4%, and random layers pass all of that on


def outcome(model: nn.Module, tokens: Tensor, direction: Tensor | None) -> list[Tensor]:
    with torch.set_grad_enabled(direction is not None):
        output = model(tokens, use_cache=False).last_hidden_state
    if direction is None:
        return [output]
    return [output.detach(), *torch.autograd.grad(output, list(model.parameters()), direction)]


def decode(plain: nn.Module, fp8: nn.Module) -> tuple[float, float, list[float]]:
    tokens = torch.randint(VOCABULARY, (SEQUENCES, CACHE_LENGTH), device="cuda")
    with torch.no_grad():
        decoders = [Decoder(plain, tokens), Decoder(fp8, tokens, "estoc")]
        rounds = [[decoder.us_per_token() for decoder in decoders] for _ in range(ROUNDS)]
    theirs, ours = map(statistics.median, zip(*rounds, strict=True))
    return theirs / 1e3, theirs / ours, errors([decoders[1].output], [decoders[0].output])


def whole_prompt(case: str, plain: nn.Module, fp8: nn.Module) -> tuple[float, float, list[float]]:
    tokens = torch.randint(VOCABULARY, (1, TOKENS), device="cuda")
    direction = torch.randn(1, TOKENS, LLAMA_3_8B["hidden_size"], device="cuda").bfloat16()
    if case != "eager_prefill":
        plain, fp8 = torch.compile(plain), torch.compile(fp8, backend="estoc")
    steps = [partial(outcome, model, tokens, direction if case == "training" else None) for model in (fp8, plain)]
    differences = errors(*(step() for step in steps))
    figures = speedups({"fp8": Variant(steps[0]), "plain": Variant(steps[1])}, ROUNDS)
    return figures["plain_ms"], figures["fp8"], differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="only that one; may be repeated")
    parser.add_argument("--group-size", type=int, choices=[128], help="scales for blocks, in place of rows")
    options = parser.parse_args()
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**LLAMA_3_8B, num_hidden_layers=2, vocab_size=VOCABULARY)
    with torch.device("cuda"):
        plain = transformers.AutoModel.from_config(config, dtype=torch.bfloat16)
    print(torch.cuda.get_device_name())
    worst = 0.0
    for case in options.case or CASES:
        torch.compiler.reset()
        plain.train(case == "training")
        fp8 = estoc.torch.convert(copy.deepcopy(plain), quantize="fp8", group_size=options.group_size)
        plain_ms, speedup, differences = decode(plain, fp8) if case == "decode" else whole_prompt(case, plain, fp8)
        worst = max(worst, *differences) if all(map(math.isfinite, differences)) else math.inf
        print(
            f"{case}: bf16 {plain_ms:.3f} ms, FP8 {speedup:.3f}x; "
            f"the output differs by {differences[0]:.3f}, and gradients by {differences[1]:.3f}",
            flush=True,
        )
    return 0 if worst < TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
