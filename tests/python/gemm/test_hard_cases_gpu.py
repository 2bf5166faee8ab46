"""The hard cases that need a GPU: arrays past 2^31 elements, streams, graphs and a lack of memory."""

import threading

import numpy as np
import pytest

import estoc
from estoc import Config
from support import F16, needs_gpu, needs_hopper, output_of

pytestmark = needs_gpu


@pytest.fixture(autouse=True)
def seeded(torch):
    torch.manual_seed(1)


@pytest.fixture
def enough_memory(torch):
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("the GPU has less than 20 GiB free")
    yield
    torch.cuda.empty_cache()


def small(torch, *shape):
    return torch.randint(-3, 4, shape, device="cuda").half()


def ones(torch, *shape, dtype="float16"):
    return torch.ones(shape, device="cuda", dtype=getattr(torch, dtype))


def blank(torch, *shape):
    return torch.full(shape, torch.nan, device="cuda", dtype=torch.float16)


def exact(a, b):
    return (a.double() @ b.double()).half()


@pytest.mark.usefixtures("enough_memory")
@pytest.mark.parametrize("schedule", [None, "multistage"])
def test_an_input_past_32_bits(torch, schedule):
    a = torch.zeros(2, 32769, 65536, device="cuda", dtype=torch.int8)
    a[0, :, 0], a[1, :, 0] = 1, 2
    out = torch.full((2, 32769, 16), -1, device="cuda", dtype=torch.int32)
    estoc.matmul(a, ones(torch, 2, 65536, 16, dtype="int8"), out=out, config=Config(schedule=schedule))
    assert torch.equal(out, a[:, :, :1].int().expand_as(out))


@pytest.mark.usefixtures("enough_memory")
@pytest.mark.parametrize(("n", "k"), [(16, 65537), (1, 65536)], ids=["repacked", "vector"])
def test_the_last_column_of_an_input_past_32_bits(torch, n, k):
    a = torch.zeros(65537, k, device="cuda", dtype=torch.float16)
    a[:, -1] = torch.arange(65537, device="cuda") % 1000
    assert torch.equal(estoc.matmul(a, ones(torch, k, n), out=blank(torch, 65537, n)), a[:, -1:].expand(-1, n))


@pytest.mark.usefixtures("enough_memory")
@pytest.mark.parametrize(("n", "schedule"), [(65536, None), (65537, None), (65536, "multistage")])
def test_a_result_and_c_past_32_bits(torch, n, schedule):
    a, b, out = small(torch, 65600, 8), small(torch, 8, n), ones(torch, 65600, n)
    estoc.matmul(a, b, c=out, out=out, config=Config(schedule=schedule))
    for rows, results in zip(a.split(4096), out.split(4096), strict=True):
        assert torch.equal(results, exact(rows, b) + 1)


@pytest.mark.usefixtures("enough_memory")
def test_groups_past_32_bits(torch):
    a, b = ones(torch, 65600, 65536), torch.zeros(2, 8, 65536, device="cuda", dtype=torch.float16)
    a[-1], b[0, :, -1], b[1, :, -1] = 5, 1, 2
    offsets = torch.tensor([65540, 65600], device="cuda", dtype=torch.int32)
    out = estoc.grouped_matmul(a, b.mT, offsets, out=blank(torch, 65600, 8))
    assert out[:, 0].tolist() == [1] * 65540 + [2] * 59 + [10]


@pytest.mark.usefixtures("enough_memory")
@pytest.mark.parametrize("memory_format", ["contiguous_format", "channels_last"])
def test_an_image_past_32_bits(torch, memory_format):
    options = {"device": "cuda", "dtype": torch.float16, "memory_format": getattr(torch, memory_format)}
    x, w = torch.empty((1, 514, 2048, 2048), **options).fill_(1), torch.empty((1, 514, 3, 3), **options).fill_(1)
    taps = torch.full((2048,), 3.0, device="cuda")
    taps[[0, -1]] = 2
    windows, y = torch.outer(taps, taps), blank(torch, 1, 1, 2048, 2048).float()
    assert torch.equal(estoc.conv2d(x, w, padding=1, out=y)[0, 0], 514 * windows)
    dy = ones(torch, 1, 1, 2048, 2048)
    dw = estoc.conv2d_wgrad(x, w.shape, dy, padding=1, out_dtype="f32")
    reach = torch.tensor([2047.0, 2048, 2047], device="cuda")
    assert torch.equal(dw, torch.outer(reach, reach).expand_as(dw))
    estoc.conv2d_dgrad(x.shape, w, dy, padding=1, out=x.fill_(torch.nan))
    assert (x == windows.half()).all()


