"""A model with int4 weights, and a low-rank adapter that is trained over it to undo some of the rounding."""

import torch
from torch import nn

import estoc.torch


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)).to(device, torch.bfloat16)
    x = torch.randn(32, 256, device=device, dtype=torch.bfloat16)
    target, full_size = model(x).detach(), sum(weight.nbytes for weight in model.parameters())

    estoc.torch.convert(model, quantize="int4").requires_grad_(False)
    size = sum(weight.nbytes for weight in model.parameters()) / full_size

    # The adapter is beside the first layer, so its gradient passes through the second one's quantized weight.
    adapter = nn.Sequential(nn.Linear(256, 16, bias=False), nn.Linear(16, 512, bias=False)).to(device)
    nn.init.zeros_(adapter[1].weight)
    optimizer, errors = torch.optim.Adam(adapter.parameters(), lr=1e-3), []
    for _ in range(30):
        y = model[1:](model[0](x) + adapter(x.float()).bfloat16())
        error = (y - target).float().norm() / target.float().norm()
        error.backward()
        optimizer.step()
        optimizer.zero_grad()
        errors.append(error.item())
    print(f"On {device}, int4 takes {size:.0%} of the memory. Its error fell from {errors[0]:.1%} to {errors[-1]:.1%}.")
    assert size < 0.3
    assert errors[-1] < 0.8 * errors[0]


if __name__ == "__main__":
    main()
