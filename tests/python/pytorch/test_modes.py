"""The operators under autocast, torch.compile, checkpoints, tracers and CUDA graphs."""

import weakref
from functools import partial

import pytest

import estoc
from support import CUDA, REAL_DEVICES, needs_gpu
from torch_cases import MAIN, F, assert_equal, assert_same, each_of, result_and_gradients, torch

on_gpu = pytest.mark.parametrize("device", [CUDA])


def under_autocast(function, device, **options):
    return torch.autocast(device, torch.bfloat16, **options)(function)


@each_of(MAIN)
@pytest.mark.parametrize("device", REAL_DEVICES)
def test_autocast(case, device):
    actual = result_and_gradients(under_autocast(case.ours, device), case.inputs(torch.float32, device, integers=True))
    assert [tensor.dtype for tensor in actual] == [torch.bfloat16, *[torch.float32] * 3]
    assert_equal(actual, result_and_gradients(case.plain, case.inputs(integers=True)))


def test_autocast_leaves_f64_and_other_devices_alone():
    case = MAIN["linear"]
    assert under_autocast(case.ours, "cpu")(*case.inputs()).dtype == torch.float64
    assert under_autocast(case.ours, "cpu")(*case.inputs(torch.float32, "meta")).dtype == torch.float32


def cast_of_weight(result):
    return result.grad_fn.saved_tensors[1]


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("linear", [estoc.torch.linear, torch.ops.estoc.linear], ids=["function", "operator"])
def test_autocast_casts_a_weight_once_in_each_region(linear, device):
    x, weight, _ = MAIN["linear"].inputs(torch.float32, device, integers=True)
    with torch.autocast(device, torch.bfloat16):
        with torch.no_grad():
            linear(x, weight)  # its cast has no gradient, and must not serve the others
        first, second = linear(x, weight), linear(x, weight)
        cast = weakref.ref(cast_of_weight(first))
        assert cast_of_weight(second) is cast()
    assert_equal(torch.autograd.grad(first.sum() + second.sum(), weight), [2 * x.sum((0, 1)).expand(4, 5)])
    assert cast() is None

    weight.data.add_(1)  # no version counter sees this
    assert_equal([under_autocast(linear, device)(x, weight)], [F.linear(x, weight)])
    with torch.autocast(device, torch.bfloat16, cache_enabled=False):
        first, second = linear(x, weight), linear(x, weight)
    assert cast_of_weight(first) is not cast_of_weight(second)


def test_autocast_sees_a_step_inside_its_region_and_works_in_inference_mode():
    x, weight, _ = MAIN["linear"].inputs(torch.float32, integers=True)
    with torch.autocast("cpu"), torch.inference_mode():
        before = estoc.torch.linear(x, weight)
        weight.mul_(2)
        assert_equal([estoc.torch.linear(x, weight)], [2 * before])


@each_of(MAIN)
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_under_autocast(case, reentrant):
    def gradients(wrap):
        inputs = case.inputs(torch.float32, integers=True)
        with torch.autocast("cpu"):
            first = wrap(partial(case.ours, activation="relu"), *inputs)
            second = wrap(partial(case.ours, activation="relu"), *inputs)
        (first + second).sum().backward()
        return [tensor.grad for tensor in inputs]

    checkpoint = partial(torch.utils.checkpoint.checkpoint, use_reentrant=reentrant)
    assert_equal(gradients(checkpoint), gradients(lambda function, *inputs: function(*inputs)))


def network(images, filters, weight, bias, experts, offsets):
    features = estoc.torch.conv2d(images, filters, None, 2, 1, activation=("leaky_relu", 0.5))
    tokens = estoc.torch.linear(features.flatten(2).mT, weight, bias, activation="swiglu")
    mixed = estoc.torch.grouped_matmul(tokens.flatten(0, 1), experts, offsets, activation="relu")
    return estoc.torch.matmul(mixed.view_as(tokens), tokens.mT)


