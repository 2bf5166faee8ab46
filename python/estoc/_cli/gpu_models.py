"""The GPUs to compile for. A plan depends on the SM count and the bandwidth, and not only on the arch."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from estoc import _core

# The most shared memory of one block, by compute capability.
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227, 120: 99, 121: 99}


class Archs:
    """The choices of --arch. --help lists those of known GPUs, but any name from sm80 on is accepted."""

    def __iter__(self) -> Iterator[str]:
        return (f"sm{capability}" for capability in _SHARED_KIB)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and re.fullmatch(r"sm([89]|[1-8][0-9])[0-9]", name) is not None


class Model(NamedTuple):
    capability: int
    multiprocessors: int
    gigabytes_per_s: float
    shared_kib: int | None = None  # by default that of its arch


MODELS = {
    "a30": Model(80, 56, 933),
    "a100-40gb": Model(80, 108, 1555),
    "a100-80gb-pcie": Model(80, 108, 1935),
    "a100-80gb-sxm": Model(80, 108, 2039),
    "a10": Model(86, 72, 600),
    "a10g": Model(86, 80, 600),
    "a40": Model(86, 84, 696),
    "rtx3090": Model(86, 82, 936),
    "jetson-agx-orin": Model(87, 16, 205),
    "l4": Model(89, 58, 300),
    "l40s": Model(89, 142, 864),
    "rtx4090": Model(89, 128, 1008),
    "h100-pcie": Model(90, 114, 2039),
    "h100-sxm": Model(90, 132, 3352),
    "h100-nvl": Model(90, 132, 3938),
    "h20": Model(90, 78, 4023),
    "h200": Model(90, 132, 4814),
    "h800": Model(90, 132, 3352),
    "b200": Model(100, 148, 7672),
    "b300": Model(103, 148, 7672),
    "jetson-agx-thor": Model(110, 20, 273),
    "rtx5090": Model(120, 170, 1792),
    "gb10": Model(121, 48, 273),
}


class TargetGpu(NamedTuple):
    name: str
    capability: int  # that it is compiled for, whatever ESTOC_ARCH says
    descriptions: tuple[_core.Hardware, ...]  # to plan for


def local_gpu(ordinal: int) -> TargetGpu:
    name, capability = _core.gpu_name(ordinal), _core.gpu_capability(ordinal)
    return TargetGpu(name, capability, (_core.hardware_of(f"cuda:{ordinal}"),))


def described_gpu(name: str, model: Model) -> TargetGpu:
    """A driver seldom reports exactly the data sheet's bandwidth, so nearby values are planned for too."""
    capability, multiprocessors, gigabytes_per_s, shared_kib = model
    # For an arch that is not listed, every known size is planned for.
    sizes = {size} if (size := shared_kib or _SHARED_KIB.get(capability)) else set(_SHARED_KIB.values())
    descriptions = (
        hardware
        for kib in sorted(sizes)
        for factor in (0.97, 1, 1.03)
        for hardware in _core.hardware_with(
            name if name in MODELS else "", capability, multiprocessors, 1024 * kib, gigabytes_per_s * 1e3 * factor
        )
    )
    return TargetGpu(name, capability, tuple(descriptions))
