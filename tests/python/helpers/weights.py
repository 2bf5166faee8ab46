"""Random quantized weights, with their values worked out apart from the library."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

import estoc
from support import BF16, E4M3, F16, F32, F64, integers

E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(F64)
NF4 = np.float32([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
    -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
])  # fmt: skip


class Scheme(NamedTuple):
    format: str
    group: int | None = None  # None for one scale in each column
    scale_type: np.dtype = BF16
    zero_points: bool = False
    act_order: bool = False

    def __str__(self):
        marks = "-zeros" * self.zero_points + "-act_order" * self.act_order
        return f"{self.format}-g{self.group}-{self.scale_type.name}{marks}"


INT4, MXFP4, NVFP4 = Scheme("int4", 128), Scheme("mxfp4", 32), Scheme("nvfp4", 16)
SCHEMES = [
    INT4,
    Scheme("int4", 32, F16, zero_points=True),
    Scheme("int4", None, F32, zero_points=True),
    Scheme("int4", 64, F16, zero_points=True, act_order=True),
    Scheme("int8", None, F32),
    Scheme("int8", 16, F32, zero_points=True),
    Scheme("fp8", 128, F32),
    MXFP4,
    NVFP4,
    Scheme("nf4", 64, F32),
]


def words(codes, bits, axis):
    """int32 with the first code in the lowest bits. The last word is padded."""
    codes = np.moveaxis(codes, axis, -1).astype(np.uint32)
    count = 32 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % count)])
    shifted = codes.reshape(*codes.shape[:-1], -1, count) << np.arange(0, 32, bits, dtype=np.uint32)
    return np.moveaxis(shifted.sum(-1, dtype=np.uint32).view(np.int32), -1, axis)


def nibble_pairs(codes):
    return (codes[..., 0::2] | codes[..., 1::2] << 4).astype(np.uint8)


def random_checkpoint(random, scheme, shape, exact=True):
    """The kind, tensors and config for weights of shape (K, N) or (G, K, N), and their values in float64.

    With `exact`, products with small integers are exact in f32, except for NF4. FP4 needs an even K, and NF4 no G.
    """
    *experts, k, n = shape
    size = scheme.group or k
    group_of = random.permutation(k) // size if scheme.act_order else np.arange(k) // size
    by_group = (*experts, n, -(-k // size))
    scales = 2.0 ** random.integers(-2, 1, by_group) * (1 if exact else random.uniform(0.01, 0.04, by_group))
    bits = 8 if scheme.format in ("int8", "fp8") else 4
    codes = random.integers(0, 1 << bits, (*experts, n, k), np.uint8)
    kind, config = "compressed-tensors", {"group_size": size}
    if scheme.format == "mxfp4":
        exponents = np.floor(np.log2(scales))
        tensors = {"weight_packed": nibble_pairs(codes), "weight_scale": (exponents + 127).astype(np.uint8)}
        values, scales = E2M1[codes], 2.0**exponents
    elif scheme.format == "nvfp4":
        second = np.float32(2**-8 if exact else 1e-4)
        stored = (scales / second).astype(E4M3)
        kind, tensors = "nvfp4", {"weight": nibble_pairs(codes), "weight_scale": stored, "weight_scale_2": second[None]}
        values, scales = E2M1[codes], (stored.astype(F32) * second).astype(F64)
    elif scheme.format == "nf4":
        size = size if n * k % size == 0 else k
        absmax = np.resize(scales.astype(F32), n * k // size)
        flat = np.pad(codes.reshape(-1), (0, n * k % 2))
        kind, config = "nf4", {"shape": (n, k), "blocksize": size}
        tensors = {"weight": (flat[0::2] << 4 | flat[1::2])[:, None], "weight.absmax": absmax}
        return kind, tensors, config, (NF4[codes].astype(F64) * absmax.repeat(size).reshape(n, k)).T
    else:
        tensors = {"weight_scale": scales.astype(scheme.scale_type)}
        scales = tensors["weight_scale"].astype(F64)
        if scheme.format == "fp8":
            tensors["weight"] = ((codes - 128.0) / 8 if exact else (codes - 128.0) ** 3 / 4700).astype(E4M3)
            values = tensors["weight"].astype(F64)
        else:
            zeros = random.integers(0, 1 << bits, by_group) if scheme.zero_points else np.full(by_group, 1 << bits - 1)
            tensors |= {"weight_packed": words(codes, bits, -1), "weight_shape": np.array([n, k])}
            tensors |= {"weight_zero_point": words(zeros, bits, -2)} if scheme.zero_points else {}
            tensors |= {"weight_g_idx": np.broadcast_to(group_of, (*experts, k))} if scheme.act_order else {}
            values, config["num_bits"] = codes - zeros[..., group_of].astype(F64), bits
    return kind, tensors, config, (values * scales[..., group_of]).swapaxes(-1, -2)


def random_weight(random, scheme, shape, exact=True):
    kind, tensors, config, values = random_checkpoint(random, scheme, shape, exact)
    return estoc.QuantizedWeight.from_checkpoint(kind, tensors, **config), values


def assert_close_to_product(actual, a, values):
    """A GPU rounds each weight to a's type. Those errors are independent, so six deviations bound their sum."""
    a = a.astype(F64)
    exact, spread = a @ values, np.sqrt(a**2 @ values**2)
    bound = 6 * 2.0**-9 * spread + float(ml_dtypes.finfo(actual.dtype).eps) * abs(exact)
    assert actual.shape == exact.shape
    assert (abs(actual.astype(F64) - exact) <= bound).all()


def two_of_four(random, shape, dtype, values=None):
    """With at most two nonzeros in each four along K, at random places. They are small integers by default."""
    *batch, k, n = shape
    ranks = random.random((*batch, -(-k // 4), 4, n)).argsort(-2).reshape(*batch, -(-k // 4) * 4, n)[..., :k, :]
    return np.where(ranks < 2, integers(random, shape, dtype) if values is None else values, 0).astype(dtype)
