"""emit.pytorch."""

import runpy

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem
from convolutions import PASSES, TO_NCHW, operands
from convolutions import reference as convolved
from estoc import ArgumentError, DTypeError, LayoutType, emit
from support import CUDA, F16, F32, assert_exact, integers, reference

PROBLEM = Problem(2, (9, 8), 8, 16, (3, 2), (1, 2), (2, 3), (1, 2))
every_device = pytest.mark.parametrize("device", ["cpu", CUDA])


@pytest.fixture(params=["jit", "files"])
def run_of(request, tmp_path):
    def emitted(plan):
        operation = plan.construct()
        plan.activation = "tanh"  # the operation has its own settings
        module = emit.pytorch(operation, "fused", plan.cc, jit=request.param == "jit", sourcedir=tmp_path / "out")
        return module.run if module else runpy.run_path(tmp_path / "out/fused.py")["run"]

    return emitted


@every_device
def test_gemm(device, run_of, torch, random):
    plan = estoc.Gemm(element=torch.float16, element_D=F32, layout=LayoutType.RowMajor)
    plan.activation = "leaky_relu", 0.5
    plan.tile_description = {"threadblock_shape": [64, 64, 64], "tile_scheduler": estoc.TileSchedulerType.Persistent}
    run = run_of(plan)
    a, b, c = (integers(random, shape) for shape in ((2, 5, 7), (7, 3), (2, 5, 3)))
    tensors = [torch.from_numpy(array).to(device) for array in (a, b, c)]
    for d, before in [(run(*tensors[:2]), reference(a, b)), (run(*tensors, 2.0, -1.0), reference(a, b, c, 2, -1))]:
        assert d.dtype is torch.float32
        assert_exact(d.cpu().numpy(), np.maximum(before, 0.5 * before))


@every_device
def test_grouped_gemm(device, run_of, torch, random):
    run = run_of(estoc.GroupedGemm(element=F16, layout=LayoutType.RowMajor))
    problems = [[integers(random, shape) for shape in ((m, 8), (8, n), (m, n))] for m, n in ((5, 3), (2, 16))]
    lists = [[torch.from_numpy(array).to(device) for array in arrays] for arrays in zip(*problems, strict=True)]
    for d, problem in zip(run(*lists, beta=2.0), problems, strict=True):
        assert_exact(d.cpu().numpy(), reference(*problem, beta=2))


@every_device
@pytest.mark.parametrize("kind", PASSES)
def test_conv2d(kind, device, run_of, torch, random):
    a, b = operands(random, kind, PROBLEM)
    sums = convolved(kind, PROBLEM, a, b)
    c = integers(random, sums.shape)
    tensors = [torch.from_numpy(array).to(device).permute(TO_NCHW) for array in (a, b, c)]
    size = () if kind == "fprop" else (tensors[2].shape,)
    geometry = PROBLEM.stride, PROBLEM.padding, PROBLEM.dilation
    d = run_of(estoc.Conv2d(kind, element=F16))(*size, *tensors, *geometry, beta=0.5, split_k_slices=2)
    assert d.is_contiguous(memory_format=torch.channels_last)
    assert_exact(d.permute(0, 2, 3, 1).cpu().numpy(), sums + 0.5 * c)


def test_misuse(tmp_path):
    plan = estoc.Gemm(element=F16, layout=LayoutType.RowMajor)
    (tmp_path / "setup.py").write_text("mine")
    with pytest.raises(ArgumentError, match="choose another sourcedir"):
        emit.pytorch(plan.construct(), "fused", sourcedir=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(ArgumentError, match=r"name is 'two words'"):
        emit.pytorch(plan.construct(), "two words", jit=True)
    with pytest.raises(DTypeError, match="must come from construct"):
        emit.pytorch(plan, "fused", jit=True)
