"""Arrays that live on the GPU: streams, graphs and memory."""

import pytest

import estoc
from estoc import Config
from support import needs_gpu

pytestmark = needs_gpu


def tensor(torch, *shape, dtype=None):
    return torch.randint(-3, 4, shape, device="cuda").to(dtype or torch.bfloat16)


def exact(a, b, dtype=None):
    return (a.double() @ b.double()).to(dtype or a.dtype)


@pytest.fixture(autouse=True)
def seeded(torch):
    torch.manual_seed(1)


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(1, 4096, 4096), (16, 6144, 512), (512, 4096, 1024), (2048, 7168, 256), (4097, 1001, 333), (256, 256, 16384)],
)
def test_default_plans_at_real_sizes(torch, m, n, k):
    a, b, c = tensor(torch, m, k), tensor(torch, n, k).T, tensor(torch, m, n)
    assert torch.equal(estoc.matmul(a, b), exact(a, b))
    expected = (a.double() @ b.double() + c.double()).to(a.dtype)
    assert torch.equal(estoc.matmul(a, b, c=c, out=c), expected)


@pytest.mark.parametrize(
    ("dtype", "math"),
    [("float32", None), ("float32", "tf32"), ("float32", "tf32x3"), ("float64", None), ("int8", None), ("uint8", None)],
)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 4096, 4096), (2048, 2304, 1024), (1001, 515, 333), (128, 128, 16384)])
def test_other_types_at_real_sizes(torch, dtype, math, m, n, k):
    a, b = (tensor(torch, *shape).to(torch.int8).to(getattr(torch, dtype)) for shape in ((m, k), (k, n)))
    assert torch.equal(estoc.matmul(a, b, math=math), exact(a, b, None if a.is_floating_point() else torch.int32))


@pytest.mark.parametrize("columns", [512, 509])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_padding_of_the_result_is_untouched(torch, columns, dtype):
    a, b = tensor(torch, 500, 512), tensor(torch, 512, 512)[:, :columns]
    buffer = torch.full((1024, 1024), 2.0, device="cuda", dtype=getattr(torch, dtype))
    expected = buffer.clone()
    expected[:500, :columns] = exact(a, b, buffer.dtype)
    estoc.matmul(a, b, out=buffer[:500, :columns])
    assert torch.equal(buffer, expected)


def test_same_bits_every_time(torch):
    a, b = (torch.randn(shape, device="cuda", dtype=torch.float16) for shape in ((300, 9000), (9000, 520)))
    for config in (None, Config(split_k=7)):
        first = estoc.matmul(a, b, config=config)
        assert all(torch.equal(first, estoc.matmul(a, b, config=config)) for _ in range(20))
        torch.testing.assert_close(first.double(), a.double() @ b.double(), rtol=1e-3, atol=0.02)


def test_chain_of_dependent_launches(torch):
    shift = torch.eye(2048, device="cuda", dtype=torch.bfloat16).roll(1, 1)
    x = start = tensor(torch, 1024, 2048)
    for _ in range(200):
        x = estoc.matmul(x, shift)
    assert torch.equal(x, start.roll(200, 1))


def test_prefetched_weights_are_those_that_the_previous_kernel_wrote(torch):
    x, weights, expected, results = tensor(torch, 8, 4096), tensor(torch, 2048, 4096), [], []
    factors = [(tensor(torch, 2048, 8), tensor(torch, 8, 4096)) for _ in range(30)]
    for left, right in factors:
        expected.append(exact(x, exact(left, right).T, torch.float32))
    torch.cuda._sleep(200_000_000)  # so that the calls queue up
    for left, right in factors:
        estoc.matmul(left, right, out=weights)
        results.append(estoc.matmul(x, weights.T, out_dtype="f32"))
    assert all(map(torch.equal, results, expected))


@pytest.mark.parametrize("explicit", [False, True])
def test_call_is_ordered_on_its_stream_and_does_not_wait(torch, explicit):
    a, b, later = tensor(torch, 100, 333), tensor(torch, 333, 72), tensor(torch, 100, 333)
    stream = torch.cuda.Stream()
    for _ in range(2):  # the first pass compiles and allocates
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            a.zero_()
            torch.cuda._sleep(400_000_000)
            a.copy_(later)
            result = None if explicit else estoc.matmul(a, b)
        result = estoc.matmul(a, b, stream=stream) if explicit else result
        still_running = not stream.query()
    torch.cuda.synchronize()
    assert still_running
    assert torch.equal(result, exact(later, b))


@pytest.mark.parametrize(
    ("k", "config"), [(256, None), (1001, Config(split_k=4)), (72, Config(tile=(192, 56), stages=3))]
)
def test_graph_replays_with_new_inputs(torch, k, config):
    """The second case has a workspace, and the third has its kernel compiled during the capture."""
    a, b = tensor(torch, 200, k), tensor(torch, 136, k).T
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = estoc.matmul(a, b, config=config)
    for _ in range(5):
        a.copy_(tensor(torch, 200, k))
        graph.replay()
        assert torch.equal(result, exact(a, b))


@pytest.mark.parametrize(("k", "config"), [(512, None), (1001, None), (4096, Config(split_k=4))])
def test_memory_is_what_explain_reports(torch, k, config):
    a, b, out = tensor(torch, 256, k), tensor(torch, 256, k).T, tensor(torch, 256, 256)
    reported = estoc.explain(a, b, out=out, config=config).workspace_bytes
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    estoc.matmul(a, b, out=out, config=config)
    assert torch.cuda.max_memory_allocated() - before == -(-reported // 512) * 512
    assert torch.cuda.memory_allocated() == before
    assert (reported == 0) == (k == 512)


def test_gpu_arrays_never_run_on_the_cpu(torch, monkeypatch):
    a = tensor(torch, 8, 8)
    with pytest.raises(estoc.ArgumentError, match="GPU arrays run where they are"):
        estoc.matmul(a, a, device="cpu")
    with pytest.raises(estoc.ArgumentError, match="b is on the host but a is on cuda:0"):
        estoc.matmul(a, a.cpu())
    monkeypatch.setenv("ESTOC_DEVICE", "cpu")
    assert estoc.explain(a, a).device == "cuda:0"
