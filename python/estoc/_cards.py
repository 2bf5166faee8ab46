"""The GPUs to compile for. A plan depends on multiprocessors and bandwidth, and not only on the arch."""

from typing import NamedTuple

from estoc import _core

# That one block can have.
_SHARED_BYTES = {80: 166912, 86: 101376, 89: 101376, 90: 232448, 100: 232448, 120: 101376}
ARCHS = {f"sm{capability}": capability for capability in _SHARED_BYTES}


class Model(NamedTuple):
    capability: int
    multiprocessors: int
    gigabytes_per_s: float


MODELS = {
    "a30": Model(80, 56, 933),
    "a100-40gb": Model(80, 108, 1555),
    "a100-80gb-pcie": Model(80, 108, 1935),
    "a100-80gb-sxm": Model(80, 108, 2039),
    "a10": Model(86, 72, 600),
    "a10g": Model(86, 80, 600),
    "a40": Model(86, 84, 696),
    "rtx3090": Model(86, 82, 936),
    "l4": Model(89, 58, 300),
    "l40s": Model(89, 142, 864),
    "rtx4090": Model(89, 128, 1008),
    "h100-pcie": Model(90, 114, 2039),
    "h100-sxm": Model(90, 132, 3352),
    "h100-nvl": Model(90, 132, 3938),
    "h200": Model(90, 132, 4814),
    "b200": Model(100, 148, 7672),
    "rtx5090": Model(120, 170, 1792),
}


class Card(NamedTuple):
    name: str
    capability: int  # that it is compiled for, whatever ESTOC_ARCH says
    descriptions: tuple[_core.Hardware, ...]  # to plan for


def local_card(ordinal: int) -> Card:
    name, capability = _core.gpu_identity(ordinal)
    return Card(name, capability, (_core.hardware_of(f"cuda:{ordinal}"),))


def absent_card(name: str, model: Model) -> Card:
    """The bandwidth that a driver reports is seldom exactly the data sheet's, so its neighbours are planned for too."""
    capability, multiprocessors, gigabytes_per_s = model
    shared_bytes, rates = _SHARED_BYTES[capability], (gigabytes_per_s * 1e3 * factor for factor in (0.97, 1, 1.03))
    return Card(
        name, capability, tuple(_core.hardware_with(capability, multiprocessors, shared_bytes, rate) for rate in rates)
    )
