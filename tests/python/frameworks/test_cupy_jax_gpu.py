"""CuPy's and JAX's arrays on the GPU."""

import numpy as np
import pytest

import estoc
from support import BF16, F16, F32, assert_exact, integers, needs_gpu, reference

pytestmark = needs_gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@pytest.fixture
def jax():
    return pytest.importorskip("jax", reason="JAX is not installed")


def on_gpu(jax, *arrays):
    return [jax.device_put(array, jax.devices("gpu")[0]) for array in arrays]


def test_cupy_with_the_librarys_own_workspace_in_a_graph(cupy, random):
    host_a, host_b = integers(random, (70, 333)), integers(random, (333, 45))
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        a, b, out = cupy.zeros((70, 333), F16), cupy.asarray(host_b), cupy.full((70, 45), np.nan, F16)
        stream.begin_capture()
        estoc.matmul(a, b, out=out)
        graph = stream.end_capture()
        a.set(host_a)
        graph.launch()
        assert_exact(out.get(), reference(host_a, host_b))
    result = estoc.matmul(a[::-1], b, stream=stream)
    stream.synchronize()
    assert isinstance(result, cupy.ndarray)
    assert_exact(result.get(), reference(host_a[::-1], host_b))


@pytest.mark.parametrize("explicit", [False, True])
def test_cupy_call_is_ordered_on_its_stream_and_does_not_wait(cupy, random, explicit):
    source = 'extern "C" __global__ void wait() { for (long long t = clock64(); clock64() - t < 400000000;) {} }'
    wait, stream = cupy.RawKernel(source, "wait"), cupy.cuda.Stream(non_blocking=True)
    host_a, host_b = integers(random, (70, 333)), integers(random, (333, 45))
    later, b, a = cupy.asarray(host_a), cupy.asarray(host_b), cupy.empty((70, 333), F16)
    for _ in range(2):  # the first pass compiles and allocates
        a.fill(0)
        cupy.cuda.Device().synchronize()
        with stream:
            wait((1,), (1,), ())
            a[...] = later
            result = None if explicit else estoc.matmul(a, b)
        result = estoc.matmul(a, b, stream=stream) if explicit else result
        still_running = not stream.done
        stream.synchronize()
    assert still_running
    assert_exact(result.get(), reference(host_a, host_b))


def assert_other_calls_match_the_cpu(random, upload, download, kind):
    x, w, bias = integers(random, (2, 16, 9, 9)), integers(random, (8, 16, 3, 3)), integers(random, 8)
    rows, experts, offsets = integers(random, (40, 64)), integers(random, (3, 64, 8)), np.array([7, 7, 40], np.int32)
    for call, arrays in (
        (lambda x, w, bias: estoc.conv2d(x, w, padding=1, bias=bias, activation="relu"), (x, w, bias)),
        (lambda a, b, ends, bias: estoc.grouped_matmul(a, b, ends, bias=bias), (rows, experts, offsets, bias)),
    ):
        result = call(*map(upload, arrays))
        assert isinstance(result, kind)
        assert_exact(download(result), call(*arrays))


def test_cupy_convolutions_and_groups(cupy, random):
    assert_other_calls_match_the_cpu(random, cupy.asarray, cupy.asnumpy, cupy.ndarray)


def test_jax_convolutions_and_groups(jax, random):
    assert_other_calls_match_the_cpu(random, lambda array: on_gpu(jax, array)[0], np.asarray, jax.Array)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_jax_results_are_new_arrays_and_nothing_else_changes(jax, random, dtype):
    host = [integers(random, shape, dtype) for shape in ((70, 64), (64, 48), (70, 48))]
    a, b, c = on_gpu(jax, *host)
    first, second, zeros = estoc.matmul(a, b, c=c), estoc.matmul(-a, b), jax.numpy.zeros_like(c)
    scalars = [estoc.matmul(a[row], b[:, 0]) for row in range(3)]
    with pytest.raises(estoc.ArgumentError, match="out is a JAX array"):
        estoc.matmul(a, b, out=c)
    with pytest.raises(estoc.ArgumentError, match="is a JAX array"):
        estoc.op.Gemm(element=dtype, layout=estoc.LayoutType.RowMajor).run(a, b, None, c)

    assert (isinstance(first, jax.Array), first.device, first.dtype) == (True, a.device, dtype)
    assert_exact(np.asarray(first), reference(*host))
    assert_exact(np.asarray(second), -reference(*host[:2]))
    assert_exact(np.stack([np.asarray(scalar) for scalar in scalars]), reference(*host[:2])[:3, 0])
    for array, before in zip((a, b, c, zeros), (*host, np.zeros(c.shape)), strict=True):
        assert_exact(np.asarray(array + 0), before)


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_jax_inputs_are_awaited_and_the_result_is_ready_for_jax(jax, cupy, random, on_side_stream):
    host_a, host_b = integers(random, (2048, 2048), F32), integers(random, (2048, 64), F32)
    a, b = on_gpu(jax, host_a, host_b)
    stream = cupy.cuda.Stream(non_blocking=True) if on_side_stream else None
    slowly_rolled = jax.jit(lambda x, n: jax.lax.fori_loop(0, 3000, lambda _, y: jax.numpy.roll(y, n, 0), x))
    for shift in (1, 2, 3):  # the first pass compiles
        doubled = 2 * estoc.matmul(slowly_rolled(a, shift), b, stream=stream)
        assert_exact(np.asarray(doubled), 2 * np.roll(reference(host_a, host_b), 3000 * shift, 0))
