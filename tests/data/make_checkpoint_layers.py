"""Writes checkpoint_layers.npz: random layers that each format's own package has packed, and has decoded again.

It runs on a CPU, with the packages that README.md lists.
"""

import importlib.util
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

N, K, GROUP = 32, 128, 32


def random_linear(k=K):
    layer = torch.nn.Linear(k, N, bias=False)
    layer.weight.data = torch.randn(N, k) * torch.rand(N, 1)
    return layer


def integer_layer(bits, group_of):
    """Its zero points take every value of 4 bits, and its weights lie on the grid."""
    zeros = (torch.randperm(N * K // GROUP) % 16 * (17 if bits == 8 else 1)).reshape(N, -1)
    scales = (torch.rand(N, K // GROUP) / 50 + 0.01).half()
    layer = random_linear()
    layer.weight.data = (torch.randint(0, 2**bits, (N, K)) - zeros[:, group_of]) * scales[:, group_of].float()
    return layer, scales, zeros


def gptqmodel(bits, act_order, version):
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils import model as versions

    group_of = ((torch.randperm(K) if act_order else torch.arange(K)) // GROUP).int()
    layer, scales, zeros = integer_layer(bits, group_of)
    packed = TorchLinear(bits, GROUP, False, act_order, K, N)
    packed.pack_original(layer, scales.float(), zeros.float(), group_of)
    if version == 1:
        versions.convert_gptq_v2_to_v1_format_module(packed, SimpleNamespace(bits=bits, pack_dtype=torch.int32))
    tensors = {name: getattr(packed, name).clone() for name in ("qweight", "qzeros", "scales", "g_idx")}
    if version == 1:
        versions.convert_gptq_v1_to_v2_format_module(packed, bits, torch.int32)
    packed.optimize = lambda *_, **__: None
    packed.post_init()
    return "gptq" if version == 1 else "gptq_v2", tensors, packed.dequantize_weight()


def auto_round_gptq():
    from auto_round_extension.torch.qlinear_torch_zp import QuantLinear

    layer, scales, zeros = integer_layer(4, torch.arange(K) // GROUP)
    packed = QuantLinear(4, GROUP, K, N, False)
    packed.pack(layer, scales.float(), zeros, device="cpu")
    return (
        "gptq",
        {name: getattr(packed, name) for name in ("qweight", "qzeros", "scales")},
        packed(torch.eye(K).half()),
    )


def awq():
    """AutoAWQ no longer imports as a whole, so this loads its one module."""
    path = Path(importlib.util.find_spec("awq").origin).parent / "utils/packing_utils.py"
    spec = importlib.util.spec_from_file_location("packing_utils", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    qweight, qzeros = (torch.randint(-(2**31), 2**31, (rows, N // 8), dtype=torch.int32) for rows in (K, K // GROUP))
    tensors = {"qweight": qweight, "qzeros": qzeros, "scales": (torch.rand(K // GROUP, N) / 50).half()}
    return "awq", tensors, module.dequantize_gemm(*tensors.values(), 4, GROUP)


def compressed_tensors(preset, compressor, **changes):
    from compressed_tensors import compressors
    from compressed_tensors.quantization import preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = preset_name_to_scheme(preset, ["Linear"])
    scheme = scheme.model_copy(update={"weights": scheme.weights.model_copy(update=changes)})
    state = {"weight": random_linear().weight.data.bfloat16()}
    groups = state["weight"].reshape(N, -1, scheme.weights.group_size or K)
    if preset.startswith("NVFP4"):
        state["weight_global_scale"] = generate_gparam(groups.min(), groups.max())
    state["weight_scale"], state["weight_zero_point"] = calculate_qparams(
        groups.amin(-1), groups.amax(-1), scheme.weights, state.get("weight_global_scale")
    )
    tensors = getattr(compressors, compressor).compress(state, scheme)
    return "compressed-tensors", tensors, getattr(compressors, compressor).decompress(dict(tensors), scheme)["weight"].T


def modelopt():
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    packed, scale, second = NVFP4QTensor.quantize(random_linear().weight.data, 16)
    weights = packed.dequantize(dtype=torch.float32, scale=scale, double_scale=second, block_sizes={-1: 16})
    return "nvfp4", {"weight": packed._quantized_data, "weight_scale": scale, "weight_scale_2": second}, weights.T


def gpt_oss():
    from gpt_oss.torch.weights import Checkpoint
    from safetensors.torch import save_file

    blocks = torch.randint(0, 256, (2, N, 3, 16), dtype=torch.uint8)
    scales = torch.randint(1, 250, (2, N, 3), dtype=torch.uint8)
    name = "block.0.mlp.mlp1_weight"
    with tempfile.TemporaryDirectory() as folder:
        save_file({f"{name}.blocks": blocks, f"{name}.scales": scales}, f"{folder}/model.safetensors")
        weights = Checkpoint(folder, torch.device("cpu")).get(name)
    return "mxfp4", {"gate_up_proj_blocks": blocks, "gate_up_proj_scales": scales}, weights.mT


def deepseek_fp8():
    """As transformers decodes it, with blocks of 128 x 128."""
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    weight = (torch.randint(-3, 4, (256, 256)) ** 5).to(torch.float8_e4m3fn)  # few values, for a small file
    scales = torch.rand(2, 2) / 400
    decoded = Fp8Dequantize(None)._dequantize_one(weight, scales, torch.float32)
    return "fp8", {"weight": weight, "weight_scale_inv": scales}, decoded.T


def bitsandbytes(k, nested):
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    packed, state = quantize_4bit(random_linear(k).weight.data, quant_type="nf4", compress_statistics=nested)
    tensors = {f"weight.{name}": tensor for name, tensor in state.as_dict(packed=True).items()}
    return "nf4", {"weight": packed, **tensors}, dequantize_4bit(packed, state).T


def main():
    torch.manual_seed(0)
    packed_integers = "PackedQuantizationCompressor"
    layers = {
        "gptqmodel_v1": gptqmodel(4, False, 1),
        "gptqmodel_v1_act_order": gptqmodel(4, True, 1),
        "gptqmodel_v1_8_bits": gptqmodel(8, False, 1),
        "gptqmodel_v2": gptqmodel(4, False, 2),
        "auto_round_gptq": auto_round_gptq(),
        "autoawq": awq(),
        "compressed_w4": compressed_tensors("W4A16", packed_integers, group_size=GROUP),
        "compressed_w4_asymmetric": compressed_tensors("W4A16_ASYM", packed_integers, group_size=GROUP),
        "compressed_w8": compressed_tensors("W8A16", packed_integers, group_size=GROUP),
        "compressed_int8_channels": compressed_tensors("W8A8", "IntQuantizationCompressor"),
        "compressed_fp8_channels": compressed_tensors("FP8_DYNAMIC", "FloatQuantizationCompressor"),
        "compressed_mxfp4": compressed_tensors("MXFP4A16", "MXFP4PackedCompressor"),
        "compressed_nvfp4": compressed_tensors("NVFP4A16", "NVFP4PackedCompressor"),
        "modelopt_nvfp4": modelopt(),
        "gpt_oss_mxfp4": gpt_oss(),
        "transformers_fp8": deepseek_fp8(),
        "bitsandbytes_nf4": bitsandbytes(K, nested=False),
        "bitsandbytes_nf4_nested": bitsandbytes(K, nested=True),
        "bitsandbytes_nf4_across_rows": bitsandbytes(72, nested=False),
    }
    arrays = {}
    for layer, (kind, tensors, weights) in layers.items():
        for name, tensor in {**tensors, "decoded": weights}.items():
            bits = tensor.detach().contiguous().view(getattr(torch, f"uint{8 * tensor.itemsize}"))
            arrays[f"{layer} {kind} {name} {str(tensor.dtype).removeprefix('torch.')}"] = bits.numpy()
    np.savez_compressed(Path(__file__).with_name("checkpoint_layers.npz"), **arrays)


if __name__ == "__main__":
    main()
