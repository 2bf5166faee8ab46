"""A custom epilogue fused into a GEMM: a language model's logits with a soft cap, a temperature and a mask."""

import math

import torch

import estoc
from estoc.epilogue import Value, tanh, where


def sampling_logits(x: Value, cap: Value, temperature: Value, allowed: Value) -> Value:
    """estoc traces this function, and the kernel applies it to each f32 accumulator before the store."""
    return where(allowed, cap * tanh(x / cap) / temperature, -math.inf)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    states = torch.randn(16, 256, device=device, dtype=torch.bfloat16)
    embeddings = torch.randn(8000, 256, device=device, dtype=torch.bfloat16)
    temperature = 0.5 + torch.rand(16, 1, device=device)  # one for each request
    allowed = torch.rand(8000, device=device) < 0.9  # one for each vocabulary entry

    inputs = {"cap": 30.0, "temperature": temperature, "allowed": allowed}
    logits = estoc.matmul(states, embeddings.T, epilogue=sampling_logits, inputs=inputs, out_dtype=torch.float32)

    capped = 30 * torch.tanh(states.double() @ embeddings.double().T / 30)
    expected = (capped / temperature).masked_fill(~allowed, -math.inf)
    torch.testing.assert_close(logits.double(), expected, rtol=1e-4, atol=1e-3)
    print(f"On {device}, the fused logits agree with plain PyTorch.")


if __name__ == "__main__":
    main()
