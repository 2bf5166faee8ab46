"""Trains a small model with all its products in FP8, and then stores its weights in FP8 for inference."""

import torch
from torch import nn
from torch.nn import functional

import estoc.torch


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x = torch.randn(256, 64, device=device)
    target = x.roll(1, -1).abs()
    model = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64)).to(device)

    estoc.torch.convert(model, quantize="fp8")  # in training mode, the weights stay in float32
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(60):
        optimizer.zero_grad()
        functional.mse_loss(model(x), target).backward()
        optimizer.step()

    estoc.torch.convert(estoc.torch.restore(model).eval(), quantize="fp8")
    loss = functional.mse_loss(model(x), target).item()
    print(f"On {device}, the loss falls from about 1 to {loss:.3f}, with weights of {model[0].weight.dtype}.")
    assert loss < 0.1


if __name__ == "__main__":
    main()
