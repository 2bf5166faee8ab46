"""A case of each family of kernels, with ragged edges, in allocations of exact size.

`make sanitize-gpu` runs these under compute-sanitizer.
"""

import re
from functools import partial

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem, convolve
from convolutions import call, geometry_of, operands
from estoc import Config
from formula import assert_close, expected_of, scales
from several_results import EPILOGUES, TRACED
from support import BF16, E4M3, F16, F32, F64, S8, S32, assert_exact, integers, needs_hopper, poisoned, stored
from weights import INT4, NVFP4, Scheme, random_weight

ON_HOPPER = pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_hopper), "planned only"])
COOPERATIVE = {"tile": (128, 128), "schedule": "cooperative", "split_k": 1}


def row_scales(random, m, n, k):
    return {"scale_a": scales(random, m, 1), "scale_b": scales(random, 1, n)}


def block_scales(random, m, n, k):
    return {"scale_a": scales(random, m, -(-k // 128)), "scale_b": scales(random, -(-k // 128), -(-n // 128))}


def residual(random, m, n, k):
    return {"c": integers(random, (m, n), BF16), "bias": integers(random, n, BF16), "activation": "relu"}


def traced(random, m, n, k):
    return {"epilogue": lambda x, gate: np.maximum(x, -gate), "inputs": {"gate": integers(random, (m, 1), F32)}}


def given(**arguments):
    return lambda *_: arguments


# A pattern for the kernels' names, the inputs' type, M, N and K, the config, and further arguments.
PRODUCTS = [
    ("cooperative", BF16, (300, 520, 456), COOPERATIVE | {"cluster": (2, 2)}, residual),
    ("pingpong", BF16, (2100, 1160, 200), {"tile": (64, 128), "schedule": "pingpong"}, traced),
    ("cooperative.*split", BF16, (9, 264, 2056), {"split_k": 3, "reduction": "cluster"}, given()),
    (
        "cooperative.*splitk_reduce",
        F16,
        (70, 136, 1032),
        COOPERATIVE | {"split_k": 3, "reduction": "parallel"},
        residual,
    ),
    ("streamk", F16, (300, 392, 2056), {"tile": (128, 128), "reduction": "stream_k"}, given()),
    ("repack.*unaligned", F16, (131, 133, 135), COOPERATIVE, given()),
    ("repack_8_rows16", E4M3, (70, 4112, 2200), COOPERATIVE, given()),
    ("e4m3.*cooperative", E4M3, (33, 128, 128), {"schedule": "cooperative"}, row_scales),
    ("scalesa_scalesb", E4M3, (150, 272, 400), COOPERATIVE, block_scales),
    ("gated", BF16, (70, 272, 136), COOPERATIVE, given(activation="swiglu", alpha=1 / 16)),
    ("tf32.*cooperative", F32, (140, 136, 132), COOPERATIVE, given(math="tf32")),
    ("repack_tf32x3", F32, (140, 136, 132), COOPERATIVE, given(math="tf32x3")),
    ("s8.*cooperative", S8, (140, 144, 272), COOPERATIVE, given()),
    ("multistage.*mma", F16, (70, 72, 136), {"schedule": "multistage", "split_k": 1}, residual),
    ("clear.*serial", F16, (70, 72, 520), {"split_k": 3, "reduction": "serial"}, given()),
    ("simt.*align1", F32, (67, 69, 71), {"cores": "simt", "alignment": 1}, given()),
    ("f64.*multistage", F64, (70, 66, 50), {"schedule": "multistage"}, given()),
    ("gemv", F16, (1, 333, 1001), {"schedule": "gemv"}, given()),
    ("gemv", F32, (333, 1, 24), {"schedule": "gemv"}, given()),
    ("raggedm", BF16, (300, 136, 136), {}, given(offsets=np.array([0, 70, 299, 300], S32))),
    ("raggedk", BF16, (136, 136, 300), {}, given(offsets=np.array([0, 70, 299, 300], S32))),
]

PLAIN, STRIDED = (Problem(2, (13, 19), 72, 136, (3, 3), (1, 1), (stride, stride)) for stride in (1, 2))
DEPTHWISE = Problem(2, (13, 11), 24, 24, (3, 3), (1, 1), groups=24)
TILE = {"tile": (64, 64), "schedule": "cooperative", "split_k": 1}
CONVOLUTIONS = [
    *((f"{kind}.*cooperative", kind, PLAIN, TILE) for kind in ("fprop", "dgrad", "wgrad")),
    *((f"{kind}.*multistage", kind, STRIDED, {"schedule": "multistage"}) for kind in ("fprop", "dgrad", "wgrad")),
    *(("depthwise", kind, DEPTHWISE, {"schedule": "depthwise"}) for kind in ("fprop", "dgrad", "wgrad")),
    ("reuse", "fprop", PLAIN, TILE | {"tile": (64, 64, 192)}),
    ("phases", "dgrad", STRIDED, TILE),
    ("unfold", "fprop", Problem(1, (20, 22), 3, 16, (7, 7), (3, 3), (2, 2)), TILE),
]


def assert_planned(pattern, explanation):
    assert re.search(pattern, " ".join(explanation.kernels))


@ON_HOPPER
@pytest.mark.parametrize(("pattern", "dtype", "sizes", "config", "more"), PRODUCTS, ids=[row[0] for row in PRODUCTS])
def test_product(device, pattern, dtype, sizes, config, more, random):
    m, n, k = sizes
    groups = (4,) if pattern == "raggedm" else ()
    a, b = integers(random, (m, k), dtype), integers(random, (*groups, n, k), dtype).swapaxes(-1, -2)
    arguments = {"a": a, "b": b.copy() if dtype in (F32, F64) or "rows16" in pattern else b} | more(random, *sizes)
    expected = expected_of(**arguments)
    arguments |= {"config": Config(**config), "out": poisoned(expected.shape, {S8: S32, E4M3: F32}.get(dtype, dtype))}
    assert_planned(pattern, estoc.explain(**arguments, device="cuda" if device == "cuda" else "emulator:sm90"))
    if device == "cuda":
        result = (estoc.grouped_matmul if "offsets" in arguments else estoc.matmul)(**arguments, device=device)
        (assert_close if pattern == "gated" else assert_exact)(result, expected)


QUANTIZED = [
    ("int4.*split", INT4, {"tile": (8, 64, 256), "split_k": 2, "reduction": "cluster"}),
    ("nvfp4.*cooperative", NVFP4, COOPERATIVE),
    ("gather.*multistage", Scheme("int8", 64, F16, zero_points=True, act_order=True), {"schedule": "multistage"}),
]


@ON_HOPPER
@pytest.mark.parametrize(("pattern", "scheme", "config"), QUANTIZED, ids=[row[0] for row in QUANTIZED])
def test_quantized_weight(device, pattern, scheme, config, random):
    a, (w, values) = integers(random, (21, 608), BF16), random_weight(random, scheme, (608, 152))
    keywords = {"config": Config(**config), "out": poisoned((21, 152), BF16)}
    assert_planned(pattern, estoc.explain(a, w, **keywords, device="cuda" if device == "cuda" else "emulator:sm90"))
    if device == "cuda":
        assert_exact(estoc.matmul(a, w, **keywords, device=device), expected_of(a, values))


@ON_HOPPER
@pytest.mark.parametrize(("pattern", "kind", "problem", "config"), CONVOLUTIONS, ids=[row[0] for row in CONVOLUTIONS])
def test_convolution(device, pattern, kind, problem, config, random):
    a, b = operands(random, kind, problem)
    expected = convolve(kind, problem, a.astype(F64), b.astype(F64))
    keywords = geometry_of(problem) | {
        "layout": "nhwc",
        "config": Config(**config),
        "out": poisoned(expected.shape, F16),
    }
    planner = "cuda" if device == "cuda" else "emulator:sm90"
    assert_planned(pattern, call(kind, a, b, expected.shape, explain=True, **keywords, device=planner))
    if device == "cuda":
        assert_exact(call(kind, a, b, expected.shape, **keywords, device=device), expected)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_hopper)])
