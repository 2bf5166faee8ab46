"""Trains a small network under autocast, with its products and convolutions running on estoc."""

import copy

import torch
from torch import Tensor, nn

import estoc.torch


def train(model: nn.Module, images: Tensor, labels: Tensor) -> list[float]:
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5), []
    for _ in range(10):
        optimizer.zero_grad()
        with torch.autocast(images.device.type, torch.bfloat16):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(8, 32, 3, stride=2, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(32 * 8 * 8, 16))
    plain.to(device, memory_format=torch.channels_last)
    images = torch.randn(64, 8, 16, 16, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(16, (64,), device=device)

    with estoc.torch.enable(device):
        losses = train(copy.deepcopy(plain), images, labels)

    plain_losses = train(plain, images, labels)
    print(f"On {device}, the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}; PyTorch's to {plain_losses[-1]:.3f}.")
    print(estoc.torch.report())
    torch.testing.assert_close(losses, plain_losses, rtol=0.03, atol=0.01)
    assert losses[-1] < losses[0] / 2


if __name__ == "__main__":
    main()
