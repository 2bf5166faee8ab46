"""Several results, reductions, split columns and indices, in every kind of kernel, against float64."""

from functools import partial

import numpy as np
import pytest

import estoc
from estoc import Config
from formula import scales
from guarded import EmbeddedWeight
from several_results import EPILOGUES, TRACED, check_named, check_results, every_reduction
from support import (
    BF16,
    CUDA,
    DEVICES,
    E4M3,
    F32,
    F64,
    HOPPERS,
    REAL_DEVICES,
    S8,
    S32,
    Embedded,
    in_ci,
    integers,
    poisoned,
    stored,
)
from weights import INT4, random_weight

EVERYWHERE = [
    "cpu",
    "emulator:sm90",
    *(pytest.param(name, marks=in_ci) for name in ("emulator:sm80", "emulator:gfx942")),
    CUDA,
]


def operands(random, m, n, k, dtype=BF16, groups=()):
    return integers(random, (m, k), dtype), Embedded(
        integers(random, (*groups, k, n), dtype), order=(*range(len(groups)), len(groups) + 1, len(groups))
    )


def thorough_but(quick, names=EPILOGUES):
    return [name if name in quick else pytest.param(name, marks=in_ci) for name in names]


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("name", EPILOGUES)
def test_each_epilogue(device, name, random):
    check_named(device, random, name, *operands(random, 141, 288, 72), bias=integers(random, 288, F32))


@pytest.mark.parametrize("device", [*REAL_DEVICES, pytest.param("emulator:sm90", marks=in_ci)])
@pytest.mark.parametrize("name", EPILOGUES)
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_unaligned_and_column_major_results(device, name, order, random):
    def embed(values):
        return Embedded(values, order if values.ndim == 2 else None, steps=[-2] if values.ndim == 1 else None)

    m, n = (75, 134) if order == (0, 1) else (80, 272)
    check_named(device, random, name, *operands(random, m, n, 40), embed=embed)


HOPPER_CONFIGS = {
    "cooperative": Config(tile=(128, 256), schedule="cooperative", cluster=(2, 1), split_k=1),
    "pingpong": Config(tile=(128, 128), schedule="pingpong", split_k=1),
    "stream_k": Config(tile=(128, 128), schedule="cooperative", reduction="stream_k"),
    "cluster": Config(tile=(64, 64), schedule="cooperative", reduction="cluster", split_k=3),
    "parallel": Config(tile=(64, 64), schedule="cooperative", reduction="parallel", split_k=2),
}
MULTISTAGE_CONFIGS = {
    "serial": Config(tile=(64, 64), schedule="multistage", reduction="serial", split_k=2),
    "warps_along_k": Config(tile=(32, 64, 64), schedule="multistage", warps=(1, 2, 2), split_k=1),
    "multistage_stream_k": Config(tile=(64, 128), schedule="multistage", reduction="stream_k"),
    "simt": Config(tile=(32, 64), schedule="multistage", cores="simt", split_k=1),
}
CONFIGS = HOPPER_CONFIGS | MULTISTAGE_CONFIGS
SOME = ("every_reduction", "add_and_measure", "pairs", "halves_gradient", "quantized_gate")


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("name", thorough_but(["every_reduction"], SOME))
def test_each_way_of_dividing_the_work(device, config, name, random):
    check_named(device, random, name, *operands(random, 270, 304, 392), config=CONFIGS[config])


