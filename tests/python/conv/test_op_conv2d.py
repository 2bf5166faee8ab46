"""estoc.op.Conv2d, and the helpers that CUTLASS's convolution tests import."""

import logging
import os

import numpy as np
import pytest

import estoc
from conv2d_reference import Problem
from convolutions import PASSES, TO_NCHW, explain, operands, reference
from estoc import ArgumentError, DataType, DTypeError
from estoc.op import Conv2d
from support import F16, F32, ROOT, assert_exact, integers, needs_hopper, poisoned, run_python

PROBLEM = Problem(2, (9, 8), 8, 16, (3, 2), (1, 2), (2, 3), (1, 2))
GEOMETRY = {"stride": PROBLEM.stride, "padding": PROBLEM.padding, "dilation": PROBLEM.dilation}
HELPERS = os.pathsep.join([str(ROOT / "tests/cutlass_helpers"), os.environ.get("PYTHONPATH", "")])
every_pass = pytest.mark.parametrize("kind", PASSES)


@pytest.fixture
def planned(monkeypatch):
    """Returns the config that the planner would run on an emulator, without compiling it."""

    def config(plan, problem=PROBLEM, dtype=F16, **options):
        calls = []
        for name in ("conv", "conv_dgrad", "conv_wgrad"):
            monkeypatch.setattr(f"estoc.op._conv_plan.{name}", lambda *_, **keywords: calls.append(keywords))
        a, b, d = (np.empty(shape, dtype) for shape in problem.shapes(plan.kind))
        plan.run(a, b, None, d, **options)
        chosen = {name: calls[0][name] for name in ("config", "math")}
        return explain(f"emulator:sm{plan.cc}", plan.kind, problem, dtype, **chosen).config

    return config


@every_pass
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_run(framework, kind, random, request):
    a, b = operands(random, kind, PROBLEM)
    accumulators = reference(kind, PROBLEM, a, b)
    c, d = integers(random, accumulators.shape), poisoned(accumulators.shape, F16)
    arrays = [a, b, c, d]
    if framework == "torch":
        arrays = [request.getfixturevalue("torch").from_numpy(array).permute(TO_NCHW) for array in arrays]
    plan = getattr(estoc, f"Conv2d{kind.title()}")(*arrays, beta=0.5)
    plan.activation = ("leaky_relu", 0.5)
    plan.run(**GEOMETRY, alpha=2, split_k=("parallel", 2), sync=False).sync()
    before = 2 * accumulators + 0.5 * c
    assert_exact(d, np.maximum(before, 0.5 * before))


def test_output_size():
    x, w, y = PROBLEM.shapes("fprop")
    assert Conv2d.output_size(x, w, PROBLEM.padding, PROBLEM.stride, PROBLEM.dilation) == y
    with pytest.raises(ArgumentError, match=r"spans 5x5 .* only 4x4"):
        Conv2d.output_size((1, 4, 4, 8), (8, 3, 3, 8), (0, 0), (1, 1), (2, 2))


@every_pass
@pytest.mark.parametrize(
    ("dtype", "opclass", "tile", "warps", "instruction", "stages"),
    [
        (F16, "simt", (128, 128, 8), (4, 2, 1), (1, 1, 1), 2),
        (F16, "tensor_op", (128, 128, 64), (2, 2, 1), (16, 8, 16), 3),
        (F16, "tensor_op", (128, 64, 32), (2, 2, 1), (16, 8, 8), 3),
        (F32, "simt", (128, 128, 8), (4, 2, 1), (1, 1, 1), 4),
        (F32, "tensor_op", (128, 128, 16), (2, 2, 1), (16, 8, 8), 3),
    ],
)
def test_settings_reach_the_kernel(kind, dtype, opclass, tile, warps, instruction, stages, planned, caplog):
    plan = Conv2d(kind, element=dtype, element_accumulator=DataType.f16, cc=80)
    plan.opclass = opclass
    shapes = {"threadblock_shape": tile, "warp_count": warps, "instruction_shape": instruction}
    with caplog.at_level(logging.WARNING, estoc.logger.name):
        plan.tile_description = shapes | {"stages": stages, "cluster_shape": [2, 1, 1]}
    plan.iterator_algorithm, plan.swizzling_stride = "analytic", 4
    assert not caplog.records
    assert (plan.tile_description.cluster_shape, plan.swizzling_stride) == ([1, 1, 1], 4)
    config = planned(plan, Problem(4, (16, 16), 64, 64, (3, 3)), dtype, split_k=("serial", 2))
    assert (config.tile, config.warps, config.stages, config.swizzle) == (tile, warps, stages, 4)
    assert (config.addressing, config.split_k, config.reduction) == ("analytic", 2, "serial")
    assert (config.cores, config.instruction) == (("simt", None) if opclass == "simt" else ("tensor", instruction))


