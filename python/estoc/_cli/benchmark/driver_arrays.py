"""GPU arrays for machines without PyTorch. Each is a plain `View` of memory that the library itself allocated."""

from contextlib import ExitStack
from functools import cache
from typing import Any

from estoc import _core
from estoc._calls.frameworks import register_framework
from estoc._calls.frameworks.base import Framework, element_strides
from estoc._errors import ArgumentError
from estoc._types import SPECIAL_TYPES, library_type


@cache
def stream_of(ordinal: int) -> _core.DriverStream:
    """All work on these arrays goes to it. The default stream could not be captured in a graph."""
    return _core.DriverStream(ordinal)


class DriverArrays(Framework):
    def view(self, name: str, array: _core.View, stream: int | None) -> _core.View:
        return array

    def empty(self, like: Any, shape: tuple[int, ...], dtype: _core.DType) -> Any:
        raise ArgumentError("a belongs to no framework, so it cannot make a new array; pass out")

    def current_stream(self, location: int) -> int:
        return stream_of(location).handle


DRIVER_ARRAYS = DriverArrays()
register_framework(_core.View, DRIVER_ARRAYS)


class DriverMemory:
    """Its host arrays are NumPy's, and must be dense in some order of their axes."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal, self._stream = ordinal, stream_of(ordinal)
        self.cleanup = ExitStack()  # frees what was allocated

    def allocate(self, size: int) -> int:
        address = self._stream.allocate(size)
        self.cleanup.callback(self._stream.release, address)
        return address

    def upload(self, address: int, array: Any) -> None:
        self._stream.upload(address, _core.address_of(array), array.nbytes)

    def download(self, array: Any, address: int) -> None:
        self._stream.download(_core.address_of(array), address, array.nbytes)

    def view_like(self, array: Any, address: int) -> _core.View:
        name = array.dtype.name
        dtype = SPECIAL_TYPES[name] if name in SPECIAL_TYPES else library_type("array", array.dtype)
        return _core.view("array", address, dtype, array.shape, element_strides(array), self._ordinal, True, ())

    def copy_of(self, array: Any) -> tuple[int, _core.View]:
        """The address of the copy, and its view."""
        address = self.allocate(array.nbytes)
        self.upload(address, array)
        return address, self.view_like(array, address)
