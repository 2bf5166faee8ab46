"""A GPU with no peer, for machines without PyTorch. Memory, graphs and events come straight from the driver."""

import ctypes
from collections.abc import Mapping
from contextlib import ExitStack
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from typing import Any

from estoc import _core
from estoc._arguments import math_code
from estoc._bench.cases import Case
from estoc._bench.checking import agrees_on_host, host_operands
from estoc._bench.rig import FLUSH_BYTES, GpuRig, Measurement, Timer, rotation
from estoc._errors import DeviceError
from estoc._frameworks import NumPy


class DriverRig(GpuRig):
    peer = None

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._call("cuCtxSetCurrent", self._create("cuDevicePrimaryCtxRetain", self.ordinal))
        self._stream = self._create("cuStreamCreate", 0)
        self._start, self._end = (self._create("cuEventCreate", 0) for _ in range(2))
        self._cleanup = ExitStack()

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

    def _multiply(
        self, a: _core.View, b: _core.View, d: _core.View, math: int = 0, workspace: _core.View | None = None
    ) -> None:
        allocate = None if workspace is None else lambda _location, _size: workspace
        _core.gemm(a, b, None, d, 1.0, None, None, "", self._stream.value or 0, allocate, math)

    def measure(self, case: Case) -> Measurement:
        with self._cleanup:
            return super().measure(case)

    def contenders(self, case: Case) -> Mapping[str, Timer] | None:
        host = host_operands(case)
        count, calls = rotation(case)
        uploaded = [[self._upload(array) for array in host] for _ in range(count)]
        sets = [(a, b, d) for (_, a), (_, b), (_, d) in uploaded]
        math = math_code(case.math)
        self._multiply(*sets[0], math)
        self._call("cuMemcpyDtoH_v2", c_void_p(host[2].ctypes.data), uploaded[0][2][0], c_size_t(host[2].nbytes))
        if not agrees_on_host(case, *host):
            return None

        a, b, d = sets[0]
        size = _core.explain(a, b, None, d, 1.0, None, None, "", math)[3]
        workspace = _core.view("workspace", self._allocate(size + 1).value or 0, 0, (), (), self.ordinal, True, ())
        graph = c_void_p()
        self._call("cuStreamBeginCapture_v2", self._stream, 0)
        for index in range(calls):
            self._multiply(*sets[index % count], math, workspace)
        self._call("cuStreamEndCapture", self._stream, byref(graph))
        self._cleanup.callback(self._call, "cuGraphDestroy", graph)
        executable = self._create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        self._cleanup.callback(self._call, "cuGraphExecDestroy", executable)
        # A product of a vector is the only plain read of memory at hand.
        flush = Case(m=1, n=FLUSH_BYTES // 2 // 4096, k=4096)
        x, y, z = (self._upload(array)[1] for array in host_operands(flush))

        def timed() -> float:
            self._multiply(x, y, z)
            self._call("cuEventRecord", self._start, self._stream)
            self._call("cuGraphLaunch", executable, self._stream)
            self._call("cuEventRecord", self._end, self._stream)
            self._call("cuEventSynchronize", self._end)
            milliseconds = c_float()
            self._call("cuEventElapsedTime", byref(milliseconds), self._start, self._end)
            return milliseconds.value * 1e3 / calls

        return {"estoc": timed}
