"""What this machine has."""

import importlib.util
import os
from pathlib import Path

from estoc import _core
from estoc._errors import DeviceError


def gpu_count() -> int:
    try:
        return _core.gpu_count()
    except DeviceError:
        return 0


def best_device() -> str:
    """ESTOC_DEVICE, else the GPU if there is one, else the CPU."""
    return _core.resolve_device("" if os.environ.get("ESTOC_DEVICE") or gpu_count() == 0 else "cuda")


def device_cc(device: int = -1) -> int:
    """10 * major + minor of the kernels that a GPU runs, which ESTOC_ARCH can lower. emulator:gfx942 gives 942.

    -1 is the emulator if ESTOC_DEVICE names it, else the current GPU. The answer is 0 when there is neither.
    """
    if device >= 0:
        return _core.hardware_of(f"cuda:{device}").capability
    name = best_device()
    if name == "cpu":
        return _core.hardware_of("cuda").capability if gpu_count() else 0
    return _core.hardware_of(name).capability


def suggest_nvrtc_of_wheels() -> None:
    """Tells the library where NVIDIA's wheels would have put NVRTC. Nothing is loaded yet."""
    try:
        spec = importlib.util.find_spec("nvidia")
    except ValueError:
        return
    roots = (spec.submodule_search_locations or []) if spec else []
    files = ("cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12")
    _core.suggest_nvrtc([str(path) for file in files for root in roots if (path := Path(root, file)).exists()])
