"""PyTorch's tensors and streams. This is imported when the first tensor is seen."""

from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils import _python_dispatch

from estoc import _core
from estoc._calls.frameworks.base import HOST, NOT_ARRAYS, Framework, channels_last_strides
from estoc._core import DType
from estoc._errors import ArgumentError, DTypeError
from estoc._types import FRAMEWORK_NAMES, LIBRARY_TYPES, special_type

TORCH_DTYPES = {LIBRARY_TYPES[kind]: getattr(torch, name) for kind, name in FRAMEWORK_NAMES.items()}
DTYPES_OF_TORCH = {torch_dtype: dtype for dtype, torch_dtype in TORCH_DTYPES.items()}


def is_traced() -> bool:
    """Whether a tracer, a torch.func transform, a dispatch mode or forward-mode autograd must see each operator."""
    return bool(
        is_dynamo_compiling()
        or _python_dispatch._is_in_torch_dispatch_mode
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


def _check_memory(name: str, tensor: Tensor) -> None:
    if tensor.numel() == 0:
        return
    last = tensor.storage_offset() + sum(
        (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    needed, storage = (last + 1) * tensor.element_size(), tensor.untyped_storage()
    present = storage.nbytes() if storage.data_ptr() else 0
    if present < needed:
        raise ArgumentError(
            f"{name} needs {needed} bytes of storage but has {present}; its memory was freed, or it only wraps another "
            "tensor, so pass one that holds its elements"
        )


class Torch(Framework):
    plain_types = NOT_ARRAYS | {Tensor, torch.nn.Parameter}

    def __init__(self) -> None:
        # The public call builds a Stream object, which takes longer than the rest of a launch.
        self._raw_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self.allocate_workspace = self._allocate
        allocators = torch._C._dynamo.guards  # compiled graphs allocate with these, which skip the dispatcher
        self.entry_points = SimpleNamespace(
            tensor_type=Tensor,
            parameter_type=torch.nn.Parameter,
            bool_type=torch.bool,
            exchange=getattr(Tensor, "__dlpack_c_exchange_api__", None),
            storage_bytes=torch.UntypedStorage.nbytes,
            dtypes=TORCH_DTYPES,
            view=self.view,
            current_gpu=getattr(torch._C, "_cuda_getDevice", None),
            current_stream=self._raw_stream,
            empty_on_host=allocators._empty_strided_cpu,
            empty_on_gpu=allocators._empty_strided_cuda,
            allocate_workspace=self._allocate,
        )
        self.calls = _core.TorchCalls(self.entry_points, False)

    is_traced = staticmethod(is_traced)
    is_grad_enabled = staticmethod(is_grad_enabled)

    def mark_written(self, tensor: Tensor) -> None:
        """So that autograd notices if it had saved the tensor."""
        torch._C._increment_version((tensor,))

    def view(self, name: str, array: Any, stream: int | None) -> _core.View:
        plain = self.calls.plain_view(array)
        if plain is not None:
            return plain
        dtype = DTYPES_OF_TORCH.get(array.dtype)
        if dtype is None:
            dtype = special_type(name, array.dtype)
        if not (array.is_cuda or array.is_cpu):
            raise ArgumentError(f"{name} is on {array.device}, but must be on the CPU or a CUDA GPU; move it")
        location = array.get_device() if array.is_cuda else HOST
        try:
            if array._is_zerotensor() and name != "out":
                array = torch.zeros(array.shape, dtype=array.dtype, device=array.device)
            _check_memory(name, array)
            array = array.resolve_neg()
            # The weights of some safetensors files are misaligned, so they are copied. `out` cannot be, and is refused.
            if location == HOST and name != "out" and array.data_ptr() % array.element_size():
                array = array.detach().clone()
            view = _core.view(name, array.data_ptr(), dtype, array.shape, array.stride(), location, True, array)
            view.conjugated = array.is_conj()
            return view
        except RuntimeError as error:
            raise DTypeError(f"{name} is not a dense, strided tensor ({error}); use {name}.to_dense()") from None

    def output_view(self, array: Any, stream: int | None) -> _core.View:
        if array.is_neg() or (array.requires_grad and is_grad_enabled()):
            raise ArgumentError(
                "out requires a gradient or is a negated view, so it cannot be written; use a plain tensor"
            )
        self.mark_written(array)
        return self.view("out", array, stream)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: DType) -> Any:
        return like.new_empty(shape, dtype=TORCH_DTYPES[dtype])

    def new_result(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: DType, stream: int | None
    ) -> tuple[Any, _core.View]:
        view = self.calls.new_tensor(like_view, shape, dtype, False)
        return super().new_result(like, like_view, shape, dtype, stream) if view is None else (view.owner, view)

    def new_channels_last(
        self, like: Any, like_view: _core.View, shape: tuple[int, ...], dtype: DType, stream: int | None
    ) -> tuple[Any, _core.View]:
        view = self.calls.new_tensor(like_view, shape, dtype, True)
        if view is not None:
            return view.owner, view
        array = like.new_empty_strided(shape, channels_last_strides(shape), dtype=TORCH_DTYPES[dtype])
        return array, self.view("out", array, stream)

    def to_numpy(self, array: Any) -> Any:
        tensor = array.detach().cpu().resolve_neg().resolve_conj()
        name = str(tensor.dtype).removeprefix("torch.")
        if not tensor.is_floating_point() or hasattr(np, name):
            return tensor.numpy()
        # Those that NumPy and ml_dtypes both lack stay bits.
        bits = tensor.view(getattr(torch, f"uint{8 * tensor.itemsize}")).numpy()
        return bits.view(getattr(ml_dtypes, name, bits.dtype))

    def from_numpy(self, like: Any, array: Any) -> Any:
        return torch.from_numpy(array).to(like.device)

    def moved(self, array: Any, device: Any) -> Any:
        return array.to(torch.device(device))

    def current_stream(self, location: int) -> int:
        stream: int = self._raw_stream(location)
        return stream

    def on_stream(self, location: int, stream: int) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = torch.cuda.stream(self.stream_object(location, stream))
        return context

    def stream_object(self, location: int, stream: int) -> Any:
        return torch.cuda.ExternalStream(stream, location) if stream else torch.cuda.default_stream(location)

    def record_event(self, location: int, stream: int) -> Any:
        return self.stream_object(location, stream).record_event()

    def is_complete(self, event: Any) -> bool:
        return bool(event.query())

    def is_capturing(self, location: int, stream: int) -> bool:
        with self.on_stream(location, stream):
            return bool(torch.cuda.is_current_stream_capturing())

    def record_use(self, arrays: list[Any], stream: Any) -> bool:
        """Only for PyTorch's own streams, since another library's may be destroyed before the tensor is freed."""
        if not isinstance(stream, torch.Stream) or isinstance(stream, torch.cuda.ExternalStream):
            return False
        for array in arrays:
            array.record_stream(stream)
        return True

    def _allocate(self, location: int, size: int) -> _core.View:
        memory = torch.empty(size, dtype=torch.uint8, device=location)
        return _core.view("workspace", memory.data_ptr(), DType.u8, (), (), location, True, memory)


TORCH = Torch()
