"""Registers estoc's kernels for aten's own operators, below autograd."""

import threading
from contextlib import ExitStack
from typing import NamedTuple

import torch

from estoc import _core
from estoc._calls.arguments import boolean
from estoc._errors import ArgumentError, DeviceError
from estoc.torch._math import Math, fixed_math
from estoc.torch._native import native_library
from estoc.torch._report import clear_report


class _Settings(NamedTuple):
    math: Math | None
    batch_invariant: bool


enabled_settings: dict[str, _Settings] = {}  # by kind of device
_lock = threading.Lock()


def _switch(kind: str, settings: _Settings | None) -> None:
    with _lock:
        if enabled_settings.pop(kind, None) is not None:
            native_library().estoc_disable(kind == "cuda")
        if settings is None:
            return
        math = None if settings.math is None else settings.math.encode()
        failure = native_library().estoc_enable(kind == "cuda", _core.bridge_address(), math, settings.batch_invariant)
        if failure is not None:
            raise DeviceError(f"PyTorch {torch.__version__} refused estoc's kernels: {failure.decode()}")
        enabled_settings[kind] = settings


def _kind_of(device: object) -> str:
    kind = str(device).partition(":")[0]
    if kind not in ("cuda", "cpu"):
        raise ArgumentError(
            f"device is {device!r}, but must be 'cuda' or 'cpu'; for an emulator, give 'cpu' and set ESTOC_DEVICE"
        )
    if kind == "cpu":
        _core.resolve_device("")  # a wrong ESTOC_DEVICE would leave every call to PyTorch
    elif torch.version.hip or torch.cuda.device_count() == 0:  # is_available would prevent a later fork
        raise DeviceError("device is 'cuda', but PyTorch sees no NVIDIA GPU; for host tensors, call enable('cpu')")
    return kind


def enable(
    device: str | torch.device = "cuda", *, math: Math | None = None, batch_invariant: bool = False
) -> ExitStack:
    """From now on, PyTorch's products and convolutions on that kind of device run on estoc, in every thread.

    It is also a context manager. The first call on a machine compiles for about 10 s, with its C++ compiler.

    device: "cuda", or "cpu" for host tensors, which run on the CPU device or where ESTOC_DEVICE says.
    math: "exact", "tf32" or "tf32x3" for float32. None follows PyTorch's TF32 switches at each call.
    batch_invariant: a row's or an image's bits do not depend on the rest of its batch.
    """
    settings = _Settings(fixed_math(math), boolean("batch_invariant", batch_invariant))
    kind = _kind_of(device)
    clear_report()
    region = ExitStack()
    region.callback(_switch, kind, enabled_settings.get(kind))
    _switch(kind, settings)
    return region


def disable() -> None:
    """Gives PyTorch its own kernels back, on every device. The report stays."""
    for kind in tuple(enabled_settings):
        _switch(kind, None)
