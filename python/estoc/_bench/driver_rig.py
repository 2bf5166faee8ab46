"""A GPU with no peer, for machines without PyTorch. Memory, graphs and events come straight from the driver."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

from estoc import _core
from estoc._bench.calls import multiply
from estoc._bench.cases import AnyCase, Case
from estoc._bench.checking import Reference
from estoc._bench.operands import Operands, host_operands, poison
from estoc._bench.rig import FLUSH_BYTES, GpuRig, Product, Timer, Workbench, rotation
from estoc._errors import ArgumentError, DeviceError
from estoc._frameworks import Framework, NumPy, register_framework


class _Views(Framework):
    """Lets views of the driver's memory pass for arrays."""

    def __init__(self, stream: int) -> None:
        self._stream = stream

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        view: _core.View = array
        return view

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        raise ArgumentError("a is a bare view, which cannot make a new array; pass out")

    def current_stream(self, location: int) -> int:
        return self._stream


class DriverRig(GpuRig):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._call("cuCtxSetCurrent", self._create("cuDevicePrimaryCtxRetain", self.ordinal))
        self._stream = self._create("cuStreamCreate", 0)
        self._start, self._end = (self._create("cuEventCreate", 0) for _ in range(2))
        self._cleanup = ExitStack()
        self._views = _Views(self._stream.value or 0)
        register_framework(_core.View, self._views)

    def peer_of(self, case: AnyCase) -> None:
        return None

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._driver, name)(*arguments):
            raise DeviceError(f"{name} failed with CUDA error {status}")

    def _create(self, name: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self._call(name, byref(handle), *arguments)
        return handle

    def _allocate(self, size: int) -> c_void_p:
        memory = self._create("cuMemAlloc_v2", c_size_t(size))
        self._cleanup.callback(self._call, "cuMemFree_v2", memory)
        return memory

    def _upload(self, array: Any) -> tuple[c_void_p, _core.View]:
        memory, host = self._allocate(array.nbytes), NumPy().view("array", array, None)
        self._call("cuMemcpyHtoD_v2", memory, c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        return memory, _core.view(
            "array", memory.value or 0, host.dtype, host.shape, host.strides, self.ordinal, True, ()
        )

    def scope(self) -> ExitStack:
        return self._cleanup

    def workbench(self, case: AnyCase) -> Workbench:
        host = host_operands(case)
        count, calls = rotation(case)
        uploaded = [{name: self._upload(array) for name, array in host.items()} for _ in range(count)]
        sets = [{name: view for name, (_, view) in operands.items()} for operands in uploaded] * (calls // count)
        reference, out, out_memory = Reference(case, host), host["out"], uploaded[0]["out"][0]
        # A product of a vector is the only plain read of memory at hand.
        flush = Case(m=1, n=FLUSH_BYTES // 2 // 4096, k=4096)
        flushed = {name: self._upload(array)[1] for name, array in host_operands(flush).items()}

        def is_right(call: Product) -> bool:
            out[...] = poison(case)
            self._call("cuMemcpyHtoD_v2", out_memory, c_void_p(out.ctypes.data), c_size_t(out.nbytes))
            call(sets[0])
            self._call("cuMemcpyDtoH_v2", c_void_p(out.ctypes.data), out_memory, c_size_t(out.nbytes))
            return reference.agrees(out)

        return Workbench(sets, is_right, lambda call: self._timer(call, sets, lambda: multiply(flush, flushed)))

    def _captured(self, call: Product, sets: Sequence[Operands]) -> c_void_p:
        """A graph of one call on each set. They share a workspace, which a call before the capture allocates."""

        @cache
        def workspace(location: int, size: int) -> _core.View:
            return _core.view("workspace", self._allocate(size).value or 0, 0, (), (), location, True, ())

        graph = c_void_p()
        self._views.allocate_workspace = workspace
        try:
            call(sets[0])
            self._call("cuStreamBeginCapture_v2", self._stream, 0)
            for operands in sets:
                call(operands)
            self._call("cuStreamEndCapture", self._stream, byref(graph))
        finally:
            self._views.allocate_workspace = None
        self._cleanup.callback(self._call, "cuGraphDestroy", graph)
        executable = self._create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        self._cleanup.callback(self._call, "cuGraphExecDestroy", executable)
        return executable

    def _timer(self, call: Product, sets: Sequence[Operands], flush: Callable[[], object]) -> Timer:
        executable = self._captured(call, sets)

        def timed() -> float:
            flush()
            self._call("cuEventRecord", self._start, self._stream)
            self._call("cuGraphLaunch", executable, self._stream)
            self._call("cuEventRecord", self._end, self._stream)
            self._call("cuEventSynchronize", self._end)
            milliseconds = c_float()
            self._call("cuEventElapsedTime", byref(milliseconds), self._start, self._end)
            return milliseconds.value * 1e3 / len(sets)

        return timed
