"""The planner's kernels compile for real GPUs, with no spilled register and no note of lost speed from ptxas."""

import itertools
import re

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem
from convolutions import PASSES
from convolutions import explain as explain_convolution
from estoc import _core
from support import BF16, E4M3, E8M0, F16, F32, F64, S8, S32, THOROUGH, in_ci
from tile_candidates import LAYOUTS, candidates, label, operands, quantized_candidates

# Input, result, C, alpha, and whether the result and C are aligned.
VARIANTS = {
    "bf16": (BF16, BF16, None, 1.0, True),
    "f16_to_f32_scaled": (F16, F32, None, 2.0, True),
    "f16_plus_c": (F16, F16, F16, 1.0, True),
    "bf16_unaligned": (BF16, BF16, None, 1.0, False),
    "bf16_plus_f32_c": (BF16, BF16, F32, 1.0, True),
    "f32_plus_c": (BF16, F32, F32, 1.0, True),
    "f16_unaligned_plus_c": (F16, F16, F16, 1.0, False),
}


@pytest.fixture(autouse=True)
def _needs_nvrtc():
    try:
        _core.nvrtc_version()
    except estoc.CompileError as error:
        if THOROUGH:
            raise
        pytest.skip(str(error))


@pytest.fixture
def compile_cleanly(monkeypatch):
    """Takes a capability and the arguments of `explain`, and compiles the kernels of that call."""
    explain = _core.explain

    def check(capability, *arguments, through=estoc.explain, **options):
        calls = []
        monkeypatch.setattr(_core, "explain", lambda call: calls.append(call) or explain(call))
        through(*arguments, **options)
        sources = _core.sources(calls[0], load=False)
        assert sources
        for name, code in sources:
            log = _core.compiler_log(name, code, capability)
            assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log, log
            assert not re.search(r"C75\d\d|warning", log), log

    return check


def hopper_kernels():
    """Every config in the commonest layout, with the variants in turn. CI takes three each, and other layouts too."""
    in_turn = itertools.cycle(VARIANTS)
    for row, layouts in enumerate(LAYOUTS if THOROUGH else ["rcr"]):
        with_c = candidates(layouts, with_c=True)
        for column, config in enumerate(candidates(layouts)):
            count = (3 if THOROUGH else 1) if layouts == "rcr" else (row + column) % 2
            for variant in itertools.islice(in_turn, count):
                if VARIANTS[variant][2] is None or config in with_c:
                    yield pytest.param(layouts, config, variant, id=f"{layouts}-{label(config)}-{variant}")


@pytest.mark.parametrize(("layouts", "config", "variant"), list(hopper_kernels()))
def test_hopper_kernel(layouts, config, variant, compile_cleanly):
    dtype, output, addend, alpha, aligned = VARIANTS[variant]
    a, b, out = operands(layouts, dtype=dtype, output=output)
    c = None if addend is None else np.zeros_like(out, addend)
    if not aligned:
        a, b, out, c = a[1:], b[:, 1:], out[1:, 1:], None if c is None else c[1:, 1:]
    compile_cleanly(90, a, b, c=c, out=out, alpha=alpha, config=config, device="emulator:sm90")


def zeros(*shape, dtype=F32):
    return np.zeros(shape, dtype)


# Inputs, result, and the rest of the call, for M = N = K = 256.
CALLS = {
    "bf16": (BF16, BF16, {}),
    "f32": (F32, F32, {}),
    "tf32": (F32, F32, {"math": "tf32"}),
    "tf32x3": (F32, F32, {"math": "tf32x3"}),
    "f64": (F64, F64, {}),
    "s8": (S8, S32, {}),
    "fp8_rows": (E4M3, BF16, {"scale_a": zeros(256, 1), "scale_b": zeros(1, 256)}),
    "fp8_blocks": (E4M3, BF16, {"scale_a": zeros(256, 2), "scale_b": zeros(2, 2)}),
    "fp8_narrow_blocks": (E4M3, F32, {"scale_a": zeros(256, 2), "scale_b": zeros(2, 256)}),
    "fp8_e8m0_blocks": (E4M3, BF16, {"scale_a": zeros(256, 2, dtype=E8M0), "scale_b": zeros(2, 2, dtype=E8M0)}),
    "s8_to_f32": (S8, F32, {"scale_a": zeros(256, 1), "scale_b": zeros(1, 256, dtype=BF16), "bias": zeros(256)}),
    "bias_gelu": (F16, F16, {"bias": zeros(256, dtype=F16), "activation": "gelu"}),
    "swiglu": (BF16, BF16, {"activation": "swiglu"}),
    "groups": (BF16, BF16, {"offsets": zeros(4, dtype=S32)}),
}


