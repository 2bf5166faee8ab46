"""epilogue.trace, and the epilogue_visitor of a Gemm plan."""

import numpy as np
import pytest

import estoc
from estoc import ArgumentError, DataType, DTypeError, LayoutType, Tensor, epilogue
from estoc.epilogue import multiply_add, permute, relu, reshape, trace
from support import CUDA, F16, F32, F64, assert_exact, in_ci, integers, poisoned, reference

L, M, N, K = 6, 20, 24, 40


def plan_with(function, examples, **options):
    plan = estoc.Gemm(element=F16, layout=LayoutType.RowMajor, **options)
    plan.epilogue_visitor = trace(function, examples)
    return plan


def run(random, function, inputs, outputs, batch=(L,), m=M, n=N):
    """`inputs` and `outputs` map names to shapes. Returns the exact product and the arguments."""
    a, b = integers(random, (*batch, m, K)), integers(random, (*batch, K, n))
    arguments = {name: shape if isinstance(shape, float) else integers(random, shape) for name, shape in inputs.items()}
    arguments |= {name: poisoned(shape, F32) for name, shape in outputs.items()}
    accum = Tensor(element=F32, shape=(*batch, m, n), layout_tag=LayoutType.RowMajor)
    plan_with(function, arguments | {"accum": accum}).run(a, b, visitor_args=arguments)
    return reference(a, b), arguments


def mixed(accum, alpha, C, column, bias):
    F = multiply_add(alpha, accum, C)
    tops = max(F, dim=[0, 1])  # not Python's: a visitor knows its functions by name
    E = relu(F + 1) + column + bias
    totals = sum(E, dim=[2])
    D = E - F
    return D, F, tops, totals


MIXED_INPUTS = {"alpha": 0.5, "C": (L, M, N), "column": (M, 1), "bias": (N,)}
MIXED_OUTPUTS = {"D": (L, M, N), "F": (L, M, N), "tops": (N,), "totals": (L, M, 1)}


def check_mixed(product, given):
    f = 0.5 * product + given["C"]
    e = np.maximum(f + 1, 0) + given["column"].reshape(-1, 1) + given["bias"]
    for name, expected in {"D": e - f, "F": f, "tops": f.max((0, 1)), "totals": e.sum(2, keepdims=True)}.items():
        assert_exact(given[name], expected)


@pytest.mark.parametrize("device", ["cpu", "emulator:sm90", pytest.param("emulator:sm80", marks=in_ci), CUDA])
def test_loads_stores_and_reductions(device, random, monkeypatch):
    monkeypatch.setenv("ESTOC_DEVICE", device)
    check_mixed(*run(random, mixed, MIXED_INPUTS, MIXED_OUTPUTS))


def test_a_run_may_have_other_sizes_and_a_vector_for_a_column(random):
    examples = {name: Tensor(element=F16, shape=shape) for name, shape in MIXED_OUTPUTS.items()}
    examples |= {"accum": examples["D"], "C": examples["D"], "alpha": 2, "bias": examples["tops"]}
    examples["column"] = Tensor(element=DataType.f16, shape=(L, M, N), stride=(0, 1, 0))
    a, b, c = (integers(random, (2, 8, 8)) for _ in "ABC")
    given = {"alpha": np.float16(0.5), "column": integers(random, 8), "bias": integers(random, 8)}
    given |= {"F": poisoned(c.shape, F16), "tops": poisoned(8, F32), "totals": poisoned((2, 8, 1), F32)}
    d = poisoned(c.shape, F16)
    plan_with(mixed, examples).run(a, b, c, d, alpha=0.5, visitor_args=given)
    check_mixed(reference(a, b), given | {"C": c, "D": d})


@pytest.mark.parametrize("batch", [(L,), (2, 3), ()])
@pytest.mark.parametrize("dim", [[2], [1], [0], [0, 1], [0, 2], [1, 2], [0, 1, 2]])
def test_dim_counts_batch_rows_and_columns(dim, batch, random):
    def function(accum):
        total = sum(accum, dim=dim)
        return total

    axes = tuple(axis for axis, named in enumerate([0] * len(batch) + [1, 2]) if named in dim)
    shape = np.empty((*batch, M, N)).sum(axes, keepdims=True).shape
    product, given = run(random, function, {}, {"total": shape}, batch)
    assert_exact(given["total"], product.sum(axes, keepdims=True))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("indices", [(0, 2, 1), (1, 0, 2), (2, 0, 1)])
