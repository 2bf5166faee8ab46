"""Convolutions of arrays that live on the GPU: real sizes, streams, graphs and memory."""

import pytest

import estoc
from conv2d_reference import Problem
from convolutions import PASSES, TO_NCHW, call, geometry_of, torch_pass
from support import needs_gpu

pytestmark = needs_gpu
every_pass = pytest.mark.parametrize("kind", PASSES)

LAYERS = {
    "stem": Problem(4, (224, 224), 3, 64, (7, 7), (3, 3), (2, 2)),
    "3x3": Problem(8, (56, 56), 64, 64, (3, 3), (1, 1)),
    "strided": Problem(16, (28, 28), 256, 256, (3, 3), (1, 1), (2, 2)),
    "1x1": Problem(16, (14, 14), 1024, 256, (1, 1)),
    "depthwise": Problem(4, (56, 56), 144, 144, (3, 3), (1, 1), groups=144),
}


@pytest.fixture(autouse=True)
def seeded(torch):
    torch.manual_seed(1)


def tensors(torch, kind, problem):
    """The two inputs, channels-last."""
    shapes = problem.shapes(kind)[:2]
    return [torch.randint(-3, 4, shape, device="cuda").bfloat16().permute(TO_NCHW) for shape in shapes]


def exact(kind, problem, a, b):
    """Rounded, since cuDNN may use an FFT, which is not exact on integers."""
    return torch_pass(kind, problem, a.double(), b.double()).round().to(a.dtype)


@every_pass
@pytest.mark.parametrize("layer", LAYERS)
def test_default_plans_at_real_sizes(torch, layer, kind):
    problem = LAYERS[layer]
    a, b = tensors(torch, kind, problem)
    expected = exact(kind, problem, a, b)
    result = call(kind, a, b, expected.shape, **geometry_of(problem))
    assert torch.equal(result, expected)
    assert result.is_contiguous(memory_format=torch.channels_last)


@every_pass
def test_contiguous_tensors_and_the_reported_workspace(torch, kind):
    problem = LAYERS["strided"]
    a, b = (tensor.contiguous() for tensor in tensors(torch, kind, problem))
    expected = exact(kind, problem, a, b)
    keywords = geometry_of(problem) | {"out": torch.full(expected.shape, torch.nan, device="cuda", dtype=a.dtype)}
    reported = call(kind, a, b, expected.shape, explain=True, **keywords).workspace_bytes
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    torch.cuda.reset_peak_memory_stats()
    call(kind, a, b, expected.shape, **keywords)
    assert torch.cuda.memory_stats()["requested_bytes.all.peak"] - before <= reported
    assert torch.equal(keywords["out"], expected)


@every_pass
def test_a_graph_captured_on_another_stream_sees_new_inputs(torch, kind):
    problem = LAYERS["strided"]
    a, b = tensors(torch, kind, problem)
    shape = exact(kind, problem, a, b).shape
    call(kind, a, b, shape, **geometry_of(problem))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call(kind, a, b, shape, **geometry_of(problem))
    for _ in range(3):
        a.copy_(tensors(torch, kind, problem)[0])
        graph.replay()
        assert torch.equal(result, exact(kind, problem, a, b))


def test_wgrad_gives_the_same_bits_every_time(torch):
    problem = LAYERS["3x3"]
    dy, x = (torch.randn_like(tensor) for tensor in tensors(torch, "wgrad", problem))
    first, *others = (estoc.conv2d_wgrad(x, (64, 64, 3, 3), dy, padding=1, out_dtype="f32") for _ in range(10))
    assert all(torch.equal(first, other) for other in others)
