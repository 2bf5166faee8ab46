"""A linear layer with FP8 weights, and a scale for each token and each output feature."""

import torch
from torch import Tensor, nn

import estoc

FP8 = torch.float8_e4m3fn


def quantized(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows in FP8, and a column of their dequantization scales."""
    scales = rows.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / torch.finfo(FP8).max
    return (rows / scales).to(FP8), scales


class Fp8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, scales = quantized(layer.weight.detach())
        self.weight, self.scales, self.bias = nn.Buffer(weight), nn.Buffer(scales), layer.bias

    def forward(self, x: Tensor) -> Tensor:
        tokens, scales = quantized(x)
        # The GEMM's epilogue applies both scales and the bias to the f32 accumulators.
        return estoc.matmul(
            tokens, self.weight.T, scale_a=scales, scale_b=self.scales.T, bias=self.bias, out_dtype=x.dtype
        )


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer = nn.Linear(1024, 512, device=device)
    x = torch.randn(4, 32, 1024, device=device, dtype=torch.bfloat16)
    exact = layer(x.float())
    error = ((Fp8Linear(layer)(x) - exact).norm() / exact.norm()).item()
    print(f"On {device}, FP8 is within {error:.1%} of f32.")
    assert error < 0.05  # e4m3 has four significant bits


if __name__ == "__main__":
    main()
