"""f32 with its math modes, f64 and integers, on every device."""

import functools
import itertools

import numpy as np
import pytest

import estoc
from estoc import Config
from strategies import aligned_products, any_products, for_all
from support import (
    BF16,
    CUDA,
    F16,
    F32,
    F64,
    S8,
    S32,
    U8,
    Embedded,
    assert_exact,
    needs_gpu,
    poisoned,
    reference,
)

# The types of a and b, of the result, and math.
MODES = {
    "f32": ((F32, F32), F32, None),
    "tf32": ((F32, F32), F32, "tf32"),
    "tf32x3": ((F32, F32), F32, "tf32x3"),
    "f64": ((F64, F64), F64, None),
    "s8": ((S8, S8), S32, None),
    "u8": ((U8, U8), S32, None),
    "s8_u8": ((S8, U8), S32, None),
    "u8_s8": ((U8, S8), S32, None),
}
FLOAT_MODES = ["f32", "tf32", "tf32x3", "f64"]
EVERY_LAYOUT = ["".join(letters) for letters in itertools.product("rc", repeat=3)]
EMULATORS = ["emulator:sm90", "emulator:sm80", "emulator:gfx942"]
ARCHES = [pytest.param(arch, marks=needs_gpu) for arch in ("", "sm80")]

# A kernel takes seconds to compile for an emulator, so there each mode has one layout, which all its tests share.
EMULATED_LAYOUTS = {
    "emulator:sm90": {"f32": "rcr", "tf32": "rrr", "tf32x3": "crc", "f64": "ccr", "s8": "crr", "s8_u8": "rcc"},
    "emulator:sm80": {"f32": "crc", "tf32": "ccr", "tf32x3": "rcr", "f64": "rrr", "s8": "rrc", "u8_s8": "ccc"},
    "emulator:gfx942": {"f32": "rrr", "tf32": "rcc", "tf32x3": "ccc", "f64": "crr", "s8": "rcr", "u8": "rrc"},
}


def layouts_on(device, mode):
    return EMULATED_LAYOUTS.get(device, {}).get(mode, "rcr")


def aligned(values, layout):
    order = (0, 1) if layout == "r" else (1, 0)
    return Embedded(values, order, padding=-values.shape[order[-1]] % 16).view


@functools.cache
def emulated_config(device, mode):
    """The planner's smallest tile."""
    inputs, output, math = MODES[mode]
    layouts = layouts_on(device, mode)
    a, b, out = (aligned(np.zeros((64, 64), kind), at) for kind, at in zip((*inputs, output), layouts, strict=True))
    plan = estoc.explain(a, b, out=out, math=math, config=Config(split_k=1), device=device)
    return min((config for config, _ in plan.candidates if config.tile), key=lambda config: np.prod(config.tile[:2]))


def multiply(device, mode, a, b, output=None, **options):
    """In the layouts and with the config that the mode has on the device."""
    _, usual_output, math = MODES[mode]
    layouts = layouts_on(device, mode)
    out = aligned(poisoned((len(a), b.shape[1]), output or usual_output), layouts[2])
    config = emulated_config(device, mode) if device in EMULATORS else None
    a, b = aligned(a, layouts[0]), aligned(b, layouts[1])
    return estoc.matmul(a, b, out=out, math=math, config=config, device=device, **options)


def full_range(random, shape, dtype):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def exact_sums(a, b):
    return a.astype(np.int64) @ b.astype(np.int64)


@pytest.mark.parametrize("instruction_set", ["avx512", "avx2", "portable"])
def test_any_integer_product_on_the_cpu(instruction_set, monkeypatch):
    monkeypatch.setenv("ESTOC_CPU_ISA", instruction_set)
    results = [S32, S32, S8, U8, F16, BF16, F32]
    products = any_products(list(itertools.product([S8, U8], repeat=2)), results, [None, *results], largest=200)
    for_all(products, 60, device="cpu")


