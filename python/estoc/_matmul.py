from typing import Any, TypeVar, overload

from estoc import _core
from estoc._arguments import Math, call_options, stream_handle
from estoc._config import Config
from estoc._errors import DTypeError
from estoc._frameworks import HOST, framework_of
from estoc._types import DEFAULT_RESULT_CODES, DataType, type_code

ArrayT = TypeVar("ArrayT")


@overload
def matmul(
    a: ArrayT,
    b: Any,
    *,
    c: Any = ...,
    alpha: float = ...,
    beta: float | None = ...,
    out: None = ...,
    out_dtype: Any = ...,
    math: Math | None = ...,
    config: Config | None = ...,
    device: str | None = ...,
    stream: Any = ...,
) -> ArrayT: ...
@overload
def matmul(
    a: Any,
    b: Any,
    *,
    c: Any = ...,
    alpha: float = ...,
    beta: float | None = ...,
    out: ArrayT,
    out_dtype: Any = ...,
    math: Math | None = ...,
    config: Config | None = ...,
    device: str | None = ...,
    stream: Any = ...,
) -> ArrayT: ...
def matmul(
    a: Any,
    b: Any,
    *,
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """alpha * a @ b + beta * c, with the shapes of numpy.matmul.

    Sums are f32 (f64 for f64; int32, which wraps, for integers), and are rounded once. 8-bit results saturate.

    a, b: from PyTorch, NumPy, CuPy, JAX or anything with DLPack, with any strides. Both f16, bf16, f32 or f64, or
        each int8 or uint8.
    c: broadcasts against the result, and may add batch dimensions.
    beta: 1 when c is given. With 0, c is not read.
    out: where to write. It may be c, but must not overlap a or b. Default: a new array of a's kind, on a's device.
    out_dtype: the result's type. Default: a's, or int32 for integers.
    math: "tf32" or "tf32x3" lets a GPU multiply f32 on its tensor cores, which is faster and less exact.
    config: choices for the GPU kernel. Default: the planner's.
    device: for host arrays, "cpu", "cuda", "emulator:sm80", "emulator:sm90" or "emulator:gfx942".
        Default: ESTOC_DEVICE, else "cpu".
    stream: default, the current stream of a's framework. The call does not wait for the GPU.
    """
    # This path is kept short: on small GPU arrays it is most of a call's time.
    framework = framework_of("a", a)
    handle = None if stream is None else stream_handle(stream)
    a_view = framework.view("a", a, handle)
    location = a_view.location
    if location != HOST and framework.shares_streams:
        current = framework.current_stream(location)
        if handle is not None and handle != current:
            with framework.on_stream(location, handle):
                return matmul(
                    a,
                    b,
                    c=c,
                    alpha=alpha,
                    beta=beta,
                    out=out,
                    out_dtype=out_dtype,
                    math=math,
                    config=config,
                    device=device,
                )
        handle = current

    b_framework = framework_of("b", b)
    b_view = b_framework.view("b", b, handle)
    shares_streams = framework.shares_streams and b_framework.shares_streams
    c_view = None
    if c is not None:
        c_framework = framework_of("c", c)
        c_view = c_framework.view("c", c, handle)
        shares_streams &= c_framework.shares_streams

    if out is None:
        dtype = DEFAULT_RESULT_CODES[a_view.dtype] if out_dtype is None else type_code("out_dtype", out_dtype)
        result, d_view = framework.new_result(a, a_view, _core.result_shape(a_view, b_view, c_view), dtype, handle)
    else:
        out_framework = framework_of("out", out)
        d_view = out_framework.output_view(out, handle)
        shares_streams &= out_framework.shares_streams
        check_out_dtype(d_view, out_dtype)

    alpha, beta, fields, device, mode = call_options(alpha, beta, config, device, math)
    _core.gemm(
        a_view, b_view, c_view, d_view, alpha, beta, fields, device, handle or 0, framework.allocate_workspace, mode
    )
    if location != HOST and not shares_streams:
        _core.synchronize(location, handle or 0)
    return framework.result(a, result) if out is None else out


def check_out_dtype(out: _core.View, out_dtype: Any) -> None:
    if out_dtype is not None and type_code("out_dtype", out_dtype) != out.dtype:
        raise DTypeError(f"out is {DataType(out.dtype).name} but out_dtype is {out_dtype}; leave out_dtype out")
