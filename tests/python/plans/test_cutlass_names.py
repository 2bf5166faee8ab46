"""estoc.compat: the modules that only CUTLASS has, and its operations on raw memory."""

import os
import subprocess

import pytest

import estoc
from estoc import ArgumentError, DataType, LayoutType
from estoc.compat._backend import GemmArguments, ReductionArguments, ReductionOperation
from estoc.compat._library import GemmUniversalMode
from estoc.compat._shape import GemmCoord, MatrixCoord
from support import CUDA, F16, ROOT, S8, assert_exact, integers, output_of, poisoned, reference, run_python

T, N = LayoutType.RowMajor, LayoutType.ColumnMajor
SIZE = GemmCoord(24, 16, 200)


def memory(matrices, layout):
    return (matrices if layout is T else matrices.swapaxes(1, 2)).flatten()


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("mode", GemmUniversalMode)
@pytest.mark.parametrize("layouts", [(T, N, T), (N, T, N)])
def test_an_operation_reads_memory_in_its_layouts(layouts, mode, device, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    plan = estoc.Gemm(element=F16, layout_A=layouts[0], layout_B=layouts[1], layout_C=layouts[2], kernel_cc=80)
    operation = plan.construct(plan.tile_descriptions()[0], 8, 8, 4)
    assert (operation.arch, operation.C) == (80, (DataType.f16, layouts[2], 4))
    assert operation.tile_description.math_instruction.element_accumulator is DataType.f32
    batch = 3 if mode is GemmUniversalMode.Batched else 1
    matrices = [integers(random, (batch, *size)) for size in (SIZE.mk, SIZE.kn, SIZE.mn)]
    a, b, c = map(memory, matrices, layouts)
    d, factors = poisoned(c.shape, F16), operation.epilogue_type(0.5, 2)
    arguments = GemmArguments(operation, SIZE, a, b, c, d, mode, output_op=factors, split_k_slices=3, batch=3)
    operation.run(arguments)
    if mode is GemmUniversalMode.GemmSplitKParallel:
        reduction = ReductionOperation(MatrixCoord(4, 128), operation.C, DataType.f32, count=4)
        arguments = ReductionArguments(reduction, SIZE.mn, 3, arguments.ptr_D, d, c, output_op=factors)
        reduction.run(arguments)
    arguments.sync()
    assert_exact(d, memory(reference(*matrices, 0.5, 2), layouts[2]))
    with pytest.raises(ArgumentError, match="must hold 1 x 24 x 200 elements"):
        GemmArguments(operation, SIZE, a[1:], b, c, d)


@pytest.mark.parametrize("cc", [80, 90])
def test_8_bit_results_of_an_sm90_operation_wrap(cc, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", "cpu")
    operation = estoc.Gemm(element=S8, element_C=DataType.void, layout=T, cc=cc).construct()
    a, b, d = integers(random, SIZE.mk, S8), integers(random, SIZE.kn, S8), poisoned(SIZE.mn, S8)
    operation.run(GemmArguments(operation, SIZE, a, b, None, d, output_op=operation.epilogue_type(3, 2)))
    exact = reference(a, b, alpha=3)
    assert abs(exact).max() > 127
    assert_exact(d, (exact + 128) % 256 - 128 if cc == 90 else exact)


SCRIPT = """
import unittest
import cutlass, cutlass.backend.evt
from cutlass.backend import *
from cutlass.epilogue import *
from cutlass.op.gemm import Gemm
from cutlass.shape import Conv2DProblemSize
from cutlass.utils.profiler import CUDAEventProfiler
from cutlass_library import ConvKind, DataTypeNames, DataTypeSize, SplitKMode, SubstituteTemplate, SwizzlingFunctor
from utils.neighbour import FOUND

class Names(unittest.TestCase):
    def test_names(self):
        assert min(2, abs(-1)) == FOUND and max is cutlass.epilogue.max and device_cc() >= 0
        assert SubstituteTemplate("${a}_${c}", {"a": "${b}", "b": DataTypeNames[DataType.bf16]}) == "bf16_${c}"
        assert [DataTypeSize[kind] for kind in (DataType.e4m3, DataType.f64, DataType.u32)] == [8, 64, 32]
        assert SwizzlingFunctor.StreamK is cutlass.swizzle.ThreadblockSwizzleStreamK
        assert cutlass.utils.datatypes.numpy_type(DataType.f16) is np.float16
        with self.assertRaisesRegex(cutlass.DTypeError, "s4"):
            Gemm(element=DataType.s4, layout=LayoutType.RowMajor)

    def test_a_description_and_the_profiler(self):
        x, d = np.ones((8, 8), np.float16), np.zeros((8, 8), np.float16)
        plan = Gemm(x, x, d, d)
        instruction = MathInstruction([16, 8, 16], DataType.f16, DataType.f16, DataType.f32, OpcodeClass.TensorOp)
        plan.tile_description = cutlass.TileDescription([128, 128, 64], 3, [2, 2, 1], instruction, 80, 90, [2, 1, 1])
        assert plan.tile_description == TileDescription([128, 128, 64], 3, [2, 2, 1], instruction, [2, 1, 1])
        assert CUDAEventProfiler(plan, 2, 3, beta=1)() > 0 and (d == 5 * 8).all()

    def test_convolution(self):
        size = Conv2DProblemSize(1, 9, 8, 4, 2, 3, 2, 4, 1, 0, 2, 1, 1, 3)
        x, w, y = np.ones((1, 9, 8, 4)), np.ones((2, 3, 2, 4)), np.zeros((1, size.P, size.Q, size.K))
        plan = cutlass.Conv2dFprop(input=x, element_weight=np.float64, element_output=np.float64)
        plan.activation = leaky_relu, 0.5
        assert plan.conv_kind is ConvKind.Fprop and plan.activation == cutlass.backend.epilogue.leaky_relu
        plan.run(weight=-w, output=y, stride=(2, 1), padding=(1, 0), dilation=(1, 3), split_k=(SplitKMode.Serial, 2))
        assert y[0, :, 0, 0].tolist() == [-8, -12, -12, -12, -8]
"""


def test_a_module_runs_among_folders_of_the_same_names(torch, tmp_path, monkeypatch):
    """As in a checkout of CUTLASS, with estoc's helpers on the path too."""
    for name in ("cutlass/__init__.py", "cutlass_library/__init__.py", "utils/neighbour.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("FOUND = 1")
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    path = os.pathsep.join(filter(None, (str(ROOT / "tests/cutlass_helpers"), os.environ.get("PYTHONPATH"))))
    finished = run_python("-m", "estoc.compat", "-m", "unittest", "script", ESTOC_DEVICE="cpu", PYTHONPATH=path)
    assert finished.returncode == 0, finished.stderr
    assert "Ran 3 tests" in finished.stderr


def test_cutlass_path_has_the_headers_that_a_program_needs(tmp_path):
    names = "import cutlass, cutlass_library; print(cutlass.CUTLASS_PATH); print(cutlass_library.source_path)"
    path, other = output_of(f"import estoc.compat; estoc.compat.install(); {names}").splitlines()
    assert path == other
    (tmp_path / "program.cpp").write_text("#include <cutlass/numeric_types.h>\ncutlass::half_t x(1.0F);\n")
    flags = ["-std=c++20", "-fsyntax-only", "-DESTOC_EMULATED", f"-I{path}/include"]
    subprocess.run(["c++", *flags, tmp_path / "program.cpp"], check=True)