@pytest.mark.parametrize(("device", "mode"), [(name, mode) for name in EMULATORS for mode in EMULATED_LAYOUTS[name]])
def test_products_on_the_emulator(device, mode):
    inputs, output, math = MODES[mode]
    products = aligned_products(layouts_on(device, mode), inputs, output, (40, 40))
    for_all(products, 5, device=device, math=math, config=emulated_config(device, mode))


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("layouts", EVERY_LAYOUT)
@pytest.mark.parametrize("mode", MODES)
def test_every_layout_on_the_gpu(arch, layouts, mode, monkeypatch):
    monkeypatch.setenv("ESTOC_ARCH", arch)
    inputs, output, math = MODES[mode]
    for_all(aligned_products(layouts, inputs, output, (300, 300)), 4, device="cuda", math=math)


# The mode, and the types of the result and c.
EPILOGUES = [
    ("f32", F32, F32),
    ("tf32", F16, BF16),
    ("tf32x3", F32, None),
    ("f64", F64, F64),
    ("f64", F32, F16),
    ("s8", S32, S32),
    ("s8_u8", S8, U8),
    ("u8", BF16, S8),
    ("u8_s8", U8, F32),
]


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize(("mode", "output", "addend"), EPILOGUES, ids=str)
def test_any_product_on_the_gpu(arch, mode, output, addend, monkeypatch):
    monkeypatch.setenv("ESTOC_ARCH", arch)
    inputs, _, math = MODES[mode]
    for_all(any_products([inputs], [output], [addend], [-2.0], largest=300), 15, device="cuda", math=math)


@pytest.mark.parametrize("device", ["cpu", *EMULATORS, CUDA])
@pytest.mark.parametrize("mode", FLOAT_MODES)
def test_error_matches_the_math_mode(device, mode, random):
    """TF32 keeps 11 bits of each input, and three products restore all but about 2 of f32's 24."""
    dtype = MODES[mode][1]
    a, b = random.standard_normal((48, 64)).astype(dtype), random.standard_normal((64, 48)).astype(dtype)
    error = np.sqrt(np.mean((multiply(device, mode, a, b) - reference(a, b)) ** 2) / 64)
    assert error < {"f32": 3e-7, "tf32": 1.5e-3, "tf32x3": 3e-6, "f64": 1e-15}[mode]
    if mode == "tf32" and device not in ("cpu", "emulator:gfx942"):
        assert error > 1e-4


@pytest.mark.parametrize("device", ["cpu", *EMULATORS, CUDA])
@pytest.mark.parametrize("mode", ["f32", "tf32x3", "f64"])
def test_only_exact_modes_keep_every_bit(device, mode, random):
    dtype = MODES[mode][1]
    b = random.uniform(1, 2, (48, 48)).astype(dtype)
    result = multiply(device, mode, np.eye(48, dtype=dtype), b)
    np.testing.assert_allclose(result, b, rtol=2.0**-20 if mode == "tf32x3" else 0)
    if mode == "tf32x3" and device not in ("cpu", "emulator:gfx942"):
        assert (result != b).any()


@pytest.mark.parametrize("device", ["cpu", *EMULATORS, CUDA])
@pytest.mark.parametrize("mode", FLOAT_MODES)
def test_infinities_and_nan_propagate(device, mode):
    """In tf32x3, the low part of an infinity, or its product with a low part that is 0, would make NaN."""
    dtype = MODES[mode][1]
    a, b = np.ones((40, 72), dtype), np.ones((72, 32), dtype)
    a[1, 71], a[2, 0], a[3, 5], a[4, 5], a[4, 6] = np.nan, np.inf, -np.inf, np.inf, -np.inf
    b[0, 7], b[9, 8], b[70, 9] = 0, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        expected = (a[:, :, None].astype(F64) * b).sum(1)
    assert_exact(multiply(device, mode, a, b), expected)


