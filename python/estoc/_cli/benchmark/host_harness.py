"""The CPU, or the emulator, beside NumPy, or PyTorch for a convolution."""

import importlib.util
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from estoc import _core
from estoc._cli.benchmark.calls import BUILT_IN, built_in, multiply
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.harness import FLUSH_BYTES, Harness, PreparedCase, Product, Timer
from estoc._cli.benchmark.operands import Operands, host_operands, initial_result, weights_of
from estoc._cli.workloads.cases import AnyCase, Case, ConvCase


def _timer(call: Callable[[], object], settle_s: float = 0.0) -> Timer:
    def timed() -> float:
        time.sleep(settle_s)
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < 0.02 or calls == 0:
            call()
            calls += 1
        return elapsed / calls * 1e6

    return timed


def _torch_timer(case: ConvCase, operands: Operands) -> Timer:
    import torch

    from estoc._cli.benchmark.torch_peers import convolution, peer_operands

    tensors = {name: torch.from_numpy(array.astype(np.float32)) for name, array in operands.items()}
    tensors = peer_operands(case, tensors)
    return _timer(lambda: convolution(case, tensors))


class HostHarness(Harness):
    roofline = "NumPy's best rates on this machine"

    def __init__(self, device: str) -> None:
        self.device = device
        self.title = f"cpu, {_core.cpu_instruction_set()}, {_core.cpu_threads()} threads" if device == "cpu" else device

    def peer_of(self, case: AnyCase) -> str | None:
        if not isinstance(case, ConvCase) and case.epilogue != "experts":
            return "NumPy (in f32 for narrower types)"
        return "PyTorch (in f32 for narrower types)" if importlib.util.find_spec("torch") else None

    def product(self, case: AnyCase, **options: Any) -> Product:
        return super().product(case, device=self.device, **options)

    def _estoc_timer(self, call: Product, operands: Operands) -> Timer:
        # OpenBLAS's threads spin for a while after a call, and would compete with estoc's for the cores.
        return _timer(lambda: call(operands), settle_s=0.15 if self.device == "cpu" else 0.0)

    def prepare(self, case: AnyCase) -> PreparedCase:
        operands = host_operands(case)
        reference = Reference(case, operands)

        def is_right(call: Product) -> bool:
            operands["out"][...] = initial_result(case, operands)
            call(operands)
            return reference.agrees(operands["out"])

        return PreparedCase([operands], is_right, lambda call: self._estoc_timer(call, operands))

    def experts_timers(self, case: Case) -> Mapping[str, Timer] | None:
        if self.device != "cpu" or not importlib.util.find_spec("torch"):
            return super().experts_timers(case)
        from estoc._cli.benchmark.experts import layer_timers

        return layer_timers(case, "cpu", lambda call, sets: _timer(lambda: call(sets[0])), False)

    def peers(self, case: AnyCase, sets: Sequence[Operands]) -> dict[str, Timer]:
        operands = sets[0]
        timers: dict[str, Timer] = {}
        if case.factors:
            return {}
        if isinstance(case, ConvCase):
            if self.peer_of(case):
                timers["torch"] = _torch_timer(case, operands)
        elif case.is_traced:
            timers[BUILT_IN] = self._estoc_timer(partial(multiply, built_in(case), device=self.device), operands)
        elif case.function == "none" and not case.groups and not case.top:
            wide = case.input_type if case.input == "f64" or case.is_complex else np.float32
            a, d = (operands[name].astype(wide) for name in ("a", "out"))
            b = weights_of(case, operands).dequantize() if case.quantization else operands["b"].astype(wide)
            timers["numpy"] = _timer(lambda: np.matmul(a, b, out=d))
        return timers

    @cached_property
    def _ceilings(self) -> tuple[float, float]:
        """f32 operations, and bytes read, in a microsecond."""
        square = np.ones((1536, 1536), np.float32)
        tall = np.ones((FLUSH_BYTES // 4 // 4096, 4096), np.float32)
        product, read = _timer(lambda: square @ square), _timer(lambda: tall @ tall[0])
        return 2 * 1536**3 / min(product() for _ in range(4)), tall.nbytes / min(read() for _ in range(4))

    def floor_us(self, case: AnyCase) -> float | None:
        operations_per_us, bytes_per_us = self._ceilings
        return max(
            case.operations * (2 if case.input in ("f64", "c128") else 1) / operations_per_us, case.bytes / bytes_per_us
        )
