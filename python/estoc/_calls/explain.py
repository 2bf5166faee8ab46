from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from estoc import _core
from estoc._calls.arguments import Math, call_options, truth
from estoc._calls.call import check_out_dtype
from estoc._calls.frameworks import channels_last_strides, framework_of
from estoc._calls.fusion import ActivationLike, Fusion
from estoc._calls.geometry import PRODUCT, Geometry, check_out_shape
from estoc._config import Config
from estoc._types import DEFAULT_RESULT_CODES, type_code


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What a call would do. Printing it gives the same in words.

    config: valid as the `config` of the same call, with every field that applies to its kernel.
        None on the CPU, or when the result is empty.
    kernels: their names, in the order of launch.
    workspace_bytes: all the memory that the call takes beyond its arrays.
    candidates: the configs considered, with their predicted microseconds, fastest first.
    tuned: `config` is a winner that `estoc tune` stored, in place of the first candidate.
    """

    device: str
    config: Config | None
    kernels: tuple[str, ...]
    workspace_bytes: int
    candidates: tuple[tuple[Config, float], ...] = field(repr=False)
    tuned: bool = False
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def meta_view(shape: tuple[int, ...], dtype: int, location: int, strides: tuple[int, ...] = ()) -> _core.View:
    """A view of no memory, aligned like a new array, for planning."""
    return _core.view("out", 256, dtype, shape, strides, location, True, ())


def explanation_of(*call: Any) -> Explanation:
    device, config, kernels, workspace_bytes, candidates, text, tuned = _core.explain(*call)
    return Explanation(
        device=device,
        config=Config._from_fields(tuple(config)) if any(config) else None,
        kernels=tuple(kernels),
        workspace_bytes=workspace_bytes,
        candidates=tuple((Config._from_fields(tuple(fields)), us) for fields, us in candidates),
        tuned=tuned,
        _text=text,
    )


def explain(
    a: Any,
    b: Any,
    *,
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Any = None,
    activation: ActivationLike | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_d: Any = None,
    epilogue: Callable[..., Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    offsets: Any = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    batch_invariant: bool = False,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
) -> Explanation:
    """Which kernel `matmul` would run for these arguments, or `grouped_matmul` with `offsets`, and why.

    It compiles, launches and allocates nothing.
    """
    fusion = Fusion(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs, offsets)
    options = out, out_dtype, math, config, device, PRODUCT, batch_invariant
    return explanation_of(*library_arguments(a, b, c, alpha, beta, fusion, *options))


def library_arguments(
    a: Any,
    b: Any,
    c: Any,
    alpha: float,
    beta: float | None,
    fusion: Fusion,
    out: Any,
    out_dtype: Any,
    math: Math | None,
    config: Config | None,
    device: str | None,
    geometry: Geometry,
    batch_invariant: bool,
) -> tuple[Any, ...]:
    """Those of `_core.explain`, for a call that is not run."""

    def view(name: str, array: Any) -> _core.View:
        return framework_of(name, array).view(name, array, None)

    a_name, b_name, convolution, given_shape = geometry
    a_view, b_view, c_view = view(a_name, a), view(b_name, b), None if c is None else view("c", c)
    fused = fusion.lowered(d_is_new=out is None)
    if out is None:
        dtype = DEFAULT_RESULT_CODES[a_view.dtype] if out_dtype is None else type_code("out_dtype", out_dtype)
        if convolution is None:
            shape, channels_last = _core.result_shape(a_view, b_view, c_view, fused), False
        else:
            shape, channels_last = _core.conv2d_result(a_view, b_view, c_view, fused, convolution, given_shape)
        d_view = meta_view(shape, dtype, a_view.location, channels_last_strides(shape) if channels_last else ())
    else:
        d_view = view("out", out)
        check_out_dtype(d_view, out_dtype)
        if given_shape is not None:
            check_out_shape(d_view, geometry)
    options = call_options(alpha, beta, config, device, math)
    return a_view, b_view, c_view, d_view, *options, fused, convolution, truth("batch_invariant", batch_invariant)
