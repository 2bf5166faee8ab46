"""estoc.matmul, grouped_matmul and the convolutions under PyTorch's autograd and tracers."""

import gc
import io
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import estoc
from support import CUDA, REAL_DEVICES, in_ci, needs_gpu, output_of

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from autograd_cases import CASES  # noqa: E402

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
E4M3 = torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def normal(random, shape, dtype=torch.float64, device="cpu"):
    return torch.from_numpy(np.asarray(random.standard_normal(shape))).to(device, dtype)


def tensors_of(case, random, dtype=torch.float64, device="cpu"):
    return [normal(random, shape, dtype, device).requires_grad_() for shape in case.shapes.values()]


def with_gradients(function, tensors):
    result = function(*tensors)
    dy = normal(np.random.default_rng(0), result.shape, torch.bfloat16, result.device).to(result.dtype)
    return result, *torch.autograd.grad(result, [tensor for tensor in tensors if tensor.requires_grad], dy)


def assert_same_gradients(function, formula, tensors, tolerance=1e-9):
    exact = [tensor.detach().cpu().double().requires_grad_(tensor.requires_grad) for tensor in tensors]
    for actual, expected in zip(with_gradients(function, tensors), with_gradients(formula, exact), strict=True):
        assert actual.shape == expected.shape
        assert (actual.cpu().double() - expected).norm() <= tolerance * expected.norm()


def estoc_nodes(graph):
    return [node for node in graph.nodes if "estoc" in str(node.target)]


@every_case
@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.bfloat16, 3e-2)], ids=["f64", "bf16"])
def test_gradients(case, device, dtype, tolerance, random):
    assert_same_gradients(case.call, case.formula, tensors_of(case, random, dtype, device), tolerance)


@every_case
def test_each_gradient_alone(case, random):
    tensors = tensors_of(case, random)
    for wanted in tensors:
        alone = [tensor.detach().requires_grad_(tensor is wanted) for tensor in tensors]
        assert_same_gradients(case.call, case.formula, alone)


@every_case
def test_second_derivatives(case, random):
    def penalty(function):
        def of(*tensors):
            first = torch.autograd.grad((function(*tensors) ** 2).sum(), tensors, create_graph=True)
            return sum((gradient**2).sum() for gradient in first)

        return of

    assert_same_gradients(penalty(case.call), penalty(case.formula), tensors_of(case, random))


@every_case
def test_recording_for_autograd_changes_no_bit(case, random):
    tensors = tensors_of(case, random, torch.float32)
    with torch.no_grad():
        plain = case.call(*tensors)
    recorded = case.call(*tensors)
    assert torch.equal(recorded, plain)
    assert recorded.stride() == plain.stride()


@every_case
def test_make_fx_records_the_call(case, random):
    graph = make_fx(case.call, tracing_mode="fake")(*(tensor.detach() for tensor in tensors_of(case, random)))
    others = [tensor.detach() for tensor in tensors_of(case, random)]
    assert len(estoc_nodes(graph.graph)) == 1
    torch.testing.assert_close(graph(*others), case.formula(*others))


@every_case
def test_compiles_as_one_node(case, random):
    counts = set()

    def backend(graph, inputs):
        counts.add(len(estoc_nodes(graph.graph)))
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(case.call, fullgraph=True, backend=backend)
    assert_same_gradients(compiled, case.formula, tensors_of(case, random))
    assert counts == {1}


@pytest.mark.thorough
def test_gradients_ignore_pytorchs_tf32_switches(random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", "emulator:sm90")
    assert torch.backends.cudnn.allow_tf32
    case = CASES["dgrad"]
    assert_same_gradients(case.call, case.formula, tensors_of(case, random, torch.float32), 1e-5)


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=in_ci), CUDA])
@pytest.mark.parametrize("name", ["scales", "epilogue", "groups of rows into out", "conv2d nhwc", "dgrad"])
def test_inductor(name, device, random):
    case = CASES[name]
    compiled = torch.compile(case.call, fullgraph=True)
    assert_same_gradients(compiled, case.formula, tensors_of(case, random, torch.float32, device), 1e-4)


@torch._dynamo.config.patch(error_on_recompile=True)
def test_dynamic_shapes_need_one_graph(random):
    compiled = torch.compile(
        lambda x, w, scale: estoc.matmul(x, w.T, scale_a=scale, activation="gelu"),
        fullgraph=True,
        dynamic=True,
        backend="aot_eager",
    )
    for rows in (3, 9, 20):
        tensors = [normal(random, shape).requires_grad_() for shape in ((rows, 7), (6, 7), (rows, 1))]
        assert_same_gradients(compiled, lambda x, w, scale: torch.nn.functional.gelu(x @ w.T * scale), tensors)


