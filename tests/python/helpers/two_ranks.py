"""What each of two gloo ranks checks. pytorch/test_distributed.py starts it under torchrun."""

import copy
import itertools
import os

import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import estoc.torch
from torch_cases import ACTIVATIONS, MAIN, Case, assert_same, conv2d, plain_linear, result_and_gradients


def gathered(tensors):
    return [tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor for tensor in tensors]


def outcome(model, x):
    result = model(x)
    result.square().sum().backward()
    return gathered([result, *(parameter.grad for parameter in model.parameters())])


def check_parallel_layers(mesh):
    plain, x = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.Linear(8, 5)).double(), torch.randn(2, 3, 6).double()
    expected = outcome(copy.deepcopy(plain), x)

    def parallelize(model):
        return parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})

    for first, second in itertools.permutations((parallelize, estoc.torch.convert)):
        model = second(first(copy.deepcopy(plain)))
        assert all(isinstance(layer, estoc.torch.Linear) for layer in model[::2])
        assert_same(outcome(model, x), expected)
        assert [layer.weight.grad.placements for layer in model[::2]] == [(Shard(0),), (Shard(1),)]
        with CommDebugMode() as communication:
            model(x).sum().backward()
        assert communication.get_total_counts() == 1  # the all-reduce of the second layer's partial sums
    compiled = torch.compile(parallelize(estoc.torch.convert(plain)), backend="aot_eager", fullgraph=True)
    assert_same(outcome(compiled, x), expected)


def check_activations_follow_the_all_reduce(mesh):
    inputs = MAIN["linear"].inputs()
    sharded = [
        distribute_tensor(x.detach(), mesh, [p]) for x, p in zip(inputs, (Shard(2), Shard(1), Replicate()), strict=True)
    ]
    assert estoc.torch.linear(*sharded).placements == (Partial(),)
    for activation in ("relu", "swiglu"):
        expected = plain_linear(*inputs, activation)
        direct = torch.ops.estoc.linear(*sharded, activation)
        assert_same(gathered([estoc.torch.linear(*sharded, activation=activation), direct]), [expected] * 2)


def check_placements(mesh, ours, plain, inputs, axes):
    """Each pair of axes shards a and b; None replicates."""
    for (a_axis, b_axis), activation in itertools.product(axes, (None, "sigmoid")):
        placements = [Replicate() if axis is None else Shard(axis) for axis in (a_axis, b_axis, None)]

        def distributed_call(*tensors, placements=placements, activation=activation):
            replicas = (DTensor.from_local(x, mesh, [Replicate()]) for x in tensors)
            shards = [x.redistribute(mesh, [p]) for x, p in zip(replicas, placements, strict=True)]
            return ours(*shards, activation=activation).full_tensor()

        expected = result_and_gradients(lambda *tensors, act=activation: plain(*tensors, activation=act), inputs)
        assert_same(result_and_gradients(distributed_call, inputs), expected)


def check_operators(mesh):
    offsets = distribute_tensor(torch.tensor([2, 2, 5], dtype=torch.int32), mesh, [Replicate()])

    def grouped(a, b, bias, activation):
        return estoc.torch.grouped_matmul(a, b, offsets, bias, activation=activation)

    dense = conv2d((2, 4, 5, 5), (6, 4, 3, 3), (6,), stride=2, padding=1)
    transposed = Case(
        estoc.torch.conv_transpose,
        lambda *tensors, activation=None: ACTIVATIONS[activation](torch.conv_transpose1d(*tensors)),
        ((2, 4, 5), (4, 6, 3), (6,)),
    )
    for ours, case, axes in (
        (None, MAIN["matmul"], [(0, None), (None, 0), (3, 1), (2, 2)]),
        (None, MAIN["linear"], [(0, None), (None, 0), (2, 1)]),
        (grouped, MAIN["rows"], [(0, 0), (None, 2), (1, 1)]),
        (grouped, MAIN["ragged k"], [(0, None), (1, 0)]),
        (None, dense, [(0, None), (None, 0), (1, 1)]),
        (None, MAIN["conv2d"], [(0, 0)]),
        (None, transposed, [(0, None), (None, 1), (1, 0)]),
    ):
        check_placements(mesh, ours or case.ours, case.plain, case.inputs(), axes)


def check_data_parallel(mesh):
    plain = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 1), nn.Flatten(), nn.Linear(16, 2)).double()
    plain.to(memory_format=torch.channels_last)
    model = nn.parallel.DistributedDataParallel(estoc.torch.convert(copy.deepcopy(plain)))
    images = torch.randn(2, 5, 3, 4, 4).double()
    mean_gradients = [gradient / 2 for gradient in outcome(plain, images.flatten(0, 1))[1:]]
    assert_same(outcome(model, images[distributed.get_rank()])[1:], mean_gradients)


def check_sharded_models_under_enable(mesh):
    plain, x = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.Linear(8, 5)).double(), torch.randn(2, 3, 6).double()
    expected = outcome(copy.deepcopy(plain), x)
    parallel = parallelize_module(copy.deepcopy(plain), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    for module in (plain[0], plain[2], plain):
        fully_shard(module, mesh=mesh)
    for model in (parallel, plain):
        with estoc.torch.enable("cpu"):
            assert_same(outcome(model, x), expected)
        assert (estoc.torch.report().calls, estoc.torch.report().left) == (5, {})


def main():
    distributed.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    for check in (
        check_parallel_layers,
        check_activations_follow_the_all_reduce,
        check_operators,
        check_data_parallel,
        check_sharded_models_under_enable,
    ):
        torch.manual_seed(0)
        check(mesh)
    distributed.barrier()
    print(f"rank {distributed.get_rank()} passed", flush=True)
    distributed.destroy_process_group()
    os._exit(0)  # a thread of gloo that frees a tensor while Python shuts down aborts the process


if __name__ == "__main__":
    main()
