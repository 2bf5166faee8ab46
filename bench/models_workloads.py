"""The models of workloads/models.csv, with random weights and no dropout, and their steps."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[], list[Tensor]]  # gives the output, then any gradients

LLAMA_3_8B = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
_LANGUAGE_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "bert": ("BertForMaskedLM", {}),
    "distilbert": ("DistilBertForMaskedLM", {}),
    "gpt2": ("GPT2LMHeadModel", {"use_cache": False}),
    "llama": ("LlamaForCausalLM", {**LLAMA_3_8B, "num_hidden_layers": 2, "vocab_size": 32000, "use_cache": False}),
    "qwen3_moe": (
        "Qwen3MoeForCausalLM",
        {"head_dim": 128, "num_hidden_layers": 2, "vocab_size": 32000, "use_cache": False},
    ),
}


@dataclass(frozen=True)
class Row:
    suite: str
    model: str
    input: str
    step: str
    precision: str
    format: str
    mode: str


def _two_convolutions(channels: int, filters: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (channels, filters):
        layers += [nn.Conv2d(width, filters, 3, padding=1, bias=False), nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_two_convolutions, (3, 64, 128, 256), (64, 128, 256, 512)))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in (256, 128, 64))
        self.up = nn.ModuleList(_two_convolutions(2 * width, width) for width in (256, 128, 64))
        self.head = nn.Conv2d(64, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.down[0](x)]
        for level in self.down[1:]:
            levels.append(level(functional.max_pool2d(levels[-1], 2)))
        x = levels.pop()
        for widen, level in zip(self.widen, self.up, strict=True):
            x = level(torch.cat((levels.pop(), widen(x)), 1))
        return self.head(x)


def _architecture(name: str) -> nn.Module:
    if name in _LANGUAGE_MODELS:
        class_name, sizes = _LANGUAGE_MODELS[name]
        model_class = getattr(importlib.import_module("transformers"), class_name)
        return model_class(model_class.config_class(**sizes))
    if name.startswith("timm/"):
        return importlib.import_module("timm").create_model(name.removeprefix("timm/"))
    return UNet() if name == "unet" else importlib.import_module("torchvision.models").get_model(name)


def model_of(row: Row, device: str) -> nn.Module:
    with torch.device(device):
        model = _architecture(row.model).train(row.step == "train")
    for module in model.modules():
        if type(module).__name__ in ("Dropout", "StochasticDepth"):
            module.p = 0.0
    # With the default of 1, rounding swamps the gradients of a new ResNet, and any would pass for right.
    for name, scale in model.named_parameters():
        if name.endswith("bn3.weight"):
            nn.init.constant_(scale, 0.05)
    if row.format == "channels_last":
        model.to(memory_format=torch.channels_last)
    return model.bfloat16() if row.precision == "bf16" else model


def input_of(row: Row, device: str) -> Tensor:
    shape = [int(extent) for extent in row.input.split("x")]
    if row.model in _LANGUAGE_MODELS:
        return torch.randint(30000, shape, device=device)
    x = torch.randn(shape, device=device, dtype=torch.bfloat16 if row.precision == "bf16" else torch.float32)
    return x.contiguous(memory_format=torch.channels_last) if row.format == "channels_last" else x


def step_of(row: Row, model: nn.Module, x: Tensor, backend: str = "inductor") -> Step:
    run = torch.compile(model, backend=backend) if row.mode == "compiled" else model
    parameters, trains = list(model.parameters()), row.step == "train"

    def step() -> list[Tensor]:
        with torch.set_grad_enabled(trains), torch.autocast(x.device.type, torch.bfloat16, row.precision == "autocast"):
            output = run(x)
            logits = getattr(output, "logits", output)
            if not trains:
                return [logits]
            rows = logits.flatten(0, -2)
            loss = functional.cross_entropy(rows, torch.arange(len(rows), device=x.device) % rows.shape[1])
        return [logits.detach(), *torch.autograd.grad(loss, parameters)]

    return step