def test_list(device, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    sizes = [(70, 136, 72), (1, 264, 520), (200, 8, 8)]
    a, b = [integers(random, (m, k)) for m, _, k in sizes], [integers(random, (k, n)) for _, n, k in sizes]
    d = [poisoned((m, n), F16) for m, n, _ in sizes]
    estoc.op.GroupedGemm(a, b, None, d).run()
    for x, y, result in zip(a, b, d, strict=True):
        assert_exact(result, expected_of(x, y))


WITH_RESULTS = [
    ("cooperative.*reduce_partials", "every_reduction", COOPERATIVE, {}),
    (
        "gatherrows.*raggedm",
        "halves_gradient",
        COOPERATIVE,
        {"rows": np.arange(141) % 50 - 1, "offsets": np.array([70, 139])},
    ),
    ("gatherk", "rotate_pairs", COOPERATIVE, {"columns": np.arange(72)[::-1] % 40}),
    ("multistage", "add_and_measure", {"schedule": "multistage"}, {"out_rows": np.arange(141)[::-1] - 2}),
    ("splitk_reduce.*quantize_rows", "quantized_gate", COOPERATIVE, {}),
]


@ON_HOPPER
@pytest.mark.parametrize(("pattern", "name", "config", "indices"), WITH_RESULTS, ids=[row[0] for row in WITH_RESULTS])
def test_several_results(device, pattern, name, config, indices, random):
    a = stored(integers(random, (144 if "columns" in indices else 141, 72), BF16), "c" if "columns" in indices else "r")
    b, (function, make_inputs, _) = (
        integers(random, (*indices.get("offsets", np.array(0)).shape, 72, 256), BF16),
        EPILOGUES[name],
    )
    inputs = make_inputs(random, len(a), 256) if make_inputs else {}
    keywords = {"epilogue": partial(function, TRACED), "inputs": inputs, "config": Config(**config), **indices}
    assert_planned(pattern, estoc.explain(a, b, **keywords, device="cuda" if device == "cuda" else "emulator:sm90"))
    if device == "cuda":
        multiply = partial(estoc.grouped_matmul if "offsets" in indices else estoc.matmul, a, b, **keywords)
        on_cpu = multiply(device="cpu")
        for key, result in multiply(device=device).items():
            np.testing.assert_allclose(result.astype(F64), on_cpu[key].astype(F64), rtol=1e-5, atol=1e-5)
