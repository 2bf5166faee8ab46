"""A product's or a convolution's arguments, as one value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from estoc._calls.arguments import Math
from estoc._calls.fusion import Fusion
from estoc._calls.geometry import OPERAND_NAMES, Convolution, Kind, convolution_of
from estoc._config import Config
from estoc._quantized.quantization import Quantization
from estoc._quantized.weight import QuantizedWeight


@dataclass(slots=True)
class Call:
    """The fields are as the caller gave them, and mean what they do in `matmul`. `lowering` checks them.

    The public functions pass them by position, since keywords would add a tenth to the host cost of a small call.
    """

    a: Any
    b: Any
    c: Any = None
    out: Any = None
    alpha: complex = 1.0
    beta: complex | None = None
    fusion: Fusion | None = None
    out_dtype: Any = None
    math: Math | None = None
    batch_invariant: bool = False
    config: Config | None = None
    device: str | None = None
    stream: Any = None
    convolution: Convolution | None = None
    quantization: Quantization | None = None  # b is then the weight's bytes

    def __post_init__(self) -> None:
        if isinstance(self.b, QuantizedWeight) and self.convolution is None:
            self.b, self.quantization = self.b.data, self.b.quantization

    def operand_names(self) -> tuple[str, str]:
        """What messages call a and b."""
        return ("a", "b") if self.convolution is None else OPERAND_NAMES[self.convolution.kind]

    def arrays(self) -> tuple[Any, ...]:
        """All of its arrays, among Nones and numbers."""
        operands = (
            (self.a, self.b, self.c, *self.out.values())
            if isinstance(self.out, dict)
            else (self.a, self.b, self.c, self.out)
        )
        return operands if self.fusion is None else operands + self.fusion.arrays()


def call_of_keywords(
    a: Any, b: Any, keywords: Mapping[str, Any], kind: Kind | None = None, result_shape: Any = None
) -> Call:
    """From the keywords of a public function, where speed does not matter. With `kind`, it is a convolution."""
    rest = dict(keywords)
    convolution = None
    if kind is not None:
        geometry = {name: rest.pop(name) for name in ("stride", "padding", "dilation", "groups", "layout")}
        rank, output_padding = rest.pop("_rank", None), rest.pop("output_padding", 0)
        convolution = convolution_of(kind, b, result_shape, **geometry, rank=rank, output_padding=output_padding)
    fusion = Fusion(**{name: rest.pop(name) for name in Fusion._fields if name in rest})
    return Call(a, b, fusion=fusion, convolution=convolution, **rest)
