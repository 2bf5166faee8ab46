"""The types and shapes that scales come in."""

import re

import numpy as np
import pytest

import estoc
import formula
from support import (
    BF16,
    DEVICES,
    E4M3,
    E8M0,
    F16,
    F32,
    F64,
    HOPPERS,
    REAL_DEVICES,
    S32,
    OnlyDLPack,
    assert_exact,
    integers,
    poisoned,
    reference,
)


def powers_of_two(random, shape, dtype=F32):
    return formula.scales(random, *shape, dtype=dtype)


def dequantized(values, scales, block):
    factors = scales.astype(F64).repeat(block[0], -2).repeat(block[1], -1)
    return values.astype(F64) * factors[..., : values.shape[-2], : values.shape[-1]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("of_a", "of_b"), [(BF16, E8M0), (E8M0, F16)], ids=str)
def test_narrow_scales(of_a, of_b, device, random):
    a, b = integers(random, (24, 272), E4M3), integers(random, (144, 272), E4M3).T
    rows, columns, last = powers_of_two(random, (24, 1), of_a), powers_of_two(random, (1, 144), of_b), np.array(4, of_a)
    out = estoc.matmul(a, b, scale_a=rows, scale_b=columns, scale_d=last, out=poisoned((24, 144), F32), device=device)
    assert_exact(out, 4 * rows.astype(F64) * columns.astype(F64) * reference(a, b))
    blocks_a, blocks_b = powers_of_two(random, (24, 3), of_a), powers_of_two(random, (3, 2), of_b)
    out = estoc.matmul(a, b, scale_a=blocks_a, scale_b=blocks_b, out=poisoned((24, 144), F32), device=device)
    assert_exact(out, dequantized(a, blocks_a, (1, 128)) @ dequantized(b, blocks_b, (128, 128)))


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_every_e8m0_value(device):
    scales = np.arange(256, dtype=np.uint8).view(E8M0)[:, None]
    assert_exact(
        estoc.matmul(np.ones((256, 1), F32), np.ones((1, 1), F32), scale_a=scales, device=device), scales.astype(F64)
    )


def test_pytorchs_scale_types(torch):
    a, b = torch.ones(2, 8), torch.ones(8, 2)
    for dtype in (torch.bfloat16, torch.float16, torch.float8_e8m0fnu):
        scale = torch.full((2, 1), 0.25).to(dtype)
        for given in (scale, OnlyDLPack(scale, versioned=True)):
            assert (estoc.matmul(a, b, scale_a=given) == 2).all()
    with pytest.raises(estoc.DTypeError, match=r"b is torch\.float8_e8m0fnu"):
        estoc.matmul(a, b.to(torch.float8_e8m0fnu))


def test_f64_scales_keep_their_bits():
    third = np.full((1, 1), 1 / 3)
    assert estoc.matmul(np.ones((1, 1)), np.ones((1, 1)), scale_a=third) == third


