"""Runs a PyTorch call with and without `enable`, and compares all that a program could notice."""

import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import estoc.torch
from support import CUDA

KINDS = ["cpu", CUDA]


def small_integers(*shape, dtype=torch.float32, device="cpu"):
    """Small enough that every sum is exact in f32 and in TF32."""
    return torch.randint(-3, 4, shape).to(device, dtype)


def same_layout_copy(tensor):
    copy = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    copy.set_(tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride())
    return copy.requires_grad_(tensor.requires_grad)


def poison_free_memory(device):
    """The allocator is likely to reuse this block for the next result."""
    torch.full((1 << 16,), torch.nan, device=device)


def outcome_of(call, arguments):
    """The results or the error, the arguments afterwards, and the warnings."""
    arguments = tree_map_only(torch.Tensor, same_layout_copy, arguments)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(*arguments)
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            return (type(error), str(error)), None, None
    resized = [str(warning.message) for warning in caught if "resized" in str(warning.message)]
    return None, tree_leaves((result, arguments)), resized


def significant_strides(tensor):
    return [step for step, extent in zip(tensor.stride(), tensor.shape, strict=True) if extent > 1 and tensor.numel()]


def compare(kind, call, *arguments, **tolerances):
    """Returns enable's report, or None if both raise the same error. Without tolerances, values must be equal."""
    expected_error, expected, expected_warnings = outcome_of(call, arguments)
    with estoc.torch.enable(kind):
        poison_free_memory(kind)
        error, actual, actual_warnings = outcome_of(call, arguments)
    assert error == expected_error
    if error is not None:
        return None
    assert actual_warnings == expected_warnings
    for ours, theirs in zip(actual, expected, strict=True):
        if isinstance(theirs, torch.Tensor):
            assert (ours.dtype, significant_strides(ours)) == (theirs.dtype, significant_strides(theirs))
            wide = torch.complex128 if theirs.is_complex() else torch.float64
            torch.testing.assert_close(
                ours.to(wide), theirs.to(wide), equal_nan=True, **(tolerances or {"rtol": 0, "atol": 0})
            )
        else:
            assert ours == theirs
    return estoc.torch.report()


def assert_on_estoc(kind, call, *arguments, **tolerances):
    report = compare(kind, call, *arguments, **tolerances)
    if report is None:
        pytest.fail(f"PyTorch refuses the call: {outcome_of(call, arguments)[0]}")
    assert report.left == {}
    assert report.calls > 0