@pytest.mark.parametrize(
    ("device", "mode"),
    [
        *((name, mode) for name in EMULATORS for mode in EMULATED_LAYOUTS[name] if mode not in FLOAT_MODES),
        *(("cpu", mode) for mode in MODES if mode not in FLOAT_MODES),
        *(pytest.param("cuda", mode, marks=needs_gpu) for mode in MODES if mode not in FLOAT_MODES),
    ],
)
def test_full_range_of_integers(device, mode, random):
    a_type, b_type = MODES[mode][0]
    a, b = full_range(random, (48, 200), a_type), full_range(random, (200, 32), b_type)
    np.testing.assert_array_equal(multiply(device, mode, a, b), exact_sums(a, b))


@pytest.mark.parametrize(
    ("device", "mode"), [("cpu", "u8"), ("emulator:sm90", "s8_u8"), pytest.param("cuda", "u8", marks=needs_gpu)]
)
def test_integer_sums_wrap(device, mode):
    k = 2**16 + 512
    a, b = np.full((16, k), 255 if mode == "u8" else -128, MODES[mode][0][0]), np.full((k, 16), 255, U8)
    exact = int(a[0, 0]) * 255 * k
    assert abs(exact) > 2**31
    assert (multiply(device, mode, a, b) == (exact + 2**31) % 2**32 - 2**31).all()


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90", CUDA])
def test_integer_alpha_and_beta_never_pass_through_a_float(device, random):
    a, b = full_range(random, (48, 200), S8), full_range(random, (200, 32), S8)
    c = aligned(full_range(random, (48, 32), S32), layouts_on(device, "s8")[2])
    for alpha, beta in [(1, 1), (-3, 2), (2**24 + 1, -(2**24) - 3)]:
        expected = (alpha * exact_sums(a, b) + beta * c.astype(np.int64)).astype(S32)
        np.testing.assert_array_equal(multiply(device, "s8", a, b, c=c, alpha=alpha, beta=beta), expected)


@pytest.mark.parametrize(
    ("device", "output"),
    [
        ("cpu", S8),
        ("cpu", U8),
        ("emulator:sm80", S8),
        *(pytest.param("cuda", output, marks=needs_gpu) for output in (S8, U8)),
    ],
    ids=str,
)
def test_narrow_results_saturate(device, output):
    """The second alpha takes the product past 32 bits, where wrapping would change its sign."""
    a, b = np.arange(-128, 128).astype(S8)[::4, None].repeat(2, 1), np.arange(-16, 16).astype(S8)[None].repeat(2, 0)
    for alpha in (2, 2**30):
        assert_exact(multiply(device, "s8", a, b, output, alpha=alpha), alpha * exact_sums(a, b))


@pytest.mark.parametrize("device", ["cpu", "emulator:gfx942", CUDA])
def test_fractional_alpha_rounds_to_nearest_even_and_saturates(device):
    a, b = np.arange(-16, 16).astype(S8)[:, None].repeat(2, 1), np.ones((2, 16), S8)
    assert_exact(multiply(device, "s8", a, b, alpha=0.25), exact_sums(a, b) / 4)
    limits = np.iinfo(S32)
    expected = (exact_sums(a, b) * 2**40).clip(limits.min, limits.max)
    np.testing.assert_array_equal(multiply(device, "s8", a, b, alpha=2.0**40), expected)


@pytest.mark.parametrize("mode", MODES)
def test_default_result_type_and_config_round_trip(mode):
    (a_type, b_type), output, math = MODES[mode]
    assert estoc.matmul(np.ones((3, 5), a_type), np.ones((5, 2), b_type), math=math).dtype == output
    for device, shapes in itertools.product(EMULATORS, [((300, 200), (200, 500)), ((512, 1, 64), (512, 64, 64))]):
        a, b = np.empty(shapes[0], a_type), np.empty(shapes[1], b_type)
        plan = estoc.explain(a, b, math=math, device=device)
        assert estoc.explain(a, b, math=math, config=plan.config, device=device).kernels == plan.kernels
        assert estoc.explain(a, b, math=math, config=plan.config, device="cpu").config is None