def test_a_compiled_epilogue_sees_changes_to_captured_values(random):
    settings, a, b = SimpleNamespace(t=1.0), normal(random, (2, 8)), normal(random, (8, 2))
    compiled = torch.compile(
        lambda a, b: estoc.matmul(a, b, epilogue=lambda x: x / settings.t), fullgraph=True, backend="aot_eager"
    )
    for settings.t in (1.0, 2.0, 3.5):
        torch.testing.assert_close(compiled(a, b), a @ b / settings.t)


def test_options_reach_a_compiled_call(random):
    a, b = (normal(random, shape, torch.float16).round() for shape in ((5, 16), (16, 8)))
    options = {"out_dtype": "f32", "device": "emulator:sm80", "batch_invariant": True}

    def call(config):
        return torch.compile(lambda: estoc.matmul(a, b, config=config, **options), fullgraph=True, backend="eager")()

    assert torch.equal(call(estoc.Config(tile=(32, 32))), a.float() @ b.float())
    with pytest.raises(estoc.ArgumentError, match="needs sm_90"):
        call(estoc.Config(schedule="pingpong"))


@pytest.mark.parametrize("trace", ["make_fx(f)(a, b)", "torch.compile(f, fullgraph=True, backend='aot_eager')"])
def test_a_tracer_may_make_the_first_call(trace):
    code = f"""
import estoc, torch
from torch.fx.experimental.proxy_tensor import make_fx
f, a, b = lambda a, b: estoc.matmul(a, b, alpha=2), torch.ones(2, 8), torch.ones(8, 2)
print(({trace})(a * 3, b).tolist())"""
    assert "[[48.0, 48.0], [48.0, 48.0]]" in output_of(code)


class Scaled(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = torch.nn.Parameter(weight)

    def forward(self, x, scale):
        return estoc.matmul(x, self.weight, scale_a=scale, epilogue=lambda v, s: v * v + s, inputs={"s": scale})


def exported(model, inputs):
    saved = io.BytesIO()
    torch.export.save(torch.export.export(model, inputs), saved)
    return torch.export.load(saved).module()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "trace",
    [
        exported,
        lambda model, _: torch.fx.symbolic_trace(model),
        lambda model, _: torch.func.functionalize(model),
        *([torch.jit.trace] if torch.__version__ < "2.16" else []),
    ],
)
def test_other_tracers(trace, random):
    model = Scaled(normal(random, (7, 6)))
    traced = trace(model, (normal(random, (5, 7)), normal(random, (5, 1))))
    x, scale = normal(random, (5, 7)), normal(random, (5, 1))
    torch.testing.assert_close(traced(x, scale), (x @ model.weight * scale) ** 2 + scale)


def test_meta_tensors_give_the_shape():
    result = estoc.matmul(torch.empty(3, 5, 7, dtype=E4M3, device="meta"), torch.empty(7, 6, dtype=E4M3, device="meta"))
    assert (result.shape, result.dtype, result.is_meta) == ((3, 5, 6), torch.bfloat16, True)


def test_per_sample_gradients(random):
    case = CASES["epilogue"]
    samples, b, gain = normal(random, (4, 5, 7)), normal(random, (7, 6)), normal(random, (5, 1))
    actual, expected = (
        torch.func.vmap(torch.func.grad(lambda *tensors, f=f: f(*tensors).sum(), (1, 2)), (0, None, None))(
            samples, b, gain
        )
        for f in (case.call, case.formula)
    )
    torch.testing.assert_close(actual, expected)


def test_forward_mode_raises(random):
    a, b = normal(random, (5, 7)), normal(random, (7, 6))
    with pytest.raises(estoc.ArgumentError, match="no forward-mode derivative"):
        torch.func.jvp(lambda a: estoc.matmul(a, b), (a,), (a,))


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [((), ()), ((20, 1), (1, 144)), ((20, 3), (3, 2)), ((20, 3), (3, 144)), ((20, 1), (3, 2))],
    ids=str,
)
def test_fp8(of_a, of_b, device, random):
    def spread(scale, shape):
        for axis in range(scale.dim()):
            if scale.shape[axis] not in (1, shape[axis]):
                scale = scale.repeat_interleave(128, axis).narrow(axis, 0, shape[axis])
        return scale

    def call(a, b, sa, sb, bias):
        return estoc.matmul(a, b, scale_a=sa, scale_b=sb, bias=bias, out_dtype=torch.float32)

    def formula(a, b, sa, sb, bias):
        return (a * spread(sa, a.shape)) @ (b * spread(sb, b.shape)) + bias

    operands = [normal(random, shape, E4M3, device) for shape in ((20, 304), (304, 144))]
    others = [normal(random, shape, torch.float32, device).requires_grad_() for shape in (of_a, of_b, (144,))]
    assert_same_gradients(call, formula, [*operands, *others], 5e-3)
    # PyTorch gives a gradient the type of its tensor.
    assert_same_gradients(call, formula, [*(operand.requires_grad_() for operand in operands), *others], 5e-2)


