"""How to read, make and order the arrays of each framework. None is imported before one of its arrays is seen."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np

from estoc import _core
from estoc._errors import ArgumentError, DTypeError
from estoc._types import FRAMEWORK_NAMES, NUMPY_TYPES, unsupported_type

HOST = -1
_NUMPY_CODES = {dtype: code for code, dtype in NUMPY_TYPES.items()}


class Framework(ABC):
    # Gives (location, bytes) of GPU memory on the current stream. None leaves that to the library's pool.
    allocate_workspace: Callable[[int, int], _core.View] | None = None
    # False if nothing can be queued after our kernel on the framework's own streams, so the call must wait for it.
    shares_streams = True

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


def channels_last_strides(nchw: tuple[int, ...]) -> tuple[int, ...]:
    _, channels, height, width = nchw
    return height * width * channels, 1, width * channels, channels


def _element_strides(array: Any) -> tuple[int, ...]:
    size = array.itemsize
    return tuple([stride // size for stride in array.strides])


class NumPy(Framework):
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
            raise unsupported_type(name, array.dtype)
        return _core.view(
            name, array.ctypes.data, code, array.shape, _element_strides(array), HOST, array.flags.writeable, array
        )

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        if not self._is_plain(array):
            raise ArgumentError(
                "out is byte-swapped, or its elements straddle their natural boundaries; use a plain array"
            )
        return self.view("out", array, stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        return np.empty(shape, NUMPY_TYPES[dtype])


class Torch(Framework):
    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._types = {
            kind.value: getattr(torch, name) for kind, name in FRAMEWORK_NAMES.items() if hasattr(torch, name)
        }
        self._codes = {dtype: code for code, dtype in self._types.items()}
        # The public call builds a Stream object, which takes longer than the rest of a launch.
        public = lambda location: torch.cuda.current_stream(location).cuda_stream  # noqa: E731
        self.raw_stream: Callable[[int], int] = getattr(torch._C, "_cuda_getCurrentRawStream", public)
        self.allocate_workspace = self._allocate

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        code = self._codes.get(array.dtype)
        if code is None:
            raise unsupported_type(name, array.dtype)
        if array.is_cuda:
            location = array.get_device()
        elif array.is_cpu:
            location = HOST
        else:
            raise ArgumentError(f"{name} is on {array.device}, but must be on the CPU or a CUDA GPU; move it")
        if array.is_neg():
            array = array.resolve_neg()
        try:
            # The weights of some safetensors files are mapped at any byte. `out` must stay itself, and is refused.
            if location == HOST and name != "out" and array.data_ptr() % array.element_size():
                array = array.detach().clone()
            return _core.view(name, array.data_ptr(), code, array.shape, array.stride(), location, True, array)
        except RuntimeError as error:
            raise DTypeError(f"{name} is not a dense, strided tensor ({error}); use {name}.to_dense()") from None

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        if array.is_neg() or (array.requires_grad and self._torch.is_grad_enabled()):
            raise ArgumentError(
                "out requires a gradient or is a negated view, so it cannot be written; use a plain tensor"
            )
        self._torch.autograd.graph.increment_version(array)  # so that autograd notices if it had saved `out`
        return self.view("out", array, stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        return like.new_empty(shape, dtype=self._types[dtype])

    def new_result(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: int, stream: int | None
    ) -> tuple[Any, _core.View]:
        """Asks the new tensor only for its address, since each question costs a fifth of a microsecond."""
        array = like.new_empty(*shape) if shape and dtype == like_view.dtype else self.empty(like, shape, dtype)
        return array, _core.view("out", array.data_ptr(), dtype, shape, (), like_view.location, True, array)

    def new_channels_last(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: int, stream: int | None
    ) -> tuple[Any, _core.View]:
        strides = channels_last_strides(shape)
        if dtype == like_view.dtype:
            array = like.new_empty_strided(shape, strides)
        else:
            array = like.new_empty_strided(shape, strides, dtype=self._types[dtype])
        return array, _core.view("out", array.data_ptr(), dtype, shape, strides, like_view.location, True, array)

    def current_stream(self, location: int) -> int:
        return self.raw_stream(location)

    def on_stream(self, location: int, stream: int) -> AbstractContextManager[Any]:
        cuda = self._torch.cuda
        context: AbstractContextManager[Any] = cuda.stream(
            cuda.ExternalStream(stream, location) if stream else cuda.default_stream(location)
        )
        return context

    def _allocate(self, location: int, size: int) -> _core.View:
        memory = self._torch.empty(size, dtype=self._torch.uint8, device=location)
        return _core.view("workspace", memory.data_ptr(), 0, (), (), location, True, memory)


class CuPy(Framework):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        code = _NUMPY_CODES.get(array.dtype)
        if code is None:
            raise unsupported_type(name, array.dtype)
        if any(stride % array.itemsize for stride in array.strides):
            raise ArgumentError(f"{name} has strides {array.strides} that are not whole elements; use {name}.copy()")
        return _core.view(
            name, array.data.ptr, code, array.shape, _element_strides(array), array.device.id, True, array
        )

    def empty(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any:
        with like.device:
            return self._cupy.empty(shape, NUMPY_TYPES[dtype])

    def current_stream(self, location: int) -> int:
        return int(self._cupy.cuda.get_current_stream(location).ptr)

    def on_stream(self, location: int, stream: int) -> AbstractContextManager[Any]:
        cuda = self._cupy.cuda
        protocol = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        context: AbstractContextManager[Any] = (
            cuda.Stream.from_external(protocol)
            if hasattr(cuda.Stream, "from_external")
            else cuda.ExternalStream(stream)
        )
        return context


class DLPack(Framework):
    """JAX, and anything else with __dlpack__. Results are made through the array API's namespace."""

    shares_streams = False

    @staticmethod
    def _is_on_gpu(array: Any) -> bool:
        cuda, managed = 2, 13
        return int(array.__dlpack_device__()[0]) in (cuda, managed)

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        # DLPack spells the legacy default stream 1.
        arguments = {"stream": stream or 1} if self._is_on_gpu(array) else {}
        try:
            try:
                capsule = array.__dlpack__(max_version=(1, 1), **arguments)  # 1.1 has the FP8 types
            except TypeError:
                capsule = array.__dlpack__(**arguments)
        except (BufferError, RuntimeError, TypeError) as error:
            raise DTypeError(f"{name} cannot be shared through DLPack ({error}); pass a plain array") from error
        return _core.view_of_dlpack(name, capsule)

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


def framework_of(name: str, array: Any) -> Framework:
    kind = type(array)
    known = _FRAMEWORKS_BY_TYPE.get(kind)
    if known is not None:
        return known
    for module, base, framework in (("numpy", "ndarray", NumPy), ("torch", "Tensor", Torch), ("cupy", "ndarray", CuPy)):
        if issubclass(kind, getattr(sys.modules.get(module), base, ())):
            return _FRAMEWORKS_BY_TYPE.setdefault(kind, framework())
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        return _FRAMEWORKS_BY_TYPE.setdefault(kind, DLPack())
    raise DTypeError(f"{name} is a {kind.__name__}, but must be a NumPy, PyTorch, CuPy or JAX array, or support DLPack")
