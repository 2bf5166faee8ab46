"""Small models of transformers, and their checkpoints in the layouts that quantizing tools save."""

import numpy as np
import pytest

from support import F16, F32
from torch_cases import torch
from weights import NVFP4, Scheme, random_checkpoint, words

transformers = pytest.importorskip("transformers", reason="transformers is not installed")
safetensors = pytest.importorskip("safetensors.torch", reason="safetensors is not installed")
TOKENS = torch.tensor([[3, 17, 40, 5, 9, 22]])


def tensor_of(array):
    flat = torch.from_numpy(np.ascontiguousarray(array).reshape(-1).view(np.uint8).copy())
    return flat.view(getattr(torch, array.dtype.name)).reshape(array.shape)


def gptq_layer(random, k, n, input_name=""):
    """Layers with the same input have the same order of rows."""
    codes, zeros = random.integers(0, 16, (k, n)), random.integers(1, 16, (k // 32, n))
    scales, groups = (
        random.uniform(0.002, 0.006, zeros.shape).astype(F16),
        np.random.default_rng(list(input_name.encode()) or random).permutation(k) // 32,
    )
    tensors = {"qweight": words(codes, 4, 0), "qzeros": words(zeros - 1, 4, 1), "scales": scales}
    return tensors | {"g_idx": groups.astype(np.int32), "bias": np.zeros(n, F16)}, (codes - zeros[groups]) * scales[
        groups
    ].astype(float)


def layer_of(scheme):
    return lambda random, k, n, *_: random_checkpoint(random, scheme, (k, n), exact=False)[1::2]


WEIGHTS = {"num_bits": 4, "group_size": 32, "type": "int", "symmetric": False}
TOOLS = {
    "gptq": (gptq_layer, {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": True}),
    "compressed-tensors": (
        layer_of(Scheme("int4", 32, zero_points=True)),
        {"quant_method": "compressed-tensors", "config_groups": {"group_0": {"weights": WEIGHTS}}},
    ),
    "fp8": (layer_of(Scheme("fp8", 32, F32)), {"quant_method": "fp8"}),
    "modelopt": (layer_of(NVFP4), {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
}


def logits(model):
    with torch.no_grad():
        return model(TOKENS.to(model.device)).logits.cpu().double()