@pytest.mark.parametrize(
    ("algorithm", "channels"), [("optimized", 8), ("few_channels", 1), ("fixed_channels", 2), ("fixed_channels", 8)]
)
def test_an_iterator_algorithm_asks_for_the_multistage_kernel(algorithm, channels, planned):
    plan = Conv2d(element=F16, cc=90)
    plan.iterator_algorithm = algorithm
    config = planned(plan, Problem(1, (16, 16), channels, 16, (3, 3)))
    assert (config.schedule, config.addressing) == ("multistage", algorithm)


@every_pass
@pytest.mark.parametrize("cc", [80, 90])
def test_every_offered_description_is_followed(cc, kind, planned):
    plan = Conv2d(kind, element=F16, cc=cc)
    descriptions = plan.tile_descriptions()
    assert descriptions
    for description in descriptions:
        assert plan.construct(description).tile_description == description
        assert list(planned(plan, Problem(4, (16, 16), 256, 256, (3, 3))).tile) == description.threadblock_shape


def test_compile_prints_the_kernel(monkeypatch, capsys):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm80")
    plan = Conv2d(element=F16)
    plan.tile_description = {"threadblock_shape": [64, 64, 32]}
    plan.compile(print_module=True)
    assert "estoc" in capsys.readouterr().out


def test_misuse(torch):
    plan = Conv2d("dgrad", element=F16)
    a, b, d = (np.ones(shape, F16) for shape in PROBLEM.shapes("dgrad"))
    for action, error, message in [
        (lambda: Conv2d("forward", element=F16), ArgumentError, "kind is 'forward'"),
        (lambda: Conv2d("wgrad"), ArgumentError, "A has no type"),
        (lambda: setattr(plan, "iterator_algorithm", "few_channels"), ArgumentError, "is for fprop"),
        (lambda: setattr(plan, "iterator_algorithm", "fast"), ArgumentError, "iterator_algorithm is 'fast'"),
        (lambda: setattr(plan, "swizzling_stride", 3), ArgumentError, "1, 2, 4 or 8"),
        (lambda: plan.run(a, b, None, d, split_k=2), ArgumentError, "split_k is 2"),
        (lambda: plan.run(a, b, None, d, split_k=("serial", 0)), ArgumentError, "slices in split_k is 0"),
        (lambda: plan.run(a, b, None, d), ArgumentError, r"\(2, 5, 4, 16\)"),
        (lambda: plan.run(a[0], b, None, d), ArgumentError, "A has shape .* four dimensions"),
        (lambda: plan.run(a, b.astype(F32), None, d), DTypeError, "B is f32"),
        (lambda: plan.run(a, torch.from_numpy(b), None, d), ArgumentError, "pass one kind"),
    ]:
        with pytest.raises(error, match=message):
            action()
    assert (plan.iterator_algorithm, plan.swizzling_stride) == (None, 1)


SCRIPT = """
from conv2d_test_utils import *
import cutlass

class Tests(unittest.TestCase):
    pass

f16, f32 = cutlass.DataType.f16, cutlass.DataType.f32
assert cutlass.Conv2d is cutlass.op.Conv2d
for kind, channels in [("fprop", 2), ("fprop", 4), ("fprop", 4), ("dgrad", 2), ("wgrad", 2)]:
    problems = conv2d_few_channel_problemsizes(channels)[:3]
    add_test(Tests, 80, kind, problems, f16, f32, f16, "tensor_op", [128, 128, 64], [2, 2, 1], [16, 8, 16], 3,
             split_k_slices=2, activation="leaky_relu")
unittest.main()
"""


def test_helpers_for_cutlass_tests_run_every_registration(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    finished = run_python("-m", "estoc.compat", tmp_path / "script.py", PYTHONPATH=HELPERS, ESTOC_DEVICE="cpu")
    assert finished.returncode == 0, finished.stderr
    assert "Ran 5 tests" in finished.stderr
    assert "15 exact convolutions" in finished.stderr


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=needs_hopper) for kind in PASSES])
def test_the_problems_of_cutlass_on_hopper_kernels(kind):
    """In a process of its own, since the helpers install CUTLASS's names."""
    code = f"""
from conv2d_test_utils import *
from conv2d_test_utils import check_problems
from estoc import Conv2d, DataType
problems = get_conv_problems() + [one for c in (1, 2, 4, 8) for one in conv2d_few_channel_problemsizes(c)]
check_problems(Conv2d({kind!r}, element=DataType.f16), problems, DataType.f16, DataType.f16)
"""
    finished = run_python("-c", code, PYTHONPATH=HELPERS)
    assert finished.returncode == 0, finished.stderr
    assert "53 exact convolutions" in finished.stderr
