"""estoc.op.Gemm, and CUTLASS's names for it."""

import logging
import os

import numpy as np
import pytest

import estoc
from estoc import (
    ArgumentError,
    DataType,
    DTypeError,
    EpilogueScheduleType,
    KernelScheduleType,
    LayoutType,
    OpcodeClass,
    swizzle,
)
from estoc.compat._test_utils import add_test_gemm
from estoc.op import Gemm
from formula import assert_close, expected_of
from support import (
    DEVICES,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    GPU_LIKE,
    ROOT,
    S8,
    S32,
    U8,
    assert_exact,
    integers,
    poisoned,
    reference,
    run_python,
)


def plan_of(element, **options):
    return Gemm(element=DataType[element], layout=LayoutType.RowMajor, **options)


def f16_plan(**options):
    return plan_of("f16", **options)


@pytest.fixture
def options_of_run(monkeypatch):
    """Gives the keywords with which a plan calls matmul, and compiles nothing."""

    def options(plan, dtype=F16):
        calls = []
        monkeypatch.setattr("estoc.op._gemm.matmul", lambda *_, **keywords: calls.append(keywords))
        plan.run(*(np.ones((8, 8), dtype) for _ in "ABCD"))
        return calls[0]

    return options


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("batched", ["ABC", "A", "B", "C"])
def test_batches(device, batched, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    shapes = {"A": (40, 72), "B": (72, 24), "C": (40, 24)}
    a, b, c = (integers(random, (2, 3) * (name in batched) + shape) for name, shape in shapes.items())
    d = np.full((2, 3, 40, 24), np.nan, F16)
    Gemm(A=a, B=b, C=c, D=d, element_accumulator=DataType.f32).run(a, b, c, d, 1.0, 2.0)
    assert_exact(d, reference(a, b, c, beta=2))


def test_defaults_of_run_and_a_void_c(random):
    a, b, d = integers(random, (5, 7), F32), integers(random, (7, 3), F32), np.full((5, 3), np.nan, F32)
    plan = Gemm(a, b, None, d, alpha=3, element_C=DataType.void)
    plan.run(sync=False).sync()
    assert_exact(d, reference(a, b, alpha=3))
    assert plan.opclass is estoc.OpcodeClass.Simt


def test_tile_description_selects_the_kernel(random, monkeypatch, capsys):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    plan = f16_plan()
    assert (plan.cc, plan.tile_description) == (90, None)
    for description in plan.tile_descriptions():
        assert plan.construct(description).tile_description == description
    plan.tile_description = {
        "threadblock_shape": [64, 64, 64],
        "cluster_shape": [2, 1, 1],
        "stages": 3,
        "kernel_schedule": KernelScheduleType.TmaWarpSpecializedPingpong,
        "epilogue_schedule": EpilogueScheduleType.TmaWarpSpecialized,
    }
    plan.compile(print_module=True)
    assert "64x64x64_2x1_pingpong_3" in capsys.readouterr().out
    a, b, d = integers(random, (40, 72)), integers(random, (72, 24)), np.full((40, 24), np.nan, F16)
    plan.run(a, b, None, d)
    assert_exact(d, reference(a, b))


def test_kernel_cc_80_selects_multistage(monkeypatch, capsys):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    f16_plan(kernel_cc=80).compile(print_module=True)
    assert "multistage" in capsys.readouterr().out


def test_integer_plan(random):
    a, b, c = integers(random, (40, 72), U8), integers(random, (72, 24), S8), integers(random, (40, 24), S32)
    d = poisoned((40, 24), S32)
    Gemm(a, b, c, d, beta=2, element_accumulator=DataType.s32).run()
    assert_exact(d, reference(a, b, c, beta=2))


def test_opclass_and_math_stay_consistent(options_of_run):
    assert all(plan_of(element).opclass is OpcodeClass.TensorOp for element in ("f16", "bf16", "f64", "s8", "u8"))
    x = np.ones((8, 8), F32)
    assert plan_of("tf32").math == Gemm(x, x, x, x, element=DataType.tf32).math == "tf32"
    plan = plan_of("f32", cc=90)
    for member, value, opclass, math, cores in [
        ("math", None, OpcodeClass.Simt, None, None),
        ("opclass", "tensor_op", OpcodeClass.TensorOp, "tf32", None),
        ("opclass", OpcodeClass.Simt, OpcodeClass.Simt, None, "simt"),
        ("math", "tf32x3", OpcodeClass.TensorOp, "tf32x3", None),
        ("opclass", OpcodeClass.TensorOp, OpcodeClass.TensorOp, "tf32x3", None),
    ]:
        setattr(plan, member, value)
        options = options_of_run(plan, F32)
        assert (plan.opclass, plan.math, options["math"], options["config"].cores) == (opclass, math, math, cores)


@pytest.mark.parametrize("cc", [80, 90, 942])
@pytest.mark.parametrize("opclass", OpcodeClass)
@pytest.mark.parametrize("element", ["f16", "f32", "f64", "s8"])
def test_descriptions_are_valid(cc, opclass, element, caplog):
    plan = plan_of(element, cc=cc)
    plan.opclass = opclass
    descriptions = plan.tile_descriptions()
    assert descriptions
    with caplog.at_level(logging.WARNING, "estoc"):
        for description in descriptions:
            assert plan.construct(description).tile_description.math_instruction.opcode_class is opclass
    assert not caplog.records


def test_multistage_follows_warps_instruction_and_alignment(options_of_run):
    description = {"threadblock_shape": [128, 128, 64], "warp_count": [4, 2, 1], "instruction_shape": [16, 8, 8]}
    for kernel_cc, expected in [(80, ((4, 2, 1), (16, 8, 8), 2)), (90, (None, None, None))]:
        plan = f16_plan(cc=90, kernel_cc=kernel_cc)
        plan.construct(description, alignment_A=4, alignment_B=2)
        config = options_of_run(plan)["config"]
        assert (config.warps, config.instruction, config.alignment) == expected
    plan = plan_of("f64", cc=90)
    plan.tile_description = {"threadblock_shape": [64, 64, 8], "warp_count": [2, 2, 1], "instruction_shape": [1, 1, 1]}
    config = options_of_run(plan, F64)["config"]
    assert (config.warps, config.instruction, config.cores) == ((2, 2, 1), None, "simt")


def test_tile_scheduler_and_math_instruction_are_followed(options_of_run):
    plan = f16_plan(cc=90)
    plan.tile_description = {"tile_scheduler": estoc.TileSchedulerType.StreamK}
    assert options_of_run(plan)["config"].reduction == "stream_k"
    with pytest.raises(ArgumentError, match="tile_scheduler is 'Fastest'"):
        plan.tile_description = {"tile_scheduler": "Fastest"}

    plan = f16_plan(cc=80)
    plan.tile_description = {"threadblock_shape": [64, 64, 16], "stages": 2}
    plan.tile_description.math_instruction.opcode_class = OpcodeClass.Simt
    assert options_of_run(plan)["config"].cores == "simt"
    plan.opclass = OpcodeClass.Simt
    plan.opclass = OpcodeClass.TensorOp
    assert options_of_run(plan)["config"].cores is None


def test_generated_tests_have_distinct_names():
    class Tests:
        pass

    variants = [
        {"element_accumulator": DataType.f16},
        {"element_accumulator": DataType.f32},
        {"element_accumulator": DataType.f32},
        {"element_C": DataType.void},
        {"cluster_shape": [2, 1, 1]},
        {"warp_count": [2, 1, 1]},
    ]
    for variant in variants:
        add_test_gemm(Tests, element=DataType.f16, **variant)
    names = [name for name in vars(Tests) if name.startswith("test_")]
    assert len(names) == 2 * len(variants)
    assert "_f32_" in names[2]
    assert "_f32_" not in names[0]


def test_a_generated_test_with_no_c(monkeypatch):
    class Tests:
        pass

    def check(a, b, c, d, beta):
        assert_exact(d, reference(a, b))
        factors.append(beta)

    factors = []
    monkeypatch.setenv("ESTOC_DEVICE", "cpu")
    monkeypatch.setattr("estoc.compat._test_utils._sizes", lambda *_: [(2, 8, 16, 24)])
    add_test_gemm(Tests, element=DataType.f16, element_C=DataType.void, compilation_modes=["nvrtc"], check=check)
    (test,) = (test for name, test in vars(Tests).items() if name.startswith("test_"))
    test(None)
    assert factors == [0]


def test_swizzling_functors(options_of_run):
    plan = f16_plan()
    assert plan.swizzling_functor is swizzle.IdentitySwizzle1
    for name, band in [("IdentitySwizzle8", 8), ("HorizontalSwizzle", 1), ("IdentitySwizzle1", None)]:
        plan.swizzling_functor = getattr(swizzle, name)
        assert (plan.swizzling_functor.name, options_of_run(plan)["config"].swizzle) == (name, band)


@pytest.mark.parametrize("device", GPU_LIKE)
def test_stream_k_functor(device, random, monkeypatch, options_of_run):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    plan = f16_plan()
    plan.swizzling_functor = swizzle.ThreadblockSwizzleStreamK
    assert plan.swizzling_functor is swizzle.ThreadblockSwizzleStreamK
    a, b, d = integers(random, (40, 2048)), integers(random, (2048, 48)), poisoned((40, 48), F16)
    plan.run(a, b, None, d)
    assert_exact(d, reference(a, b))
    assert options_of_run(plan)["config"].reduction == "stream_k"


def test_simt_plan_on_amd(random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:gfx942")
    plan = f16_plan()
    assert plan.cc == estoc.device_cc() == 942
    plan.opclass, plan.swizzling_functor = "simt", swizzle.IdentitySwizzle2
    plan.construct({"threadblock_shape": [32, 32, 8], "warp_count": [2, 1, 1], "stages": 2}, 1, 1, 1)
    a, b, d = integers(random, (70, 27)), integers(random, (27, 45)), poisoned((70, 45), F16)
    plan.run(a, b, None, d)
    assert_exact(d, reference(a, b))


def test_activations(random):
    a, b, c, d = (integers(random, (8, 8), F32) for _ in "ABCD")
    plan = Gemm(a, b, c, d, alpha=0.25, beta=1)
    assert plan.activation is estoc.epilogue.identity
    assert len(plan.activations()) == 8
    cases = [(function, function.__name__) for function in plan.activations() if function.__name__ != "leaky_relu"]
    cases += [("leaky_relu", ("leaky_relu", 0.2)), ((estoc.epilogue.leaky_relu, 0.5), ("leaky_relu", 0.5))]
    for wanted, meaning in cases:
        plan.activation = wanted
        plan.run()
        assert_close(d, expected_of(a, b, c=c, alpha=0.25, activation=meaning))
    assert plan.activation == (estoc.epilogue.leaky_relu, 0.5)


def test_fp8_plan(random, options_of_run):
    a, b, d = integers(random, (40, 72), E4M3), integers(random, (72, 24), E5M2), poisoned((40, 24), E4M3)
    Gemm(a, b, None, d, element_accumulator=DataType.f32).run()
    assert_exact(d, reference(a, b))
    plan = plan_of("e4m3", cc=90)
    plan.math, plan.opclass = "fp8_fast", "tensor_op"
    assert options_of_run(plan, E4M3)["math"] == "fp8_fast"
    plan.opclass = "simt"
    plan.construct({"threadblock_shape": [64, 32, 8], "stages": 2}, 1, 1, 1)
    options = options_of_run(plan, E4M3)
    assert (options["math"], options["config"].cores, options["config"].tile) == (None, "simt", (64, 32, 8))


@pytest.mark.parametrize("cluster", [(1, 1), (2, 1), (1, 2), (2, 2), (1, 4)])
@pytest.mark.parametrize("schedule", ["Pingpong", "Cooperative"])
def test_fp8_plan_gets_the_schedule_that_it_asks_for(schedule, cluster, options_of_run):
    plan = plan_of("e4m3", cc=90)
    plan.tile_description = {
        "threadblock_shape": [128, 128, 128],
        "cluster_shape": [*cluster, 1],
        "kernel_schedule": KernelScheduleType[f"TmaWarpSpecialized{schedule}"],
        "epilogue_schedule": EpilogueScheduleType.TmaWarpSpecialized,
    }
    x = np.ones((16, 16), E4M3)
    config = estoc.explain(x, x.T, config=options_of_run(plan, E4M3)["config"], device="emulator:sm90").config
    assert (config.schedule, config.cluster, config.tile) == (schedule.lower(), cluster, (128, 128, 128))


def test_misuse():
    x = np.ones((8, 8), F16)
    plan = f16_plan(cc=90)
    for action, kind, message in [
        (lambda: Gemm(A=x, element_A=DataType.f16), ArgumentError, "leave out element_A"),
        (lambda: Gemm(element_A=DataType.f16, layout=LayoutType.RowMajor), ArgumentError, "B has no type"),
        (lambda: Gemm(element=DataType.f16), ArgumentError, "A has layout None"),
        (lambda: f16_plan(element_B=DataType.bf16), DTypeError, "A is f16 but B is bf16"),
        (lambda: f16_plan(cc=80, kernel_cc=90), ArgumentError, "kernel_cc is 90"),
        (lambda: plan.run(x, x), ArgumentError, "D is missing"),
        (lambda: plan.run(x, x, x, x.astype(F32)), DTypeError, "D is f32 but the plan's is f16"),
        (lambda: plan.run(x, x, x, np.ones((2, 8, 8), F16)), ArgumentError, r"shape \(2, 8, 8\)"),
        (lambda: plan.construct(alignment_A=16), ArgumentError, "alignment_A is 16"),
        (lambda: setattr(plan, "opclass", "fast"), ArgumentError, "opclass is 'fast'"),
        (lambda: setattr(plan, "math", "tf32"), ArgumentError, "for f32 inputs, but A is f16"),
        (lambda: setattr(plan_of("f32"), "math", "half"), ArgumentError, "math is 'half'"),
        (lambda: setattr(plan, "swizzling_functor", 2), DTypeError, "from estoc.swizzle"),
        (lambda: plan_of("s32"), DTypeError, "A is s32"),
        (lambda: plan_of("e4m3", element_B="f32"), DTypeError, "A is e4m3 but B is f32"),
        (lambda: setattr(plan, "math", "fp8_fast"), ArgumentError, "for FP8 inputs, but A is f16"),
        (lambda: setattr(plan, "activation", "swiglu"), ArgumentError, "must be elementwise"),
        (lambda: setattr(plan, "activation", "swish"), ArgumentError, "activation is 'swish'"),
        (lambda: plan_of("s8", element_accumulator="f32"), DTypeError, "s8 accumulates in s32"),
        (lambda: f16_plan(element_accumulator="s32"), DTypeError, "f16 accumulates in f32"),
        (lambda: plan_of("f32", element_accumulator="f64"), DTypeError, "f32 accumulates in f32"),
        (lambda: setattr(plan, "tile_description", {"stage": 3}), ArgumentError, "no field 'stage'"),
        (lambda: setattr(plan, "tile_description", {"stages": 20}), ArgumentError, "shared memory"),
        (
            lambda: setattr(plan, "tile_description", {"kernel_schedule": KernelScheduleType.Tma}),
            ArgumentError,
            "both or neither",
        ),
        (lambda: setattr(plan, "unknown_setting", 1), AttributeError, "unknown_setting"),
    ]:
        with pytest.raises(kind, match=message):
            action()
    assert plan.tile_description is None


SCRIPT = """
import logging, sys, unittest
import cutlass, cutlass_cppgen, estoc
import neighbour
from cutlass.backend.test.utils import LayoutCombination, add_test_gemm
from cutlass.backend.utils.device import device_cc
from cutlass.op import Gemm
from cutlass.swizzle import IdentitySwizzle2

assert cutlass is cutlass_cppgen is estoc and Gemm is cutlass.Gemm and device_cc() >= 0
assert callable(cutlass.utils.datatypes.torch_type)
assert LayoutCombination.TNN == (cutlass.LayoutType.RowMajor, *[cutlass.LayoutType.ColumnMajor] * 2)
cutlass.set_log_level(logging.WARNING)

class Sweep(unittest.TestCase):
    pass

add_test_gemm(Sweep, element=cutlass.DataType.f16, layouts=LayoutCombination.TNN, stages=2, compilation_modes=["nvrtc"])
add_test_gemm(
    Sweep, element=cutlass.DataType.s8, element_accumulator=cutlass.DataType.s32, opclass=cutlass.OpcodeClass.Simt,
    swizzle=IdentitySwizzle2, stages=2, compilation_modes=["nvrtc"]
)
if __name__ == "__main__":
    unittest.main()
"""


def test_script_runs_under_cutlass_names(tmp_path):
    (tmp_path / "neighbour.py").touch()
    (tmp_path / "script.py").write_text(SCRIPT)
    finished = run_python("-m", "estoc.compat", tmp_path / "script.py", "-v", ESTOC_DEVICE="cpu")
    assert finished.returncode == 0, finished.stderr
    assert "test_gemm_" in finished.stderr
    assert "Ran 2 tests" in finished.stderr


FP8_SCRIPT = """
import unittest
import cutlass, torch
from cutlass.epilogue import relu
from utils import LayoutCombination, add_test_gemm

assert cutlass.utils.datatypes.torch_type(cutlass.DataType.e4m3) is torch.float8_e4m3fn
assert cutlass.utils.datatypes.torch_type(cutlass.DataType.void) is None
assert relu in cutlass.op.Gemm.activations()

class Sweep(unittest.TestCase):
    pass

add_test_gemm(
    Sweep, element=cutlass.DataType.e5m2, layouts=LayoutCombination.TNN, opclass=cutlass.OpcodeClass.Simt,
    threadblock_shape=[64, 32, 8], stages=2, compilation_modes=["nvrtc"]
)
unittest.main()
"""


def test_helpers_for_cutlass_tests_count_their_products(torch, tmp_path):
    (tmp_path / "script.py").write_text(FP8_SCRIPT)
    path = os.pathsep.join(filter(None, (str(ROOT / "tests/cutlass_helpers"), os.environ.get("PYTHONPATH"))))
    finished = run_python("-m", "estoc.compat", tmp_path / "script.py", ESTOC_DEVICE="cpu", PYTHONPATH=path)
    assert finished.returncode == 0, finished.stderr
    assert "8 exact products" in finished.stderr


def test_missing_script():
    finished = run_python("-m", "estoc.compat", "nowhere.py")
    assert finished.returncode == 1
    assert "no script nowhere.py" in finished.stderr
