"""Exported graphs store the integers of estoc::fused, so their meaning never changes."""

import dataclasses
import importlib
from typing import get_args

import pytest

from estoc import Config, _config
from estoc._calls.geometry import Convolution

pytest.importorskip("torch", reason="PyTorch is not installed")
encoding = importlib.import_module("estoc.torch._fused_encoding")


def test_a_config():
    numbers = [64, 32, 0, 2, 1, 3, 3, 4, 2, 8, 2, 2, 2, 0, 16, 8, 16, 4, 2]
    shapes = {"tile": (64, 32), "cluster": (2, 1), "warps": (2, 2), "instruction": (16, 8, 16)}
    names = {"schedule": "multistage", "reduction": "serial", "cores": "tensor", "addressing": "optimized"}
    config = Config(stages=3, split_k=4, swizzle=8, alignment=4, **shapes, **names)
    assert None not in dataclasses.astuple(config)
    assert encoding.encoded_config(config) == numbers
    assert encoding.decoded_config(tuple(numbers)) == config


@pytest.mark.parametrize("kind", ["Schedule", "Reduction", "Cores", "Addressing"])
def test_every_name_of_a_config_has_a_number(kind):
    for name in get_args(getattr(_config, kind)):
        config = Config(**{kind.lower(): name})
        assert encoding.decoded_config(tuple(encoding.encoded_config(config))) == config


def test_a_convolution():
    numbers = [1, 2, 3, 4, 5, 6, 7, 8, 1]
    convolution = Convolution("dgrad", stride=(2, 3), padding=(4, 5), dilation=(6, 7), groups=8, layout="nhwc")
    assert encoding.encoded_convolution(convolution) == numbers
    assert encoding.decoded_convolution(tuple(numbers)) == convolution


def test_a_convolution_of_another_rank_or_with_more_padding():
    for numbers, convolution in [
        ([0, 2, 3, 4, 5, 0, 6, 0], Convolution("fprop", (2,), (3, 5), (4,), 6, "nchw")),
        (
            [3, 2, 3, 4, 5, 6, 7, 4, 5, 1, 0, 8, 1],
            Convolution("transpose", (2, 3), (4, 5), (6, 7), 8, "nhwc", output_padding=(1, 0)),
        ),
    ]:
        assert encoding.encoded_convolution(convolution) == numbers
        assert encoding.decoded_convolution(tuple(numbers)) == convolution
