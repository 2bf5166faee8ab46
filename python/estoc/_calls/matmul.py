from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from estoc._calls.arguments import Math
from estoc._calls.call import Call
from estoc._calls.dispatch import dispatch
from estoc._calls.fusion import ActivationLike, Fusion, fusion_if_any
from estoc._config import Config
from estoc._errors import ArgumentError

ArrayT = TypeVar("ArrayT")


@overload
def matmul(
    a: ArrayT,
    b: Any,
    *,
    c: Any = ...,
    alpha: complex = ...,
    beta: complex | None = ...,
    bias: Any = ...,
    activation: ActivationLike | None = ...,
    scale_a: Any = ...,
    scale_b: Any = ...,
    scale_d: Any = ...,
    epilogue: Callable[..., Any] | None = ...,
    inputs: Mapping[str, Any] | None = ...,
    rows: Any = ...,
    columns: Any = ...,
    out_rows: Any = ...,
    out: None = ...,
    out_dtype: Any = ...,
    math: Math | None = ...,
    batch_invariant: bool = ...,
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
    alpha: complex = ...,
    beta: complex | None = ...,
    bias: Any = ...,
    activation: ActivationLike | None = ...,
    scale_a: Any = ...,
    scale_b: Any = ...,
    scale_d: Any = ...,
    epilogue: Callable[..., Any] | None = ...,
    inputs: Mapping[str, Any] | None = ...,
    rows: Any = ...,
    columns: Any = ...,
    out_rows: Any = ...,
    out: ArrayT,
    out_dtype: Any = ...,
    math: Math | None = ...,
    batch_invariant: bool = ...,
    config: Config | None = ...,
    device: str | None = ...,
    stream: Any = ...,
) -> ArrayT: ...
def matmul(
    a: Any,
    b: Any,
    *,
    c: Any = None,
    alpha: complex = 1.0,
    beta: complex | None = None,
    bias: Any = None,
    activation: ActivationLike | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_d: Any = None,
    epilogue: Callable[..., Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    rows: Any = None,
    columns: Any = None,
    out_rows: Any = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    batch_invariant: bool = False,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """scale_d * activation(alpha * scale_a * scale_b * a @ b + beta * c + bias), with the shapes of numpy.matmul.

    It accumulates in f32 (f64 for f64; exactly for integers), and rounds once. int32 results wrap, and 8-bit ones
    saturate. With PyTorch's tensors, gradients flow and tracers record the call.

    a, b: from PyTorch, NumPy, CuPy, JAX or anything with DLPack, with any strides. Both f16, bf16, f32 or f64, or
        each e4m3 or e5m2, or each int8 or uint8, or f16 or bf16 beside one of those four. b may also be a
        QuantizedWeight, beside f16, bf16 or FP8, or a SparseWeight. Or both are complex64 or complex128, which
        have no activation, scales, epilogue or indices. If b is a's transpose, only one triangle is computed.
    c: broadcasts against the result, and may add batch dimensions.
    alpha: with 0, the values of a and b are ignored.
    beta: 1 when c is given. With 0, c is not read.
    bias: one value for each column of b.
    activation: "identity", "relu", "leaky_relu" or ("leaky_relu", slope), "gelu", "gelu_tanh", "silu", "sigmoid",
        "tanh", "hardswish", or the same from estoc.epilogue. "swiglu" gives silu(left half) * right half of the
        columns, and "geglu" and "geglu_tanh" the same with GELU.
    scale_a, scale_b: a number, or an array of f32, f16, bf16 or e8m0: one element; (M, 1) and (1, N); or for FP8 the
        blocks (M, ceil(K / 128)), and (ceil(K / 128), ceil(N / 128)) or (ceil(K / 128), N).
    scale_d: a number or such an array of one element, applied last.
    epilogue: in place of activation, an elementwise function f(x, **inputs), which is traced at each call and fused.
        If it returns a dict, so does the call, and `out` and `out_dtype` may be dicts. See estoc.epilogue.
    inputs: its arguments by name: numbers, or arrays that broadcast against the result.
    rows, columns: int32 or int64 indices, for a[rows] @ b or a[:, columns] @ b with no copy of a. `scale_a` is
        gathered with a. A negative index gives zeros. One past the end is an error on the host, and zeros on a GPU.
    out_rows: likewise, stores row i of the result at out[out_rows[i]], or nowhere. No two may be the same.
    out: where to write. It may be c, but must not overlap a or b. Default: a new array of a's kind, on a's device.
    out_dtype: the result's type. Default: the wider input's, or bf16 for FP8 and int32 for integers.
    math: "tf32" or "tf32x3" lets a GPU multiply f32 on its tensor cores, and "fp8_fast" lets it accumulate FP8 there
        for all of K, with no promotion to f32. Each is faster and less exact.
    batch_invariant: a row's bits do not depend on M, on the batch or on the row's place in them. Few rows are slower.
    config: choices for the GPU kernel. Default: the planner's.
    device: for host arrays, "cpu", "cuda", "emulator:sm80", "emulator:sm90" or "emulator:gfx942".
        Default: ESTOC_DEVICE, else "cpu".
    stream: by default the current stream of a's framework. Any other first waits for that one. The host never waits.
    """
    fusion = fusion_if_any(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs, rows, columns, out_rows)
    return dispatch(Call(a, b, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device, stream))


def grouped_matmul(
    a: Any,
    b: Any,
    offsets: Any,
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
    rows: Any = None,
    columns: Any = None,
    out_rows: Any = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    batch_invariant: bool = False,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
) -> Any:
    """A product for each of G groups, in one launch. The keywords are those of `matmul`.

    a (M, K) with b (G, K, N) splits the rows, and gives (M, N). Rows past the last offset are zeros in a new
        result, and are not written in `out`.
    a (M, K) with b (K, N) splits K, and gives (G, M, N).

    offsets: int32 or int64, the end of each group, on the arrays' device, where it is read. An offset beyond the extent
        is clamped to it. One that is less than its predecessor is an error on the host, and an empty group on a GPU.
    bias: (N,), or (G, N) for one in each group.
    """
    if offsets is None:
        raise ArgumentError("offsets is None, but must hold the end of each group; use matmul for a single product")
    fusion = Fusion(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs, offsets, rows, columns, out_rows)
    return dispatch(Call(a, b, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device, stream))
