"""CuPy's arrays and streams."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from estoc import _core
from estoc._calls.frameworks.base import NOT_ARRAYS, Framework, element_strides
from estoc._core import DType
from estoc._errors import ArgumentError
from estoc._types import dtype_of_numpy, numpy_dtype


def cupy_device(device: Any) -> Any:
    """From "cuda", "cuda:N", a number or CuPy's own."""
    named = re.fullmatch(r"cuda(?::(\d+))?", device) if isinstance(device, str) else None
    if isinstance(device, str) and not named:
        raise ArgumentError(f"device is {device!r}, but must be cpu, cuda or cuda:N")
    return sys.modules["cupy"].cuda.Device((named[1] and int(named[1])) if named else device)


class CuPy(Framework):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self.plain_types = NOT_ARRAYS | {self._cupy.ndarray}

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        dtype = dtype_of_numpy(name, array.dtype)
        if any(stride % array.itemsize for stride in array.strides):
            raise ArgumentError(
                f"{name} has strides {array.strides} that are not multiples of its item size; use {name}.copy()"
            )
        return _core.view(
            name, array.data.ptr, dtype, array.shape, element_strides(array), array.device.id, True, array
        )

    def empty(self, like: Any, shape: tuple[int, ...], dtype: DType) -> Any:
        with like.device:
            return self._cupy.empty(shape, numpy_dtype(dtype))

    def to_numpy(self, array: Any) -> Any:
        return array.get()

    def from_numpy(self, like: Any, array: Any) -> Any:
        return self.moved(array, like.device)

    def moved(self, array: Any, device: Any) -> Any:
        if str(device) == "cpu":
            return array.get()
        with cupy_device(device):
            return self._cupy.asarray(array)

    def current_stream(self, location: int) -> int:
        return int(self._cupy.cuda.get_current_stream(location).ptr)

    @contextmanager
    def on_stream(self, location: int, stream: int) -> Iterator[None]:
        with self._cupy.cuda.Device(location), self.stream_object(location, stream):
            yield

    def stream_object(self, location: int, stream: int) -> Any:
        cuda = self._cupy.cuda
        with cuda.Device(location):  # an external stream belongs to the current device
            if hasattr(cuda.Stream, "from_external"):
                return cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
            return cuda.ExternalStream(stream)

    def record_event(self, location: int, stream: int) -> Any:
        with self._cupy.cuda.Device(location):
            return self.stream_object(location, stream).record()

    def is_complete(self, event: Any) -> bool:
        return bool(event.done)

    def is_capturing(self, location: int, stream: int) -> bool:
        return bool(self.stream_object(location, stream).is_capturing())
