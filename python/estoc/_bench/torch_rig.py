"""A GPU beside cuBLAS and cuBLASLt, through PyTorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from estoc import matmul
from estoc._bench.cases import Case
from estoc._bench.checking import agrees, integer_range, poison
from estoc._bench.rig import FLUSH_BYTES, GpuRig, Timer, rotation

Operands = tuple[Any, Any, Any]
Product = Callable[[Any, Any, Any], object]


def torch_operands(case: Case, device: str) -> Operands:
    batch = (case.batch,) if case.batch > 1 else ()
    dtype = getattr(torch, case.input_type.name)

    def operand(rows: int, columns: int, layout: str) -> Any:
        stored = (*batch, rows, columns) if layout == "r" else (*batch, columns, rows)
        if case.is_integer:
            values = torch.randint(*integer_range(case), stored, device=device, dtype=dtype)
        else:
            values = torch.randn(stored, device=device, dtype=dtype)
        return values if layout == "r" else values.mT

    d = torch.empty((*batch, case.m, case.n), device=device, dtype=getattr(torch, case.output_type.name))
    return operand(case.m, case.k, case.layout[0]), operand(case.k, case.n, case.layout[1]), d


def _float_product(a: Any, b: Any, d: Any) -> None:
    product = torch.mm if a.dim() == 2 else torch.bmm
    product(a, b, out=d, **({} if d.dtype == a.dtype else {"out_dtype": d.dtype}))


def _integer_product(a: Any, b: Any, d: Any) -> None:
    torch._int_mm(a, b, out=d)


def peer_product(case: Case) -> Product | None:
    """None if PyTorch has no single call for these types."""
    if case.is_integer:
        return _integer_product if (case.input, case.output, case.batch) == ("s8", "s32", 1) else None
    widens = case.input in ("f16", "bf16") and case.output == "f32"
    return _float_product if widens or case.output_type == case.input_type else None


@contextmanager
def peer_settings(case: Case, library: str) -> Iterator[None]:
    """A graph keeps the kernels that were chosen during its capture."""
    cuda = torch.backends.cuda
    before = cuda.preferred_blas_library(), cuda.matmul.allow_tf32
    cuda.preferred_blas_library(library)
    cuda.matmul.allow_tf32 = case.input == "tf32"
    try:
        yield
    finally:
        cuda.preferred_blas_library(before[0])
        cuda.matmul.allow_tf32 = before[1]


def _runs(product: Product, operands: Operands) -> bool:
    """The integer product refuses some sizes and layouts, which differ between versions and cards."""
    try:
        product(*operands)
    except RuntimeError:
        return False
    return True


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
        sets, calls = rotation(case)
        return [torch_operands(case, self.device) for _ in range(sets)] * (calls // sets)

    @staticmethod
    def is_right(case: Case, call: Product, operands: Operands) -> bool:
        a, b, d = operands
        d.fill_(poison(case))
        call(a, b, d)
        return agrees(case, d.double(), a.double() @ b.double())

    def timer(self, call: Product, sets: Sequence[Operands]) -> Timer:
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
        product = peer_product(case)
        if product is None:
            return {}
        timers = {}
        for library in ("cublas", "cublaslt"):
            with peer_settings(case, library):
                if not case.is_integer or _runs(product, sets[0]):
                    timers[library] = self.timer(product, sets)
        return timers

    def contenders(self, case: Case) -> Mapping[str, Timer] | None:
        def product(a: Any, b: Any, d: Any) -> None:
            matmul(a, b, out=d, math=case.math)

        sets = self.operand_sets(case)
        if not self.is_right(case, product, sets[0]):
            return None
        return {"estoc": self.timer(product, sets), **self.peers(case, sets)}
