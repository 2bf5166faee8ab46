"""`enable`, `disable`, `report` and `precompile`."""

import copy
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

import estoc  # noqa: E402
import estoc.torch  # noqa: E402
from aten_cases import KINDS, small_integers  # noqa: E402
from support import CUDA, HAS_GPU, in_ci, needs_gpu, output_of, run_python  # noqa: E402

on_a_gpu = pytest.mark.parametrize("kind", [pytest.param("cuda", marks=needs_gpu)])


@pytest.fixture(autouse=True)
def _seeded_and_disabled_afterwards():
    torch.manual_seed(0)
    yield
    estoc.torch.disable()


@pytest.fixture(params=["emulator:sm90", CUDA])
def gpu_like(request, monkeypatch):
    """The PyTorch device type whose tensors run on the emulator or the GPU."""
    if request.param == "cuda":
        return "cuda"
    monkeypatch.setenv("ESTOC_DEVICE", request.param)
    return "cpu"


def calls_of_a_product(kind="cpu"):
    before = estoc.torch.report().calls
    torch.ones(2, 2, device=kind) @ torch.ones(2, 2, device=kind)
    return estoc.torch.report().calls - before


def test_regions_nest_and_disable_restores_pytorchs_kernels(recwarn):
    kernels = torch._C._dispatch_dump("aten::mm"), torch._C._dispatch_dump_table("aten::linear")
    with estoc.torch.enable("cpu"):
        with pytest.raises(KeyError), estoc.torch.enable(torch.device("cpu"), batch_invariant=True):
            raise KeyError
        assert calls_of_a_product() == 1
        thread = threading.Thread(target=calls_of_a_product)
        thread.start()
        thread.join()
        assert estoc.torch.report().calls == 2
    assert calls_of_a_product() == 0
    estoc.torch.enable("cpu")
    estoc.torch.enable("cpu")
    assert calls_of_a_product() == 1
    estoc.torch.disable()
    estoc.torch.disable()
    assert (calls_of_a_product(), estoc.torch.report().calls) == (0, 1)
    assert kernels == (torch._C._dispatch_dump("aten::mm"), torch._C._dispatch_dump_table("aten::linear"))
    assert not recwarn


def test_wrong_arguments(monkeypatch):
    with pytest.raises(estoc.ArgumentError, match="must be 'cuda' or 'cpu'; for an emulator"):
        estoc.torch.enable("emulator:sm90")
    with pytest.raises(estoc.ArgumentError, match="must be 'exact', 'tf32' or 'tf32x3'"):
        estoc.torch.enable("cpu", math="fp8_fast")
    with pytest.raises(estoc.DTypeError, match="batch_invariant is 1"):
        estoc.torch.enable("cpu", batch_invariant=1)
    if not HAS_GPU:
        with pytest.raises(estoc.DeviceError, match=r"sees no NVIDIA GPU.*enable\('cpu'\)"):
            estoc.torch.enable()
    monkeypatch.setenv("ESTOC_DEVICE", "abacus")
    with pytest.raises(estoc.ArgumentError, match="ESTOC_DEVICE is 'abacus'"):
        estoc.torch.enable("cpu")
    assert calls_of_a_product() == 0


@pytest.mark.parametrize("kind", KINDS)
def test_the_report_counts_flops_as_pytorch_does(kind):
    def flops_of(layer, *shape):
        with FlopCounterMode(display=False) as counter:
            layer.to(kind)(torch.randn(shape, device=kind, requires_grad=True)).sum().backward()
        return counter.get_total_flops()

    estoc.torch.enable(kind)
    ours = flops_of(nn.Linear(8, 6), 2, 3, 8) + flops_of(nn.Conv1d(4, 6, 3), 2, 4, 9)
    ours += flops_of(nn.ConvTranspose2d(4, 6, 3, 2), 2, 4, 5, 5)
    ours += flops_of(nn.Conv3d(2, 3, 2), 1, 2, 4, 4, 4) + flops_of(nn.ConvTranspose3d(2, 3, 2, 2), 1, 2, 3, 4, 2)
    square = torch.ones(4, 4, device=kind)
    for _ in range(2):
        torch.addmm(square, square, square, alpha=1 + 0j)
    theirs, reason = 2 * 2 * 4**3, "shapes or options that estoc does not take"
    with pytest.raises(RuntimeError):
        torch.mm(torch.ones(2, 3, device=kind), torch.ones(2, 3, device=kind))
    report = estoc.torch.report()
    assert (report.flops, report.calls, report.share) == (ours + theirs, 11, ours / (ours + theirs))
    assert report.left == {reason: 2}
    assert str(report).splitlines()[2].split(None, 2) == [
        "2",
        f"{1 - report.share:.2%}",
        f"PyTorch: {reason}",
    ]