@pytest.mark.parametrize("new_shape", [(L, M, N), (2, 3, M, N), (L * M, N)])
def test_permutations_and_reshapes(new_shape, indices, device, random, monkeypatch):
    def function(accum, C, bias, grid):
        E = accum + reshape(permute(grid, indices=(1, 0)), new_shape=(M, 1))
        F = reshape(E, new_shape=new_shape) * bias
        D = permute(reshape(F, new_shape=(L, M, N)), indices=indices) + C
        tops = max(D, dim=[1])
        return D, F, tops

    monkeypatch.setenv("ESTOC_DEVICE", device)
    turned = np.empty((L, M, N)).transpose(indices).shape
    inputs = {"C": turned, "bias": (*new_shape[-3:-2], 1, N), "grid": (4, 5)}
    product, given = run(random, function, inputs, {"D": turned, "F": new_shape, "tops": (turned[0], 1, turned[2])})
    f = (product + given["grid"].T.reshape(M, 1)).reshape(new_shape) * given["bias"]
    d = f.reshape(L, M, N).transpose(indices) + given["C"]
    for name, expected in {"D": d, "F": f, "tops": d.max(1, keepdims=True)}.items():
        assert_exact(given[name], expected)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_torch_tensors_and_the_function_as_a_reference(device, torch, random):
    def function(accum, C, unused):
        D = permute(relu(accum), indices=(0, 2, 1)) + reshape(C, new_shape=(L, N, 1))
        top = max(maximum(D, 3.0), dim=[0, 1, 2])  # noqa: F821
        return D, top

    a, b, c = integers(random, (L, M, K)), integers(random, (L, K, N)), integers(random, (L * N,))
    arrays = [a, b, c, poisoned((L, N, M), F16), poisoned(1, F32), reference(a, b)]
    a_, b_, c_, d, top, accum = (torch.from_numpy(array).to(device) for array in arrays)
    given = {"C": c_, "D": d, "top": top, "unused": 1.0}
    plan = plan_with(function, given | {"accum": accum})
    plan.run(a_, b_, c_, d.view(d.shape), visitor_args=given)
    expected = np.maximum(reference(a, b), 0).swapaxes(1, 2) + c.reshape(L, N, 1)
    for results in ((d, top), plan.epilogue_visitor(accum=accum, C=c_, unused=1.0)):
        assert_exact(results[0].cpu().numpy(), expected)
        assert results[1].item() == expected.max()


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_functions_of_arrays_agree_with_the_kernel(framework, random, request):
    convert = np.asarray if framework == "numpy" else request.getfixturevalue("torch").from_numpy
    names = "abs floor ceil round exp exp2 sin cos erf tanh sigmoid relu gelu gelu_tanh silu hardswish identity"
    functions = [getattr(epilogue, name) for name in (*names.split(), "leaky_relu", "sum", "max", "min", "logsumexp")]
    functions += [lambda x, name=name: getattr(epilogue, name)(x * x) for name in ("sqrt", "rsqrt", "log")]
    functions += [lambda x: epilogue.where(x > 0, epilogue.clip(x, high=1), epilogue.minimum(-0.5, x))]
    x = 2 * random.standard_normal((5, 7))
    for function in functions:
        fused = estoc.matmul(x, np.eye(7), epilogue=function, device="cpu")
        np.testing.assert_allclose(np.asarray(function(convert(x))), fused, rtol=1e-6, atol=1e-12)


def test_a_function_with_no_source_and_eight_results(random):
    scope = {}
    steps = "".join(f"    D{i} = accum + {i}\n" for i in range(8))
    exec(f"def function(accum):\n{steps}    return {', '.join(f'D{i}' for i in range(8))}", scope)
    product, given = run(random, scope["function"], {}, {f"D{i}": (M, N) for i in range(8)}, ())
    for i in range(8):
        assert_exact(given[f"D{i}"], product + i)