def network_inputs(images, side, device, dtype=torch.float32):
    torch.manual_seed(side)
    shapes = (images, 3, side, side), (8, 3, 3, 3), (16, 8), (16,), (2, 8, 8)
    tensors = [(torch.randn(shape, device=device) / 3).to(dtype) for shape in shapes]
    tensors[0] = tensors[0].contiguous(memory_format=torch.channels_last)
    return [tensor.requires_grad_() for tensor in tensors], torch.tensor([5, 30], dtype=torch.int32, device=device)


@pytest.mark.parametrize(
    ("backend", "device"),
    [("aot_eager", "cpu"), pytest.param("inductor", "cuda", marks=needs_gpu)],
)
def test_one_compiled_graph_serves_all_sizes(backend, device):
    torch.compiler.reset()
    compiled = torch.compile(network, backend=backend, fullgraph=True, dynamic=True)
    for stance, images, side in (("default", 5, 11), ("fail_on_recompile", 6, 14)):
        inputs, offsets = network_inputs(images, side, device)
        with torch.compiler.set_stance(stance):
            actual = result_and_gradients(partial(compiled, offsets=offsets), inputs)
        assert_same(actual, result_and_gradients(partial(network, offsets=offsets), inputs), rtol=1e-4, atol=1e-4)


class PassThrough(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return operator(*args, **(kwargs or {}))


def test_compiled_under_autocast():
    torch.compiler.reset()
    inputs, offsets = network_inputs(2, 8, "cpu")
    eager = under_autocast(partial(network, offsets=offsets), "cpu")
    actual = result_and_gradients(torch.compile(eager, backend="aot_eager", fullgraph=True), inputs)
    assert actual[0].dtype == torch.bfloat16
    with PassThrough():  # under a tracer, an activation reads its rounded input
        assert_equal(actual, result_and_gradients(eager, inputs))


def test_tracers_see_the_operators():
    make_fx = torch.fx.experimental.proxy_tensor.make_fx
    (inputs, offsets), (others, _) = network_inputs(2, 8, "cpu"), network_inputs(2, 8, "cpu")
    with torch.no_grad():
        others[0].neg_()
        traced = [make_fx(network, pre_dispatch=early)(*inputs, offsets) for early in (False, True)]
        if hasattr(torch.jit, "trace"):  # PyTorch 2.16 has none
            traced.append(torch.jit.trace(network, (*inputs, offsets)))
        for graph in traced:
            assert_equal([graph(*others, offsets)], [network(*others, offsets)])
            assert "estoc.grouped_matmul" in graph.code


def test_default_device_mode():
    case = MAIN["linear"]
    with torch.device("cpu"):
        assert_same(result_and_gradients(case.ours, case.inputs()), result_and_gradients(case.plain, case.inputs()))


@on_gpu
def test_cuda_graph_of_a_training_step_sees_new_inputs_weights_and_offsets(device):
    inputs, offsets = network_inputs(4, 12, device)
    step = partial(result_and_gradients, under_autocast(partial(network, offsets=offsets), device), inputs)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
        with torch.cuda.graph(graph, stream=stream):
            replayed = step()
        for _ in range(3):
            with torch.no_grad():
                for tensor in inputs:
                    tensor.normal_(std=0.3)
            offsets += 7
            graph.replay()
            assert_equal(replayed, step())


@on_gpu
def test_workspace_is_pytorchs_and_the_stream_is_the_current_one(device):
    later, weight = (torch.randint(-2, 3, (256, 1001), device=device).bfloat16() for _ in range(2))
    x, stream = torch.zeros_like(later), torch.cuda.Stream()
    workspace_bytes = estoc.explain(x, weight.T).workspace_bytes
    estoc.torch.linear(x, weight)
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
        result = estoc.torch.linear(x.copy_(later), weight)
    stream.synchronize()
    assert torch.cuda.max_memory_allocated() - before >= result.nbytes + workspace_bytes > result.nbytes
    assert_equal([result], [later.double() @ weight.double().T])
