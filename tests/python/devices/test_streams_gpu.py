"""A call on another stream than that of its arrays: ordering, and the lifetime of their memory."""

import pytest

import estoc
from support import F32, assert_exact, integers, needs_gpu, reference

pytestmark = needs_gpu
STALL_CYCLES = 200_000_000


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@pytest.fixture
def host(random):
    return integers(random, (64, 128), F32), integers(random, (128, 64), F32)


def stall(torch, handle):
    with torch.cuda.stream(torch.cuda.ExternalStream(handle) if handle else torch.cuda.default_stream()):
        torch.cuda._sleep(STALL_CYCLES)


KINDS_OF_STREAM = {
    "torch.cuda.Stream": lambda torch, cupy: torch.cuda.Stream(),
    "torch.Stream": lambda torch, cupy: torch.Stream("cuda"),
    "CuPy's": lambda torch, cupy: cupy.cuda.Stream(non_blocking=True),
}


@pytest.mark.parametrize("kind", KINDS_OF_STREAM.values(), ids=KINDS_OF_STREAM)
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_temporary_is_awaited_and_kept(library, kind, host, torch, cupy):
    upload = cupy.asarray if library == "cupy" else lambda array: torch.from_numpy(array).cuda()
    x, w, stream = *map(upload, host), kind(torch, cupy)
    for stalled in (None, 0, estoc._calls.arguments.stream_handle(stream)):  # the first pass compiles
        for _ in range(4):  # so that free blocks hold no earlier x * 2
            [x * 0 for _ in range(8)]
        torch.cuda.synchronize()
        if stalled is not None:
            stall(torch, stalled)
        result = estoc.matmul(x * 2, w, stream=stream)
        reused = [x * 0 for _ in range(8)]
        torch.cuda.synchronize()
        assert_exact(cupy.asnumpy(cupy.from_dlpack(result)), 2 * reference(*host))
        del reused


@pytest.mark.parametrize("first", ["torch", "cupy"])
def test_mixed_frameworks_are_ordered_both_ways(first, host, torch, cupy):
    pytorchs, cupys = torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    handles = {"torch": pytorchs.cuda_stream, "cupy": cupys.ptr}
    uploads = {"torch": lambda array: torch.from_numpy(array).cuda(), "cupy": cupy.asarray}
    other = "cupy" if first == "torch" else "torch"
    with torch.cuda.stream(pytorchs), cupys:
        a, later = uploads[first](host[0]), uploads[other](host[1])
        b, out = later * 0, later[:64] * 0
        for stalled in (first, other, first):  # the first pass compiles
            b[...], out[...] = 0, 0
            torch.cuda.synchronize()
            stall(torch, handles[stalled])
            b[...] = later
            estoc.matmul(a, b, out=out)
            copy = out + 0
            b[...] = 0
            torch.cuda.synchronize()
            assert_exact(cupy.asnumpy(cupy.from_dlpack(copy)), reference(*host))


def test_the_legacy_streams_handle(host, torch, cupy):
    with torch.cuda.stream(torch.cuda.Stream()):
        result = estoc.matmul(*(torch.from_numpy(array).cuda() for array in host), stream=1)
    assert_exact(result.cpu().numpy(), reference(*host))
    assert_exact(estoc.matmul(*map(cupy.asarray, host), stream=1).get(), reference(*host))


def test_another_frameworks_array_does_not_break_a_capture(host, torch, cupy):
    a, b, graph = torch.zeros(64, 128, device="cuda"), cupy.asarray(host[1]), torch.cuda.CUDAGraph()
    estoc.matmul(a, b)
    with torch.cuda.graph(graph):
        result = estoc.matmul(a, b)
    a.copy_(torch.from_numpy(host[0]))
    graph.replay()
    assert_exact(result.cpu().numpy(), reference(*host))


def test_autograd_on_a_given_stream(host, torch):
    a, b = (torch.from_numpy(array).cuda().requires_grad_() for array in host)
    result = estoc.matmul(a * 1, b, stream=torch.cuda.Stream())
    torch.cuda.synchronize()
    result.sum().backward()
    assert_exact(b.grad.cpu().numpy(), host[0].sum(0)[:, None].repeat(64, 1))
