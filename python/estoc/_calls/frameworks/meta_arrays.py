"""Arrays that have a shape, strides and a type but no memory. A call on them can be planned, and must never run."""

from typing import Any, NamedTuple

from estoc import _core
from estoc._calls.frameworks.base import HOST, Framework
from estoc._core import DType
from estoc._errors import ArgumentError

# As aligned as those of new arrays. A plan depends on whether c is the result, and whether b is a's transpose.
INPUT_ADDRESS, B_ADDRESS, RESULT_ADDRESS = 256, 1 << 49, 1 << 50


class MetaArray(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...] = ()  # in elements; empty for dense and row-major
    location: int = HOST
    address: int | None = None


class MetaArrays(Framework):
    def view(self, name: str, array: MetaArray, stream: int | None) -> _core.View:
        address = array.address or (B_ADDRESS if name == "b" else INPUT_ADDRESS)
        return _core.view(name, address, array.dtype, array.shape, array.strides, array.location, True, ())

    def empty(self, like: Any, shape: tuple[int, ...], dtype: DType) -> Any:
        raise ArgumentError("a has no memory, so it cannot make a new array; pass out")
