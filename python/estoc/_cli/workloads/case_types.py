"""The types and the factors that every kind of case has."""

from typing import Any

import numpy as np

from estoc._calls.arguments import Math
from estoc._types import NUMPY_TYPES, DataType

FLOATS = ("f16", "bf16", "f32")
FP8 = ("e4m3", "e5m2")
_MATH: dict[str, Math] = {"tf32": "tf32", "tf32x3": "tf32x3"}
# Each input, and its results with the default first. tf32 and tf32x3 are f32 arrays with that `math`.
RESULTS = {
    "f16": FLOATS,
    "bf16": ("bf16", "f16", "f32"),
    **dict.fromkeys(("f32", *_MATH), ("f32", "f16", "bf16")),
    "f64": ("f64", "f32"),
    **{name: (name,) for name in ("c64", "c128")},
    **dict.fromkeys(FP8, ("bf16", "f16", "f32", *FP8)),
    **dict.fromkeys(("s8", "u8"), ("s32", "s8", "u8", *FLOATS)),
}


def default_result(kind: str) -> str:
    return RESULTS.get(kind, (kind,))[0]


class Typed:
    """What follows from the names of a case's types, and from its factors."""

    input: str
    output: str
    alpha: float
    beta: float

    @property
    def factors(self) -> dict[str, float]:
        """alpha and beta, where they differ from 1 and 0."""
        usual = {"alpha": (self.alpha, 1), "beta": (self.beta, 0)}
        return {name: value for name, (value, plain) in usual.items() if value != plain}

    def _with_factors(self, words: str) -> str:
        return words + "".join(f" {name}={value:g}" for name, value in self.factors.items())

    def _without_plain_factors(self, cells: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in cells.items() if name not in {"alpha", "beta"} - self.factors.keys()}

    def _unsupported_factors(self) -> str | None:
        if self.is_integer and any(value % 1 or abs(value) >= 2**15 for value in self.factors.values()):
            return f"no benchmark of {self.input} with an alpha or a beta that is not a small integer"
        return None

    @property
    def math(self) -> Math | None:
        return _MATH.get(self.input)

    @property
    def input_type(self) -> np.dtype[Any]:
        return NUMPY_TYPES[DataType["f32" if self.math else self.input]]

    @property
    def output_type(self) -> np.dtype[Any]:
        return NUMPY_TYPES[DataType[self.output]]

    @property
    def is_integer(self) -> bool:
        return self.input in ("s8", "u8")

    @property
    def is_complex(self) -> bool:
        return self.input in ("c64", "c128")

    @property
    def is_fp8(self) -> bool:
        return self.input in FP8
