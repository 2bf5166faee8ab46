"""What to time: a product, or one pass of a convolution."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from estoc._calls.geometry import Pass
from estoc._cli.workloads.axes import Axis, PerAxis, for_each_axis, spelled
from estoc._cli.workloads.case_types import FLOATS, FP8, RESULTS, Typed
from estoc._cli.workloads.weights import PLAIN_WEIGHTS, quantization_of
from estoc._quantized.quantization import Quantization, library_quantization
from estoc._types import NUMPY_TYPES, DataType
from estoc.epilogue._columns import GATES

Format = Literal["channels_last", "contiguous"]  # PyTorch's names
LAYOUTS = ("rr", "rc", "cr", "cc")
_WITH_BIAS = ("bias_gelu", "bias_relu", "bias_residual")
_TRACED = "traced_"  # this prefix asks for the same function as a traced epilogue
EPILOGUES = (
    *("none", "scale_tensor", "scale_rowwise", "scale_block", *GATES, "row_sum", "experts", "accumulate", "gram"),
    *_WITH_BIAS,
    *(_TRACED + name for name in _WITH_BIAS),
)
SCALE_BLOCK = 128
# For each pass of a convolution: its two inputs, a and b, and its result.
PASSES: dict[Pass, tuple[str, str, str]] = {
    "fprop": ("x", "w", "y"),
    "dgrad": ("y", "w", "x"),
    "wgrad": ("y", "x", "w"),
}
_DIRECT_PASSES: dict[Pass, Pass] = {"fprop": "dgrad", "dgrad": "fprop", "wgrad": "wgrad"}  # of a transposed layer's
_RARE_FIELDS = ("pad_after", "transposed", "output_pad", "format")  # results have these columns only where needed


@dataclass(frozen=True, kw_only=True)
class Case(Typed):
    m: int
    n: int
    k: int
    batch: int = 1
    layout: str = "rc"  # how A, then B, is stored; D is row-major unless a third letter, c, follows
    input: str = "bf16"
    output: str = "bf16"
    epilogue: str = "none"
    weights: str = ""  # the format of a quantized B, its type in a mixed pair, or sparse
    groups: int = 0  # if any, they split the m rows, and each has a B of its own
    top: int = 0  # if any, the m rows are gathered from an A with one for each `top`. Of experts, see `products`
    given_rows: tuple[int, ...] = ()  # of each group, if they are not drawn at random
    alpha: float = 1.0
    beta: float = 0.0  # of a C like the result
    suite: str = ""
    name: str = ""

    @property
    def shape(self) -> str:
        groups = f" g{self.groups}" if self.given_rows else ""
        return f"{f'{self.batch}x' if self.batch > 1 else ''}{self.m}x{self.n}x{self.k}{groups}"

    @property
    def label(self) -> str:
        return self.name or self.shape

    @property
    def variant(self) -> str:
        return self._with_factors(f"{self.input}{'*' * bool(self.weights)}{self.weights} {self.layout}")

    @property
    def cells(self) -> dict[str, Any]:
        """As a row of a workload table."""
        cells = self._without_plain_factors(asdict(self))
        cells = {name: value for name, value in cells.items() if value or name not in ("weights", "top")}
        sizes = "".join(f"[{rows}x{self.n}x{self.k}]" for rows in cells.pop("given_rows"))
        return cells | {"problem_sizes": sizes} if sizes else cells

    @property
    def suites(self) -> tuple[str, ...]:
        """The values of --suite that select it."""
        return (self.suite,)

    @property
    def gemm_k(self) -> int:
        """K, which for a convolution is that of its implicit GEMM."""
        return self.k

    @property
    def is_traced(self) -> bool:
        return self.epilogue.startswith(_TRACED)

    @property
    def function(self) -> str:
        """What the epilogue computes, whether it is built in or traced. `gram` only makes B the transpose of A."""
        return "none" if self.epilogue == "gram" else self.epilogue.removeprefix(_TRACED)

    @property
    def reads_c(self) -> bool:
        return self.function in ("bias_residual", "accumulate") or self.beta != 0

    @property
    def is_sparse(self) -> bool:
        return self.weights == "sparse"

    @property
    def quantization(self) -> Quantization | None:
        return quantization_of(f"sparse_{self.input}" if self.is_sparse else self.weights, self.k, self.n)

    @property
    def b_type(self) -> np.dtype[Any]:
        """Unless B is quantized."""
        return NUMPY_TYPES[DataType[self.weights]] if self.weights in PLAIN_WEIGHTS else self.input_type

    @property
    def matrix_bytes(self) -> int:
        """Of one B."""
        quantization = self.quantization
        return library_quantization(quantization).bytes() if quantization else self.n * self.k * self.b_type.itemsize

    @property
    def result_columns(self) -> int:
        return self.n // 2 if self.epilogue in GATES else 1 if self.epilogue == "row_sum" else self.n

    @property
    def a_rows(self) -> int:
        return -(-self.m // max(self.top, 1))

    @property
    def products(self) -> tuple["Case", ...]:
        """Itself, unless it is a layer of experts: m tokens of k features, each with `top` experts of width n."""
        if self.epilogue != "experts":
            return (self,)
        rows = replace(self, m=self.m * self.top, layout=f"r{self.layout[1]}")
        return (
            replace(rows, n=2 * self.n, epilogue="swiglu", name=f"{self.label} in"),
            replace(rows, n=self.k, k=self.n, top=0, epilogue="none", name=f"{self.label} out"),
        )

    @cached_property
    def group_rows(self) -> tuple[int, ...]:
        """As given, or else random and uneven, like those of an MoE router. They are the same in every run."""
        if self.given_rows:
            return self.given_rows
        random = np.random.default_rng([self.groups, self.m])
        return tuple(random.multinomial(self.m, random.dirichlet([2.0] * self.groups)).tolist())

    @property
    def operations(self) -> int:
        """As for a dense product of the same size."""
        return sum((8 if self.is_complex else 2) * each.batch * each.m * each.n * each.k for each in self.products)

    @property
    def input_bytes(self) -> int:
        """A group with no rows reads nothing."""
        if self.epilogue == "experts":
            chosen = self.groups * (1 - (1 - self.top / self.groups) ** self.m)  # on average
            return self.m * self.k * self.input_type.itemsize + round(
                chosen * sum(each.matrix_bytes for each in self.products)
            )
        weights = sum(rows > 0 for rows in self.group_rows) if self.groups else int(self.epilogue != "gram")
        return self.batch * (self.a_rows * self.k * self.input_type.itemsize + weights * self.matrix_bytes)

    @property
    def bytes(self) -> int:
        passes = 2 if self.reads_c else 1
        columns = self.k if self.epilogue == "experts" else self.result_columns
        return self.input_bytes + passes * self.batch * self.m * columns * self.output_type.itemsize

    def unsupported(self, device: str, batch_invariant: bool = False) -> str | None:
        """Why this case cannot run, if it cannot."""
        if self.input not in RESULTS:
            return f"no {self.input} kernels on {device}"
        if self.output not in RESULTS[self.input]:
            return f"no {self.output} results of {self.input}"
        if self.epilogue not in EPILOGUES:
            return f"no {self.epilogue} epilogue"
        if self.epilogue == "gram" and (
            self.m != self.n or self.layout[:2] not in ("rc", "cr") or self.weights or self.groups or self.top
        ):
            return "no gram unless m is n, the layout is rc or cr, and there are no weights, groups or top"
        if self.is_complex and (self.groups or self.top):
            return f"no groups or top with {self.input}"
        if ((self.is_integer or self.is_complex) and self.function != "none") or (
            self.epilogue == "scale_block" and not self.is_fp8
        ):
            return f"no {self.epilogue} benchmark of {self.input}"
        takes_weights = (
            self.quantization if self.is_sparse else self.input in ("f16", "bf16", *(FP8 if self.quantization else ()))
        )
        if self.weights and not takes_weights:
            return f"no {self.weights} weights beside {self.input}"
        if self.weights and self.epilogue == "scale_block":
            return f"no scale_block benchmark with {self.weights} weights"
        if self.epilogue in GATES and self.n % 2:
            return f"no {self.epilogue} of an odd n"
        if self.epilogue == "row_sum" and self.output_type.itemsize == 1:
            return f"no row_sum in {self.output}"
        if self.top and self.batch > 1:
            return "no batches of gathered rows"
        if self.epilogue == "experts" and (reason := self._unsupported_experts(batch_invariant)):
            return reason
        if self.factors and self.function != "none" and not self.epilogue.startswith("scale_"):
            return f"no {self.epilogue} benchmark with an alpha or a beta"
        return "no batches of groups" if self.groups and self.batch > 1 else self._unsupported_factors()

    def _unsupported_experts(self, batch_invariant: bool) -> str | None:
        if not 0 < self.top <= self.groups or self.given_rows:
            return "no experts unless `top` lies between 1 and `groups`"
        if self.input not in ("f16", "bf16") or self.output != self.input or self.weights in PLAIN_WEIGHTS:
            return "no benchmark of experts unless their inputs and results are both f16 or both bf16"
        return "no batch-invariant experts" if batch_invariant else None


@dataclass(frozen=True, kw_only=True)
class ConvCase(Typed):
    """One pass of a layer from c channels to k, with images of d x h x w pixels and filters of t x r x s taps.

    A transposed layer is the dgrad of a direct convolution from k channels to c. x, w and y, and all that is derived
    from `axes`, belong to that direct convolution.
    """

    n: int
    d: int = 0  # an axis that the layer lacks has a size of 0, and no taps
    h: int = 0
    w: int
    c: int
    k: int
    t: int = 0
    r: int = 0
    s: int
    pad: PerAxis = 0
    pad_after: PerAxis | None = None  # if it differs from `pad`
    stride: PerAxis = 1
    dilation: PerAxis = 1
    groups: int = 1
    transposed: bool = False
    output_pad: PerAxis = 0
    format: Format = "channels_last"  # of all the arrays
    input: str = "f16"
    output: str = "f16"
    pass_: Pass = "fprop"
    alpha: float = 1.0
    beta: float = 0.0  # of a C like the result
    suite: str = ""
    name: str = ""

    # A plain product's, so that the harnesses need not tell the two apart.
    epilogue = function = "none"
    is_traced = is_sparse = False
    weights, quantization, top = "", None, 0

    @classmethod
    def of(cls, size: Sequence[int], taps: Sequence[int], **others: Any) -> "ConvCase":
        """With as many axes as `size` has."""
        sizes: dict[str, Any] = dict(zip("dhw"[-len(size) :] + "trs"[-len(size) :], (*size, *taps), strict=True))
        return cls(**sizes, **others)

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(filter(None, (self.d, self.h, self.w)))

    @property
    def taps(self) -> tuple[int, ...]:
        return tuple(filter(None, (self.t, self.r, self.s)))

    @property
    def rank(self) -> int:
        return len(self.size)

    @property
    def shape(self) -> str:
        pad = self.pad if self.pad_after is None else f"{spelled(self.pad)}:{spelled(self.pad_after)}"
        values: dict[str, Any] = {
            "p": pad,
            "s": self.stride,
            "d": self.dilation,
            "g": self.groups,
            "o": self.output_pad,
        }
        geometry = "".join(
            f" {letter}{spelled(value)}" for letter, value in values.items() if value != int(letter in "sdg")
        )
        sizes = f"{spelled((self.n, *self.size, self.c))} k{self.k} {spelled(self.taps)}"
        return f"{sizes}{geometry}{' transposed' * self.transposed}"

    @property
    def label(self) -> str:
        return f"{self.name or self.shape} {self.pass_}"

    @property
    def variant(self) -> str:
        order = f" nc{'dhw'[-self.rank :]}" if self.format == "contiguous" else ""
        return self._with_factors(f"{self.input} {self.pass_}{order}")

    @property
    def cells(self) -> dict[str, Any]:
        cells = self._without_plain_factors(asdict(self))
        columns = {"input": "type", "pass_": "pass"}
        left_out = {"d", "t"} | {
            field.name for field in fields(self) if field.name in _RARE_FIELDS and cells[field.name] == field.default
        }
        if self.rank != 2:
            cells |= {"w": self.size, "s": self.taps}
            columns |= {"w": "size", "s": "taps"}
            left_out |= {"h", "r"}
        return {columns.get(name, name): spelled(value) for name, value in cells.items() if name not in left_out}

    @property
    def suites(self) -> tuple[str, ...]:
        return self.suite.removesuffix(f"_{self.pass_}"), self.suite

    @property
    def direct_pass(self) -> Pass:
        return _DIRECT_PASSES[self.pass_] if self.transposed else self.pass_

    @property
    def axes(self) -> list[Axis]:
        """The outermost first."""
        geometry = self.pad, self.pad if self.pad_after is None else self.pad_after, self.stride, self.dilation
        axes = list(map(Axis, self.size, self.taps, *(for_each_axis(value, self.rank) for value in geometry)))
        if not self.transposed:
            return axes
        return [
            axis._replace(size=(axis.size - 1) * axis.stride + axis.span + added - axis.pad - axis.pad_after)
            for axis, added in zip(axes, for_each_axis(self.output_pad, self.rank), strict=True)
        ]

    @property
    def extents(self) -> dict[str, tuple[int, ...]]:
        """The channels come last, whatever the format."""
        c, k = (self.k, self.c) if self.transposed else (self.c, self.k)
        return {
            "x": (self.n, *(axis.size for axis in self.axes), c),
            "w": (k, *self.taps, c // self.groups),
            "y": (self.n, *(axis.outputs for axis in self.axes), k),
        }

    @property
    def roles(self) -> dict[str, str]:
        """Which of x, w and y, or their gradients, each operand is."""
        return dict(zip(("a", "b", "out"), PASSES[self.direct_pass], strict=True))

    @property
    def gemm_k(self) -> int:
        if self.pass_ == "wgrad":
            return math.prod(self.extents["y"][:-1])
        return math.prod(self.taps) * (self.c if self.pass_ == "fprop" else self.k) // self.groups

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.extents["y"]) * math.prod(self.extents["w"][1:])

    @property
    def input_bytes(self) -> int:
        """A pixel of x that no window covers is not read."""
        pixels = self.n * math.prod(axis.positions_read for axis in self.axes)
        elements = {name: math.prod(shape) for name, shape in self.extents.items()}
        elements["x"] = pixels * self.extents["x"][-1]
        return (elements[self.roles["a"]] + elements[self.roles["b"]]) * self.input_type.itemsize

    @property
    def bytes(self) -> int:
        passes = 2 if self.beta else 1
        return self.input_bytes + passes * math.prod(self.extents[self.roles["out"]]) * self.output_type.itemsize

    def unsupported(self, device: str, batch_invariant: bool = False) -> str | None:
        if batch_invariant and self.pass_ == "wgrad":
            return "no batch-invariant wgrad, which sums over the batch"
        if self.input in (*FLOATS, "tf32") or (self.input, self.direct_pass) == ("s8", "fprop"):
            if self.output not in RESULTS[self.input]:
                return f"no {self.output} results of {self.input}"
            return self._unsupported_factors()
        return f"no {'transposed ' * self.transposed}{self.pass_} benchmark of {self.input}"


AnyCase = Case | ConvCase


def kernel_cases(cases: Iterable[AnyCase]) -> list[AnyCase]:
    """Each layer of experts as its two products."""
    return [each for case in cases for each in (case.products if isinstance(case, Case) else (case,))]


def layer_cases(device: str) -> list[Case]:
    """The linear layers of a model of a size that suits the device."""
    kinds: tuple[str, ...]
    tokens: tuple[int, ...]
    if device.startswith("cuda"):
        model, kinds, tokens = "llama8b", ("bf16",), (16, 512, 2048)
        layers = {"qkv": (6144, 4096), "o": (4096, 4096), "gate_up": (28672, 4096), "down": (4096, 14336)}
    else:
        model, kinds, tokens = (
            "gpt2",
            ("f32", "bf16") if device == "cpu" else ("bf16",),
            (512 if device == "cpu" else 64,),
        )
        layers = {"qkv": (2304, 768), "o": (768, 768), "up": (3072, 768), "down": (768, 3072)}
    return [
        Case(suite=model, name=f"{layer}_m{m}", m=m, n=n, k=k, input=kind, output=kind)
        for kind in kinds
        for m in tokens
        for layer, (n, k) in layers.items()
    ]
