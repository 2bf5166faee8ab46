"""The arrays of a case."""

import itertools
import math
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from estoc import QuantizedWeight
from estoc._cli.benchmark.random_weights import random_sparse_weight, random_weight
from estoc._cli.workloads.cases import SCALE_BLOCK, AnyCase, Case, ConvCase

Operands = dict[str, Any]  # by the names of matmul's arguments, for a convolution too
_F32 = np.dtype(np.float32)


class Specification(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    values: Literal["random", "scales", "offsets", "rows", "poison", "packed"] = (
        "random"  # scales lie between 0.5 and 1
    )
    column_major: bool = False
    channels_first: bool = False  # the last dimension is stored second

    @property
    def _order(self) -> list[int]:
        """The dimensions as they are stored, the outermost first."""
        order = list(range(len(self.shape)))
        if self.column_major or self.channels_first:
            order.insert(1 if self.channels_first else len(order) - 2, order.pop())
        return order

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[dimension] for dimension in self._order)

    @property
    def strides(self) -> tuple[int, ...]:
        places = map(self._order.index, range(len(self.shape)))
        return tuple(math.prod(self.stored_shape[place + 1 :]) for place in places)

    def view_of(self, stored: Any) -> Any:
        """An array of NumPy or PyTorch that has the stored shape, seen with `shape`."""
        places = list(map(self._order.index, range(len(self.shape))))
        return stored.transpose(places) if isinstance(stored, np.ndarray) else stored.permute(places)


def specifications(case: AnyCase) -> dict[str, Specification]:
    if isinstance(case, ConvCase):
        a, b, out = (case.extents[role] for role in case.roles.values())
        array = partial(Specification, channels_first=case.format == "contiguous")
        addend = {"c": array(out, case.output_type)} if case.beta else {}
        return addend | {
            "a": array(a, case.input_type),
            "b": array(b, case.input_type),
            "out": array(out, case.output_type, "poison"),
        }
    m, n, k = case.m, case.n, case.k
    batch = (case.batch,) if case.batch > 1 else ()
    groups = (case.groups,) if case.groups else ()
    arrays = {
        "a": Specification((*batch, case.a_rows, k), case.input_type, column_major=case.layout[0] == "c"),
        "b": Specification((*batch, *groups, k, n), case.b_type, column_major=case.layout[1] == "c"),
        "out": Specification((*batch, m, case.result_columns), case.output_type, "poison", case.layout[2:] == "c"),
    }
    if case.epilogue == "row_sum":
        arrays["out"] = Specification((*batch, m), case.output_type, "poison")
    if case.top:
        arrays["rows"] = Specification((m,), np.dtype(np.int32), "rows")
    if case.quantization:
        arrays["b"] = Specification((*batch, *groups, case.matrix_bytes), np.dtype(np.uint8), "packed")
    if case.groups:
        arrays["offsets"] = Specification(groups, np.dtype(np.int32), "offsets")
    if case.function.startswith("bias_"):
        arrays["bias"] = Specification((n,), case.output_type)
    if case.reads_c:
        arrays["c"] = arrays["out"]._replace(values="random")
    k_blocks, n_blocks = math.ceil(k / SCALE_BLOCK), math.ceil(n / SCALE_BLOCK)
    scales: dict[str, tuple[tuple[int, ...], ...]] = {
        "scale_tensor": ((1,), (1,)),
        "scale_rowwise": ((case.a_rows, 1), (*groups, 1, n)),
        "scale_block": ((case.a_rows, k_blocks), (*groups, k_blocks, n_blocks)),
    }
    for name, shape in zip(("scale_a", "scale_b"), scales.get(case.function, ()), strict=False):
        # PyTorch takes block scales only column-major.
        arrays[name] = Specification(shape, _F32, "scales", column_major=case.function == "scale_block")
    return arrays


def integer_range(case: AnyCase) -> tuple[int, int]:
    """The half-open range of random inputs. It is small for narrow results, or nearly all would saturate."""
    if case.weights and not case.is_sparse:  # beside floats, so like them in size
        return (-2, 3) if case.weights == "s8" else (0, 3)
    if case.output in ("s32", "f32", "bf16"):
        return (-128, 128) if case.input == "s8" else (0, 256)
    return (-1, 2) if case.input == "s8" else (0, 2)


def poison(case: AnyCase) -> float:
    """What a result is filled with before the call, so that an element that is not written shows."""
    return {"s32": 0x5A5A5A5A, "s8": 0x5A, "u8": 0x5A}.get(case.output, math.nan)


def initial_result(case: AnyCase, operands: Operands) -> Any:
    """What `out` must hold before a call that is checked."""
    return operands["c"] if case.function == "accumulate" else poison(case)


def group_ends(case: AnyCase) -> list[int]:
    return [] if isinstance(case, ConvCase) else list(itertools.accumulate(case.group_rows))


def packed_bytes(case: AnyCase, wanted: Specification) -> Any:
    assert case.quantization is not None
    if isinstance(case, Case) and case.is_sparse:
        values = integer_range(case) if case.is_integer else None
        return random_sparse_weight((*wanted.shape[:-1], case.k, case.n), case.input_type, values).data
    return random_weight(case.quantization, wanted.shape[:-1]).data


def weights_of(case: AnyCase, operands: Operands) -> Any:
    """The b of the call. `operands` has only the bytes of a quantized one."""
    return QuantizedWeight(operands["b"], case.quantization) if case.quantization else operands["b"]


def with_gram(case: AnyCase, operands: Operands) -> Operands:
    """With a's own transpose as b, if the case has that."""
    return operands | {"b": operands["a"].swapaxes(-1, -2)} if case.epilogue == "gram" else operands


def host_operands(case: AnyCase) -> Operands:
    random = np.random.default_rng()

    def array(wanted: Specification) -> Any:
        values: Any
        if wanted.values == "offsets":
            values = np.array(group_ends(case))
        elif wanted.values == "rows":
            values = random.permutation(wanted.shape[0]) // case.top
        elif wanted.values == "packed":
            values = packed_bytes(case, wanted)
        elif wanted.values == "poison":
            values = np.full(wanted.stored_shape, poison(case), wanted.dtype)
        elif wanted.values == "scales":
            values = random.uniform(0.5, 1, wanted.stored_shape)
        elif case.is_integer or wanted.dtype.kind in "iu":
            values = random.integers(*integer_range(case), wanted.stored_shape, np.int16)
        elif case.is_complex:
            values = random.standard_normal((*wanted.stored_shape, 2)).view(np.complex128)[..., 0] / math.sqrt(2)
        elif case.input == "f64":
            values = random.standard_normal(wanted.stored_shape)
        else:
            values = random.standard_normal(wanted.stored_shape, np.float32)
        return wanted.view_of(values.astype(wanted.dtype, copy=False))

    return with_gram(case, {name: array(wanted) for name, wanted in specifications(case).items()})
