"""FP8, fused and grouped products of GPU arrays, at the sizes of real models."""

import pytest

import estoc
from estoc import Config
from estoc._cli.benchmark import calls
from estoc._cli.benchmark.checking import Reference
from estoc._cli.workloads.cases import Case
from support import needs_hopper

pytestmark = needs_hopper


def tensor(torch, *shape, dtype=None):
    return torch.randint(-3, 4, shape, device="cuda").float().to(dtype or torch.bfloat16)


def scales(torch, *shape):
    return 2.0 ** torch.randint(-2, 2, shape, device="cuda").float()


@pytest.fixture(autouse=True)
def seeded(torch):
    torch.manual_seed(1)


KINDS = [
    *(("e4m3", epilogue, 0) for epilogue in ("scale_tensor", "scale_rowwise", "scale_block")),
    *(("bf16", epilogue, 0) for epilogue in ("bias_gelu", "bias_residual", "swiglu", "traced_bias_residual")),
    *(("bf16", "none", 8), ("bf16", "swiglu", 64), ("e4m3", "scale_rowwise", 8), ("e4m3", "scale_block", 8)),
]


def assert_right(case, configs_of):
    from estoc._cli.benchmark.torch_harness import fresh_result, torch_operands

    operands = torch_operands(case, "cuda")
    reference, configs = Reference(case, operands), configs_of(operands)
    assert configs
    for config in configs:
        result = fresh_result(case, lambda x, config=config: calls.multiply(case, x, config=config), operands)
        assert reference.agrees(result), config


@pytest.mark.parametrize(("m", "n", "k"), [(1, 4096, 4096), (64, 6144, 2048), (2048, 3072, 1024), (1001, 514, 333)])
@pytest.mark.parametrize(("kind", "epilogue", "groups"), KINDS)
def test_default_plans(kind, epilogue, groups, m, n, k):
    assert_right(Case(m=m, n=n, k=k, input=kind, epilogue=epilogue, groups=groups), lambda operands: [None])


@pytest.mark.parametrize("m", [16, 1000])
@pytest.mark.parametrize(("kind", "epilogue", "groups"), KINDS)
def test_every_tile_that_the_planner_offers(kind, epilogue, groups, m):
    case = Case(m=m, n=1536, k=2048, input=kind, epilogue=epilogue, groups=groups)

    def best_of_each_tile(operands):
        slowest_first = reversed(calls.explain(case, operands).candidates)
        return list({(config.tile, config.schedule): config for config, _ in slowest_first}.values())

    assert_right(case, best_of_each_tile)


@pytest.mark.parametrize("ragged", ["m", "k"])
def test_graph_reads_offsets_and_scales_at_each_replay(torch, ragged):
    a = tensor(torch, 1024, 1024)
    b = tensor(torch, 4, 512, 1024).mT if ragged == "m" else tensor(torch, 1024, 512)
    offsets, scale = torch.tensor([256, 512, 768, 1024], device="cuda", dtype=torch.int32), scales(torch, 1)
    out = estoc.grouped_matmul(a, b, offsets, scale_a=scale)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        estoc.grouped_matmul(a, b, offsets, scale_a=scale, out=out)
    for ends, factor in (([0, 1, 777, 1024], 2), ([1024] * 4, 0.5), ([130, 131, 131, 1024], 1)):
        offsets.copy_(torch.tensor(ends))
        scale.fill_(factor)
        out.fill_(torch.nan)
        graph.replay()
        for group, span in enumerate(map(slice, [0, *ends], ends)):
            parts = (a[span], b[group], out[span]) if ragged == "m" else (a[:, span], b[span], out[group])
            assert torch.equal(parts[2], (factor * parts[0].double() @ parts[1].double()).bfloat16())


def test_same_bits_every_time(torch):
    a, b = (torch.randn(shape, device="cuda").to(torch.float8_e4m3fn) for shape in ((16, 8192), (4096, 8192)))
    options = {"out_dtype": "f32", "config": Config(reduction="cluster", split_k=4, schedule="cooperative")}
    first = estoc.matmul(a, b.T, **options)
    assert all(torch.equal(first, estoc.matmul(a, b.T, **options)) for _ in range(20))


def test_list_on_another_stream(torch):
    sizes = [(512, 768, 256), (1, 4096, 1024), (333, 45, 1001), (2048, 128, 64)] * 8
    a, b = [tensor(torch, m, k) for m, _, k in sizes], [tensor(torch, k, n) for _, n, k in sizes]
    d = [torch.full((m, n), torch.nan, device="cuda") for m, n, _ in sizes]
    torch.cuda.synchronize()
    estoc.op.GroupedGemm(a, b, None, d).run(stream=torch.cuda.Stream())
    assert all(torch.equal(z.double(), x.double() @ y.double()) for x, y, z in zip(a, b, d, strict=True))


def test_host_scale_with_gpu_arrays_is_refused(torch):
    a = tensor(torch, 64, 64)
    with pytest.raises(estoc.ArgumentError, match="scale_a"):
        estoc.matmul(a, a, scale_a=torch.ones(1))
