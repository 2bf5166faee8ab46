"""Grouped products, and lists of products with unrelated sizes."""

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, DataType, DTypeError, LayoutType
from estoc.op import GroupedGemm
from formula import blocks, check, expected_of, scales
from support import (
    BF16,
    CUDA,
    DEVICES,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    HOPPERS,
    REAL_DEVICES,
    S8,
    S32,
    assert_exact,
    integers,
    poisoned,
    stored,
)

EXTENT = 300
# Offsets are read at run time, so these all share a kernel.
OFFSETS = {
    "any element": [1, 2, 131, 197, 300],
    "empty groups": [0, 0, 140, 140, 300],
    "one has all": [0, 300, 300, 300, 300],
    "ends early": [3, 64, 128, 128, 211],
    "all empty": [0, 0, 0, 0, 0],
    "too large": [100, 301, 5000, 2**31 - 1, 2**31 - 1],
}
DECREASING = [[200, 70, 250, 10, 290], [-5, 40, -(2**31), 90, 300], [3, 2, 1, 0, 0], [100, 301, 2**31 - 1, 5000, 20]]
UNEVEN = np.array([0, 77, 78, 78, EXTENT], S32)


def columns_for(device):
    return 24 if device == "emulator:sm80" else 136  # mma.sync is slow to emulate


def ragged_m(random, dtype=BF16, layout="rc", n=136, k=80, groups=5):
    return stored(integers(random, (EXTENT, k), dtype), layout[0]), stored(
        integers(random, (groups, k, n), dtype), layout[1]
    )


def ragged_k(random, dtype=BF16, layout="cr", m=72, n=136):
    return stored(integers(random, (m, EXTENT), dtype), layout[0]), stored(
        integers(random, (EXTENT, n), dtype), layout[1]
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("operands", [ragged_m, ragged_k])
def test_any_offsets(device, operands, random):
    a, b = operands(random, n=columns_for(device))
    for offsets in OFFSETS.values():
        check(device, a, b, np.array(offsets, S32), out_dtype=BF16)
    check(device, a, b, np.array([0, 0, 7, 2**32 + 9, 2**40], np.int64).repeat(2)[::2], out_dtype=BF16)


@pytest.mark.parametrize("device", [*DEVICES, "emulator:gfx942"])
@pytest.mark.parametrize("groups", [31, 32, 33, 64, 65, 200])
def test_more_groups_than_a_warp_has_lanes(device, groups, random):
    a, b = ragged_m(random, n=columns_for(device), groups=groups)
    for distinct in (3, 20):
        ends = random.choice(random.integers(0, EXTENT + 9, distinct), groups)
        check(device, a, b, np.sort(ends).astype(S32), out_dtype=BF16)


@pytest.mark.parametrize("device", [*DEVICES, "emulator:gfx942"])
def test_a_new_result_has_zeros_past_the_last_offset(device, random):
    a, b = ragged_m(random, n=columns_for(device) - 3)
    for offsets in (UNEVEN, OFFSETS["ends early"], [4, 8, 8, 8, 299], OFFSETS["all empty"]):
        result = estoc.grouped_matmul(a, b, np.array(offsets), bias=np.ones(b.shape[-1], F32), device=device)
        assert_exact(result, np.nan_to_num(expected_of(a, b, offsets, bias=1)))


@pytest.mark.parametrize("device", DEVICES)
def test_groups_of_rows_with_an_empty_k_and_a_split(device, random):
    a, b = ragged_m(random, n=24, k=0)
    check(device, a, b, UNEVEN, bias=integers(random, (5, 24), F32), config=estoc.Config(split_k=2))


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90"])
@pytest.mark.parametrize("operands", [ragged_m, ragged_k])
@pytest.mark.parametrize("offsets", DECREASING)
def test_decreasing_offsets_on_the_host_are_refused(offsets, operands, device, random):
    with pytest.raises(ArgumentError, match=r"offsets\[\d\] is .*, but its group starts at .* cumulative sum"):
        estoc.grouped_matmul(*operands(random), np.array(offsets, S32), device=device)


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("operands", [ragged_m, ragged_k])
def test_decreasing_offsets_on_a_gpu_make_empty_groups(operands, device, random, torch):
    for offsets in [*DECREASING, np.arange(100) * 3 + random.integers(-40, 9, 100)]:
        a, b = operands(random, F16, **{"groups": len(offsets)} if operands is ragged_m else {})
        torch.full((1 << 20,), torch.nan, device=device)  # so that a new result starts as NaN
        result = estoc.grouped_matmul(*(torch.as_tensor(array, device=device) for array in (a, b, offsets)))
        assert_exact(result.cpu().numpy(), np.nan_to_num(expected_of(a, b, offsets)))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("operands", [ragged_m, ragged_k])
def test_nan_stays_in_its_group(device, operands, random):
    a, b = operands(random, n=columns_for(device))
    if operands is ragged_m:
        a[77] = b[2] = b[3] = np.nan
    else:
        a[:, 77] = b[77] = np.nan
    check(device, a, b, UNEVEN, out_dtype=BF16)


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("operands", [ragged_m, ragged_k])
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        *((F16, layout) for layout in ("rr", "rc", "cr", "cc")),
        (E5M2, "rc"),
        (E4M3, "cr"),
        (F32, "rc"),
        (F64, "rr"),
        (S8, "rc"),
    ],
    ids=str,
)
def test_types_and_layouts(device, operands, dtype, layout, random):
    check(device, *operands(random, dtype, layout, n=45), np.repeat(UNEVEN, 2)[::2])


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("activation", ["relu", "swiglu"])
@pytest.mark.parametrize(("operands", "c_shape"), [(ragged_m, (EXTENT, 136)), (ragged_k, (5, 72, 136))])
def test_epilogues(device, operands, c_shape, activation, random):
    a, b = operands(random)
    for bias in (integers(random, 136), integers(random, (5, 136))):
        check(device, a, b, UNEVEN, alpha=1 / 16, c=integers(random, c_shape), bias=bias, activation=activation)


