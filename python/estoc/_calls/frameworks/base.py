"""What a call needs of a framework: views of its arrays, new arrays, and its streams."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from estoc import _core
from estoc._core import DType

HOST = -1  # the location of host memory; a GPU's is its ordinal
NOT_ARRAYS = frozenset((type(None), float, int))
_CHANNELS_FIRST = {1: (0, 2, 1), 2: (0, 3, 1, 2), 3: (0, 4, 1, 2, 3)}  # from channels last, for each number of axes


class Framework(ABC):
    # Takes a location and a size in bytes, and allocates on the current stream. With None, the library's pool does.
    allocate_workspace: Callable[[int, int], _core.View] | None = None
    # False if nothing can be queued after our kernel on the framework's own streams, so the call must wait for it.
    shares_streams = True
    # A call whose arguments all have these types involves no other framework.
    plain_types: frozenset[type] = frozenset()

    @abstractmethod
    def view(self, name: str, array: Any, stream: int | None) -> _core.View: ...

    @abstractmethod
    def empty(self, like: Any, shape: tuple[int, ...], dtype: DType) -> Any: ...

    def new_result(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: DType, stream: int | None
    ) -> tuple[Any, _core.View]:
        array = self.empty(like, shape, dtype)
        return array, self.view("out", array, stream)

    def new_channels_last(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: DType, stream: int | None
    ) -> tuple[Any, _core.View]:
        """`new_result` for a channels-first shape that is stored channels-last."""
        images, channels, *axes = shape
        array = self.empty(like, (images, *axes, channels), dtype).transpose(_CHANNELS_FIRST[len(axes)])
        return array, self.view("out", array, stream)

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        """A view of the caller's `out`, which must be the array itself and never a copy."""
        return self.view("out", array, stream)

    def result(self, like: Any, written: Any) -> Any:
        """The array from `empty`, converted to the kind that the caller expects."""
        return written

    def to_numpy(self, array: Any) -> Any:
        """On the host, so this waits for a GPU. It may share the array's memory."""
        return np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)

    def from_numpy(self, like: Any, array: Any) -> Any:
        """An array of `like`'s kind, on its device."""
        return self.result(like, array)

    def moved(self, array: Any, device: Any) -> Any:
        """`device` is as the framework names it."""
        return array.to_device(device)

    def current_stream(self, location: int) -> int:
        return 0

    def on_stream(self, location: int, stream: int) -> AbstractContextManager[Any]:
        """Makes allocations belong to a stream."""
        return nullcontext()

    def stream_object(self, location: int, stream: int) -> Any:
        """The framework's own object for a stream's handle. None if the framework has no streams of its own."""
        return None

    def record_event(self, location: int, stream: int) -> Any:
        raise NotImplementedError

    def is_complete(self, event: Any) -> bool:
        raise NotImplementedError

    def is_capturing(self, location: int, stream: int) -> bool:
        return False

    def record_use(self, arrays: list[Any], stream: Any) -> bool:
        """Tells the allocator that the caller's stream uses the arrays. False if it cannot be told."""
        return False


def channels_last_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Of a channels-first shape."""
    steps = [shape[1]]
    for extent in reversed(shape[2:]):
        steps.insert(0, steps[0] * extent)
    return steps[0], 1, *steps[1:]


def element_strides(array: Any) -> tuple[int, ...]:
    size = array.itemsize
    return tuple([stride // size for stride in array.strides])
