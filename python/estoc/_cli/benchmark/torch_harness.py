"""A GPU beside cuBLAS, cuBLASLt and cuDNN, through PyTorch."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch

from estoc._cli.benchmark.calls import BUILT_IN, built_in, multiply
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.harness import FLUSH_BYTES, GpuHarness, PreparedCase, Product, Timer, rotation
from estoc._cli.benchmark.operands import (
    Operands,
    poison,
)
from estoc._cli.benchmark.torch_operands import torch_operands
from estoc._cli.benchmark.torch_peers import has_humming, peer_forms, peer_libraries, peer_operands, peer_settings
from estoc._cli.workloads.cases import AnyCase, Case, ConvCase


def fresh_result(case: AnyCase, call: Product, operands: Operands) -> Any:
    operands["out"].fill_(poison(case))
    return call(operands)


class TorchHarness(GpuHarness):
    def __init__(self, device: str, plain_between: bool = False, torch_compile: bool = False) -> None:
        super().__init__(device)
        torch.cuda.set_device(self.ordinal)
        self.title += f", PyTorch {torch.__version__}"
        self._flushed = torch.ones(FLUSH_BYTES // 4, device=device)
        self._between = torch.zeros(32, device=device) if plain_between else None
        self._stream = torch.cuda.Stream()
        self._torch_compile = torch_compile

    def peer_of(self, case: AnyCase) -> str:
        if isinstance(case, ConvCase):
            return "PyTorch's convolution (cuDNN, autotuned)"
        if case.epilogue == "experts":
            return "PyTorch's grouped product, with its sort, gate and sum"
        if case.weights:
            return "Humming" if has_humming(case) else "cuBLAS or cuBLASLt on weights of 16 bits"
        return "the faster of cuBLAS and cuBLASLt"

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

        def timed() -> float:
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
        """A form that PyTorch refuses, or whose result is wrong, is dropped with a note."""
        if case.is_traced:
            return {BUILT_IN: self.timer(partial(multiply, built_in(case)), sets)}
        forms = peer_forms(case, self._torch_compile)
        reference = Reference(case, sets[0]) if forms else None
        sets = [peer_operands(case, operands) for operands in sets]
        timers = {}
        for library, (form, call) in itertools.product(peer_libraries(case), forms.items()):
            name = f"{form} ({library})" if library else form
            try:
                with peer_settings(case, library):
                    if reference is not None and not reference.resembles(fresh_result(case, call, sets[0])):
                        raise ValueError("its result is wrong")
                    timers[name] = self.timer(call, sets)
            except Exception as error:  # what is refused, and how, differs between versions and GPUs
                reason = " ".join(str(error).split())[:300]
                print(f"{case.label}: dropped the peer {name}: {reason}", file=sys.stderr)
        return timers

    def prepare(self, case: AnyCase) -> PreparedCase:
        sets = self.operand_sets(case)
        reference = Reference(case, sets[0])
        return PreparedCase(
            sets, lambda call: reference.agrees(fresh_result(case, call, sets[0])), lambda call: self.timer(call, sets)
        )
