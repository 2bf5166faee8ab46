"""estoc.op.Conv. What it shares with Conv2d is tested there."""

from dataclasses import replace

import numpy as np
import pytest

from campaign_convolutions import KINDS
from conv2d_reference import Problem
from convolutions import geometry_of, operands, reference
from estoc import ArgumentError
from estoc.op import Conv
from support import F16, assert_exact, integers, poisoned

PROBLEMS = {
    1: Problem(2, (21,), 8, 16, (3,), ((4, 0),), (3,), (2,), groups=2),
    2: Problem(2, (9, 8), 8, 16, (3, 2), (1, (0, 1)), (2, 3)),
    3: Problem(2, (4, 6, 5), 8, 16, (2, 3, 3), ((1, 0), 1, 0), (1, 2, 2), groups=4),
}
OUTPUT_PADDING = {1: (2,), 2: (0, 1), 3: (0, 1, 0)}

every_kind = pytest.mark.parametrize("kind", KINDS)
every_rank = pytest.mark.parametrize("rank", PROBLEMS)


def problem_and_geometry(kind, rank):
    if kind != "transpose":
        return PROBLEMS[rank], geometry_of(PROBLEMS[rank])
    added = {"output_padding": OUTPUT_PADDING[rank]}
    return replace(PROBLEMS[rank], **added), geometry_of(PROBLEMS[rank]) | added


@every_kind
@every_rank
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_run(framework, rank, kind, random, request):
    problem, geometry = problem_and_geometry(kind, rank)
    a, b = operands(random, kind, problem)
    sums = reference(kind, problem, a, b)
    c, d = integers(random, sums.shape), poisoned(sums.shape, F16)
    arrays = [a, b, c, d]
    if framework == "torch":
        arrays = [request.getfixturevalue("torch").from_numpy(array).movedim(-1, 1) for array in arrays]
    plan = Conv(kind, *arrays, beta=0.5)
    plan.activation = "relu"
    plan.run(**geometry, alpha=2)
    assert (plan.kind, plan.rank) == (kind, rank)
    assert_exact(d, np.maximum(2 * sums + 0.5 * c, 0))


@every_kind
@every_rank
def test_output_size(rank, kind):
    problem, geometry = problem_and_geometry(kind, rank)
    x, w, y = problem.shapes("transpose" if kind == "transpose" else "fprop")
    assert Conv(kind, element=F16, rank=rank).output_size(x, w, **geometry) == y


@every_kind
@every_rank
@pytest.mark.parametrize("cc", [80, 90])
def test_every_offered_description_can_be_chosen(cc, rank, kind):
    plan = Conv(kind, element=F16, cc=cc, rank=rank)
    descriptions = plan.tile_descriptions()
    assert descriptions
    assert [plan.construct(description).tile_description for description in descriptions] == descriptions


def test_misuse():
    problem, geometry = problem_and_geometry("fprop", 3)
    x, w, y = (np.ones(shape, F16) for shape in problem.shapes("fprop"))
    plan = Conv(element=F16, rank=3)
    for action, message in [
        (lambda: Conv("forward", element=F16), "kind is 'forward', but must be .* 'wgrad' or 'transpose'"),
        (lambda: Conv(element=F16, rank=5), "rank is 5, but must be 1, 2 or 3"),
        (lambda: Conv(A=x[0, 0, 0], element=F16), r"A has shape \(5, 8\), but must have 3, 4 or 5 dimensions"),
        (lambda: Conv(A=x, B=w[0], element=F16), "B has shape .* five dimensions"),
        (lambda: Conv(element=F16).run(x, w, None, y), "A has shape .* four dimensions; .* with their rank"),
        (lambda: plan.run(x, w, None, y, **geometry, output_padding=1), "output_padding is 1, which is for the kind"),
        (lambda: plan.output_size(x.shape, w.shape), "has 8 channels but w .* has 2"),
        (lambda: plan.output_size(x.shape[1:], w.shape), "x_shape is .* but must have five extents"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            action()
    assert (y == 1).all()
