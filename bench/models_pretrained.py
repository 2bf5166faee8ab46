"""Checks that pretrained models give PyTorch's outputs on the CPU once they are converted.

It needs transformers, and downloads about 550 MB. The exit status is 1 if a model does not agree.
"""

import copy
import importlib
import sys
from typing import Any

import torch
from torch import Tensor, nn

import estoc.torch

transformers = importlib.import_module("transformers")
TOLERANCE = 1e-5  # of the largest output; float32 rounds to 6e-8, and the models are deep


def resnet() -> tuple[str, nn.Module, dict[str, Any]]:
    name = "microsoft/resnet-50"
    images = nn.functional.interpolate(torch.randn(4, 3, 14, 14), size=224, mode="bicubic")
    return name, transformers.AutoModelForImageClassification.from_pretrained(name), {"pixel_values": images}


def bert() -> tuple[str, nn.Module, dict[str, Any]]:
    name = "google-bert/bert-base-uncased"
    texts = ["The capital of France is [MASK].", "A matrix with as many rows as columns is called a [MASK] matrix."]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    return name, transformers.AutoModelForMaskedLM.from_pretrained(name), dict(tokens)


def in_float64(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.double() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()}


def agrees(name: str, model: nn.Module, inputs: dict[str, Any]) -> bool:
    with torch.no_grad():
        exact, plain = copy.deepcopy(model).double()(**in_float64(inputs)).logits, model(**inputs).logits
        ours = estoc.torch.convert(model)(**inputs).logits

    def distance(first: Tensor, second: Tensor) -> float:
        return float((first - second).abs().max() / exact.abs().max())

    converted = sum(isinstance(layer, estoc.torch.Linear | estoc.torch.Conv2d) for layer in model.modules())
    left = estoc.torch.left_alone(model)
    good = distance(ours, plain) < TOLERANCE and torch.equal(ours.argmax(-1), plain.argmax(-1)) and not left
    print(
        f"{name}: {converted} layers converted, {len(left)} left alone. Largest difference over the largest logit: "
        f"{distance(ours, plain):.1e} from PyTorch, and {distance(ours, exact):.1e} from float64 "
        f"(PyTorch's: {distance(plain, exact):.1e}).{'' if good else ' WRONG'}"
    )
    return bool(good)


if __name__ == "__main__":
    torch.manual_seed(0)
    outcomes = [agrees(*load()) for load in (resnet, bert)]
    sys.exit(0 if all(outcomes) else 1)
