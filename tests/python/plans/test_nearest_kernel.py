"""A tile description that estoc has no kernel for."""

import logging

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, DataType, EpilogueScheduleType, KernelScheduleType, LayoutType, MathOperation
from support import CUDA, F16, assert_exact, integers, poisoned, reference, stored

PINGPONG = {
    "kernel_schedule": KernelScheduleType.TmaWarpSpecializedPingpong,
    "epilogue_schedule": EpilogueScheduleType.TmaWarpSpecialized,
}


def plan_of(element, cc, **options):
    return estoc.Gemm(element=DataType[element], layout=LayoutType.RowMajor, cc=cc, **options)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.WARNING, "estoc")
    return caplog


@pytest.mark.parametrize(
    ("element", "cc", "tile", "fields", "expected"),
    [
        ("f16", 90, [128, 128, 32], {"cluster_shape": [2, 1, 1]}, {"tile": (128, 128), "cluster": (2, 1)}),
        ("f16", 90, [128, 128, 64], {"cluster_shape": [3, 1, 1]}, {"tile": (128, 128, 64), "cluster": None}),
        ("f16", 90, [64, 64, 64], {"stages": 1, **PINGPONG}, {"stages": None, "schedule": "pingpong"}),
        ("f16", 90, [256, 128, 64], {"stages": 3, **PINGPONG}, {"tile": (256, 128, 64), "stages": 3, "schedule": None}),
        ("f16", 80, [125, 130, 32], {}, {"tile": (128, 128, 32)}),
        ("f16", 80, [64, 64, 32], {"instruction_shape": [8, 8, 4], "warp_count": [2, 1, 1]}, {"warps": (2, 1, 1)}),
        ("f64", 80, [64, 64, 8], {"warp_count": [1, 1, 1], "stages": 2}, {"warps": None, "stages": 2}),
        ("f32", 90, [128, 256, 64], {"cluster_shape": [2, 1, 1], "stages": 4}, {"cluster": None}),
    ],
)
def test_the_rest_of_a_description_is_followed(element, cc, tile, fields, expected, log):
    plan = plan_of(element, cc)
    plan.tile_description = {"threadblock_shape": tile, **fields}
    config = plan._choice.config(plan.tile_description)
    assert {name: getattr(config, name) for name in expected} == expected
    assert plan.tile_description.threadblock_shape == tile
    (message,) = log.messages
    assert message.startswith(f"the nearest kernel runs, with {config}, since config")
    assert "__global__" in plan.construct().rt_module.emit()


@pytest.mark.parametrize("cc", [80, 90])
def test_random_descriptions_have_a_kernel(cc, random):
    for _ in range(40):
        plan = plan_of(random.choice(["f16", "f32", "tf32", "f64", "s8", "e4m3"]), cc)
        plan.tile_description = {
            "threadblock_shape": [*(2 ** random.integers(4, 9, 2)).tolist(), int(2 ** random.integers(2, 7))],
            "warp_count": (2 ** random.integers(0, 3, 3)).tolist(),
            "stages": int(random.integers(1, 4)),
            "cluster_shape": [int(random.integers(1, 5)) if cc == 90 else 1, 1, 1],
            "tile_scheduler": random.choice(list(estoc.TileSchedulerType)),
        }
        assert "__global__" in plan.construct().rt_module.emit()


@pytest.mark.parametrize("device", ["emulator:sm90", CUDA])
def test_arrays_in_another_layout_may_need_another_kernel(device, random, monkeypatch, log):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    if estoc.device_cc() != 90:
        pytest.skip("there is no Hopper GPU")
    plan = plan_of("f16", 90, layout_B=LayoutType.ColumnMajor)
    plan.tile_description = {"threadblock_shape": [64, 64, 32], "cluster_shape": [2, 1, 1]}
    assert not log.messages
    a, b, c = stored(integers(random, (40, 72)), "c"), integers(random, (72, 24)), integers(random, (40, 24))
    for _ in range(2):
        d = c.copy()
        plan.run(a, b, d, d, beta=1)
        assert_exact(d, reference(a, b, c))
    (message,) = log.messages
    assert "tile=(64, 64), cluster=(2, 1)" in message
    with pytest.raises(ArgumentError, match="out has shape"):
        plan.run(a, b, None, poisoned((3, 3), F16))


@pytest.mark.parametrize(
    ("cc", "fields", "message"),
    [
        (90, {"stages": 100}, "no GPU's shared memory holds more than"),
        (90, {"cluster_shape": [4, 4, 1]}, "at most 8 blocks"),
        (80, {"cluster_shape": [2, 1, 1]}, "one block in kernels of capability 80"),
        (80, PINGPONG, "only ScheduleAuto"),
    ],
)
def test_what_cutlass_refuses_is_refused(cc, fields, message):
    plan = plan_of("f16", cc)
    with pytest.raises(ArgumentError, match=message):
        plan.tile_description = fields
    assert plan.tile_description is None


def test_every_listed_description_has_a_source_of_its_own():
    plan = plan_of("f16", 90)
    descriptions = plan.tile_descriptions()
    assert len({plan.construct(each).rt_module.emit() for each in descriptions}) == len(descriptions)


def test_math_operation():
    plan = plan_of("f32", 90)
    assert (plan.math_operation, plan.math) == (MathOperation.multiply_add, None)
    plan.math_operation = MathOperation.multiply_add_fast_f32
    description = plan.tile_descriptions()[0]
    assert (plan.math, description.math_instruction.math_operation) == ("tf32x3", plan.math_operation)
    plan.math_operation = "multiply_add"
    assert plan.math is None
    plan.opclass = "tensor_op"
    with pytest.raises(ArgumentError, match="set the plan's math_operation"):
        plan.tile_description = description
    for operation in ("multiply_add_saturate", "multiply_add_mixed_input_upcast", "multiply_add_fast_accum", "xor"):
        with pytest.raises(ArgumentError, match="math"):
            plan.math_operation = operation


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("narrow", "AB")
def test_mixed_inputs(narrow, device, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    plan = plan_of("f16", None, element_accumulator=DataType.f32, **{f"element_{narrow}": DataType.s8})
    plan.tile_description = {"threadblock_shape": [128, 128, 64], "warp_count": [2, 2, 1], "stages": 3}
    assert plan.math_operation is MathOperation.multiply_add_mixed_input_upcast
    a, b = (integers(random, (48, 48), np.int8 if name == narrow else F16) for name in "AB")
    d = poisoned((48, 48), F16)
    plan.run(a, b, None, d)
    assert_exact(d, reference(a, b))