@pytest.mark.parametrize("device", HOPPERS)
@pytest.mark.parametrize("tile", [(8, 64), (48, 128)])
@pytest.mark.parametrize(
    "name", thorough_but(["every_reduction"], ("every_reduction", "add_and_measure", "causal", "pairs_gradient"))
)
def test_the_transposed_product(device, tile, name, random):
    if name == "pairs_gradient" and tile[0] == 8:
        tile = (16, 64)  # for its result of 8 bits
    check_named(device, random, name, *operands(random, 53, 200, 72), config=Config(tile=tile, split_k=1))


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("name", thorough_but(["halves_gradient"], (*SOME, "quantized")))
@pytest.mark.parametrize("divided", ["rows", "k"])
def test_groups(device, name, divided, random):
    """Rows past the last group are neither written nor counted."""
    a, b = operands(random, 150, 256, 144, groups=(4,) if divided == "rows" else ())
    check_named(device, random, name, a, b, offsets=np.array([3, 3, 77, 139]))


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("name", thorough_but(["cross_entropy"], (*SOME, "cross_entropy", "halves")))
def test_quantized_weights(device, name, random):
    weight, values = random_weight(random, INT4, (256, 160))
    check_named(device, random, name, integers(random, (21, 256), BF16), EmbeddedWeight(weight, values))


@pytest.mark.parametrize("device", [*REAL_DEVICES, pytest.param("emulator:sm90", marks=in_ci)])
@pytest.mark.parametrize("name", ["every_reduction", "pairs", "quantized"])
@pytest.mark.parametrize("dtype", [E4M3, S8, F32, F64])
@pytest.mark.parametrize("m", [1, 70])
def test_input_types(device, name, dtype, m, random):
    block_scales = {"scale_a": scales(random, m, 2), "scale_b": scales(random, 2, 3)} if dtype == E4M3 else {}
    check_named(device, random, name, *operands(random, m, 288, 144, dtype), **block_scales)


@pytest.mark.parametrize("device", DEVICES)
def test_batches_that_are_kept_and_reduced(device, random):
    """The third batch dimension is a loop on the host."""

    def function(ep, x):
        return {"rows": ep.sum(x, axis=-1), "all": ep.max(x, axis=None), "some": ep.sum(x, axis=(0, 2, -2)), "q": x}

    a, b = integers(random, (2, 1, 3, 19, 16), BF16), integers(random, (1, 4, 3, 16, 24), BF16)
    check_results(device, function, a, b, {})


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_a_reduction_over_the_batch_alone(device, random):
    a, b = integers(random, (5, 19, 16), BF16), integers(random, (5, 16, 24), BF16)
    check_results(device, lambda ep, x: {"sum": ep.sum(x, axis=0)}, a, b, {})


@pytest.mark.parametrize("device", [*REAL_DEVICES, "emulator:sm90"])
def test_reductions_of_many_partial_results(device, random):
    """These take a second pass."""

    def function(ep, x):
        return {"total": ep.sum(x, axis=None), "columns": ep.logsumexp(x, axis=-2)}

    check_results(device, function, *operands(random, 17000, 16, 8), {})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("m", "n", "k"), [(0, 8, 8), (8, 0, 8), (9, 8, 0)])
def test_empty_products(device, m, n, k, random):
    check_results(device, every_reduction, *operands(random, m, n, k), {})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("multiply", "b_shape", "indices"),
    [
        (estoc.grouped_matmul, (2, 8, 0), {"offsets": np.array([1, 3])}),
        (estoc.matmul, (8, 0), {"out_rows": np.array([2, -1, 0, -1, 1])}),
    ],
    ids=["groups", "scatter"],
)
def test_a_reduction_of_no_columns_writes_only_the_rows_that_exist(device, multiply, b_shape, indices):
    a, b, out = np.ones((5, 8), F32), np.ones(b_shape, F32), poisoned((5,), F32)
    maxima = partial(multiply, a, b, **indices, epilogue=lambda x: {"max": TRACED.max(x, axis=-1)}, device=device)
    maxima(out={"max": out})
    np.testing.assert_array_equal(out, [-np.inf] * 3 + [np.nan] * 2)
    np.testing.assert_array_equal(maxima()["max"], [-np.inf] * 3 + [0] * 2)


