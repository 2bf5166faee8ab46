"""estoc.op.Gemm, and CUTLASS's names for it."""

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, DataType, DTypeError, EpilogueScheduleType, KernelScheduleType, LayoutType
from estoc.op import Gemm
from support import DEVICES, F16, F32, assert_exact, integers, reference, run_python


def f16_plan(**options):
    return Gemm(element=DataType.f16, layout=LayoutType.RowMajor, **options)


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


def test_older_kernels(monkeypatch, capsys):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    f16_plan(kernel_cc=80).compile(print_module=True)
    assert "multistage" in capsys.readouterr().out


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
        (lambda: setattr(plan, "opclass", "simt"), ArgumentError, "opclass is simt"),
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

assert cutlass is cutlass_cppgen is estoc and Gemm is cutlass.Gemm and device_cc() >= 0
assert callable(cutlass.utils.datatypes.torch_type)
assert LayoutCombination.TNN == (cutlass.LayoutType.RowMajor, *[cutlass.LayoutType.ColumnMajor] * 2)
cutlass.set_log_level(logging.WARNING)

class Sweep(unittest.TestCase):
    pass

add_test_gemm(Sweep, element=cutlass.DataType.f16, layouts=LayoutCombination.TNN, stages=2, compilation_modes=["nvrtc"])
if __name__ == "__main__":
    unittest.main()
"""


def test_script_runs_under_cutlass_names(tmp_path):
    (tmp_path / "neighbour.py").touch()
    (tmp_path / "script.py").write_text(SCRIPT)
    finished = run_python("-m", "estoc.compat", tmp_path / "script.py", "-v", ESTOC_DEVICE="cpu")
    assert finished.returncode == 0, finished.stderr
    assert "test_gemm_" in finished.stderr
    assert "Ran 1 test" in finished.stderr


def test_missing_script():
    finished = run_python("-m", "estoc.compat", "nowhere.py")
    assert finished.returncode == 1
    assert "no script nowhere.py" in finished.stderr
