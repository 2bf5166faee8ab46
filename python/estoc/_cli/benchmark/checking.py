"""Whether a result is right. Arrays are NumPy's or PyTorch's."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from estoc._cli.benchmark.exact_conv import exact_convolution
from estoc._cli.benchmark.operands import Operands, weights_of
from estoc._cli.workloads.cases import SCALE_BLOCK, AnyCase, Case, ConvCase


def _accumulation_error(case: AnyCase) -> float:
    """A bound on the error of a dot product of K standard normal pairs.

    Rounding the inputs to TF32 causes about 4e-4 * sqrt(K) in a typical element, and five times that in the worst, so
    the bound for f32 is tight enough to catch it. tf32x3's has a further term in K, since tensor cores truncate when
    they accumulate. FP8 accumulators keep about 14 bits until they are promoted.
    A quantized weight is rounded to 16 bits.
    """
    if case.is_integer:
        return 0.0
    if case.quantization and not case.is_sparse:
        return math.sqrt(case.gemm_k) * 1.5e-2
    if case.input in ("f32", "c64", "tf32x3"):
        return math.sqrt(case.gemm_k) * (1e-4 + (case.gemm_k * 1e-7 if case.math else 0.0))
    return math.sqrt(case.gemm_k) * {"f64": 1e-11, "c128": 1e-11, "tf32": 1e-2, "e4m3": 1e-2, "e5m2": 1e-2}.get(
        case.input, 2e-3
    )


def _wide(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
    return array.cdouble() if array.is_complex() else array.double()


def _tanh(x: Any) -> Any:
    return np.tanh(x) if isinstance(x, np.ndarray) else x.tanh()


def _gelu_tanh(x: Any) -> Any:
    return x * (1 + _tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def _gelu(x: Any) -> Any:
    scaled = x / math.sqrt(2)
    return x * (1 + (np.vectorize(math.erf)(scaled) if isinstance(x, np.ndarray) else scaled.erf())) / 2


_OF_GATES = {"swiglu": lambda x: x * (1 + _tanh(x / 2)) / 2, "geglu": _gelu, "geglu_tanh": _gelu_tanh}


def _scaled(case: Case, matrix: Any, scale: Any, block: tuple[int, int]) -> Any:
    if scale is None:
        return _wide(matrix)
    if case.function == "scale_block":
        rows, columns = (
            [index // side for index in range(n)] for n, side in zip(matrix.shape[-2:], block, strict=True)
        )
        scale = scale[..., rows, :][..., columns]
    return _wide(matrix) * _wide(scale)


def _product(case: AnyCase, operands: Operands) -> Any:
    if isinstance(case, ConvCase):
        return exact_convolution(case, _wide(operands["a"]), _wide(operands["b"]))
    a = _scaled(case, operands["a"], operands.get("scale_a"), (1, SCALE_BLOCK))
    a = a[operands["rows"]] if case.top else a
    b = weights_of(case, operands).dequantize() if case.quantization else operands["b"]
    scale_b, block = operands.get("scale_b"), (SCALE_BLOCK, SCALE_BLOCK)
    if not case.groups:
        return a @ _scaled(case, b, scale_b, block)
    product, start = a[:, [0] * case.n], 0  # an array of the right kind and shape
    for group, rows in enumerate(case.group_rows):
        scale = scale_b[group] if scale_b is not None and scale_b.ndim == 3 else scale_b
        product[start : start + rows] = a[start : start + rows] @ _scaled(case, b[group], scale, block)
        start += rows
    return product


class Reference:
    """A case's result in float64."""

    def __init__(self, case: AnyCase, operands: Operands) -> None:
        x, error = _product(case, operands), _accumulation_error(case) * abs(case.alpha)
        x *= case.alpha
        if "c" in operands:
            addend = (case.beta or 1) * _wide(operands["c"])
            if case.beta and case.output_type.kind not in "iu":  # each term is rounded before they cancel
                error += (abs(x) + abs(addend)) * (2.0**-52 if case.input in ("f64", "c128") else 2.0**-23)
            x += addend
        if "bias" in operands:
            x += _wide(operands["bias"])
        if case.function == "bias_relu":
            x = x.clip(0, None)
        elif case.function == "bias_gelu":
            x = _gelu_tanh(x)
            error += 1e-3
        elif case.function == "row_sum":
            x, error = x.sum(-1), error * math.sqrt(x.shape[-1])
        elif case.function in _OF_GATES:
            gate, up = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
            x = _OF_GATES[case.function](gate) * up
            error = (error + 1e-6) * (1 + abs(gate) + abs(up))
        self._case, self._exact, self._error = case, x, error

    def agrees(self, result: Any) -> bool:
        """Each element is within its rounding and the accumulation error. NaN never agrees."""
        case, exact, result = self._case, self._exact, _wide(result)
        if case.output == "s32":
            exact = (exact + 2.0**31) % 2.0**32 - 2.0**31
        if case.output_type.kind in "iu":
            limits = np.iinfo(case.output_type)
            return bool((result == exact.clip(limits.min, limits.max)).all())
        format_ = ml_dtypes.finfo(case.output_type)
        if not case.is_complex:
            exact, result = (x.clip(-float(format_.max), float(format_.max)) for x in (exact, result))
        rounding = float(format_.eps) + (2.0**-9 if case.input == "tf32" else 0.0)
        return bool(
            (abs(result - exact) <= rounding * abs(exact) + float(format_.smallest_subnormal) + self._error).all()
        )

    def relative_error(self, result: Any) -> float:
        """The norm of the error over that of the exact result."""
        return math.sqrt(float((abs(_wide(result) - self._exact) ** 2).sum() / (abs(self._exact) ** 2).sum()))

    def resembles(self, result: Any) -> bool:
        """A looser check for a peer, which may round between its kernels, or quantize the weights anew."""
        return self.agrees(result) or self.relative_error(result) < (
            0.2 if self._case.quantization and not self._case.is_sparse else 0.02
        )
