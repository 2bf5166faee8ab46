"""The module `conv2d_test_utils` that CUTLASS's convolution tests import. Put this folder on PYTHONPATH.

Importing it installs CUTLASS's names, so such a test runs under pytest as well as with estoc.compat. The count of
convolutions is printed at exit, since a test that is skipped also succeeds.
"""

import atexit
import sys
import unittest
from collections.abc import Sequence
from functools import cache

import numpy as np

import estoc.compat
from conv2d_problems import conv2d_few_channel_problemsizes, get_conv_problems
from conv2d_reference import Problem, convolve
from estoc import DataType, device_cc
from estoc._types import NUMPY_TYPES

__all__ = ["add_test", "conv2d_few_channel_problemsizes", "device_cc", "get_conv_problems", "unittest"]

_BETA, _SLOPE = 0.5, 0.5
_ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.where(x > 0, x, _SLOPE * x),
}

_passed = []
estoc.compat.install()
atexit.register(lambda: _passed and print(f"{len(_passed)} exact convolutions", file=sys.stderr))


@cache
def _case(kind: str, problem: Problem, largest: int) -> tuple[np.ndarray, ...]:
    """A, B and C, and the result before its activation. f32 holds every sum of such integers exactly."""
    random = np.random.default_rng(80)
    a, b, c = (random.integers(-largest, largest + 1, shape, np.int8) for shape in problem.shapes(kind))
    return a, b, c, convolve(kind, problem, a.astype(np.float32), b.astype(np.float32)) + np.float32(_BETA) * c


def check_problems(
    plan: estoc.Conv2d,
    problems: Sequence[Problem],
    element: DataType,
    element_output: DataType,
    largest: int = 3,
    activation: str = "identity",
    split_k: tuple[str, int] = ("serial", 1),
) -> None:
    """Runs a plan on integers up to `largest` in size, and raises unless every result is exact."""
    inputs, output = NUMPY_TYPES[element], NUMPY_TYPES[element_output]
    plan.activation = (activation, _SLOPE) if activation == "leaky_relu" else activation
    for problem in problems:
        a, b, c, exact = _case(plan.kind, problem, largest)
        d = np.full(c.shape, np.nan, output)
        geometry = problem.stride, problem.padding, problem.dilation
        plan.run(a.astype(inputs), b.astype(inputs), c.astype(output), d, *geometry, 1.0, _BETA, split_k)
        expected = _ACTIVATIONS[activation](exact).astype(output)
        if not np.array_equal(d, expected):  # far quicker than the assertion, which describes the difference
            np.testing.assert_array_equal(d, expected, f"{plan.kind} of {problem}")
        _passed.append(problem)


def add_test(
    cls: type,
    cc: int,
    conv_kind: str,
    problem_sizes: Sequence[Problem],
    element: DataType,
    element_accumulator: DataType,
    element_output: DataType,
    opclass: str,
    threadblock_shape: Sequence[int],
    warp_count: Sequence[int],
    instruction_shape: Sequence[int],
    stages: int,
    iterator_algorithm: str | None = None,
    swizzle: int | None = None,
    split_k_mode: str = "serial",
    split_k_slices: int = 1,
    activation: str = "identity",
) -> None:
    """Attaches one test to `cls`, under a name that no other has. `cc` reaches only the name."""

    def test(_self: unittest.TestCase) -> None:
        plan = estoc.Conv2d(
            conv_kind,
            element=element,
            element_C=element_output,
            element_D=element_output,
            element_accumulator=element_accumulator,
        )
        plan.opclass = opclass
        plan.tile_description = {
            "threadblock_shape": threadblock_shape,
            "warp_count": warp_count,
            "instruction_shape": instruction_shape,
            "stages": stages,
        }
        plan.iterator_algorithm = iterator_algorithm
        plan.swizzling_stride = swizzle or 1
        largest = 7 if element is DataType.f32 else 2 if element_accumulator is DataType.f16 else 3
        check_problems(
            plan, problem_sizes, element, element_output, largest, activation, (split_k_mode, split_k_slices)
        )

    channels = {problem.channels for problem in problem_sizes}
    parts = (
        f"test_sm{cc}_{conv_kind}_{element.name}_{element_accumulator.name}_{element_output.name}_{opclass}",
        *("x".join(map(str, shape)) for shape in (threadblock_shape, warp_count, instruction_shape)),
        f"stages{stages}",
        iterator_algorithm,
        len(channels) == 1 and f"c{min(channels)}",
        swizzle and f"swizzle{swizzle}",
        f"{split_k_mode}{split_k_slices}_{activation}",
    )
    name = "_".join(filter(None, parts))
    while hasattr(cls, name):
        name += "_again"
    setattr(cls, name, test)
