"""Seeded random convolutions of one to three axes, against PyTorch in float64, into poisoned results between guards.

A test fixes some traits of its calls, and the campaign's generator draws the rest: geometry, types, epilogue, and the
strides of each array. Calls of one family share their kernels, which take seconds to compile for an emulator.
"""

import itertools
import zlib

import numpy as np
import pytest

import campaign
import estoc
from campaign_convolutions import FORMATS, KINDS, LAYERS, ConvDraw, convolution
from conv2d_reference import convolve
from convolutions import reference, with_torch
from support import BF16, F32, in_ci, needs_gpu

RANKS = (1, 2, 3)
EMULATORS = ("emulator:sm90", "emulator:sm80", "emulator:sm90", "emulator:gfx942", "emulator:sm90")
BF16_INPUTS = {"inputs": (BF16, BF16)}

every_kind = pytest.mark.parametrize("kind", KINDS)
every_layer = pytest.mark.parametrize("layer", LAYERS)


@np.errstate(invalid="ignore")
def check_family(device, kind, calls, seed=0, reference=reference, **traits):
    family = zlib.crc32(f"{kind} {traits}".encode())
    for index in range(calls):
        draw = ConvDraw(seed, family, index, 300 if device == "cuda" else 110, traits)
        call = convolution(draw, kind, reference)
        try:
            campaign.check(call, device, None)
        except (AssertionError, estoc.Error) as error:
            raise AssertionError(f"estoc.{call.function.__name__}({campaign.describe(call.arguments)})") from error


@every_kind
def test_the_campaigns_reference_agrees_with_pytorch(torch, kind):
    def both(*arguments):
        expected = with_torch(*arguments)
        np.testing.assert_allclose(convolve(*arguments), expected, atol=1e-9)
        return expected

    for rank, layer in itertools.product(RANKS, ("any", "groups", "depthwise")):
        check_family("cpu", kind, 2, reference=both, rank=rank, layer=layer, real=True, inputs=(F32, F32))


@every_kind
@every_layer
def test_on_the_cpu(layer, kind):
    for rank, format_, seed in itertools.product(RANKS, FORMATS, range(2)):
        check_family("cpu", kind, 1, seed, layer=layer, rank=rank, format=format_)


@every_kind
@every_layer
def test_infinities_and_nan_on_the_cpu(layer, kind):
    for rank in RANKS:
        check_family("cpu", kind, 2, layer=layer, rank=rank, real=True, **BF16_INPUTS)


@pytest.mark.parametrize(
    ("device", "kind", "layer", "rank", "format_"),
    [
        ("emulator:sm90", "fprop", "usual", 3, "channels first"),
        ("emulator:sm90", "wgrad", "small groups", 2, "channels last"),
        ("emulator:sm80", "transpose", "narrow", 3, "channels last"),
        ("emulator:gfx942", "dgrad", "any", 1, "channels first"),
    ],
)
def test_a_few_on_the_emulators(device, kind, layer, rank, format_):
    traits = {"layer": layer, "rank": rank, "format": format_, "spacing": "dense", "aligned": True} | BF16_INPUTS
    check_family(device, kind, 2, **traits)


@pytest.mark.parametrize(
    ("device", "layer", "kind", "rank"),
    [
        pytest.param(device, layer, kind, rank, marks=in_ci)
        for device, (layer, kind), rank in zip(
            itertools.cycle(EMULATORS), itertools.product(LAYERS, KINDS), itertools.cycle(RANKS)
        )
    ],
)
def test_on_the_emulators(device, layer, kind, rank):
    check_family(device, kind, 2, layer=layer, rank=rank)


@every_kind
@every_layer
@pytest.mark.parametrize("rank", [pytest.param(rank, marks=needs_gpu) for rank in RANKS])
def test_on_the_gpu(rank, layer, kind):
    """Once with any traits, and once as networks have them, with infinities and NaN."""
    check_family("cuda", kind, 2, layer=layer, rank=rank)
    check_family("cuda", kind, 2, layer=layer, rank=rank, spacing="dense", real=True, **BF16_INPUTS)