def test_integer_products_train_their_scales(random):
    a, b = (torch.from_numpy(random.integers(-99, 99, shape, np.int8)) for shape in ((5, 16), (16, 6)))
    scale = normal(random, (1, 6), torch.float32).requires_grad_()
    assert_same_gradients(
        lambda a, b, scale: estoc.matmul(a, b, scale_b=scale, out_dtype="f32"),
        lambda a, b, scale: a @ b * scale,
        [a, b, scale],
        1e-6,
    )


@pytest.mark.parametrize("device", REAL_DEVICES)
@pytest.mark.parametrize("shape", [(8,), (2, 8)])
def test_an_f32_bias_gets_an_f32_sum(shape, device):
    import estoc.torch

    a, b = torch.ones(4096, 8, device=device), torch.ones(2, 8, 8, device=device)
    offsets, bias = torch.tensor([4096, 4096], device=device), torch.zeros(shape, device=device, requires_grad=True)
    with torch.autocast(device, torch.float16):
        results = (
            estoc.torch.grouped_matmul(a, b, offsets, bias),
            estoc.grouped_matmul(a.half(), b.half(), offsets, bias=bias),
        )
    for result in results:
        (gradient,) = torch.autograd.grad(result, bias, torch.full_like(result, 32))
        assert gradient.flatten()[:8].tolist() == [131072] * 8


def test_autocast_changes_neither_pass(random):
    case = CASES["scales"]
    with torch.autocast("cpu", torch.bfloat16):
        assert_same_gradients(case.call, case.formula, tensors_of(case, random, torch.float32), 1e-5)


def test_other_frameworks_arrays_join_a_recorded_call(random):
    weights = random.standard_normal((7, 6))[::-1]
    assert_same_gradients(
        lambda a: estoc.matmul(a, weights, bias=weights[0]),
        lambda a: a @ torch.tensor(weights.copy()) + torch.tensor(weights[0]),
        [normal(random, (5, 7)).requires_grad_()],
    )


def test_plans_support_autograd(random):
    plans = [
        kind(element=torch.float64, layout=estoc.LayoutType.RowMajor) for kind in (estoc.op.Gemm, estoc.op.GroupedGemm)
    ]

    def call(a, b):
        one, listed = a.new_empty(5, 6), a.new_empty(5, 6)
        plans[0].run(a, b, None, one)
        plans[1].run([a], [b], None, [listed], alpha=2)
        return one + listed

    tensors = [
        normal(random, shape, device="cuda" if torch.cuda.is_available() else "cpu") for shape in ((5, 7), (7, 6))
    ]
    assert_same_gradients(call, lambda a, b: 3 * a @ b, [tensor.requires_grad_() for tensor in tensors])


def test_a_reused_out_releases_the_graph_of_earlier_calls(random):
    weight, out, x = normal(random, (7, 6)).requires_grad_(), normal(random, (5, 6)), normal(random, (5, 7))
    estoc.matmul(x, weight, out=out)
    first, x = weakref.ref(x), normal(random, (5, 7))
    estoc.matmul(x, weight, out=out).sum().backward()
    gc.collect()
    assert first() is None
    torch.testing.assert_close(weight.grad, x.sum(0)[:, None].expand(7, 6))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"out": torch.zeros(2, 5, 6)}, "out has shape"),
        ({"out": torch.zeros(5, 6), "out_dtype": "f16"}, "out_dtype is f16"),
        ({"out": torch.zeros(5, 6, requires_grad=True)}, "out requires a gradient"),
        ({"c": torch.zeros(4, 6)}, "does not broadcast"),
        ({"bias": torch.zeros(5)}, "bias has shape"),
        ({"bias": "none"}, "bias is a str"),
        ({"beta": 2}, "there is no c"),
        ({"epilogue": lambda x, y: x + y, "inputs": {"y": torch.zeros(5)}}, r"inputs\['y'\]"),
    ],
)
def test_a_recorded_call_refuses_as_a_plain_one(changes, message):
    with pytest.raises(estoc.Error, match=message):
        estoc.matmul(torch.ones(5, 7, requires_grad=True), torch.ones(7, 6), **changes)
    assert not changes.get("out", torch.zeros(())).any()


@pytest.mark.parametrize("name", ["plain", "conv2d nhwc"])
def test_flops_are_counted(name, random):
    import estoc.torch  # noqa: F401

    counts = []
    for function in CASES[name][1:]:
        with FlopCounterMode(display=False) as counter:
            with_gradients(function, tensors_of(CASES[name], random))
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_a_graph_captures_both_passes(device, random):
    case = CASES["scales"]
    tensors, graph = tensors_of(case, random, torch.float32, device), torch.cuda.CUDAGraph()

    def step():
        return torch.autograd.grad(case.call(*tensors).sum(), tensors)

    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    with torch.cuda.graph(graph):
        captured = step()
    tensors[0].data.copy_(normal(random, tensors[0].shape))
    graph.replay()
    torch.testing.assert_close(
        captured, torch.autograd.grad(case.formula(*tensors).sum(), tensors), rtol=1e-3, atol=1e-3
    )
