"""Seeded random convolutions against float64, on every device present.

Geometry is a run-time value and costs nothing to vary. Each type, epilogue and config is a kernel to compile, so the
emulators get few of them.
"""

import numpy as np
import pytest

from conv2d_reference import Problem, convolve
from convolutions import PASSES, STORAGES, any_problem, check, explain, operands, with_torch
from estoc import Config
from formula import ELEMENTWISE, scales
from support import BF16, CUDA, DEVICES, F16, F32, F64, REAL_DEVICES, S8, S32, U8, in_ci, integers, needs_gpu

ALIGNED_CHANNELS = (8, 16, 40, 64, 72)  # multiples of 16 bytes, so that the problems share kernels
EMULATORS = ["emulator:sm90", "emulator:sm80"]
EMULATORS_IN_CI = [pytest.param(device, marks=in_ci) for device in EMULATORS]
MULTISTAGE_IN_CI = pytest.param("emulator:sm80", marks=in_ci)

every_pass = pytest.mark.parametrize("kind", PASSES)


def examples(device, on_emulators):
    return on_emulators * {"cpu": 10, "cuda": 3}.get(device, 1)


def small_tile(device):
    """Fixes the tile on an emulator, where each tile that the planner chose would be another kernel to compile."""
    return Config(tile=(64, 64)) if device.startswith("emulator") else None


@every_pass
def test_the_two_references_agree(torch, kind, random):
    for _ in range(40):
        problem = any_problem(random, range(1, 5), groups=(1, 2, 3))
        a, b = operands(random, kind, problem, F64)
        np.testing.assert_array_equal(convolve(kind, problem, a, b), with_torch(kind, problem, a, b), str(problem))


@every_pass
@pytest.mark.parametrize("device", DEVICES)
def test_any_geometry(device, kind, random):
    for _ in range(examples(device, 12)):
        check(device, kind, any_problem(random, ALIGNED_CHANNELS), random, config=small_tile(device))


@every_pass
@pytest.mark.parametrize("device", [*REAL_DEVICES, *EMULATORS_IN_CI])
def test_any_channels_groups_and_strides(device, kind, random):
    for _ in range(examples(device, 8)):
        problem = any_problem(random, groups=(1, 1, 2, 3))
        storages, layout = random.choice(list(STORAGES), 3).tolist(), str(random.choice(["nchw", "nhwc"]))
        check(device, kind, problem, random, storages=storages, layout=layout, config=small_tile(device))


@every_pass
@pytest.mark.parametrize("device", [*REAL_DEVICES, "emulator:sm90", MULTISTAGE_IN_CI])
def test_groups_with_aligned_channels(device, kind, random):
    for storage in ["nhwc", "padded"] * examples(device, 2):
        problem = any_problem(random, (8, 16, 64), groups=(2, 3), largest=8)
        check(device, kind, problem, random, storages=[storage] * 3, config=small_tile(device))


@every_pass
@pytest.mark.parametrize("arch", [pytest.param(arch, marks=needs_gpu) for arch in ("", "sm80")])
def test_default_plans_over_many_tiles(arch, kind, random, monkeypatch):
    monkeypatch.setenv("ESTOC_ARCH", arch)
    for _ in range(10):
        check("cuda", kind, any_problem(random, (3, 64, 64, 128, 200), largest=56), random)


@every_pass
def test_many_blocks_on_the_cpu(kind, random):
    for _ in range(6):
        check("cpu", kind, any_problem(random, (3, 64, 130), largest=40), random, dtype=F32)


# The depthwise kernel is compiled for each of these.
DEPTHWISE = {
    "3x3": {"taps": (3, 3), "stride": (1, 1), "dilation": (1, 1)},
    "3x3_strided": {"taps": (3, 3), "stride": (2, 2), "dilation": (1, 1)},
    "uneven": {"taps": (2, 5), "stride": (3, 1), "dilation": (1, 2)},
}


@every_pass
@pytest.mark.parametrize(
    ("device", "window"),
    [
        *(("cpu", window) for window in DEPTHWISE),
        *(pytest.param("cuda", window, marks=needs_gpu) for window in DEPTHWISE),
        ("emulator:sm90", "3x3_strided"),
        pytest.param("emulator:sm80", "uneven", marks=in_ci),
    ],
)
def test_depthwise(device, window, kind, random):
    for _ in range(examples(device, 4)):
        check(device, kind, any_problem(random, (1,), groups=(8, 24, 96), largest=20, **DEPTHWISE[window]), random)


