"""from_checkpoint, against what each format's own package decodes. tests/data/README.md says how those were made."""

import json

import ml_dtypes
import numpy as np
import pytest

import estoc
from estoc import QuantizedWeight
from support import BF16, DEVICES, E4M3, E8M0, F16, F32, F64, ROOT, assert_exact, integers
from weights import E2M1, INT4, NVFP4, Scheme, assert_close_to_product, random_checkpoint, words


def stored_layers():
    layers = {}
    for key, bits in np.load(ROOT / "tests/data/checkpoint_layers.npz").items():
        layer, kind, name, dtype = key.split()
        layers.setdefault(layer, (kind, {}))[1][name] = bits.view(getattr(ml_dtypes, dtype, dtype))
    return layers


LAYERS = stored_layers()


def layer(name, **changes):
    kind, tensors = LAYERS[name]
    return kind, {name: tensor for name, tensor in (tensors | changes).items() if name != "decoded"}


@pytest.mark.parametrize("name", LAYERS)
def test_decoding_gives_the_makers_bits(name):
    decoded = LAYERS[name][1]["decoded"]
    weights = QuantizedWeight.from_checkpoint(*layer(name)).dequantize(decoded.dtype)
    assert weights.dtype == decoded.dtype
    np.testing.assert_array_equal(weights.astype(F64), decoded.astype(F64))


@pytest.mark.thorough
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "gpt_oss_mxfp4"])
def test_products_with_the_makers_weights(random, name, device):
    w = QuantizedWeight.from_checkpoint(*layer(name))
    a = random.standard_normal((5, w.shape[0])).astype(F16)
    assert_close_to_product(estoc.matmul(a, w, out_dtype=F32, device=device), a, w.dequantize().astype(F64))


@pytest.mark.parametrize("name", LAYERS)
def test_tensors_of_pytorch(torch, name):
    kind, arrays = layer(name)
    tensors = {
        name: torch.from_numpy(array.view(f"u{array.itemsize}")).view(getattr(torch, array.dtype.name))
        for name, array in arrays.items()
    }
    w = QuantizedWeight.from_checkpoint(kind, tensors)
    assert isinstance(w.data, torch.Tensor)
    np.testing.assert_array_equal(w.data.numpy(), QuantizedWeight.from_checkpoint(kind, arrays).data)


def test_the_two_versions_of_gptq_differ_by_one():
    kind, tensors = layer("gptqmodel_v2")
    as_v2 = QuantizedWeight.from_checkpoint("gptq", tensors, checkpoint_format="gptq_v2")
    np.testing.assert_array_equal(as_v2.data, QuantizedWeight.from_checkpoint(kind, tensors).data)
    assert (QuantizedWeight.from_checkpoint("gptq", tensors).dequantize() != as_v2.dequantize()).any()


def test_a_symmetric_gptq_layer_in_order_takes_the_fastest_kernel():
    _, tensors = layer("gptqmodel_v1")
    w = QuantizedWeight.from_checkpoint("gptq", tensors | {"qzeros": np.full_like(tensors["qzeros"], 0x77777777)})
    (kernel,) = estoc.explain(np.zeros((1, 128), F16), w, device="emulator:sm90").kernels
    assert "int4_g32_f16_f16" in kernel


def test_groups_of_unequal_sizes(random):
    k, n = 96, 8
    codes, zeros, group_of = random.integers(0, 16, (k, n)), random.integers(0, 16, (4, n)), random.integers(0, 3, k)
    scales = 2.0 ** random.integers(-3, 0, (4, n))
    tensors = {"qweight": words(codes, 4, 0), "qzeros": words(zeros, 4, 1), "scales": scales.astype(F16)}
    w = QuantizedWeight.from_checkpoint("gptq_v2", tensors | {"g_idx": group_of})
    values, a = (codes - zeros[group_of]) * scales[group_of], integers(random, (3, k), F16)
    assert_exact(w.dequantize(), values)
    assert_exact(estoc.matmul(a, w, out_dtype=F32), a.astype(F64) @ values)


