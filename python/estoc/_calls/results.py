"""The arrays of an epilogue that has several results, a reduction, or a result twice as wide as its steps."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from estoc._core import DType
from estoc._errors import ArgumentError
from estoc._types import default_result_type, library_type
from estoc.epilogue._program import Result


class Destination(NamedTuple):
    """What the caller has given for one result; each may be None."""

    out: Any
    out_dtype: Any


def _by_name(argument: str, given: Mapping[str, Any], results: Sequence[Result]) -> list[Any]:
    names = [result.name for result in results]
    if not results or names[0] is None:
        raise ArgumentError(f"{argument} is a dict, but the epilogue returns none; give it for the one result")
    if unknown := [name for name in given if name not in names]:
        raise ArgumentError(f"{argument} has {unknown}, but the epilogue returns only {names}; use those keys")
    return [given.get(name or "") for name in names]


def destinations(results: Sequence[Result], out: Any, out_dtype: Any) -> list[Destination]:
    """One for each result. Beside a dict of results, a single `out_dtype` is for those that are stored as they are."""
    is_dict = len(results) != 0 and results[0].name is not None
    if is_dict and out is not None and not isinstance(out, dict):
        names = [result.name for result in results]
        raise ArgumentError(f"the epilogue returns a dict, so out must be one too, with some of the keys {names}")
    outs = _by_name("out", out, results) if isinstance(out, dict) else [out] * len(results)
    if isinstance(out_dtype, dict):
        dtypes = _by_name("out_dtype", out_dtype, results)
    else:
        is_for = [
            not is_dict or (result.kind == "store" and array is None)
            for result, array in zip(results, outs, strict=True)
        ]
        dtypes = [out_dtype if applies else None for applies in is_for]
    return [Destination(array, dtype) for array, dtype in zip(outs, dtypes, strict=True)]


def type_of_result(result: Result, out_dtype: Any, a: DType, b: DType | None) -> DType:
    if out_dtype is not None:
        return library_type(result.label("out_dtype"), out_dtype)
    if result.dtype is not None:
        return DType[result.dtype]
    return DType.f32 if result.is_reduction and a is not DType["f64"] else default_result_type(a, b)


def as_returned(results: Sequence[Result], arrays: Sequence[Any]) -> Any:
    """In the form that the epilogue has returned them in."""
    if len(results) == 0 or results[0].name is None:
        return arrays[0]
    return {result.name: array for result, array in zip(results, arrays, strict=True)}
