"""What `estoc.matmul` promises, case by case."""

import numpy as np
import pytest

import estoc
from estoc import Config
from support import BF16, DEVICES, F16, F32, F64, GPU_LIKE, Embedded, assert_exact, integers, reference


@pytest.mark.parametrize("device", DEVICES)
def test_defaults(device, random):
    a, b, c = integers(random, (2, 40, 72)), integers(random, (72, 24)), integers(random, (24,))
    result = estoc.matmul(a, b, c=c, device=device)
    assert type(result) is np.ndarray
    assert result.dtype == F16
    assert_exact(result, reference(a, b, c, beta=1))


@pytest.mark.parametrize("device", DEVICES)
def test_batch_on_c_alone(device, random):
    a, b, c = integers(random, (40, 72)), integers(random, (72, 24)), integers(random, (2, 3, 40, 24))
    assert_exact(estoc.matmul(a, b, c=c, beta=2, device=device), reference(a, b, c, beta=2))


@pytest.mark.parametrize("device", DEVICES)
def test_out_may_be_c(device, random):
    a, b, c = integers(random, (40, 72)), integers(random, (72, 24)), integers(random, (40, 24))
    expected = reference(a, b, c)
    assert_exact(estoc.matmul(a, b, c=c, out=c, device=device), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("split_k", [1, 2])
def test_c_is_not_read_when_beta_is_zero(device, split_k, random):
    a, b = integers(random, (40, 256)), integers(random, (256, 24))
    result = estoc.matmul(a, b, c=np.full((40, 24), np.nan, F16), beta=0, config=Config(split_k=split_k), device=device)
    assert_exact(result, reference(a, b))


@pytest.mark.parametrize("device", DEVICES)
def test_empty_work(device):
    a, b = np.ones((4, 0), F16), np.ones((0, 5), F16)
    assert_exact(estoc.matmul(a, b, c=np.full((4, 5), 3, F16), beta=2, device=device), np.full((4, 5), 6))
    assert_exact(estoc.matmul(a, b, device=device), np.zeros((4, 5)))
    assert estoc.matmul(b, np.ones((3, 5, 2), F16), device=device).shape == (3, 0, 2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shifted", ["a", "b", "c", "out"])
def test_one_misaligned_operand(device, shifted, random):
    arrays = {
        name: Embedded(integers(random, (64, 64)), offset=int(name == shifted)) for name in ("a", "b", "c", "out")
    }
    a, b, c, out = (array.view for array in arrays.values())
    assert_exact(estoc.matmul(a, b, c=c, out=out, config=Config(tile=(64, 64)), device=device), reference(a, b, c))
    arrays["out"].assert_only_the_view_was_written()


@pytest.mark.parametrize("device", DEVICES)
def test_aligned_rows_that_end_inside_a_vector(device, random):
    a, b = integers(random, (20, 16)), integers(random, (16, 21))
    out = Embedded(np.full((20, 21), np.nan, F16), padding=3)
    assert_exact(estoc.matmul(a, b, out=out.view, device=device), reference(a, b))
    out.assert_only_the_view_was_written()


@pytest.mark.parametrize("device", DEVICES)
def test_repeated_overlapping_and_sparse_inputs(device, random):
    windows = np.lib.stride_tricks.sliding_window_view(integers(random, 400), 72)[::8]
    repeated = np.broadcast_to(integers(random, (1, 24)), (72, 24))
    assert_exact(estoc.matmul(windows, repeated, device=device), reference(windows, repeated))
    sparse = integers(random, (24, 40000))[:, 8:80]
    out = np.full((24, 40000), 5, F16)
    assert_exact(estoc.matmul(sparse, repeated, out=out[:, :24], device=device), reference(sparse, repeated))
    assert (out[:, 24:] == 5).all()


@pytest.mark.parametrize("device", DEVICES)
def test_nan_and_infinity_stay_in_their_rows(device):
    a, b = np.ones((40, 72), F16), np.ones((72, 24), F16)
    a[3, 71], a[39, 0] = np.nan, np.inf
    assert_exact(estoc.matmul(a, b, device=device), a.astype(F64).sum(1, keepdims=True) * np.ones(24))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("split_k", [1, 4])
def test_accumulators_are_f32_and_rounded_once(device, split_k):
    """2048 + 1 + ... + 1 stays 2048 in f16, and partial sums rounded to f16 would lose their last bit."""
    a, b = np.ones((8, 256), F16), np.ones((256, 8), F16)
    a[:, 0] = 2048
    result = estoc.matmul(a, b, c=np.full(8, -2048, F16), config=Config(split_k=split_k), device=device)
    assert_exact(result, np.full((8, 8), 255))


@pytest.mark.parametrize("device", GPU_LIKE)
def test_random_real_values(device, random):
    a, b = random.standard_normal((70, 520)).astype(BF16), random.standard_normal((520, 40)).astype(BF16)
    np.testing.assert_allclose(estoc.matmul(a, b, out_dtype=F32, device=device), reference(a, b), atol=1e-3)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_conversions_agree_with_numpy(dtype, random):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)[:, None]
    with np.errstate(all="ignore"):
        assert_exact(estoc.matmul(every, np.ones((1, 1), dtype), out_dtype=F32), every.astype(F32))
        # Each value, the ties on either side of it, their neighbours, and random bits.
        bits = every.astype(F32).view(np.uint32)
        half = 1 << (12 if dtype == F16 else 15)
        floats = np.concatenate(
            [bits + step for step in (0, half - 1, half, half + 1)] + [random.integers(0, 2**32, (2**18, 1), np.uint32)]
        ).view(F32)
        assert_exact(estoc.matmul(floats, np.ones((1, 1), F32), out_dtype=dtype), floats)


def test_f32_is_multiplied_exactly():
    b = np.arange(46 * 46, dtype=F32).reshape(46, 46) + 1 / 64
    assert_exact(estoc.matmul(np.eye(46, dtype=F32), b), b)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_cpu_bits_do_not_depend_on_the_threads(dtype, random, monkeypatch):
    a, b = random.standard_normal((1100, 600)).astype(dtype), random.standard_normal((600, 1090)).astype(dtype)
    results = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("ESTOC_NUM_THREADS", threads)
        results.append(estoc.matmul(a, b))
    assert all(np.array_equal(results[0], result) for result in results)
    np.testing.assert_allclose(results[0], reference(a, b), atol=1e4 * np.finfo(dtype).eps)


def test_halves_of_one_buffer_do_not_overlap(random):
    buffer, b = integers(random, (16, 32), F32), integers(random, (16, 16), F32)
    assert_exact(estoc.matmul(buffer[:, :16], b, out=buffer[:, 16:]), reference(buffer[:, :16], b))


@pytest.mark.parametrize("name", ["f32", "float32", np.float32, F32, estoc.DataType.f32])
def test_spellings_of_out_dtype(name):
    assert estoc.matmul(np.ones(2, F16), np.ones(2, F16), out_dtype=name).dtype == F32


def test_default_device_comes_from_the_environment(monkeypatch):
    a = np.ones((8, 8), F16)
    assert estoc.explain(a, a).device == "cpu"
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    assert estoc.explain(a, a).device == "emulator:sm90"
    assert estoc.explain(a, a, device="cpu").device == "cpu"
