"""JAX's arrays, and any others that support DLPack."""

from typing import Any

import numpy as np

from estoc import _core
from estoc._calls.frameworks.base import HOST, Framework
from estoc._calls.frameworks.numpy_arrays import NUMPY
from estoc._core import DType
from estoc._errors import ArgumentError, DTypeError
from estoc._types import SPECIAL_TYPES, numpy_dtype, special_type


class DLPack(Framework):
    """A result on a GPU is made through the array API. On the host it is written by NumPy, and then converted."""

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
        for spelled, dtype in SPECIAL_TYPES.items():
            if view.dtype is dtype:
                special_type(name, spelled)  # raises unless this argument may have that type
        return view

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        if type(array).__module__.startswith("jax"):
            raise ArgumentError("out is a JAX array, which must never change; leave it out and use the result")
        return self.view("out", array, stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: DType) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise ArgumentError(f"a is a {type(like).__name__}, which cannot make a new GPU array; pass out")
        return like.__array_namespace__().empty(shape, dtype=numpy_dtype(dtype), device=like.device)

    def new_result(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: DType, stream: int | None
    ) -> tuple[Any, _core.View]:
        new = NUMPY.new_result if like_view.location == HOST else super().new_result
        return new(like, like_view, shape, dtype, stream)

    def new_channels_last(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: DType, stream: int | None
    ) -> tuple[Any, _core.View]:
        """The array API has no strides to ask for, so a GPU array is dense in the order of its dimensions."""
        new = NUMPY.new_channels_last if like_view.location == HOST else self.new_result
        return new(like, like_view, shape, dtype, stream)

    def result(self, like: Any, written: Any) -> Any:
        if isinstance(written, np.ndarray) and hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().asarray(written, device=like.device)
        return written