@pytest.mark.parametrize("device", DEVICES)
def test_infinities_and_nan(device, random):
    def function(ep, x, mask):
        return {name: getattr(ep, name)(x + mask, axis=-1) for name in ("sum", "max", "min", "logsumexp")}

    mask = np.zeros((6, 200), F32)
    mask[0], mask[1, :150], mask[2, 3], mask[3, 199], mask[4, 0], mask[5] = (
        -np.inf,
        -np.inf,
        np.inf,
        np.nan,
        3e38,
        -1e30,
    )
    with np.errstate(all="ignore"):
        check_results(device, function, *operands(random, 6, 200, 16), {}, inputs={"mask": mask})


@pytest.mark.parametrize("device", [*REAL_DEVICES, "emulator:sm90"])
def test_integer_sums_are_exact_if_asked(device, random):
    a, b = random.integers(100, 128, (40, 2048)).astype(S8), random.integers(100, 128, (2048, 48)).astype(S8)
    result = estoc.matmul(a, b, epilogue=lambda x: estoc.epilogue.sum(x, axis=-1), out_dtype=S32, device=device)
    np.testing.assert_array_equal(result, (a.astype(np.int64) @ b).sum(-1))


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_indices_are_exact_past_f32s_integers(device):
    m, target = 2**24 + 8, 2**24 + 1
    a = np.broadcast_to(np.ones((1, 1), F32), (m, 1))
    found = estoc.matmul(
        a,
        a[:1],
        epilogue=lambda x, target: estoc.epilogue.sum(x * (estoc.epilogue.row() == target)),
        inputs={"target": np.array(target)},
        device=device,
    )
    assert found == 1


@pytest.mark.parametrize("device", ["emulator:sm90", CUDA])
@pytest.mark.parametrize("config", ["stream_k", "cluster"])
def test_reductions_repeat_bit_for_bit(device, config, random):
    a, b = (random.standard_normal(shape).astype(BF16) for shape in ((270, 392), (392, 304)))
    call = partial(estoc.matmul, a, stored(b, "c"), epilogue=partial(every_reduction, TRACED), device=device)
    if device != "cuda" or estoc.device_cc(0) == 90:
        call = partial(call, config=CONFIGS[config])
    first = call()
    for seed in (1, 2):
        with estoc.emulator.options(seed=seed):
            assert {name: each.tobytes() for name, each in call().items()} == {
                name: each.tobytes() for name, each in first.items()
            }


@pytest.mark.parametrize(
    "device", [*REAL_DEVICES, *(pytest.param(name, marks=in_ci) for name in ("emulator:sm90", "emulator:sm80"))]
)
def test_row_reductions_are_batch_invariant(device, random):
    a, b = (random.standard_normal(shape).astype(BF16) for shape in ((300, 64), (64, 1000)))

    def sums(rows):
        def function(x):
            return {"sum": estoc.epilogue.sum(x, axis=-1), "all": estoc.epilogue.logsumexp(x, axis=-1)}

        return np.stack(list(estoc.matmul(rows, b, epilogue=function, batch_invariant=True, device=device).values()), 1)

    whole = sums(a)
    for first, end in ((5, 6), (17, 30), (100, 250)):
        assert sums(a[first:end]).tobytes() == whole[first:end].tobytes()


@pytest.mark.parametrize("device", [*REAL_DEVICES, "emulator:sm90"])
def test_a_result_may_overwrite_an_input_that_is_split_likewise(device, random):
    a, b, saved = integers(random, (70, 32), BF16), integers(random, (32, 64), BF16), integers(random, (70, 128), BF16)
    function = partial(EPILOGUES["halves_gradient"][0], TRACED)
    expected = estoc.matmul(a, b, epilogue=function, inputs={"saved": saved})
    result = estoc.matmul(a, b, epilogue=function, inputs={"saved": saved}, out={"dz": saved}, device=device)
    assert result["dz"] is saved
    for name, each in expected.items():
        np.testing.assert_array_equal(result[name], each)