@every_pass
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_depthwise_with_odd_channels_and_several_filters(device, kind, random):
    for filters, storage in [(5, "nhwc"), (5, "nchw"), (15, "nhwc")]:
        problem = Problem(2, (9, 7), 5, filters, (3, 3), (1, 1), groups=5)
        check(device, kind, problem, random, storages=[storage] * 3)


@every_pass
@pytest.mark.parametrize(
    "problem",
    [
        Problem(1, (40, 3), 8, 8, (35, 1), (1, 0)),
        Problem(1, (3, 40), 8, 8, (2, 2), (0, 1), stride=(1, 11)),
        Problem(1, (2, 3), 8, 8, (2, 1), (140, 0), dilation=(270, 1)),
    ],
    ids=["35_taps", "stride_11", "padding_140"],
)
@pytest.mark.parametrize("device", [*REAL_DEVICES, EMULATORS_IN_CI[0]])
def test_geometry_past_the_limits_of_tma_and_of_masks(device, problem, kind, random):
    check(device, kind, problem, random, config=small_tile(device))


@pytest.mark.parametrize(
    "problem",
    [Problem(2, (30, 26), 3, 64, (7, 7), (3, 3), (2, 2)), Problem(2, (14, 28), 64, 64, (3, 3), (1, 1))],
    ids=["stem", "64_channels"],
)
@pytest.mark.parametrize(
    ("device", "kind"),
    [
        *(("cpu", kind) for kind in PASSES),
        *(pytest.param("cuda", kind, marks=needs_gpu) for kind in PASSES),
        ("emulator:sm90", "fprop"),
        *(pytest.param("emulator:sm90", kind, marks=in_ci) for kind in PASSES[1:]),
    ],
)
def test_default_plans_for_the_first_layers_of_a_network(device, kind, problem, random):
    check(device, kind, problem, random)


TYPES = {
    "bf16": {"dtype": BF16},
    "f16_to_f32": {"dtype": F16, "out_dtype": F32},
    "f32": {"dtype": F32},
    "tf32": {"dtype": F32, "math": "tf32"},
    "f64": {"dtype": F64},
    "s8": {"dtype": S8, "out_dtype": S32},
    "u8_to_s8": {"dtype": U8, "out_dtype": S8},
}
TYPED_PASSES = [(name, kind) for name in TYPES for kind in (["fprop"] if "8" in name else PASSES)]


@pytest.mark.parametrize(
    ("device", "types", "kind"),
    [
        *(("cpu", *case) for case in TYPED_PASSES),
        *(pytest.param("cuda", *case, marks=needs_gpu) for case in TYPED_PASSES),
        pytest.param("emulator:sm90", "s8", "fprop", marks=in_ci),
        pytest.param("emulator:sm90", "tf32", "dgrad", marks=in_ci),
        pytest.param("emulator:sm90", "bf16", "wgrad", marks=in_ci),
        pytest.param("emulator:sm80", "f32", "wgrad", marks=in_ci),
    ],
)
def test_types(device, types, kind, random):
    config = None if device == "cpu" else Config(tile=(64, 64))
    for _ in range(examples(device, 2)):
        check(device, kind, any_problem(random, (16, 48, 64), largest=8), random, config=config, **TYPES[types])


STRIDED = Problem(2, (9, 8), 24, 40, (3, 2), (1, 2), (2, 3))


def residual_and_bias(random, kind, problem=STRIDED):
    shape = problem.shapes(kind)[2]
    return {"c": integers(random, shape), "bias": integers(random, shape[3]), "alpha": 0.5, "beta": -2.0}