@pytest.mark.parametrize("cluster", [None, *(pytest.param(each, marks=needs_hopper) for each in ((2, 1), (1, 2)))])
def test_a_cluster_across_two_groups(torch, cluster):
    a, b = ones(torch, 1408, 640, dtype="bfloat16"), ones(torch, 640, 1408, dtype="bfloat16")
    offsets = torch.tensor([384, 640], device="cuda", dtype=torch.int32)
    config = cluster and Config(tile=(128, 128), cluster=cluster)
    out = estoc.grouped_matmul(a, b, offsets, out=blank(torch, 2, 1408, 1408).bfloat16(), config=config)
    assert (out[0] == 384).all()
    assert (out[1] == 256).all()


SHARING_COUNTERS = [
    Config(split_k=4),
    Config(split_k=4, reduction="parallel"),
    Config(split_k=4, reduction="serial"),
    pytest.param(Config(reduction="stream_k"), marks=needs_hopper),
]


@pytest.mark.parametrize("config", SHARING_COUNTERS, ids=str)
def test_a_graph_captured_on_another_stream_replays_with_new_inputs(torch, config):
    a, b, out = small(torch, 16, 7168), small(torch, 1024, 7168).T, blank(torch, 16, 1024)
    estoc.matmul(a, b, config=config)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        estoc.matmul(a, b, out=out, config=config)
    for _ in range(100):
        a.copy_(small(torch, 16, 7168))
        out.fill_(torch.nan)
        graph.replay()
        assert torch.equal(out, exact(a, b))


@pytest.mark.parametrize("config", SHARING_COUNTERS, ids=str)
def test_one_plan_on_two_streams(torch, config):
    b = small(torch, 1024, 7168).T
    work = [(torch.cuda.Stream(), small(torch, 16, 7168), blank(torch, 5000, 16, 1024)) for _ in range(2)]
    torch.cuda.synchronize()
    for repeat in range(5000):
        for stream, a, results in work:
            estoc.matmul(a, b, out=results[repeat], config=config, stream=stream)
    torch.cuda.synchronize()
    assert all((results == exact(a, b)).all() for _, a, results in work)


def test_a_call_that_must_synchronize_leaves_a_graph_capture_valid(torch):
    a, host = small(torch, 64, 64), np.ones((64, 64), F16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(estoc.ArgumentError, match="being captured"):
            estoc.matmul(host, host, device="cuda", stream=torch.cuda.current_stream())
        result = estoc.matmul(a, a)
    graph.replay()
    assert torch.equal(result, exact(a, a))


def test_first_cuda_call_of_a_thread(torch):
    a, b, out = small(torch, 64, 64), small(torch, 64, 64), blank(torch, 64, 64)
    thread = threading.Thread(target=lambda: estoc.matmul(a, b, out=out))
    thread.start()
    thread.join()
    assert torch.equal(out, exact(a, b))


def test_forks():
    code = """
import os, numpy as np, estoc
a = np.ones((64, 333), np.float16)
def multiply():
    try:
        print((estoc.matmul(a, a.T, device="cuda") == 333).all(), flush=True)
    except estoc.DeviceError as error:
        print("forked child" in str(error), flush=True)
for _ in range(2):  # a child can use the GPU only if its parent has not
    if os.fork() == 0:
        multiply()
        os._exit(0)
    os.wait()
    multiply()
"""
    assert output_of(code, PYTHONWARNINGS="ignore").split() == ["True"] * 4


def test_out_of_memory_and_the_next_call(torch):
    """The workspace would hold 1024 slices of a GiB each."""
    a, b, out = np.ones((1, 1), F16), small(torch, 64, 64), blank(torch, 16384, 16384)
    config = Config(tile=(128, 128), split_k=1024, reduction="parallel")
    rows = ones(torch, 16384, 65536)
    with pytest.raises(torch.OutOfMemoryError):
        estoc.matmul(rows, rows.T, out=out, config=config)
    assert out.isnan().all()
    wide = np.broadcast_to(a, (2**20, 2**20))
    with pytest.raises(estoc.DeviceError, match="no room for"):
        estoc.matmul(wide[:1], wide, device="cuda", config=Config(schedule="multistage", alignment=8))
    assert torch.equal(estoc.matmul(b, b), exact(b, b))
    assert estoc.matmul(a, a, device="cuda") == 1