@pytest.mark.parametrize("way", ["enable", "convert"])
@pytest.mark.parametrize("switch", ["matmul", "conv"])
def test_tf32_follows_pytorchs_switches_at_each_call(switch, way, gpu_like, request):
    layer = (nn.Linear(64, 64) if switch == "matmul" else nn.Conv2d(64, 64, 1, stride=2)).to(gpu_like)
    x = torch.randn((64, 64) if switch == "matmul" else (1, 16, 16, 64), device=gpu_like).movedim(-1, 1)
    expected = copy.deepcopy(layer).cpu().double()(x.cpu().double())
    backend = torch.backends.cuda.matmul if switch == "matmul" else torch.backends.cudnn
    request.addfinalizer(partial(setattr, backend, "allow_tf32", backend.allow_tf32))
    for math, allowed, is_exact in [
        (None, True, False),
        (None, False, True),
        ("exact", True, True),
        ("tf32", False, False),
    ]:
        estoc.torch.enable(gpu_like, math=math) if way == "enable" else estoc.torch.convert(layer, math=math)
        backend.allow_tf32 = allowed
        error = (layer(x).cpu() - expected).norm() / expected.norm()
        assert error < 1e-6 if is_exact else 1e-5 < error < 1e-3, (math, allowed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_request_has_the_same_bits_in_any_batch(dtype, kind):
    layers = nn.ModuleList([nn.Conv2d(8, 256, 3), nn.Linear(256, 2048), nn.Linear(2048, 24)]).to(kind, dtype)

    def model(images):
        tokens = layers[0](images).flatten(2).permute(0, 2, 1).contiguous()
        hidden = layers[1](tokens.transpose(0, 1)).transpose(0, 1).contiguous()  # as nn.MultiheadAttention does
        attended = (hidden @ hidden.mT / 2048) @ hidden
        return layers[2](attended[:, -1])

    images = torch.randn(33, 8, 5, 5, device=kind, dtype=dtype)
    for mode in (torch.enable_grad, torch.inference_mode):
        with estoc.torch.enable(kind, batch_invariant=True), mode():
            together = model(images)
            for part in (slice(7, 8), slice(3, 7), slice(1, 33)):
                assert torch.equal(model(images[part]), together[part])
    with estoc.torch.enable(kind, batch_invariant=True):
        (ours,) = torch.autograd.grad(model(images).sum(), layers[0].weight)
    (theirs,) = torch.autograd.grad(model(images).sum(), layers[0].weight)
    assert (ours - theirs).norm() < 0.03 * theirs.norm()


@pytest.mark.parametrize("kind", [pytest.param("cpu", marks=in_ci), CUDA])
def test_compiled_models(kind):
    model = nn.Sequential(
        nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3, groups=16), nn.Flatten(), nn.Linear(256, 8)
    )
    model, x = model.to(kind, torch.float64), torch.randn(4, 8, 8, 8, device=kind, dtype=torch.float64)
    expected = torch.autograd.grad(model(x).square().sum(), list(model.parameters()))
    with estoc.torch.enable(kind):
        actual = torch.autograd.grad(torch.compile(model, fullgraph=True)(x).square().sum(), list(model.parameters()))
    torch.testing.assert_close(actual, expected)
    assert estoc.torch.report().share == 1


@on_a_gpu
def test_streams_and_graphs(kind):
    x, weight = (small_integers(*shape, device=kind) for shape in [(4, 5, 9, 9), (7, 5, 3, 3)])

    def model():
        return functional.conv2d(x, weight).flatten(1) @ torch.ones(343, 3, device=kind)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with estoc.torch.enable(), torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
        x.mul_(2)
        late = model()
    torch.cuda.synchronize()
    torch.testing.assert_close(late, model())
    with estoc.torch.enable(), torch.cuda.graph(graph):
        replayed = model()
    assert estoc.torch.report().calls == 2
    x.neg_()
    graph.replay()
    assert torch.equal(replayed, -late)


