"""A GPU with no peer, for machines without PyTorch. Memory and graphs come from the library itself."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache

from estoc import _core
from estoc._cli.benchmark.calls import multiply
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.driver_arrays import DRIVER_ARRAYS, DriverMemory, stream_of
from estoc._cli.benchmark.harness import FLUSH_BYTES, GpuHarness, PreparedCase, Product, Timer, rotation
from estoc._cli.benchmark.operands import Operands, host_operands, initial_result
from estoc._cli.workloads.cases import AnyCase, Case


class DriverHarness(GpuHarness):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._memory = DriverMemory(self.ordinal)

    def peer_of(self, case: AnyCase) -> None:
        return None

    def scope(self) -> ExitStack:
        return self._memory.cleanup

    def prepare(self, case: AnyCase) -> PreparedCase:
        host = host_operands(case)
        count, calls = rotation(case)
        uploaded = [{name: self._memory.copy_of(array) for name, array in host.items()} for _ in range(count)]
        sets = [{name: view for name, (_, view) in operands.items()} for operands in uploaded] * (calls // count)
        for operands, memory in zip(sets, uploaded if case.epilogue == "gram" else (), strict=False):
            operands["b"] = self._memory.view_like(host["b"], memory["a"][0])
        reference, out, out_memory = Reference(case, host), host["out"], uploaded[0]["out"][0]
        # Reading a large matrix flushes the L2, and a product with a vector is the only kernel here that does so.
        flush = Case(m=1, n=FLUSH_BYTES // 2 // 4096, k=4096)
        flushed = {name: self._memory.copy_of(array)[1] for name, array in host_operands(flush).items()}

        def is_right(call: Product) -> bool:
            out[...] = initial_result(case, host)
            self._memory.upload(out_memory, out)
            call(sets[0])
            self._memory.download(out, out_memory)
            return reference.agrees(out)

        return PreparedCase(sets, is_right, lambda call: self._timer(call, sets, lambda: multiply(flush, flushed)))

    def _captured(self, call: Product, sets: Sequence[Operands]) -> _core.TimedGraph:
        """A graph of one call on each set. They share a workspace, which a call before the capture allocates."""

        @cache
        def workspace(location: int, size: int) -> _core.View:
            return _core.view("workspace", self._memory.allocate(size), _core.DType.u8, (), (), location, True, ())

        def all_calls() -> None:
            for operands in sets:
                call(operands)

        DRIVER_ARRAYS.allocate_workspace = workspace
        try:
            call(sets[0])
            return stream_of(self.ordinal).capture(all_calls)
        finally:
            DRIVER_ARRAYS.allocate_workspace = None

    def _timer(self, call: Product, sets: Sequence[Operands], flush: Callable[[], object]) -> Timer:
        graph = self._captured(call, sets)

        def timed() -> float:
            flush()
            return graph.replay_us() / len(sets)

        return timed
