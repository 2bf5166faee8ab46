"""The ways in which PyTorch can compute a case. Each takes the operands and returns the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

from estoc._cli.benchmark.operands import Operands, weights_of
from estoc._cli.benchmark.other_libraries import cusparselt_product, has_cusparselt, has_humming, humming_layer
from estoc._cli.workloads.axes import for_each_axis
from estoc._cli.workloads.cases import AnyCase, Case, ConvCase

Forms = dict[str, Callable[[Operands], Any]]

_SWIGLU = "template <typename T> T swiglu(T gate, T up) { return gate / (T(1) + ::exp(-gate)) * up; }"
# The jiterator loads strided halves an element at a time, so this form passes it four bf16 as one 64-bit integer.
_PACKED_SWIGLU = """
template <typename T> T packed_swiglu(T gates, T ups) {
  unsigned long long packed = 0;
  for (int shift = 0; shift < 64; shift += 16) {
    const float gate = __uint_as_float((unsigned)(gates >> shift) << 16);
    const float up = __uint_as_float((unsigned)(ups >> shift) << 16);
    const unsigned bits = __float_as_uint(__fdividef(gate, 1.0f + __expf(-gate)) * up);
    packed |= (unsigned long long)((bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16) << shift;
  }
  return (T)packed;
}"""


@cache
def _jitted(code: str) -> Any:
    return torch.cuda.jiterator._create_jit_fn(code)


@cache
def _compiled_swiglu() -> Any:
    def swiglu(x: Any) -> Any:
        gate, up = x.chunk(2, dim=-1)
        return torch.nn.functional.silu(gate) * up

    return torch.compile(swiglu, dynamic=False)


def _result_options(case: AnyCase) -> dict[str, Any] | None:
    """What a product of floats needs to give the case's type of result, or None if PyTorch has no such call."""
    if case.input in ("f16", "bf16") and case.output == "f32":
        return {"out_dtype": torch.float32}
    return {} if case.output_type == case.input_type else None


def _plain_forms(case: Case) -> Forms:
    if case.is_integer:
        has_call = (case.input, case.output, case.batch) == ("s8", "s32", 1)
        return {"_int_mm": lambda x: torch._int_mm(x["a"], x["b"], out=x["out"])} if has_call else {}
    if (options := _result_options(case)) is None:
        return {}
    name = "mm" if case.batch == 1 else "bmm"
    return {name: lambda x: getattr(torch, name)(x["a"], x["b"], out=x["out"], **options)}


def _added(addend: str, x: Operands, **options: Any) -> Any:
    call = torch.addmm if x["a"].ndim == 2 else torch.baddbmm
    return call(x[addend], x["a"], x["b"], out=x["out"], **options)


def _accumulating_forms(case: Case) -> Forms:
    return {} if (options := _result_options(case)) is None else {"addmm in place": partial(_added, "out", **options)}


def scaled_product(x: Operands, fast: bool = False) -> Any:
    out = x["out"]
    return torch._scaled_mm(
        x["a"], x["b"], x["scale_a"], x["scale_b"], out_dtype=out.dtype, use_fast_accum=fast, out=out
    )


def _swiglu_forms(case: Case, torch_compile: bool) -> Forms:
    def packed(x: Operands) -> Any:
        return _jitted(_PACKED_SWIGLU)(*(x["a"] @ x["b"]).view(torch.int64).chunk(2, dim=-1)).view(torch.bfloat16)

    forms: Forms = {"mm and a jiterator kernel": lambda x: _jitted(_SWIGLU)(*(x["a"] @ x["b"]).chunk(2, dim=-1))}
    if case.output == "bf16" and case.result_columns % 4 == 0:
        forms["mm and a jiterator kernel with 8-byte accesses"] = packed
    if torch_compile:
        forms["mm and a kernel of torch.compile"] = lambda x: _compiled_swiglu()(x["a"] @ x["b"])
    return forms


def _bias_forms(function: str) -> Forms:
    def added(x: Operands, addend: str) -> Any:
        return torch.addmm(x[addend], x["a"], x["b"], out=x["out"])

    def activated(x: Operands) -> Any:
        return torch._addmm_activation(x["bias"], x["a"], x["b"], use_gelu=function == "bias_gelu", out=x["out"])

    if function == "bias_gelu":
        return {
            "_addmm_activation": activated,
            "addmm, then gelu": lambda x: torch.ops.aten.gelu_(added(x, "bias"), approximate="tanh"),
        }
    if function == "bias_relu":
        return {"_addmm_activation": activated, "addmm, then relu": lambda x: added(x, "bias").relu_()}
    return {
        "addmm with the bias, then add": lambda x: added(x, "bias").add_(x["c"]),
        "addmm with the residual, then add": lambda x: added(x, "c").add_(x["bias"]),
        "add, then addmm in place": lambda x: torch.add(x["c"], x["bias"], out=x["out"]).addmm_(x["a"], x["b"]),
    }


def _uneven_padding(case: ConvCase) -> list[tuple[int, int]]:
    """What each axis has before and after, beyond the padding that both sides have. PyTorch takes only the latter."""
    return [(max(axis.pad - axis.pad_after, 0), max(axis.pad_after - axis.pad, 0)) for axis in case.axes]


def _padded(case: ConvCase, x: Any) -> Any:
    """x has its channels first, and its memory format is kept."""
    if case.pad_after is None:
        return x
    return torch.nn.functional.pad(x, [side for sides in _uneven_padding(case)[::-1] for side in sides])


def peer_operands(case: AnyCase, operands: Operands) -> Operands:
    """A peer gets weights in its own form. Only one pass of a layer pays for padding x, and the others get its copy."""
    if isinstance(case, Case) and has_cusparselt(case):
        dense = weights_of(case, operands).dequantize().T.to(operands["a"].dtype)
        return operands | {"b": torch._cslt_compress(dense.contiguous())}
    if isinstance(case, Case) and case.weights:
        b = weights_of(case, operands).dequantize() if case.quantization else operands["b"]
        dense = b.to(operands["a"].dtype)
        return operands | {"b": humming_layer(case, dense) if has_humming(case) else dense}
    if not isinstance(case, ConvCase) or case.direct_pass == "fprop":
        return operands
    name = "b" if case.direct_pass == "wgrad" else "out"
    return operands | {name: _padded(case, operands[name].movedim(-1, 1)).movedim(1, -1)}


def convolution(case: ConvCase, operands: Operands) -> Any:
    """Takes `peer_operands`. Of the array whose gradient it gives, a pass uses only the shape and the format."""
    arrays = {role: operands[name].movedim(-1, 1) for name, role in case.roles.items()}
    x, w, y = _padded(case, arrays["x"]) if case.direct_pass == "fprop" else arrays["x"], arrays["w"], arrays["y"]
    if case.transposed:
        x, y = y, x
    geometry = (
        for_each_axis(case.stride, case.rank),
        [min(axis.pad, axis.pad_after) for axis in case.axes],
        for_each_axis(case.dilation, case.rank),
        case.transposed,
        for_each_axis(case.output_pad, case.rank),
        case.groups,
    )
    if case.pass_ == "fprop":
        result = torch.ops.aten.convolution(x, w, None, *geometry)
    else:
        wanted = [case.pass_ == "dgrad", case.pass_ == "wgrad", False]
        result = torch.ops.aten.convolution_backward(y, x, w, None, *geometry, wanted)[wanted.index(True)]
    if case.direct_pass == "dgrad" and case.pad_after is not None:
        for dimension, (axis, (before, _)) in enumerate(zip(case.axes, _uneven_padding(case), strict=True), 2):
            result = result.narrow(dimension, before, axis.size)
    return result.movedim(1, -1)


def _gathered(form: Callable[[Operands], Any], x: Operands) -> Any:
    return form(x | {"a": x["a"].index_select(0, x["rows"])})


def _unfused_forms(function: str) -> Forms:
    def gated(x: Operands) -> Any:
        gate, up = (x["a"] @ x["b"]).chunk(2, dim=-1)
        return torch.nn.functional.gelu(gate, approximate="none" if function == "geglu" else "tanh") * up

    return (
        {"mm, then sum": lambda x: (x["a"] @ x["b"]).sum(-1)} if function == "row_sum" else {"mm, gelu and mul": gated}
    )


def peer_forms(case: AnyCase, torch_compile: bool = False) -> Forms:
    """Empty if PyTorch has no call for these types."""
    keeps_type = case.output_type == case.input_type
    if isinstance(case, Case) and case.top:
        forms = peer_forms(replace(case, top=0), torch_compile) if not case.is_fp8 else {}
        return {f"index_select, then {name}": partial(_gathered, form) for name, form in forms.items()}
    if has_humming(case):
        return {"HummingLayer": lambda x: x["b"](x["a"])}
    if has_cusparselt(case):
        return {"cuSPARSELt": cusparselt_product()}
    if case.weights and case.is_fp8:
        return {}
    if case.factors:
        has_call = isinstance(case, Case) and case.function == "none" and not case.groups
        added = partial(_added, "c" if case.beta else "out", alpha=case.alpha, beta=case.beta)
        return {"addmm": added} if has_call and keeps_type and not (case.is_integer or case.is_fp8) else {}
    if isinstance(case, ConvCase):
        return {"convolution": partial(convolution, case)} if keeps_type and not case.is_integer else {}
    if case.groups:
        has_call = keeps_type and case.function == "none"
        return {"_grouped_mm": lambda x: torch._grouped_mm(x["a"], x["b"], offs=x["offsets"])} if has_call else {}
    if case.is_fp8:
        return {"_scaled_mm": scaled_product} if case.function.startswith("scale_") and case.batch == 1 else {}
    if case.function == "none":
        return _plain_forms(case)
    if case.function == "accumulate":
        return _accumulating_forms(case)
    if not keeps_type or case.batch > 1 or case.function.startswith("scale_"):
        return {}
    if case.function in ("row_sum", "geglu", "geglu_tanh"):
        return _unfused_forms(case.function)
    return _swiglu_forms(case, torch_compile) if case.function == "swiglu" else _bias_forms(case.function)


def peer_libraries(case: AnyCase) -> tuple[str | None, ...]:
    """Convolutions, and scaled and grouped products, choose their own."""
    return (
        (None,)
        if isinstance(case, ConvCase) or case.groups or case.is_fp8 or has_humming(case) or has_cusparselt(case)
        else ("cublas", "cublaslt")
    )


@contextmanager
def peer_settings(case: AnyCase, library: str | None) -> Iterator[None]:
    """A graph keeps the kernels that were chosen during its capture."""
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    before = cuda.preferred_blas_library(), cuda.matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark
    cuda.preferred_blas_library(library)
    cuda.matmul.allow_tf32 = cudnn.allow_tf32 = case.input == "tf32"
    cudnn.benchmark = True
    try:
        yield
    finally:
        cuda.preferred_blas_library(before[0])
        cuda.matmul.allow_tf32, cudnn.allow_tf32, cudnn.benchmark = before[1:]
