"""The planner's kernels compile for real GPUs, with no spilled register and no note of lost speed from ptxas."""

import itertools
import os
import re

import numpy as np
import pytest

import estoc
from estoc import _core
from estoc._frameworks import NumPy
from repertoire import LAYOUTS, candidates, label, operands
from support import BF16, F16, F32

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
# By default every config is compiled for the commonest layout, with the variants in turn. CI asks for more.
THOROUGH = os.environ.get("ESTOC_TEST_ALL_KERNELS") == "1"


@pytest.fixture(autouse=True)
def _needs_nvrtc():
    try:
        _core.nvrtc_version()
    except estoc.CompileError as error:
        if THOROUGH:
            raise
        pytest.skip(str(error))


def assert_compiles_cleanly(a, b, c, out, alpha, config, device, capability):
    views = [None if array is None else NumPy().view("array", array, None) for array in (a, b, c, out)]
    sources = _core.sources(*views, alpha, None, config._fields, device, False)
    assert sources
    for name, code in sources:
        log = _core.compiler_log(name, code, capability)
        assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in log, log
        assert not re.search(r"C75\d\d|warning", log), log


def hopper_kernels():
    in_turn = itertools.cycle(VARIANTS)
    for layouts in LAYOUTS if THOROUGH else ["rcr"]:
        with_c = candidates(layouts, with_c=True)
        for config in candidates(layouts):
            for variant in VARIANTS if THOROUGH and layouts == "rcr" else dict.fromkeys(["bf16", next(in_turn)]):
                if VARIANTS[variant][2] is None or config in with_c:
                    yield pytest.param(layouts, config, variant, id=f"{layouts}-{label(config)}-{variant}")


@pytest.mark.parametrize(("layouts", "config", "variant"), list(hopper_kernels()))
def test_hopper_kernel(layouts, config, variant):
    dtype, output, addend, alpha, aligned = VARIANTS[variant]
    a, b, out = operands(layouts, dtype=dtype, output=output)
    c = None if addend is None else np.zeros_like(out, addend)
    if not aligned:
        a, b, out, c = a[1:], b[:, 1:], out[1:, 1:], None if c is None else c[1:, 1:]
    assert_compiles_cleanly(a, b, c, out, alpha, config, "emulator:sm90", 90)


@pytest.mark.parametrize("capability", [80, 89, 90, 120] if THOROUGH else [80])
@pytest.mark.parametrize("config", candidates("rcr", "emulator:sm80"), ids=label)
def test_multistage_kernel(config, capability):
    a, b, out = operands("rcr")
    assert_compiles_cleanly(a, b, None, out, 1.0, config, "emulator:sm80", capability)


def test_repack_and_finish_kernels():
    a, b, out = operands("rcr", k=301)
    assert_compiles_cleanly(a, b, out, out, 2.0, estoc.Config(tile=(64, 64), split_k=2), "emulator:sm90", 90)
