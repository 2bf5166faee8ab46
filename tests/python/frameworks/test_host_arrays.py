"""Host arrays of each framework."""

import numpy as np
import pytest

import estoc
from support import BF16, E4M3, E5M2, F16, F32, S8, S32, U8, OnlyDLPack, assert_exact, integers, output_of, reference


def test_awkward_numpy_inputs(random):
    a, b = integers(random, (5, 7), F32), integers(random, (7, 3), F32)
    packed = np.zeros((5, 7), [("tag", "u1"), ("value", "f4")])["value"]
    packed[...] = a
    frozen = np.frombuffer(a.tobytes(), F32).reshape(5, 7)
    for awkward in (packed, frozen, a.astype(">f4"), np.ma.array(a)):
        assert_exact(estoc.matmul(awkward, b), reference(a, b))


@pytest.mark.parametrize("versioned", [False, True])
def test_anything_with_dlpack(versioned, random):
    a, b, out = integers(random, (2, 5, 7)), integers(random, (6, 7))[::2].T, np.full((2, 5, 3), np.nan, F32)
    assert_exact(estoc.matmul(OnlyDLPack(a, versioned), OnlyDLPack(b, versioned)), reference(a, b))
    estoc.matmul(a, b, out=OnlyDLPack(out, versioned))
    assert_exact(out, reference(a, b))
    with pytest.raises(estoc.DTypeError, match="b has DLPack type code 0"):
        estoc.matmul(a, OnlyDLPack(b.astype(np.int16), versioned))


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90"])
def test_torch(torch, device):
    torch.manual_seed(0)
    a, weight = (
        torch.randint(-3, 4, (2, 40, 72)).bfloat16(),
        torch.nn.Parameter(torch.randint(-3, 4, (24, 72)).bfloat16()),
    )
    expected = a.double() @ weight.double().T
    assert torch.equal(estoc.matmul(a, weight.T, device=device), expected.bfloat16())
    assert torch.equal(estoc.matmul(a, weight.T, out_dtype=torch.float32, device=device), expected.float())


def test_fp8_of_torch_and_dlpack(torch, random):
    arrays = integers(random, (5, 7), E4M3), integers(random, (7, 3), E5M2)
    a, b = (torch.from_numpy(x.astype(F32)).to(getattr(torch, x.dtype.name)) for x in arrays)
    mask = torch.tensor([True, False, True])
    result = estoc.matmul(a, b, scale_a=torch.tensor(0.5), epilogue=lambda x, mask: x * ~mask, inputs={"mask": mask})
    assert result.dtype == torch.bfloat16
    assert_exact(result.float().numpy(), reference(*arrays, alpha=0.5) * [0, 1, 0])
    assert estoc.matmul(a, b, out_dtype=torch.float8_e5m2).dtype == torch.float8_e5m2
    assert_exact(estoc.matmul(OnlyDLPack(a, True), OnlyDLPack(b, True)), reference(*arrays))


def test_fp8_groups_of_jax(random):
    jnp = pytest.importorskip("jax.numpy", reason="JAX is not installed")
    a, b = integers(random, (5, 7), E4M3), integers(random, (2, 7, 3), E5M2)
    result = estoc.grouped_matmul(jnp.asarray(a), jnp.asarray(b), jnp.asarray([2, 5]), scale_b=jnp.asarray([2.0]))
    assert (isinstance(result, jnp.ndarray), result.dtype) == (True, BF16)
    assert_exact(np.asarray(result), 2 * np.concatenate([reference(a[:2], b[0]), reference(a[2:], b[1])]))


def test_integers_of_torch_and_dlpack(torch, random):
    arrays = integers(random, (5, 7), S8), integers(random, (7, 3), U8), integers(random, (5, 3), S32)
    a, b, c = map(torch.from_numpy, arrays)
    result = estoc.matmul(a, b, c=c)
    assert result.dtype == torch.int32
    assert_exact(result.numpy(), reference(*arrays))
    assert estoc.matmul(a, b, out_dtype=torch.uint8).dtype == torch.uint8
    a, b, c = (OnlyDLPack(array, versioned=True) for array in arrays)
    assert_exact(estoc.matmul(a, b, c=c), reference(*arrays))


def test_torch_views_and_autograd(torch):
    negated, identity = torch.complex(torch.ones(3, 3), torch.ones(3, 3)).conj().imag, torch.eye(3)
    assert torch.equal(estoc.matmul(negated, identity), -torch.ones(3, 3))
    assert estoc.matmul(identity[0], identity[0]).item() == 1

    leaf, saved = torch.ones(3, 3, requires_grad=True), torch.ones(3, 3)
    with pytest.raises(estoc.ArgumentError, match="out requires a gradient"):
        estoc.matmul(identity, identity, out=leaf)
    loss = (leaf * saved).sum()
    estoc.matmul(identity, identity, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_torch_tensors_at_an_odd_byte_are_read_but_not_written(torch):
    plain = torch.arange(9.0).view(3, 3)
    odd = torch.frombuffer(bytearray(37), dtype=torch.float32, offset=1).view(3, 3).copy_(plain)
    assert torch.equal(estoc.matmul(odd, odd.T), plain @ plain.T)
    with pytest.raises(estoc.ArgumentError, match="out starts in the middle of an element"):
        estoc.matmul(plain, plain, out=odd)


def test_torch_tensors_without_memory(torch):
    dense = torch.eye(3)
    with pytest.raises(estoc.ArgumentError, match="b is on meta"):
        estoc.matmul(dense, dense.to("meta"))
    with pytest.raises(estoc.DTypeError, match="a is not a dense"):
        estoc.matmul(dense.to_sparse(), dense)


@pytest.mark.parametrize("dtype", [F16, BF16, S8, U8])
def test_jax(dtype, random):
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    a, b = integers(random, (5, 7), dtype), integers(random, (7, 3), dtype)
    on_host = jax.device_put(a, jax.devices("cpu")[0])
    result = estoc.matmul(on_host, b)
    assert isinstance(result, jax.Array)
    assert_exact(np.asarray(result), reference(a, b))
    with pytest.raises(estoc.ArgumentError, match="out is a JAX array"):
        estoc.matmul(on_host, b, out=result)


def test_jax_tracers_and_sharded_arrays_are_refused_by_name():
    pytest.importorskip("jax", reason="JAX is not installed")
    code = """
import jax, numpy as np, estoc
from jax.sharding import Mesh, NamedSharding, PartitionSpec
a = np.ones((4, 4), np.float32)
sharded = jax.device_put(a, NamedSharding(Mesh(jax.devices(), ("x",)), PartitionSpec("x")))
for call in (lambda: jax.jit(lambda b: estoc.matmul(a, b))(a), lambda: estoc.matmul(sharded, a)):
    try:
        call()
    except estoc.Error as error:
        print(error)
print(jax.jit(lambda b: jax.pure_callback(estoc.matmul, b, a, b))(a).sum())"""
    output = output_of(code, JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert "b is a JAX tracer" in output
    assert "a is sharded or replicated" in output
    assert "64.0" in output


def test_a_stream_of_the_cpu_is_refused(torch):
    with pytest.raises(estoc.ArgumentError, match="stream is on cpu"):
        estoc.matmul(torch.ones(2, 2), torch.ones(2, 2), stream=torch.Stream("cpu"))
