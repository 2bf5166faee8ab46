"""Times four layers of Llama-3-8B that decode one sequence, compiled and in a CUDA graph: in bf16, and quantized.

It needs transformers and a GPU. The weights are random. The exit status is 1 if the quantized layers are wrong.
"""

import argparse
import copy
import importlib
import statistics
import sys

import torch
from torch import Tensor, nn

import estoc.torch
from models_workloads import LLAMA_3_8B

transformers = importlib.import_module("transformers")
LAYERS, VOCABULARY, ROUNDS = 4, 1024, 9


class Decoder:
    """It fills the first half of a static key-value cache with a prompt, and the second half one token at a time."""

    def __init__(self, model: nn.Module, tokens: Tensor, backend: str = "inductor") -> None:
        self.model, (self.prompt, self.rest) = model, tokens.chunk(2, dim=1)
        self.cache = transformers.StaticCache(config=model.config, max_cache_len=tokens.shape[1])
        self.token, self.graph = self.rest[:, :1], torch.cuda.CUDAGraph()
        step = torch.compile(model, fullgraph=True, dynamic=False, backend=backend)
        self.prefill()
        step(self.token, past_key_values=self.cache)
        with torch.cuda.graph(self.graph):
            self.output = step(self.token, past_key_values=self.cache).last_hidden_state

    def prefill(self) -> None:
        self.cache.reset()
        self.model(self.prompt, past_key_values=self.cache)

    def us_per_token(self) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.prefill()
        start.record()
        for _ in range(self.rest.shape[1]):
            self.graph.replay()
        end.record()
        end.synchronize()
        return float(1e3 * start.elapsed_time(end) / self.rest.shape[1])

    def error(self, exact_model: nn.Module) -> float:
        """Of the last token's output."""
        tokens = torch.cat((self.prompt, self.token.expand_as(self.rest)), dim=1)
        exact = exact_model(tokens, use_cache=False).last_hidden_state[:, -1:]
        return float((self.output - exact).norm() / exact.norm())


def megabytes(model: nn.Module) -> float:
    return float(sum(weight.nbytes for weight in model.layers.parameters()) / 1e6)


@torch.no_grad()  # type: ignore[misc,untyped-decorator,unused-ignore]
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", default="int4")
    parser.add_argument("--tokens", type=int, nargs="+", default=[128, 1024], help="lengths of the key-value cache")
    options = parser.parse_args()
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**LLAMA_3_8B, num_hidden_layers=LAYERS, vocab_size=VOCABULARY)
    with torch.device("cuda"):
        plain = transformers.AutoModel.from_config(config, dtype=torch.bfloat16).eval()
    quantized = estoc.torch.convert(copy.deepcopy(plain), quantize=options.format)
    exact = [model.float() for model in (copy.deepcopy(plain), estoc.torch.restore(copy.deepcopy(quantized).float()))]
    print(f"{torch.cuda.get_device_name()}: {megabytes(plain):.0f} MB in bf16, {megabytes(quantized):.0f} MB quantized")
    is_right = True
    for length in options.tokens:
        tokens = torch.randint(VOCABULARY, (1, length // 2 * 2), device="cuda")
        decoders = [Decoder(model, tokens) for model in (plain, quantized)]
        rounds = [[decoder.us_per_token() for decoder in decoders] for _ in range(ROUNDS)]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        their_error, our_error = map(Decoder.error, decoders, exact)
        is_right &= our_error < 2 * their_error
        print(
            f"cache of {length}: bf16 {theirs:.0f} us, {options.format} {ours:.0f} us, {theirs / ours:.2f}x; "
            f"errors against float32 {their_error:.4f} and {our_error:.4f}"
        )
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