@pytest.mark.parametrize("device", REAL_DEVICES)
def test_traced_weights_of_a_router(device, random):
    inputs = {"weight": scales(random, EXTENT, 1)}
    check(device, *ragged_m(random), UNEVEN, epilogue=lambda x, weight: x * weight, inputs=inputs)


@pytest.mark.parametrize("device", ["cpu", *HOPPERS])
@pytest.mark.parametrize("by_blocks", [False, True])
def test_scaled_fp8(device, by_blocks, random):
    n, k = 136, 272
    a, b = ragged_m(random, E4M3, n=n, k=k)
    shapes = ((EXTENT, blocks(k)), (5, blocks(k), blocks(n))) if by_blocks else ((EXTENT, 1), (5, 1, n))
    scale_a, scale_b = (scales(random, *shape) for shape in shapes)
    for offsets in (UNEVEN, np.array(OFFSETS["too large"], S32)):
        check(device, a, b, offsets, scale_a=scale_a, scale_b=scale_b, bias=integers(random, (5, n)), out_dtype=BF16)


def test_new_results_and_explanations(random):
    for (a, b), shape in ((ragged_m(random), (EXTENT, 136)), (ragged_k(random), (5, 72, 136))):
        result = estoc.grouped_matmul(a, b, UNEVEN)
        assert (result.shape, result.dtype) == (shape, BF16)
        assert_exact(result, expected_of(a, b, UNEVEN))
        assert len(estoc.explain(a, b, offsets=UNEVEN, out=result, device="emulator:sm90").kernels) == 1
    assert estoc.explain(*ragged_m(random), offsets=UNEVEN, device="emulator:sm90").kernels[0] == "estoc_clear_rest"


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"offsets": None}, ArgumentError, "offsets is None"),
        ({"offsets": [1, 2, 3, 4, 5]}, DTypeError, "offsets is a list"),
        ({"offsets": UNEVEN.astype(np.int16)}, DTypeError, "offsets is int16, but must be int32 or int64"),
        ({"offsets": UNEVEN.astype(F32)}, DTypeError, "offsets is f32"),
        ({"offsets": UNEVEN[1:]}, ArgumentError, "offsets has 4 elements but b .* has 5 groups"),
        ({"offsets": UNEVEN[None]}, ArgumentError, "must have one dimension"),
        ({"a": np.ones((2, EXTENT, 80), BF16)}, ArgumentError, r"a grouped product needs \(M, K\)"),
        ({"bias": np.ones((4, 136), BF16)}, ArgumentError, r"bias has shape \(4, 136\)"),
    ],
)
def test_refused_call(changes, kind, message, random):
    (a, b), out = ragged_m(random), np.ones((EXTENT, 136), BF16)
    with pytest.raises(kind, match=message):
        estoc.grouped_matmul(**{"a": a, "b": b, "offsets": UNEVEN, "out": out} | changes)
    assert (out == 1).all()


def unrelated(random, sizes):
    problems = [
        (integers(random, (m, k)), integers(random, (k, n)), integers(random, (m, n)), poisoned((m, n), F16))
        for m, n, k in sizes
    ]
    return [[problem[operand] for problem in problems] for operand in range(4)]


@pytest.mark.parametrize("device", ["cpu", *HOPPERS])
def test_plan_with_lists(device, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    lists = unrelated(random, [(150, 136, 72), (8, 264, 200), (0, 8, 8), (40, 24, 0), (33, 45, 27)])
    plan = GroupedGemm(element=DataType.f16, layout=LayoutType.RowMajor)
    plan.activation = "relu"
    plan.run(*lists, 2, -1, sync=False).sync()
    for a, b, c, d in zip(*lists, strict=True):
        assert_exact(d, expected_of(a, b, c=c, alpha=2, beta=-1, activation="relu"))


def test_plan_with_its_own_lists_and_with_offsets(random):
    a, b, _, d = unrelated(random, [(5, 6, 7), (3, 2, 1)])
    GroupedGemm(a, b, None, d, alpha=3).run()
    assert_exact(d[1], expected_of(a[1], b[1], alpha=3))
    (a, b), d = ragged_m(random), poisoned((EXTENT, 136), F32)
    GroupedGemm(a, b, None, d).run(offsets=UNEVEN)
    assert_exact(d, expected_of(a, b, UNEVEN))


def test_refused_list_writes_nothing(random):
    a, b, c, d = unrelated(random, [(8, 8, 8), (8, 8, 8)])
    plan = GroupedGemm(element=DataType.f16, layout=LayoutType.RowMajor)
    plan.run([], [], [], [])
    for arguments, kind, message in [
        ((a, b[:1], c, d), ArgumentError, "B has 1 matrices but A has 2"),
        ((a[0], b, c, d), DTypeError, "must be a list of matrices; or give offsets"),
        ((a, b, c, None), ArgumentError, "D is missing"),
        ((a, [b[0], b[1].astype(F32)], c, d), DTypeError, "problem 1: B is f32 but the plan's is f16"),
        ((a, [b[0], b[1][1:]], c, d), ArgumentError, "problem 1: .* 7 rows"),
        ((a, b, c, [d[0], d[0]]), ArgumentError, "overlaps"),
    ]:
        with pytest.raises(kind, match=message):
            plan.run(*arguments)
    assert np.isnan(d).all()
