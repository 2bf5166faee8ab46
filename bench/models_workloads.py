"""The steps that models.py checks and times."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from models_llama import DecoderLayer, Sizes, rotations

Step = Callable[[], list[Tensor]]  # gives the output, then any gradients


class Workload(NamedTuple):
    model: nn.Module
    # Takes a copy of the model, and bfloat16 or the float32 of the reference.
    step_for: Callable[[nn.Module, torch.dtype], Step]


def resnet_training(device: str, tiny: bool) -> Workload:
    batch, side = (4, 64) if tiny else (128, 224)
    model = importlib.import_module("torchvision.models").resnet50()
    # With the default of 1, rounding swamps the gradients of a new network, and any would pass for right.
    for name, scale in model.named_parameters():
        if name.endswith("bn3.weight"):
            nn.init.constant_(scale, 0.05)
    images = torch.randn(batch, 3, side, side, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(1000, (batch,), device=device)

    def step_for(network: nn.Module, dtype: torch.dtype) -> Step:
        optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)

        def step() -> list[Tensor]:
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=dtype == torch.bfloat16):
                logits = network(images)
                loss = functional.cross_entropy(logits, labels)
            loss.backward()
            optimizer.step()
            return [logits.detach(), *(parameter.grad for parameter in network.parameters())]

        return step

    return Workload(model.to(device, memory_format=torch.channels_last), step_for)


def llama_layer(
    device: str, tiny: bool, *, sequences: int = 1, decodes: bool = False, trains: bool = False
) -> Workload:
    sizes, context = (Sizes(64, 96, 4, 2), 16) if tiny else (Sizes(), 2048)
    tokens = 1 if decodes else context
    with torch.device(device):
        model = DecoderLayer(sizes).bfloat16()
        given, dy = torch.randn(2, sequences, tokens, sizes.width).bfloat16()
        past = torch.randn(2, sequences, sizes.key_heads, context, sizes.head_width).bfloat16()

    def step_for(layer: nn.Module, dtype: torch.dtype) -> Step:
        layer.to(dtype)
        x, cache = given.to(dtype, copy=True).requires_grad_(trains), past.to(dtype, copy=True) if decodes else None
        rotation = rotations(context - tokens, tokens, sizes, x)

        def infer() -> list[Tensor]:
            with torch.inference_mode():
                return [layer(x, rotation, cache)]

        def train() -> list[Tensor]:
            y = layer(x, rotation)
            return [y.detach(), *torch.autograd.grad(y, [x, *layer.parameters()], dy.to(dtype))]

        return train if trains else infer

    return Workload(model, step_for)


def small_layer(device: str, tiny: bool, *, convolves: bool) -> Workload:
    """Eagerly, its time is what a call costs the host."""
    model = nn.Conv2d(64, 64, 3, padding=1, bias=False) if convolves else nn.Linear(64, 64, bias=False)
    given = torch.randn(1, 8, 8, 64).permute(0, 3, 1, 2) if convolves else torch.randn(1, 8, 64)

    def step_for(layer: nn.Module, dtype: torch.dtype) -> Step:
        layer.to(dtype).requires_grad_(False)
        x = given.bfloat16().to(device, dtype)
        return lambda: [layer(x)]

    return Workload(model.to(device, torch.bfloat16, memory_format=torch.channels_last), step_for)


WORKLOADS: dict[str, Callable[[str, bool], Workload]] = {
    "resnet50_training": resnet_training,
    "llama_prefill": llama_layer,
    "llama_prefill_backward": partial(llama_layer, trains=True),
    "llama_decode_1": partial(llama_layer, decodes=True),
    "llama_decode_16": partial(llama_layer, sequences=16, decodes=True),
    "small_linear": partial(small_layer, convolves=False),
    "small_conv2d": partial(small_layer, convolves=True),
}
