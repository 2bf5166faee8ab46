"""A GPU beside cuBLAS and cuBLASLt, through PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from estoc import matmul
from estoc._bench.cases import TYPE_CODES, Case
from estoc._bench.rig import FLUSH_BYTES, GpuRig, Timer, agrees, rotation
from estoc._types import FRAMEWORK_NAMES, DataType

Operands = tuple[Any, Any, Any]


def _dtype(name: str) -> Any:
    return getattr(torch, FRAMEWORK_NAMES[DataType(TYPE_CODES[name])])


def _torch_product(a: Any, b: Any, d: Any) -> None:
    product = torch.mm if a.dim() == 2 else torch.bmm
    product(a, b, out=d, **({} if d.dtype == a.dtype else {"out_dtype": d.dtype}))


class TorchRig(GpuRig):
    peer = "the faster of cuBLAS and cuBLASLt"

    def __init__(self, device: str, plain_between: bool = False) -> None:
        super().__init__(device)
        torch.cuda.set_device(self.ordinal)
        self.title += f", PyTorch {torch.__version__}"
        self._flushed = torch.ones(FLUSH_BYTES // 4, device=device)
        self._between = torch.zeros(32, device=device) if plain_between else None
        self._stream = torch.cuda.Stream()

    def operand_sets(self, case: Case) -> list[Operands]:
        """One for each call of a graph."""
        batch = (case.batch,) if case.batch > 1 else ()

        def operand(rows: int, columns: int, layout: str) -> Any:
            stored = (rows, columns) if layout == "r" else (columns, rows)
            values = torch.randn(*batch, *stored, device=self.device, dtype=_dtype(case.input))
            return values if layout == "r" else values.mT

        def operands() -> Operands:
            d = torch.empty(*batch, case.m, case.n, device=self.device, dtype=_dtype(case.output))
            return operand(case.m, case.k, case.layout[0]), operand(case.k, case.n, case.layout[1]), d

        sets, calls = rotation(case)
        return [operands() for _ in range(sets)] * (calls // sets)

    @staticmethod
    def is_right(case: Case, call: Callable[[Any, Any, Any], object], operands: Operands) -> bool:
        a, b, d = operands
        d.fill_(float("nan"))
        call(a, b, d)
        return agrees(case, d.double(), a.double() @ b.double())

    def timer(self, call: Callable[[Any, Any, Any], object], sets: Sequence[Operands]) -> Timer:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            call(*sets[0])  # compiles, and makes handles, outside the capture
            graph.capture_begin()
            for operands in sets:
                call(*operands)
                if self._between is not None:
                    self._between.add_(1)
            graph.capture_end()
        torch.cuda.synchronize()
        graph.replay()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

        def timed() -> float:
            self._flushed.sum()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) * 1e3 / len(sets)

        return timed

    def peers(self, case: Case, sets: Sequence[Operands]) -> dict[str, Timer]:
        if case.output not in (case.input, "f32"):
            return {}
        timers = {}
        before = torch.backends.cuda.preferred_blas_library()
        for library in ("cublas", "cublaslt"):
            torch.backends.cuda.preferred_blas_library(library)
            timers[library] = self.timer(_torch_product, sets)
        torch.backends.cuda.preferred_blas_library(before)
        return timers

    def contenders(self, case: Case) -> Mapping[str, Timer] | None:
        def product(a: Any, b: Any, d: Any) -> None:
            matmul(a, b, out=d)

        sets = self.operand_sets(case)
        if not self.is_right(case, product, sets[0]):
            return None
        return {"estoc": self.timer(product, sets), **self.peers(case, sets)}
