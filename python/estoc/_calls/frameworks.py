"""How to read, make and order the arrays of each framework. None is imported before one of its arrays is seen."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from estoc import _core
from estoc._errors import ArgumentError, DTypeError
from estoc._types import NUMPY_TYPES, SPECIAL_CODES, special_code

if TYPE_CHECKING:
    from estoc._calls.torch_tensors import Torch

HOST = -1
NOT_ARRAYS = frozenset((type(None), float, int))
_NUMPY_CODES = {dtype: code for code, dtype in NUMPY_TYPES.items()}


class Framework(ABC):
    # Gives (location, bytes) of GPU memory on the current stream. None leaves that to the library's pool.
    allocate_workspace: Callable[[int, int], _core.View] | None = None
    # False if nothing can be queued after our kernel on the framework's own streams, so the call must wait for it.
    shares_streams = True
    # A call whose arguments all have these types involves no other framework.
    plain_types: frozenset[type] = frozenset()

    @abstractmethod
    def view(self, name: str, array: Any, stream: int | None) -> _core.View: ...

    @abstractmethod
    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any: ...

    def new_result(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: int, stream: int | None
    ) -> tuple[Any, _core.View]:
        array = self.empty(like, shape, dtype)
        return array, framework_of("out", array).view("out", array, stream)

    def new_channels_last(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: int, stream: int | None
    ) -> tuple[Any, _core.View]:
        """`new_result` for an NCHW shape that is stored as NHWC."""
        images, channels, height, width = shape
        array = self.empty(like, (images, height, width, channels), dtype).transpose(0, 3, 1, 2)
        return array, framework_of("out", array).view("out", array, stream)

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        """A view of the caller's `out`, which must be the array itself and never a copy."""
        return self.view("out", array, stream)

    def result(self, like: Any, written: Any) -> Any:
        """What `empty` gave, as the caller gets it."""
        return written

    def current_stream(self, location: int) -> int:
        return 0

    def on_stream(self, location: int, stream: int) -> AbstractContextManager[Any]:
        """Makes allocations belong to a stream."""
        return nullcontext()

    def stream_object(self, location: int, stream: int) -> Any:
        """With `wait_event`. None if the framework has no streams of its own."""
        return None

    def record_event(self, location: int, stream: int) -> Any:
        raise NotImplementedError

    def has_passed(self, event: Any) -> bool:
        raise NotImplementedError

    def is_capturing(self, location: int, stream: int) -> bool:
        return False

    def record_use(self, arrays: list[Any], stream: Any) -> bool:
        """Tells the allocator that the caller's stream uses the arrays. False if it cannot be told."""
        return False


def channels_last_strides(nchw: tuple[int, ...]) -> tuple[int, ...]:
    _, channels, height, width = nchw
    return height * width * channels, 1, width * channels, channels