@pytest.mark.parametrize(("k", "size"), [(576, 128), (2880, 128), (384, 96), (72, 72)])
def test_the_shapes_tell_the_group_size(random, k, size):
    kind, tensors, _, values = random_checkpoint(random, Scheme("int4", size), (k, 8))
    assert_exact(QuantizedWeight.from_checkpoint(kind, tensors).dequantize(), values)


@pytest.mark.parametrize("scale_type", [F32, E8M0], ids=str)
@pytest.mark.parametrize(("n", "k"), [(200, 300), (192, 576)])
def test_fp8_blocks_that_end_early(random, n, k, scale_type):
    weight = random.standard_normal((n, k)).astype(E4M3)
    scales = (2.0 ** random.integers(-20, 5, (-(-n // 128), -(-k // 128)))).astype(scale_type)
    w = QuantizedWeight.from_checkpoint("fp8", {"weight": weight, "weight_scale_inv": scales})
    assert_exact(w.dequantize(), (weight.astype(F64) * scales.astype(F64).repeat(128, 0).repeat(128, 1)[:n, :k]).T)


@pytest.mark.parametrize("shape", [(), (1,), (24,), (24, 1)])
def test_fp8_with_a_scale_for_the_tensor_or_each_column(random, shape):
    weight, scale = random.standard_normal((24, 40)).astype(E4M3), np.asarray(random.uniform(1, 2, shape), F32)
    w = QuantizedWeight.from_checkpoint("fp8", {"weight": weight, "weight_scale": scale})
    assert_exact(w.dequantize(), (weight.astype(F64) * scale.reshape(-1, 1)).T)


def test_every_scale_of_the_fp4_formats():
    codes = np.tile(np.arange(0x10, 0x100, 0x22, np.uint8), 2)
    exponents = np.arange(253, dtype=np.uint8)[None]
    w = QuantizedWeight.from_checkpoint("mxfp4", {"weight": np.tile(codes, 253)[None], "weight_scale": exponents})
    assert_exact(w.dequantize()[:, 0], np.outer(2.0 ** (exponents - 127.0), np.tile(E2M1, 2)).reshape(-1))
    scales = np.delete(np.arange(256, dtype=np.uint8), [0x7F, 0xFF]).view(E4M3)[None]
    tensors = {"weight_packed": np.tile(codes[:8], 254)[None], "weight_scale": scales}
    w = QuantizedWeight.from_checkpoint("nvfp4", tensors | {"weight_global_scale": np.float32([1234.567])})
    values = np.outer(scales.astype(F32) / np.float32(1234.567), E2M1).reshape(-1)
    assert_exact(w.dequantize()[:, 0], values)
    for device in ("emulator:sm90", "cpu"):
        picked = np.eye(len(values), dtype=BF16)[7::16]
        result = estoc.matmul(picked, w, out_dtype=F32, device=device)
        np.testing.assert_allclose(result[:, 0], values[7::16], rtol=1e-6)


def state_with(**changes):
    state = json.loads(LAYERS["bitsandbytes_nf4"][1]["weight.quant_state.bitsandbytes__nf4"].tobytes())
    return {"weight.quant_state.bitsandbytes__nf4": np.frombuffer(json.dumps(state | changes).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("name", "changes", "config", "message"),
    [
        ("gptqmodel_v1", {"qzeros": None}, {}, "needs the tensor qzeros, but tensors has qweight, scales, g_idx"),
        ("gptqmodel_v1", {"qweight": np.zeros((16, 32), F16)}, {}, "qweight is float16, but in a gptq layer"),
        ("gptqmodel_v1", {"scales": np.ones((32, 4), F16)}, {}, r"scales has shape \(32, 4\)"),
        ("gptqmodel_v1", {"scales": np.full((4, 32), np.nan, F16)}, {}, "scales holds NaN"),
        ("gptqmodel_v1", {"qzeros": np.zeros((4, 3), np.int32)}, {}, "qzeros has shape .* and has 3"),
        ("gptqmodel_v1", {"g_idx": np.arange(128)}, {}, "g_idx runs from 0 to 127, but the scales have 4 groups"),
        ("gptqmodel_v1", {"g_idx": np.zeros(64, np.int32)}, {}, r"g_idx has shape \(64,\)"),
        ("gptqmodel_v1", {}, {"bits": 3}, "only integers of 4 and 8 bits"),
        ("gptqmodel_v1", {}, {"bits": 8}, "it must have 8 bits"),
        ("auto_round_gptq", {}, {"group_size": 64}, "groups of 64 give 2"),
        ("autoawq", {}, {"version": "gemv"}, "only the version gemm"),
        ("autoawq", {"qzeros": np.zeros((2, 4), np.int32)}, {}, r"qzeros has shape \(2, 4\).* make it \(4, 4\)"),
        ("compressed_w4", {"weight_shape": np.array([32, 200])}, {}, r"must hold weight_shape, \(32, 200\)"),
        ("compressed_w4_asymmetric", {"weight_zero_point": np.zeros((32, 4), np.int32)}, {}, "weight_zero_point has"),
        ("compressed_nvfp4", {"weight_global_scale": np.zeros(1, F32)}, {}, "weight_global_scale is zero"),
        ("modelopt_nvfp4", {"weight_scale": np.zeros((32, 4), E4M3)}, {}, r"weight_scale has shape \(32, 4\)"),
        ("gpt_oss_mxfp4", {"gate_up_proj_scales": np.full((2, 32, 3), 255, np.uint8)}, {}, "scales holds NaN"),
        ("gpt_oss_mxfp4", {"down_proj_blocks": np.zeros(1, np.uint8)}, {}, "must be those of one layer"),
        ("transformers_fp8", {"weight_scale_inv": np.ones((2, 7), F32)}, {}, "weight_scale_inv has shape"),
        ("bitsandbytes_nf4", {"weight.quant_map": np.zeros(16, F32)}, {}, "does not hold the values of NF4"),
        ("bitsandbytes_nf4", state_with(shape=[32, 64]), {}, "must hold the 32 x 64 weights"),
        ("bitsandbytes_nf4", state_with(shape=None), {}, "must be JSON with the shape"),
        ("bitsandbytes_nf4", state_with(blocksize=128), {}, "weight.absmax has shape"),
    ],
)
def test_tensors_that_do_not_fit_are_named(name, changes, config, message):
    with pytest.raises((estoc.ArgumentError, estoc.DTypeError), match=message):
        QuantizedWeight.from_checkpoint(*layer(name, **changes), **config)


KINDS = ["gptq", "awq", "compressed-tensors", "mxfp4", "nvfp4", "fp8", "nf4"]
SAME_TENSORS = {
    ("compressed_mxfp4", "mxfp4"),
    ("compressed_nvfp4", "nvfp4"),
    ("compressed_fp8_channels", "fp8"),
    ("transformers_fp8", "compressed-tensors"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_no_layer_is_read_as_another_kind(name):
    own, tensors = layer(name)
    for kind in (kind for kind in KINDS if not own.startswith(kind) and (name, kind) not in SAME_TENSORS):
        with pytest.raises((estoc.ArgumentError, estoc.DTypeError), match=f"a {kind} layer"):
            QuantizedWeight.from_checkpoint(kind, tensors)


def test_unknown_kinds_and_containers(random):
    with pytest.raises(estoc.ArgumentError, match="kind is 'gguf', but must be one of gptq, "):
        QuantizedWeight.from_checkpoint("gguf", {})
    with pytest.raises(estoc.DTypeError, match="tensors is a list"):
        QuantizedWeight.from_checkpoint("awq", [])


@pytest.mark.parametrize("scheme", [INT4, NVFP4], ids=str)
def test_experts_in_one_tensor(random, scheme):
    kind, tensors, config, values = random_checkpoint(random, scheme, (3, 256, 24), exact=False)
    assert_exact(QuantizedWeight.from_checkpoint(kind, tensors, **config).dequantize(), values.astype(F32))