def call_of(name):
    dtype, output, options = CALLS[name]
    b = zeros(4, 256, 256, dtype=dtype).swapaxes(1, 2)
    return (zeros(256, 256, dtype=dtype), b if "offsets" in options else b[0]), options | {"out_dtype": output}


def planned(device, names, **fields):
    """The largest tile of each call runs by default, and in CI the next four. Smaller ones have registers to spare."""
    for name in names:
        arrays, options = call_of(name)
        found = estoc.explain(*arrays, **options, config=estoc.Config(split_k=1, **fields), device=device).candidates
        configs = sorted((config for config, _ in found), key=lambda config: -config.tile[0] * config.tile[1])
        for index, config in enumerate(configs[:5]):
            yield pytest.param(name, config, id=f"{name}-{label(config)}-{config.alignment}", marks=in_ci * (index > 0))


@pytest.mark.parametrize(("name", "config"), list(planned("emulator:sm90", list(CALLS)[1:])))
def test_other_calls_on_hopper(name, config, compile_cleanly):
    arrays, options = call_of(name)
    compile_cleanly(90, *arrays, **options, config=config, device="emulator:sm90")


# The 64 x 256 tile spills up to six registers, and is the fastest for its shapes even so.
@pytest.mark.thorough
@pytest.mark.parametrize("config", [each for each in quantized_candidates() if each.tile[:2] != (64, 256)], ids=label)
def test_quantized_weights_on_hopper(config, compile_cleanly):
    weight = estoc.quantize(zeros(2048, 256), "int4")
    compile_cleanly(90, zeros(256, 2048, dtype=BF16), weight, config=config, device="emulator:sm90")


@pytest.mark.parametrize("capability", [80, *(pytest.param(later, marks=in_ci) for later in (89, 90, 100, 120))])
@pytest.mark.parametrize(("name", "config"), list(planned("emulator:sm80", ["bf16"])))
def test_multistage_kernel(name, config, capability, compile_cleanly):
    arrays, options = call_of(name)
    compile_cleanly(capability, *arrays, **options, config=config, device="emulator:sm80")


@pytest.mark.parametrize(
    "config",
    [
        estoc.Config(tile=(64, 64), split_k=2),
        estoc.Config(tile=(16, 64), split_k=2, reduction="cluster"),
        estoc.Config(tile=(64, 64), split_k=2, reduction="serial"),
        estoc.Config(schedule="gemv", split_k=1),
        pytest.param(estoc.Config(tile=(128, 256), reduction="stream_k"), marks=in_ci),
    ],
    ids=repr,
)
def test_repacking_splitting_and_gemv(config, compile_cleanly):
    a, b, out = operands("rcr", k=301)
    compile_cleanly(90, a, b, c=out, out=out, alpha=2.0, config=config, device="emulator:sm90")


LAYERS = {
    "stem": Problem(64, (224, 224), 3, 64, (7, 7), (3, 3), (2, 2)),
    "3x3": Problem(64, (56, 56), 64, 64, (3, 3), (1, 1)),
    "strided": Problem(128, (14, 14), 512, 512, (3, 3), (1, 1), (2, 2)),
    "grouped": Problem(64, (14, 14), 256, 256, (3, 3), (1, 1), groups=8),
    "depthwise": Problem(64, (28, 28), 96, 96, (3, 3), (1, 1), (2, 2), groups=96),
}


@pytest.mark.full_size_emulator
@pytest.mark.parametrize("kind", PASSES)
@pytest.mark.parametrize("layer", [pytest.param(name, marks=in_ci * (name != "strided")) for name in LAYERS])
def test_default_plans_of_convolutions(layer, kind, compile_cleanly):
    compile_cleanly(90, "emulator:sm90", kind, LAYERS[layer], through=explain_convolution)