def test_the_source_has_the_visitor_and_an_activation_removes_it():
    examples = {name: Tensor(element=F16, shape=shape) for name, shape in MIXED_OUTPUTS.items()}
    examples |= {"accum": examples["D"], "C": examples["D"], "alpha": 2, "bias": examples["tops"], "column": 1}
    plan = plan_with(mixed, examples, cc=90)
    plan.epilogue_visitor.epilogue_stages = 2
    assert "reduce_partials" in plan.construct().rt_module.emit()
    plan.activation = "identity"
    assert plan.epilogue_visitor is None
    assert "reduce_partials" not in plan.construct().rt_module.emit()


def added(accum, C):
    D = accum + C
    return D


def test_misuse_in_tracing():
    def no_accum(C):
        return C

    def undefined(accum):
        D = accum + nowhere  # noqa: F821
        return D

    def transposed(accum):
        D = accum + permute(accum, indices=(1, 0))
        return D

    def wrong_axis(accum):
        D = max(accum, dim=[1])
        return D

    def split_rows(accum):
        D = sum(reshape(accum, new_shape=(2, 4, 8)), dim=[1])
        return D

    def bad_reshape(accum):
        D = reshape(accum, new_shape=(7, -1))
        return D

    x = np.ones((8, 8), F16)
    examples = {"accum": x, "C": x, "D": x}
    for function, changes, kind, message in [
        (no_accum, {}, ArgumentError, "one must be accum"),
        (lambda accum: accum + 1, {}, ArgumentError, "assign each result first"),
        (undefined, {}, ArgumentError, "'nowhere' is not defined"),
        (transposed, {}, ArgumentError, "combines accum with a permuted"),
        (wrong_axis, {}, ArgumentError, r"D has shape \(8, 8\), but the epilogue gives it \(8, 1\)"),
        (split_rows, {"D": np.ones((2, 1, 8))}, ArgumentError, "only a part of an axis"),
        (bad_reshape, {}, ArgumentError, "must keep the size"),
        (added, {"C": x[:3]}, ArgumentError, r"accum of shape \(8, 8\) and C of shape \(3, 8\)"),
        (added, {"C": np.ones((2, 8, 8))}, ArgumentError, "would repeat"),
        (added, {"D": 1.0}, ArgumentError, "D is a number"),
        (added, {"C": "x"}, DTypeError, "is a str"),
        (print, {}, DTypeError, "must be a plain function"),
    ]:
        with pytest.raises(kind, match=message):
            trace(function, examples | changes)
    with pytest.raises(ArgumentError, match="example_tensors lacks 'D'"):
        trace(added, {"accum": x, "C": x})
    with pytest.raises(DTypeError, match="element_compute is f64"):
        trace(added, examples, element_compute=F64)
    with pytest.raises(ArgumentError, match=r"only the values of epilogue\.trace have shapes"):
        estoc.matmul(x, x, epilogue=lambda x: permute(x, (1, 0)))


def test_a_refused_run_writes_nothing():
    def flattened(accum):
        D = reshape(accum, new_shape=(4, 16))
        return D

    x, d, strided = np.ones((8, 8), F16), poisoned((8, 8), F16), poisoned((16, 4), F16).T
    plan = plan_with(added, {"accum": x, "C": x, "D": d})
    for action, kind, message in [
        (lambda: plan.run(x, x, None, d), ArgumentError, "visitor_args lacks 'C'"),
        (lambda: plan.run(x, x, x, d, visitor_args={"D": d.copy()}), ArgumentError, "different arrays"),
        (lambda: plan.run(x, x, x, d, beta=2), ArgumentError, "beta is 2, but an epilogue_visitor"),
        (lambda: plan.run(x, x, x, d, visitor_args=[]), DTypeError, "must be a dict"),
        (lambda: plan.run(x[:4], x, x, d), ArgumentError, "do not broadcast"),
        (lambda: setattr(plan, "epilogue_visitor", added), DTypeError, r"must come from epilogue\.trace"),
        (lambda: estoc.Gemm(x, x, x, d).run(visitor_args={}), ArgumentError, "no epilogue_visitor"),
        (lambda: plan_with(flattened, {"accum": x, "D": strided}).run(x, x, None, strided), ArgumentError, "viewed"),
    ]:
        with pytest.raises(kind, match=message):
            action()
    assert np.isnan(d).all()
    assert np.isnan(strided).all()
