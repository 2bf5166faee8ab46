"""A GPU with no peer, for machines without PyTorch. Memory, graphs and events come straight from the driver."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import byref, c_float, c_uint64, c_void_p
from functools import cache

from estoc import _core
from estoc._cli.benchmark.calls import multiply
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.driver_arrays import DriverArrays, DriverMemory
from estoc._cli.benchmark.harness import FLUSH_BYTES, GpuHarness, PreparedCase, Product, Timer, rotation
from estoc._cli.benchmark.operands import Operands, host_operands, poison
from estoc._cli.workloads.cases import AnyCase, Case


class DriverHarness(GpuHarness):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._gpu = DriverMemory(self.ordinal)
        self._stream = self._gpu.create("cuStreamCreate", 0)
        self._start, self._end = (self._gpu.create("cuEventCreate", 0) for _ in range(2))
        self._views = DriverArrays(self._stream.value or 0)

    def peer_of(self, case: AnyCase) -> None:
        return None

    def scope(self) -> ExitStack:
        return self._gpu.cleanup

    def prepare(self, case: AnyCase) -> PreparedCase:
        host = host_operands(case)
        count, calls = rotation(case)
        uploaded = [{name: self._gpu.copy_of(array) for name, array in host.items()} for _ in range(count)]
        sets = [{name: view for name, (_, view) in operands.items()} for operands in uploaded] * (calls // count)
        reference, out, out_memory = Reference(case, host), host["out"], uploaded[0]["out"][0]
        # A product of a vector is the only plain read of memory at hand.
        flush = Case(m=1, n=FLUSH_BYTES // 2 // 4096, k=4096)
        flushed = {name: self._gpu.copy_of(array)[1] for name, array in host_operands(flush).items()}

        def is_right(call: Product) -> bool:
            out[...] = poison(case)
            self._gpu.upload(out_memory, out)
            call(sets[0])
            self._gpu.download(out, out_memory)
            return reference.agrees(out)

        return PreparedCase(sets, is_right, lambda call: self._timer(call, sets, lambda: multiply(flush, flushed)))

    def _captured(self, call: Product, sets: Sequence[Operands]) -> c_void_p:
        """A graph of one call on each set. They share a workspace, which a call before the capture allocates."""

        @cache
        def workspace(location: int, size: int) -> _core.View:
            return _core.view("workspace", self._gpu.allocate(size), 0, (), (), location, True, ())

        graph = c_void_p()
        self._views.allocate_workspace = workspace
        try:
            call(sets[0])
            self._gpu.call("cuStreamBeginCapture_v2", self._stream, 0)
            for operands in sets:
                call(operands)
            self._gpu.call("cuStreamEndCapture", self._stream, byref(graph))
        finally:
            self._views.allocate_workspace = None
        self._gpu.cleanup.callback(self._gpu.call, "cuGraphDestroy", graph)
        executable = self._gpu.create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        self._gpu.cleanup.callback(self._gpu.call, "cuGraphExecDestroy", executable)
        return executable

    def _timer(self, call: Product, sets: Sequence[Operands], flush: Callable[[], object]) -> Timer:
        executable = self._captured(call, sets)

        def timed() -> float:
            flush()
            self._gpu.call("cuEventRecord", self._start, self._stream)
            self._gpu.call("cuGraphLaunch", executable, self._stream)
            self._gpu.call("cuEventRecord", self._end, self._stream)
            self._gpu.call("cuEventSynchronize", self._end)
            milliseconds = c_float()
            self._gpu.call("cuEventElapsedTime", byref(milliseconds), self._start, self._end)
            return milliseconds.value * 1e3 / len(sets)

        return timed
