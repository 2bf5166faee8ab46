"""`estoc info`: what this machine has, and what it lacks for a GPU run."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import estoc
from estoc import _core
from estoc._devices import best_device, gpu_count
from estoc._errors import Error


def _cpu() -> str:
    return f"{_core.cpu_instruction_set()}, {_core.cpu_threads()} threads"


def _gpu(ordinal: int) -> str:
    hardware = _core.hardware_of(f"cuda:{ordinal}")
    allowed = hardware.capability  # ESTOC_ARCH may lower it
    kernels = "too old for the kernels" if allowed < 80 else f"runs the sm_{90 if allowed == 90 else 80} kernels"
    figures = (
        f"{hardware.multiprocessors} multiprocessors, {hardware.bytes_per_us / 1e3:.0f} GB/s, "
        f"{hardware.shared_bytes // 1024} KiB of shared memory"
    )
    return f"{_core.gpu_name(ordinal)}, sm_{_core.gpu_capability(ordinal)}, {figures}; {kernels}"


def _nvrtc() -> str:
    if gpu_count() > 0:
        _core.check_nvrtc_for_driver()
    return _core.nvrtc_version()


def _cache() -> str:
    folder = _core.cache_directory()
    if not folder:
        return "none, since neither ESTOC_CACHE_DIR nor HOME is set"
    sizes = [entry.stat().st_size for entry in Path(folder).glob("kernels-*/*")]
    return f"{folder}: {len(sizes)} kernels, {sum(sizes) / 2**20:.1f} of {_core.cache_limit_mib()} MiB"


def _tuning() -> str:
    if not _core.tuning_path():
        return "none, since there is no cache folder"
    try:
        summary = _core.tuning_summary()
    except Error as error:
        return f"not used, since {error}"
    unused = f", of which {summary.unknown} have words that this release does not know" if summary.unknown else ""
    return f"{_core.tuning_path()}: {summary.configs} tuned configs for {summary.gpus} GPU models{unused}"


def run(_arguments: argparse.Namespace) -> int:
    missing = []

    def show(label: str, probe: Callable[[], str], needed_for_gpu: bool = False) -> None:
        try:
            found = probe()
        except (Error, OSError) as error:
            found = f"missing: {error}"
            if needed_for_gpu:
                missing.append(label)
        print(f"{label:<12} {found}")

    show("estoc", lambda: estoc.__version__)
    show("cpu", _cpu)
    show("CUDA driver", _core.driver_version, needed_for_gpu=True)
    for ordinal in range(gpu_count()):
        show(f"cuda:{ordinal}", partial(_gpu, ordinal))
    show("NVRTC", _nvrtc, needed_for_gpu=True)
    show("emulator", lambda: f"sm80, sm90 and gfx942, through {_core.host_compiler_version()}")
    show("cache", _cache)
    show("tuning", _tuning)
    show("best device", best_device)
    if gpu_count() == 0:
        missing.insert(0, "GPU")
    print(f"\nMissing for a GPU run: {', '.join(missing)}." if missing else "\nEverything for a GPU run is here.")
    return 0
