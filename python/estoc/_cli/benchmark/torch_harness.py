"""A GPU beside cuBLAS, cuBLASLt and cuDNN, through PyTorch."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache, partial
from typing import Any

import torch

from estoc._cli.benchmark.calls import BUILT_IN, built_in, multiply
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.harness import (
    FLUSH_BYTES,
    GpuHarness,
    PreparedCase,
    Product,
    Timer,
    median_times,
    rotation,
    with_cooldown,
)
from estoc._cli.benchmark.operands import Operands, initial_result
from estoc._cli.benchmark.other_libraries import deep_gemm_product, has_cusparselt, has_deep_gemm, has_humming
from estoc._cli.benchmark.torch_operands import torch_operands
from estoc._cli.benchmark.torch_peers import peer_forms, peer_libraries, peer_operands, peer_settings
from estoc._cli.benchmark.tuned_cublaslt import has_tuned_cublaslt, offered_algorithms
from estoc._cli.workloads.cases import AnyCase, Case, ConvCase


def fresh_result(case: AnyCase, call: Product, operands: Operands) -> Any:
    operands["out"][...] = initial_result(case, operands)
    return call(operands)


def _ranked(timers: Mapping[str, Timer]) -> list[str]:
    """The fastest first."""
    if len(timers) < 3:
        return list(timers)
    times = median_times({name: with_cooldown(timer) for name, timer in timers.items()}, rounds=3, pause_s=0)
    return sorted(times, key=times.__getitem__)


class TorchHarness(GpuHarness):
    def __init__(
        self, device: str, plain_between: bool = False, torch_compile: bool = False, pytorch_only: bool = False
    ) -> None:
        super().__init__(device)
        torch.cuda.set_device(self.ordinal)
        self.title += f", PyTorch {torch.__version__}"
        self._flushed = torch.ones(FLUSH_BYTES // 4, device=device)
        self._between = torch.zeros(32, device=device) if plain_between else None
        self._stream = torch.cuda.Stream()
        self._torch_compile, self._pytorch_only = torch_compile, pytorch_only
        self._cleanup = ExitStack()

    def scope(self) -> ExitStack:
        return self._cleanup

    def peer_of(self, case: AnyCase) -> str:
        if isinstance(case, ConvCase):
            return "PyTorch's convolution (cuDNN, autotuned)"
        if case.epilogue == "experts":
            return "PyTorch's grouped product, with its sort, gate and sum"
        if has_cusparselt(case):
            return "cuSPARSELt, after its search"
        if case.weights:
            return "Humming" if has_humming(case) else "cuBLAS or cuBLASLt on weights of 16 bits"
        if not self._pytorch_only and has_deep_gemm(case):
            return "the faster of DeepGEMM and cuBLASLt"
        is_tuned = not self._pytorch_only and has_tuned_cublaslt(case)
        return "the fastest algorithm of cuBLAS and cuBLASLt" if is_tuned else "the faster of cuBLAS and cuBLASLt"

    def operand_sets(self, case: AnyCase) -> list[Operands]:
        """One for each call of a graph."""
        torch.cuda.empty_cache()  # the pools of the last case's graphs
        sets, calls = rotation(case)
        return [torch_operands(case, self.device) for _ in range(sets)] * (calls // sets)

    def timer(self, call: Product, sets: Sequence[Operands]) -> Timer:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            call(sets[0])  # compiles, tunes and makes handles outside the capture
            graph.capture_begin()
            try:
                for operands in sets:
                    call(operands)
                    if self._between is not None:
                        self._between.add_(1)
            finally:
                graph.capture_end()
        torch.cuda.synchronize()
        graph.replay()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

        def timed(_owner_of_arrays: Product = call) -> float:  # the graph does not keep them alive
            self._flushed.sum()
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) * 1e3 / len(sets)

        return timed

    def experts_timers(self, case: Case) -> Mapping[str, Timer] | None:
        from estoc._cli.benchmark.experts import layer_timers  # estoc.torch is slow to import

        torch.cuda.empty_cache()
        return layer_timers(case, self.device, self.timer, self._torch_compile)

    def peers(self, case: AnyCase, sets: Sequence[Operands]) -> dict[str, Timer]:
        """A form that its library refuses, or whose result is wrong, is dropped with a note."""
        if case.is_traced:
            return {BUILT_IN: self.timer(partial(multiply, built_in(case)), sets)}
        reference = cache(partial(Reference, case, sets[0]))
        sets = [peer_operands(case, operands) for operands in sets]

        def checked(name: str, call: Product, settings: AbstractContextManager[None]) -> dict[str, Timer]:
            try:
                with settings:
                    if not reference().resembles(fresh_result(case, call, sets[0])):
                        raise ValueError("its result is wrong")
                    return {name: self.timer(call, sets)}
            except Exception as error:  # what is refused, and how, differs between versions and GPUs
                reason = " ".join(str(error).split())[:300]
                print(f"{case.label}: dropped the peer {name}: {reason}", file=sys.stderr)
                return {}

        timers: dict[str, Timer] = {}
        for library, (form, call) in itertools.product(
            peer_libraries(case), peer_forms(case, self._torch_compile).items()
        ):
            timers |= checked(f"{form} ({library})" if library else form, call, peer_settings(case, library))
        if self._pytorch_only or not isinstance(case, Case):
            return timers
        if has_deep_gemm(case):
            timers |= checked("DeepGEMM", deep_gemm_product(case, self.device), nullcontext())
        if has_tuned_cublaslt(case):
            offered = self._cleanup.enter_context(offered_algorithms(case, sets[0]))
            for name in self._fastest_first(offered, sets):
                if found := checked(name, offered[name], nullcontext()):
                    timers |= found
                    break
        # Each further contender heats the GPU, which throttles in the midst of the race.
        return {name: timers[name] for name in _ranked(timers)[:2]}

    def _fastest_first(self, calls: Mapping[str, Product], sets: Sequence[Operands]) -> list[str]:
        return _ranked({name: self.timer(call, sets) for name, call in calls.items()})

    def prepare(self, case: AnyCase) -> PreparedCase:
        sets = self.operand_sets(case)
        reference = Reference(case, sets[0])
        return PreparedCase(
            sets, lambda call: reference.agrees(fresh_result(case, call, sets[0])), lambda call: self.timer(call, sets)
        )
