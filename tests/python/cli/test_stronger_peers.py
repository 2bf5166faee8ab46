"""The peers that `estoc bench` runs beside PyTorch's, and the table of their cases."""

import importlib.machinery
import sys
import types
from dataclasses import replace

import pytest

from estoc._cli.benchmark import calls, report
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.harness import Measurement
from estoc._cli.benchmark.host_harness import HostHarness
from estoc._cli.benchmark.meta_arrays import meta_operands
from estoc._cli.workloads.cases import Case
from estoc._cli.workloads.tables import read_table
from support import ROOT, needs_hopper

ACCUMULATE = Case(m=72, n=136, k=200, layout="cr", output="f32", epilogue="accumulate")
BLOCKS = Case(m=256, n=256, k=384, input="e4m3", epilogue="scale_block")


def test_the_table_runs_in_full():
    cases = read_table(ROOT / "bench/workloads/rivals.csv")
    assert len(cases) == 65
    assert not any(case.unsupported("cuda") for case in cases)
    assert all(len(set(case.group_rows)) == 1 for case in cases if case.groups)


def test_accumulation_is_checked_and_planned_in_place():
    prepared = HostHarness("cpu").prepare(ACCUMULATE)
    assert prepared.is_right(HostHarness("cpu").product(ACCUMULATE))
    assert not prepared.is_right(HostHarness("cpu").product(ACCUMULATE, beta=0))
    for case in (ACCUMULATE, replace(ACCUMULATE, epilogue="none", beta=1)):
        (kernel,) = calls.explain(case, meta_operands(case), device="emulator:sm90").kernels
        assert ("_reduceadd" in kernel) == (case is ACCUMULATE)


def test_each_row_names_its_peer():
    rows = [Measurement(BLOCKS, True, 1.0, 2.0, None, name) for name in ("DeepGEMM", "[mm]")]
    assert [str(cell) for cell in report.table_of(rows).columns[-1].cells] == ["DeepGEMM", "[mm]"]


@pytest.mark.parametrize("case", [BLOCKS, replace(BLOCKS, groups=2, given_rows=(128, 128))], ids=["dense", "grouped"])
def test_deep_gemm_gets_the_arrays_as_it_documents_them(case, torch, monkeypatch):
    from estoc._cli.benchmark import other_libraries, torch_harness

    def scaled(matrix, scales, rows):
        return matrix.double() * scales.repeat_interleave(rows, -2).repeat_interleave(128, -1)

    def multiply(a, b, d, group_of_row=None, *, compiled_dims):
        products = scaled(*a, 1) @ scaled(*b, 128).mT
        d[...] = products if group_of_row is None else products[group_of_row, torch.arange(len(d))]

    stand_in = types.SimpleNamespace(fp8_gemm_nt=multiply, m_grouped_fp8_gemm_nt_contiguous=multiply, set_pdl=bool)
    stand_in.__spec__ = importlib.machinery.ModuleSpec("deep_gemm", None)
    monkeypatch.setitem(sys.modules, "deep_gemm", stand_in)
    assert other_libraries.has_deep_gemm(case)
    assert not other_libraries.has_deep_gemm(replace(case, groups=2, given_rows=(100, 156)))
    operands = torch_harness.torch_operands(case, "cpu")
    call = other_libraries.deep_gemm_product(case, "cpu")
    assert Reference(case, operands).agrees(torch_harness.fresh_result(case, call, operands))


LT_CASES = [
    ACCUMULATE,
    Case(m=96, n=136, k=264, layout="rr", batch=3, alpha=2, beta=-1),
    Case(m=96, n=136, k=264, layout="cc", input="tf32", output="f32"),
    Case(m=96, n=136, k=264, input="f64", output="f64"),
    Case(m=96, n=144, k=272, input="e4m3", epilogue="scale_tensor"),
]


@pytest.mark.parametrize("case", [pytest.param(case, marks=needs_hopper, id=case.variant) for case in LT_CASES])
def test_every_algorithm_of_cublaslt_computes_the_case(case, torch):
    from estoc._cli.benchmark import torch_harness, tuned_cublaslt

    operands = torch_harness.torch_operands(case, "cuda:0")
    reference = Reference(case, operands)
    assert tuned_cublaslt.has_tuned_cublaslt(case)
    with tuned_cublaslt.offered_algorithms(case, operands) as offered:
        assert offered
        for name, call in offered.items():
            assert reference.resembles(torch_harness.fresh_result(case, call, operands)), name
