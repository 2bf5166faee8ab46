"""A GPU's memory straight from the driver, for machines without PyTorch."""

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_size_t, c_void_p
from typing import Any

from estoc import _core
from estoc._calls.frameworks import Framework, element_strides, register_framework
from estoc._errors import ArgumentError, DeviceError
from estoc._types import SPECIAL_CODES, type_code


class DriverArrays(Framework):
    """Lets views of the driver's memory pass for arrays."""

    def __init__(self, stream: int) -> None:
        self._stream = stream
        register_framework(_core.View, self)

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        view: _core.View = array
        return view

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        raise ArgumentError("a is a bare view, which cannot make a new array; pass out")

    def current_stream(self, location: int) -> int:
        return self._stream


class DriverMemory:
    def __init__(self, ordinal: int) -> None:
        self._ordinal, self._driver = ordinal, ctypes.CDLL("libcuda.so.1")
        self.cleanup = ExitStack()  # frees what was allocated
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", ordinal))

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._driver, name)(*arguments):
            raise DeviceError(f"{name} failed with CUDA error {status}")

    def create(self, name: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def allocate(self, size: int) -> int:
        memory = self.create("cuMemAlloc_v2", c_size_t(max(size, 1)))
        self.cleanup.callback(self.call, "cuMemFree_v2", memory)
        return memory.value or 0

    def upload(self, address: int, dense: Any) -> None:
        self.call("cuMemcpyHtoD_v2", c_void_p(address), c_void_p(dense.ctypes.data), c_size_t(dense.nbytes))

    def download(self, dense: Any, address: int) -> None:
        self.call("cuMemcpyDtoH_v2", c_void_p(dense.ctypes.data), c_void_p(address), c_size_t(dense.nbytes))

    def view_like(self, array: Any, address: int) -> _core.View:
        code = SPECIAL_CODES.get(array.dtype.name) or type_code("array", array.dtype)
        return _core.view("array", address, code, array.shape, element_strides(array), self._ordinal, True, ())

    def copy_of(self, dense: Any) -> tuple[int, _core.View]:
        address = self.allocate(dense.nbytes)
        self.upload(address, dense)
        return address, self.view_like(dense, address)