@pytest.mark.parametrize("device", [*DEVICES, "emulator:gfx942"])
@pytest.mark.parametrize("width", [128, 1])
@pytest.mark.parametrize(("value", "scale"), [(448, 2.0**-76), (2.0**-9, 2.0**66)])
def test_block_scales_whose_product_f32_cannot_hold(value, scale, width, device, random):
    a, b = (np.full(shape, value).astype(E4M3) for shape in [(70, 384), (256, 384)])
    scale_a, scale_b = scale * powers_of_two(random, (70, 3)), scale * powers_of_two(random, (3, 256 // width))
    scale_a[::3], scale_a[5] = 1 / scale, 0  # a thread also holds rows whose products are in range
    out = estoc.matmul(a, b.T, scale_a=scale_a, scale_b=scale_b, out=poisoned((70, 256), F32), device=device)
    assert_exact(out, dequantized(a, scale_a, (1, 128)) @ dequantized(b.T, scale_b, (128, width)))


def weight_gradient(random, m, n, tokens):
    """dy.T @ x, each quantized in blocks of 128 tokens."""
    a, b = integers(random, (m, tokens), E4M3), integers(random, (n, tokens), E4M3).T
    blocks = -(-tokens // 128)
    scales = {"scale_a": powers_of_two(random, (m, blocks)), "scale_b": powers_of_two(random, (n, blocks)).T}
    return a, b, scales, dequantized(a, scales["scale_a"], (1, 128)) @ dequantized(b, scales["scale_b"], (128, 1))


@pytest.mark.parametrize("device", [*DEVICES, "emulator:gfx942"])
def test_blocks_of_1x128_on_both_operands(device, random):
    a, b, scales, expected = weight_gradient(random, 70, 150, 1200)
    assert_exact(estoc.matmul(a, b, **scales, out=poisoned((70, 150), F32), device=device), expected)


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize("tile", [(16, 64), (128, 128)])
def test_blocks_of_1x128_in_other_tiles(tile, device, random):
    a, b, scales, expected = weight_gradient(random, 130, 136, 1168)
    config = estoc.Config(tile=tile, schedule="cooperative")
    assert_exact(estoc.matmul(a, b, **scales, out=poisoned((130, 136), F32), config=config, device=device), expected)


@pytest.mark.parametrize("device", ["cpu", *HOPPERS])
def test_blocks_of_1x128_with_groups_and_swiglu(device, random):
    a, experts, scales = (
        integers(random, (40, 256), E4M3),
        integers(random, (2, 96, 256), E4M3).mT,
        powers_of_two(random, (2, 2, 96)),
    )
    weights = dequantized(experts, scales, (128, 1))
    z = np.concatenate([reference(a[:9], weights[0]), reference(a[9:], weights[1])]) / 64
    out = estoc.grouped_matmul(
        a,
        experts,
        np.array([9, 40], S32),
        scale_b=scales,
        alpha=1 / 64,
        activation="swiglu",
        out_dtype=F32,
        device=device,
    )
    np.testing.assert_allclose(out, z[:, :48] / (1 + np.exp(-z[:, :48])) * z[:, 48:], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("shape", "block"), [((3, 2), (128, 128)), ((384, 2), (1, 128)), ((384, 1), (1, 256))])
def test_a_checkpoints_scales_must_be_transposed(shape, block, random):
    x, weight, scales = (
        integers(random, (4, 256), E4M3),
        integers(random, (384, 256), E4M3),
        powers_of_two(random, shape),
    )
    with pytest.raises(estoc.ArgumentError, match=r"transpose its last two dimensions$"):
        estoc.matmul(x, weight.T, scale_b=scales)
    assert_exact(estoc.matmul(x, weight.T, scale_b=scales.T), reference(x, dequantized(weight, scales, block).T))


def test_only_a_vector_of_scales_is_told_to_reshape(random):
    x, weight = integers(random, (4, 256), E4M3), integers(random, (256, 384), E4M3)
    with pytest.raises(estoc.ArgumentError, match=re.escape("reshape it to (1, 384)")):
        estoc.matmul(x, weight, scale_b=np.ones(384, F32))
    with pytest.raises(estoc.ArgumentError, match="compute it for one of those forms"):
        estoc.matmul(x, weight, scale_b=np.ones(6, F32))


@pytest.mark.parametrize("columns", [1, 16])
@pytest.mark.parametrize("grouped", [True, False])
def test_an_ambiguous_scale_shape_is_refused(columns, grouped, random):
    a, b, scales = (
        integers(random, (4, 256), E4M3),
        integers(random, (2, 256, 16), E4M3),
        powers_of_two(random, (2, columns)),
    )

    def first_group(scale_b):
        if grouped:
            return estoc.grouped_matmul(a, b, np.array([4, 4]), scale_b=scale_b)
        return estoc.matmul(a, b, scale_b=scale_b)[0]

    both = rf"could scale each .*, or each block .* \(2, 1, {columns}\) for the first, or to \(1, 2, {columns}\)"
    with pytest.raises(estoc.ArgumentError, match=both):
        first_group(scales)
    assert_exact(first_group(scales[:, None]), reference(a, b[0]) * scales[0])
    assert_exact(first_group(scales[None]), reference(a, dequantized(b[0], scales, (128, 16 // columns))))
