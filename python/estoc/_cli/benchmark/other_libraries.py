"""The peers other than cuBLAS and cuDNN. Each is used where it is installed."""

import importlib.util
from typing import Any

import torch

from estoc._cli.benchmark.harness import Product
from estoc._cli.benchmark.operands import Operands
from estoc._cli.workloads.cases import SCALE_BLOCK, AnyCase, Case


def has_humming(case: AnyCase) -> bool:
    """Whether the package humming-kernels is installed, and the case is one that it is compared on."""
    return (
        isinstance(case, Case)
        and case.weights == "int4"
        and (case.input in ("f16", "bf16") and case.output == case.input)
        and (case.epilogue, case.batch, case.groups, case.layout[0], case.factors) == ("none", 1, 0, "r", {})
        and case.n % 128 == case.k % 128 == 0
        and importlib.util.find_spec("humming") is not None
    )


def humming_layer(case: Case, dense: Any) -> Any:
    layer = importlib.import_module("humming.layer").HummingLayer(
        shape_n=case.n, shape_k=case.k, weight_config={"dtype": "int4", "group_size": 128}, torch_dtype=dense.dtype
    )
    layer.to(dense.device).load_from_unquantized(dense.T.contiguous())
    layer.transform()
    return layer


def has_cusparselt(case: AnyCase) -> bool:
    """The same for cuSPARSELt, which comes with PyTorch."""
    return (
        isinstance(case, Case)
        and case.is_sparse
        and (case.epilogue, case.batch, case.groups, case.top, case.layout[0], case.factors)
        == ("none", 1, 0, 0, "r", {})
        and case.m % 16 == case.n % 32 == case.k % 32 == 0
        and bool(torch.backends.cusparselt.is_available())
    )


def cusparselt_product() -> Product:
    """At its fastest: with the algorithm that its own search finds at the first call, into a column-major result."""
    found: list[int] = []

    def multiply(x: Operands) -> Any:
        result_type = None if x["a"].itemsize > 1 else x["out"].dtype
        if not found:
            found.extend(torch._C._cusparselt.mm_search(x["b"], x["a"].T, None, None, result_type, False)[:3])
        return torch._cslt_sparse_mm(x["b"], x["a"].T, None, None, result_type, False, *found).T

    return multiply


def has_deep_gemm(case: AnyCase) -> bool:
    """The same for DeepGEMM, whose groups must be whole blocks of 128 rows."""
    return (
        isinstance(case, Case)
        and (case.input, case.output, case.epilogue, case.layout) == ("e4m3", "bf16", "scale_block", "rc")
        and (case.batch, case.top, case.factors) == (1, 0, {})
        and case.n % 8 == case.k % SCALE_BLOCK == 0
        and not (case.groups and any(rows % 128 for rows in case.group_rows))
        and importlib.util.find_spec("deep_gemm") is not None
    )


def deep_gemm_product(case: Case, device: str) -> Product:
    """At its fastest: with dependent launch, and compiled for N and K."""
    deep_gemm = importlib.import_module("deep_gemm")
    deep_gemm.set_pdl(True)
    rows = torch.tensor(case.group_rows if case.groups else (), dtype=torch.int32)
    group_of_row = torch.repeat_interleave(rows).to(device)

    def multiply(x: Operands) -> Any:
        arrays = (x["a"], x["scale_a"]), (x["b"].mT, x["scale_b"].mT), x["out"]
        if case.groups:
            deep_gemm.m_grouped_fp8_gemm_nt_contiguous(*arrays, group_of_row, compiled_dims="nk")
        else:
            deep_gemm.fp8_gemm_nt(*arrays, compiled_dims="nk")
        return x["out"]

    return multiply