@pytest.mark.parametrize(
    ("device", "kind"),
    [
        *(("cpu", kind) for kind in PASSES),
        *(pytest.param("cuda", kind, marks=needs_gpu) for kind in PASSES),
        ("emulator:sm90", "dgrad"),
        pytest.param("emulator:sm90", "fprop", marks=in_ci),
        pytest.param("emulator:sm80", "wgrad", marks=in_ci),
    ],
)
def test_residual_bias_and_relu(device, kind, random):
    """A strided dgrad has pixels that no window touches, and they too get the epilogue."""
    for in_place, layout in [(False, "nhwc"), (True, "nchw")]:
        fused = residual_and_bias(random, kind) | {"activation": "relu", "in_place": in_place, "layout": layout}
        check(device, kind, STRIDED, random, config=small_tile(device), **fused)


@every_pass
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_scales_and_a_broadcast_c_in_nchw_memory(device, kind, random):
    _, rows, _, channels = STRIDED.shapes(kind)[2]
    fused = {"c": integers(random, (1, rows, 1, channels)), "scale_a": scales(random, 1), "scale_d": 0.5}
    check(
        device, kind, STRIDED, random, storages=["nchw"] * 3, layout="nchw", scale_b=scales(random, channels), **fused
    )


@every_pass
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_c_is_not_read_when_beta_is_zero(device, kind, random):
    check(device, kind, STRIDED, random, c=np.full(STRIDED.shapes(kind)[2], np.nan, F16), beta=0.0)


@pytest.mark.parametrize("activation", [*ELEMENTWISE, ("leaky_relu", 0.5)], ids=str)
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_activations(device, activation, random):
    check(device, "fprop", STRIDED, random, alpha=1 / 16, activation=activation)


@pytest.mark.parametrize(
    ("device", "kind"),
    [
        *(("cpu", kind) for kind in PASSES),
        *(pytest.param("cuda", kind, marks=needs_gpu) for kind in PASSES),
        pytest.param("emulator:sm90", "fprop", marks=in_ci),
        pytest.param("emulator:sm80", "dgrad", marks=in_ci),
    ],
)
def test_traced_epilogue(device, kind, random):
    shape = STRIDED.shapes(kind)[2]
    inputs = {
        "gain": scales(random, 1, 1, 1, shape[3]),
        "skip": integers(random, shape),
        "shift": integers(random, (shape[0], 1, shape[2], 1), F32),
        "step": 0.25,
    }

    def epilogue(x, gain, skip, shift, step):
        return abs(x * gain + shift) - skip * step

    for layout in ("nhwc", "nchw"):
        check(device, kind, STRIDED, random, epilogue=epilogue, inputs=inputs, layout=layout, config=small_tile(device))


ADDRESSINGS = [
    *((addressing, kind, ALIGNED_CHANNELS) for addressing in ("analytic", "optimized") for kind in PASSES),
    ("few_channels", "fprop", (1, 3, 5)),
    ("fixed_channels", "fprop", (4,)),
]


@pytest.mark.parametrize(("addressing", "kind", "channels"), ADDRESSINGS)
@pytest.mark.parametrize("device", [MULTISTAGE_IN_CI, CUDA])
def test_every_addressing(device, addressing, kind, channels, random):
    config = Config(tile=(64, 64), addressing=addressing)
    for _ in range(examples(device, 4)):
        problem = any_problem(random, channels, filters=16)
        planned = explain(device, kind, problem, config=config).config
        assert (planned.schedule, planned.addressing) == ("multistage", addressing)
        check(device, kind, problem, random, config=config)


@pytest.mark.parametrize(
    ("device", "reduction", "kind"),
    [
        *(pytest.param("cuda", mode, kind, marks=needs_gpu) for mode in ("serial", "parallel") for kind in PASSES),
        ("emulator:sm80", "serial", "dgrad"),
        pytest.param("emulator:sm80", "parallel", "fprop", marks=in_ci),
        pytest.param("emulator:sm90", "parallel", "dgrad", marks=in_ci),
        pytest.param("emulator:sm90", "parallel", "wgrad", marks=in_ci),
    ],
)
def test_split_k_applies_the_epilogue_once(device, reduction, kind, random):
    """The last problem has more split-K slices than K tiles."""
    for problem, slices in [(STRIDED, 2), (Problem(3, (7, 9), 72, 72, (3, 3), (1, 1)), 3), (STRIDED, 19)]:
        config = Config(tile=(64, 64), split_k=slices, reduction=reduction)
        check(
            device, kind, problem, random, config=config, activation="relu", **residual_and_bias(random, kind, problem)
        )
