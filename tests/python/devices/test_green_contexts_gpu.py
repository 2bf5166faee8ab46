"""Calls on the streams of real green contexts, which own a subset of the GPU's SMs."""

import ctypes
import re
from contextlib import contextmanager

import pytest

import estoc
from support import needs_hopper

pytestmark = needs_hopper

SM_RESOURCE, DEFAULT_STREAM, NON_BLOCKING, IGNORE_COSCHEDULING = 1, 1, 1, 1


def driver(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


@contextmanager
def green_context(torch, multiprocessors, flags):
    """Yields its stream, the context and the number of SMs that it really got."""
    if tuple(map(int, estoc._core.driver_version().split("."))) < (12, 5):
        pytest.skip("the driver has no green streams")
    torch.zeros(1, device="cuda")
    all_sms, subset, groups = (ctypes.c_uint32 * 36)(), (ctypes.c_uint32 * 36)(), ctypes.c_uint32(1)
    description, green, context, stream = (ctypes.c_void_p() for _ in range(4))
    driver("cuDeviceGetDevResource", 0, all_sms, SM_RESOURCE)
    driver("cuDevSmResourceSplitByCount", subset, ctypes.byref(groups), all_sms, None, flags, multiprocessors)
    driver("cuDevResourceGenerateDesc", ctypes.byref(description), subset, 1)
    driver("cuGreenCtxCreate", ctypes.byref(green), description, 0, DEFAULT_STREAM)
    driver("cuCtxFromGreenCtx", ctypes.byref(context), green)
    driver("cuGreenCtxStreamCreate", ctypes.byref(stream), green, NON_BLOCKING, 0)
    try:
        yield torch.cuda.ExternalStream(stream.value), context, subset[24]
    finally:
        driver("cuStreamSynchronize", stream)
        driver("cuStreamDestroy_v2", stream)
        driver("cuGreenCtxDestroy", green)


@contextmanager
def current(context):
    driver("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        driver("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


def operands(torch, m, n, k):
    a, b = (torch.randint(-3, 4, shape, device="cuda").half() for shape in ((m, k), (n, k)))
    expected, out = (a.double() @ b.double().T).float(), torch.full((m, n), torch.nan, device="cuda")
    torch.cuda.synchronize()
    return a, b.T, out, expected


PARTITIONS = [(2, IGNORE_COSCHEDULING), (6, IGNORE_COSCHEDULING), (64, IGNORE_COSCHEDULING), (16, 0), (64, 0)]
CALLS = [
    ((16, 64, 7168), None),
    ((16, 1024, 7168), None),
    ((1024, 1024, 512), None),
    ((1152, 1152, 4096), estoc.Config(tile=(128, 192), reduction="stream_k")),
    ((256, 256, 4096), estoc.Config(schedule="multistage", tile=(64, 64), split_k=16, reduction="serial")),
]


@pytest.mark.parametrize(("multiprocessors", "flags"), PARTITIONS)
def test_products_are_planned_for_the_context(multiprocessors, flags, torch):
    with green_context(torch, multiprocessors, flags) as (stream, context, count):
        for sizes, config in CALLS:
            a, b, out, expected = operands(torch, *sizes)
            with torch.cuda.stream(stream):
                estoc.matmul(a, b, out=out, config=config)
            stream.synchronize()
            assert torch.equal(out, expected), sizes
        with current(context):
            assert re.search(rf"on {count} multiprocessors", str(estoc.explain(a, b)))
    assert not re.search(rf"on {count} multiprocessors", str(estoc.explain(a, b)))


def test_a_cluster_that_is_too_large_is_refused(torch):
    a, b, out, _ = operands(torch, 64, 64, 4096)
    config = estoc.Config(tile=(64, 64), split_k=8, reduction="cluster")
    with green_context(torch, 2, IGNORE_COSCHEDULING) as (stream, _, _):
        with pytest.raises(estoc.ArgumentError, match="CUDA context"), torch.cuda.stream(stream):
            estoc.matmul(a, b, out=out, config=config)
        assert out.isnan().all()


def test_the_first_call_in_a_context_can_be_captured(torch):
    a, b, out, expected = operands(torch, 16, 1024, 7168)
    with green_context(torch, 32, 0) as (stream, _, _):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            estoc.matmul(a, b, out=out)
        graph.replay()
        torch.cuda.synchronize()
        del graph
    assert torch.equal(out, expected)
