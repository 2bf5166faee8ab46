"""NumPy's arrays, including those with the types of ml_dtypes."""

import sys
from typing import Any

import numpy as np

from estoc import _core
from estoc._calls.frameworks.base import HOST, NOT_ARRAYS, Framework, element_strides
from estoc._calls.frameworks.cupy_arrays import cupy_device
from estoc._core import DType
from estoc._errors import ArgumentError
from estoc._types import dtype_of_numpy, numpy_dtype


class NumPy(Framework):
    plain_types = NOT_ARRAYS | {np.ndarray}

    @staticmethod
    def _is_plain(array: Any) -> bool:
        # NumPy calls complex elements aligned where their parts are.
        has_whole_strides = array.dtype.kind != "c" or not any(stride % array.itemsize for stride in array.strides)
        return bool(array.flags.aligned and array.dtype.isnative and has_whole_strides)

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        if type(array) is not np.ndarray and hasattr(array, "mask") and np.ma.is_masked(array):
            raise ArgumentError(f"{name} has masked elements, which a product would not skip; use {name}.filled()")
        if not self._is_plain(array):
            array = array.astype(array.dtype.newbyteorder("="))
        address, dtype = _core.address_of(array), dtype_of_numpy(name, array.dtype)
        return _core.view(name, address, dtype, array.shape, element_strides(array), HOST, array.flags.writeable, array)

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        if not self._is_plain(array):
            raise ArgumentError(
                "out is byte-swapped, or its elements straddle their natural boundaries; use a plain array"
            )
        return self.view("out", array, stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: DType) -> Any:
        return np.empty(shape, numpy_dtype(dtype))

    def to_numpy(self, array: Any) -> Any:
        return array if self._is_plain(array) else array.astype(array.dtype.newbyteorder("="))

    def moved(self, array: Any, device: Any) -> Any:
        """NumPy has only the host, so another framework takes it to a GPU."""
        if str(device) == "cpu":
            return array
        if "torch" not in sys.modules and (cupy := sys.modules.get("cupy")):
            with cupy_device(device):
                return cupy.asarray(array)
        import torch

        return torch.tensor(array, device=device)


NUMPY = NumPy()