def element_strides(array: Any) -> tuple[int, ...]:
    size = array.itemsize
    return tuple([stride // size for stride in array.strides])


class NumPy(Framework):
    plain_types = NOT_ARRAYS | {np.ndarray}

    @staticmethod
    def _is_plain(array: Any) -> bool:
        return bool(array.flags.aligned and array.dtype.isnative)

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        if type(array) is not np.ndarray and hasattr(array, "mask") and np.ma.is_masked(array):
            raise ArgumentError(f"{name} has masked elements, which a product would not skip; use {name}.filled()")
        if not self._is_plain(array):
            array = array.astype(array.dtype.newbyteorder("="))
        code = _NUMPY_CODES.get(array.dtype)
        if code is None:
            code = special_code(name, array.dtype)
        return _core.view(
            name, array.ctypes.data, code, array.shape, element_strides(array), HOST, array.flags.writeable, array
        )

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        if not self._is_plain(array):
            raise ArgumentError(
                "out is byte-swapped, or its elements straddle their natural boundaries; use a plain array"
            )
        return self.view("out", array, stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        return np.empty(shape, NUMPY_TYPES[dtype])


class CuPy(Framework):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self.plain_types = NOT_ARRAYS | {self._cupy.ndarray}

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        code = _NUMPY_CODES.get(array.dtype)
        if code is None:
            code = special_code(name, array.dtype)
        if any(stride % array.itemsize for stride in array.strides):
            raise ArgumentError(f"{name} has strides {array.strides} that are not whole elements; use {name}.copy()")
        return _core.view(name, array.data.ptr, code, array.shape, element_strides(array), array.device.id, True, array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        with like.device:
            return self._cupy.empty(shape, NUMPY_TYPES[dtype])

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

    def has_passed(self, event: Any) -> bool:
        return bool(event.done)

    def is_capturing(self, location: int, stream: int) -> bool:
        return bool(self.stream_object(location, stream).is_capturing())


class DLPack(Framework):
    """JAX, and anything else with __dlpack__. Results are made through the array API's namespace."""

    shares_streams = False

    @staticmethod
    def _is_on_gpu(array: Any) -> bool:
        cuda, managed = 2, 13
        return int(array.__dlpack_device__()[0]) in (cuda, managed)

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        try:
            # DLPack spells the legacy default stream 1.
            arguments = {"stream": stream or 1} if self._is_on_gpu(array) else {}
            try:
                capsule = array.__dlpack__(max_version=(1, 1), **arguments)  # 1.1 has the FP8 types
            except TypeError:
                capsule = array.__dlpack__(**arguments)
        except (BufferError, RuntimeError, TypeError) as error:
            if len(getattr(getattr(array, "sharding", None), "device_set", ())) > 1:
                raise ArgumentError(
                    f"{name} is sharded or replicated over several devices, but must be on one; use jax.device_put"
                ) from error
            raise DTypeError(f"{name} cannot be shared through DLPack ({error}); pass a plain array") from error
        view = _core.view_of_dlpack(name, capsule)
        for spelled, code in SPECIAL_CODES.items():
            if view.dtype == code:
                special_code(name, spelled)
        return view

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        if type(array).__module__.startswith("jax"):
            raise ArgumentError("out is a JAX array, which must never change; leave it out and use the result")
        return self.view("out", array, stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        if not self._is_on_gpu(like):
            return np.empty(shape, NUMPY_TYPES[dtype])
        if not hasattr(like, "__array_namespace__"):
            raise ArgumentError(f"a is a {type(like).__name__}, which cannot make a new GPU array; pass out")
        return like.__array_namespace__().empty(shape, dtype=NUMPY_TYPES[dtype], device=like.device)

    def new_channels_last(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: int, stream: int | None
    ) -> tuple[Any, _core.View]:
        """The array API has no strides to ask for, so a GPU array is dense in the order of its dimensions."""
        new = super().new_channels_last if like_view.location == HOST else self.new_result
        return new(like, like_view, shape, dtype, stream)

    def result(self, like: Any, written: Any) -> Any:
        if isinstance(written, np.ndarray) and hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().asarray(written, device=like.device)
        return written


_FRAMEWORKS_BY_TYPE: dict[type, Framework] = {}


def register_framework(kind: type, framework: Framework) -> None:
    _FRAMEWORKS_BY_TYPE[kind] = framework


@cache
@cache
def torch_framework() -> "Torch":
    from estoc._calls.torch_tensors import TORCH

    return TORCH


_MAKERS = (("numpy", "ndarray", cache(NumPy)), ("torch", "Tensor", torch_framework), ("cupy", "ndarray", cache(CuPy)))


def framework_of(name: str, array: Any) -> Framework:
    kind = type(array)
    known = _FRAMEWORKS_BY_TYPE.get(kind)
    if known is not None:
        return known
    for module, base, make in _MAKERS:
        if issubclass(kind, getattr(sys.modules.get(module), base, ())):
            return _FRAMEWORKS_BY_TYPE.setdefault(kind, make())
    if issubclass(kind, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        raise DTypeError(
            f"{name} is a JAX tracer, which has no memory to read under jit, grad or vmap; "
            "call estoc outside them, or through jax.pure_callback"
        )
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        return _FRAMEWORKS_BY_TYPE.setdefault(kind, DLPack())
    raise DTypeError(f"{name} is a {kind.__name__}, but must be a NumPy, PyTorch, CuPy or JAX array, or support DLPack")
