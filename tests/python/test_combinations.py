"""Features that each have tests of their own, combined at random under any config that the planner could pick."""

from contextlib import suppress

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import blocks, check, expected_of, scales
from support import BF16, E4M3, E5M2, F16, F32, F64, S8, S32, U8, Embedded, in_ci, integers, needs_gpu, poisoned

INPUTS = [(F16, F16), (BF16, BF16), (E4M3, E4M3), (E5M2, E4M3), (F32, F32), (F64, F64), (S8, S8), (U8, S8)]
CONFIGS = [{}] * 4 + [
    {"schedule": "multistage"},
    {"schedule": "multistage", "alignment": 1},
    {"schedule": "gemv"},
    {"cores": "simt"},
    {"split_k": 3},
    {"split_k": 3, "reduction": "serial"},
    {"split_k": 3, "reduction": "cluster", "schedule": "cooperative"},
    {"cluster": (2, 2), "swizzle": 2},
]


class Draw:
    def __init__(self, seed, largest):
        self.random, self.largest = np.random.default_rng(seed), largest
        self.aligned = self.chance(0.6)

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def extent(self):
        size = int(self.random.integers(1, self.one_of(20, self.largest, self.largest)))
        return -(-size // 16) * 16 if self.aligned else size

    def order(self, rank):
        order = list(range(rank))
        return [*order[:-2], *order[:-3:-1]] if self.chance(0.4) else order

    def placed(self, values):
        padding, offset = (0, 0) if self.aligned else self.random.integers(0, 3, 2)
        return Embedded(values, self.order(values.ndim), padding, offset).view

    def array(self, dtype, *shape):
        return self.placed(integers(self.random, shape, dtype))


def random_call(draw):
    """The arguments of `check`."""
    a_type, b_type = draw.one_of(*INPUTS)
    fp8, whole = a_type in (E4M3, E5M2), a_type in (S8, U8)
    activation = draw.one_of("identity", "identity", "relu", "silu", "swiglu")
    ragged, groups = draw.one_of(None, None, "m", "k"), draw.one_of(1, 3, 7)
    by_blocks = fp8 and ragged != "k" and draw.chance(0.5)
    m, n, k = draw.extent(), draw.extent(), draw.extent() * draw.one_of(0, *[1, 2] * 10)
    if activation == "swiglu":
        n = 2 * (128 * blocks(n) if by_blocks else n)
    batch = (2,) if ragged is None and draw.chance(0.3) else ()
    of_b = (groups,) if ragged == "m" else batch
    call = {"a": draw.array(a_type, *batch, m, k), "b": draw.array(b_type, *of_b, k, n), "activation": activation}
    if ragged:
        call["offsets"] = np.sort(draw.random.integers(0, 1.2 * (m if ragged == "m" else k) + 1, groups)).astype(S32)
    if draw.chance(0.4):
        call["c"] = draw.array(draw.one_of(BF16, F32), *((groups,) if ragged == "k" else batch), m, n)
    if draw.chance(0.4):
        call["bias"] = integers(draw.random, (groups, n) if ragged else (n,), draw.one_of(F16, F32))
    if by_blocks and k > 0:
        call["scale_a"] = draw.placed(scales(draw.random, *batch, m, blocks(k)))
        call["scale_b"] = draw.placed(scales(draw.random, *of_b, blocks(k), blocks(n)))
    elif draw.chance(0.4):
        call["scale_a"], call["scale_b"] = scales(draw.random, m, 1), scales(draw.random, *of_b, 1, n)
    if a_type == F32:
        call["math"] = draw.one_of(None, "tf32", "tf32x3")
    narrow = [S32, S8] if whole and activation in ("identity", "relu") else [] if whole else [E4M3]
    call["out_dtype"] = F64 if a_type == F64 else draw.one_of(F32, BF16, F32, *narrow)
    call["out_order"] = draw.order(2 + (len(batch) or ragged == "k"))
    return call


def random_config(draw, call, device):
    arguments = {name: value for name, value in call.items() if name != "out_order"}
    arguments["out"] = Embedded(poisoned(expected_of(**call).shape, call["out_dtype"]), call["out_order"]).view
    with suppress(estoc.ArgumentError):  # not every config suits every call
        found = estoc.explain(**arguments, config=Config(**draw.one_of(*CONFIGS)), device=device).candidates
        return draw.one_of(*found)[0] if found else None
    return None


def check_seed(seed, device, largest):
    draw = Draw(seed, largest)
    call = random_call(draw)
    config = random_config(draw, call, device)
    try:
        check(device, config=config, **call)
    except (AssertionError, estoc.Error) as error:
        raise AssertionError(f"check_seed({seed}, {device!r}, {largest}) fails with {config}") from error


@pytest.mark.parametrize("first", [pytest.param(100 * index, marks=needs_gpu) for index in range(12)])
def test_on_the_gpu(first):
    for seed in range(first, first + 10):
        check_seed(seed, "cuda", 700)


def test_on_the_cpu():
    for seed in range(60):
        check_seed(seed, "cpu", 100)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=in_ci) for seed in range(24)])
def test_on_the_emulators(seed):
    check_seed(seed, ["emulator:sm90", "emulator:sm90", "emulator:sm80", "emulator:gfx942"][seed % 4], 100)
