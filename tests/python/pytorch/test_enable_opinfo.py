"""PyTorch's own sample and error inputs, from its OpInfo database, under `enable`."""

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("expecttest", reason="PyTorch's OpInfo database needs expecttest")

from torch.utils._pytree import tree_leaves, tree_map_only  # noqa: E402

import estoc.torch  # noqa: E402
from aten_cases import KINDS, significant_strides  # noqa: E402

pytestmark = pytest.mark.parametrize("kind", KINDS)
NAMES = [
    *("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "addbmm", "matmul", "einsum", "tensordot", "linalg.multi_dot"),
    *(f"nn.functional.{name}" for name in ("linear", "bilinear", "conv1d", "conv2d", "conv3d")),
    *(f"nn.functional.conv_transpose{axes}d" for axes in (1, 2, 3)),
]
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 2e-5, torch.float64: 1e-12}


def entries(name):
    # Importing the database freezes PyTorch's switches, which other tests set.
    was_frozen = torch.backends.flags_frozen()
    from torch.testing._internal.common_methods_invocations import op_db

    vars(torch.backends.m)["__allow_nonbracketed_mutation_flag"] = not was_frozen
    found = [entry for entry in op_db if entry.name == name]
    assert found
    return found


def outcome(entry, sample, dtype):
    """The result and the gradients, with the floats among the inputs converted."""

    def converted(tensor):
        if not tensor.is_floating_point():
            return tensor
        return (tensor if tensor.dtype == dtype else tensor.to(dtype)).detach().requires_grad_()

    given, arguments, options = tree_map_only(torch.Tensor, converted, (sample.input, sample.args, sample.kwargs))
    result = entry(given, *arguments, **options)
    inputs = [x for x in tree_leaves((given, arguments, options)) if isinstance(x, torch.Tensor) and x.requires_grad]
    dy = (torch.arange(result.numel(), device=result.device) % 5 - 2).to(dtype).view(result.shape)
    return result, *torch.autograd.grad(result, inputs, dy, allow_unused=True, materialize_grads=True)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_samples_and_their_gradients(name, dtype, kind):
    calls = 0
    for entry in entries(name):
        samples = list(entry.sample_inputs(kind, dtype))
        for sample in samples + [sample.noncontiguous() for sample in samples]:
            exact, plain = outcome(entry, sample, torch.float64), outcome(entry, sample, dtype)
            with estoc.torch.enable(kind, math="exact"):
                actual = outcome(entry, sample, dtype)
            report = estoc.torch.report()
            calls += report.calls
            assert all("empty" in reason for reason in report.left)
            for ours, theirs, expected in zip(actual, plain, exact, strict=True):
                assert (ours.shape, ours.dtype, significant_strides(ours)) == (
                    theirs.shape,
                    dtype,
                    significant_strides(theirs),
                )
                ours_off, theirs_off = ((x.double() - expected).nan_to_num(torch.inf).norm() for x in (ours, theirs))
                assert torch.equal(ours.isnan(), expected.isnan())
                assert ours_off <= max(TOLERANCES[dtype] * expected.norm(), 2 * theirs_off), sample
    assert calls > 0


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith(("mm", "mv", "matmul"))])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_samples_into_out_and_in_place(name, dtype, kind):
    for entry in entries(name):
        for sample in entry.sample_inputs(kind, dtype):
            given, options = (sample.input, *sample.args), sample.kwargs
            expected = entry(*given, **options)
            with estoc.torch.enable(kind):
                for out in (torch.full_like(expected, torch.nan), expected.new_empty(0)):
                    assert entry(*given, **options, out=out) is out
                    torch.testing.assert_close(out, expected, equal_nan=True)
                if entry.inplace_variant is not None and not sample.broadcasts_input:
                    result = entry.inplace_variant(given[0].clone(), *given[1:], **options)
                    torch.testing.assert_close(result, expected, equal_nan=True)


def test_error_inputs(kind):
    cases = [
        (entry, case)
        for name in NAMES
        for entry in entries(name)
        if entry.error_inputs_func
        for case in entry.error_inputs(kind)
    ]
    assert len(cases) > 20
    with estoc.torch.enable(kind):
        for entry, case in cases:
            sample = case.sample_input
            with pytest.raises(case.error_type, match=case.error_regex or None):
                entry(sample.input, *sample.args, **sample.kwargs)


def test_scaled_samples(kind):
    (entry,) = entries("torch._scaled_mm")
    for sample in entry.sample_inputs(kind, torch.float8_e4m3fn):
        expected = entry(sample.input, *sample.args, **sample.kwargs)
        with estoc.torch.enable(kind):
            actual = entry(sample.input, *sample.args, **sample.kwargs)
        assert actual.dtype == expected.dtype
        largest = float(expected.float().nan_to_num(0).abs().max())
        torch.testing.assert_close(actual.float(), expected.float(), rtol=0, atol=0.01 * largest, equal_nan=True)