@on_a_gpu
def test_a_lack_of_workspace_is_pytorchs_own_error(kind):
    a = torch.ones(4099, 16387, dtype=torch.bfloat16, device=kind)  # an odd pitch is repacked

    assert estoc.explain(a, a.T).workspace_bytes > 1 << 27
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + (1 << 26)) / total)
    try:
        with estoc.torch.enable(), pytest.raises(torch.OutOfMemoryError):
            a @ a.T
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


PRECOMPILED = """
import copy, sys, torch, estoc.torch
from torch import nn
# Not ReLU: PyTorch adds the bias after rounding, which can flip a sign and so change the gradients.
model = nn.Sequential(nn.Conv2d(16, 16, 3), nn.Tanh(), nn.Flatten(), nn.Linear(64, 8)).to("{kind}", torch.float16)
x, reference = torch.randn(8, 16, 4, 4).to("{kind}", torch.float16), copy.deepcopy(model).double()
def step(model, x):
    y = model(x)
    return y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])
expected = step(reference, x.double().requires_grad_())
estoc.torch.{way}
steps = []
first = estoc.torch.precompile(lambda: steps.append(1) or step(model, x.requires_grad_()))
print("precompiled", file=sys.stderr, flush=True)
for outcome in (first, step(model, x)):
    torch.testing.assert_close([tensor.double() for tensor in outcome], list(expected), rtol=2e-2, atol=2e-2)
assert steps == [1] and estoc.torch.report().left == {{}}
"""


@pytest.mark.parametrize("way", ["enable", "convert"])
@pytest.mark.parametrize("device", [pytest.param("emulator:sm90", marks=in_ci), CUDA])
def test_precompile_leaves_nothing_to_compile(device, way, cache_with_only_the_operators):
    kind = "cuda" if device == "cuda" else "cpu"
    code = PRECOMPILED.format(kind=kind, way=f"enable('{kind}')" if way == "enable" else "convert(model)")
    log = output_of(code, ESTOC_DEVICE=device, ESTOC_LOG="1", ESTOC_CACHE_DIR=cache_with_only_the_operators)
    during, after = log.split("precompiled\n")
    assert (during.count("compiled estoc_") >= 5, "compiled" in after) == (True, False), log


@on_a_gpu
def test_kernels_that_were_compiled_ahead_serve_enable(kind, cache_with_only_the_operators):
    code = """
import torch, estoc, estoc.torch
x, weight, bias = (torch.ones(shape, dtype=torch.bfloat16, device="cuda") for shape in [(48, 256), (128, 256), (128,)])
estoc.matmul(x, weight.T, bias=bias)
estoc.torch.enable()
assert (torch.nn.functional.linear(x, weight, bias) == torch.tensor(257).bfloat16()).all()
"""
    assert output_of(code, ESTOC_LOG="1", ESTOC_CACHE_DIR=cache_with_only_the_operators).count("compiled estoc_") == 1


def test_precompile_passes_errors_on_and_can_run_again():
    with pytest.raises(estoc.DTypeError, match="must be a function"):
        estoc.torch.precompile(None)
    with pytest.raises(estoc.ArgumentError, match="already running"):
        estoc.torch.precompile(lambda: estoc.torch.precompile(list))
    assert estoc.torch.precompile(lambda: 7) == 7


@pytest.fixture
def cache_with_only_the_operators(tmp_path):
    estoc.torch.enable("cpu")
    (tmp_path / "kernels-v1").mkdir(0o700)
    for entry in Path(estoc._core.cache_directory()).glob("kernels-v1/estoc_torch-*"):
        shutil.copy(entry, tmp_path / "kernels-v1")
    return str(tmp_path)


ENABLE = """
import torch, estoc.torch
estoc.torch.enable("cpu")
torch.eye(2) @ torch.eye(2)
print(estoc.torch.report().calls)
"""


def test_a_compiler_is_needed_only_once(tmp_path, cache_with_only_the_operators):
    assert output_of(ENABLE, PATH="", ESTOC_CACHE_DIR=cache_with_only_the_operators) == "1\n"
    finished = run_python("-c", ENABLE, PATH="", ESTOC_CACHE_DIR=str(tmp_path / "empty"))
    assert "CompileError: the first estoc.torch.enable() needs a host C++20 compiler" in finished.stderr


@pytest.mark.thorough
def test_one_of_many_ranks_compiles(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda _: output_of(ENABLE, ESTOC_CACHE_DIR=str(tmp_path / "new")), range(3)))
    assert all(output.startswith("1\n") for output in outputs)
    assert sum("estoc: compiling its operators for PyTorch" in output for output in outputs) == 1
