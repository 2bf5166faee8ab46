"""What to time: one case, or a workload table of them."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from estoc._arguments import Math
from estoc._errors import ArgumentError
from estoc._types import NUMPY_TYPES, DataType

LAYOUTS = ("rr", "rc", "cr", "cc")
_FLOATS = ("f16", "bf16", "f32")
_FP8 = ("e4m3", "e5m2")
_MATH: dict[str, Math] = {"tf32": "tf32", "tf32x3": "tf32x3"}
# Each input, and its results with the default first. tf32 and tf32x3 are f32 arrays with that `math`.
RESULTS = {
    "f16": _FLOATS,
    "bf16": ("bf16", "f16", "f32"),
    **dict.fromkeys(("f32", *_MATH), ("f32", "f16", "bf16")),
    "f64": ("f64", "f32"),
    **dict.fromkeys(_FP8, ("bf16", "f16", "f32", *_FP8)),
    **dict.fromkeys(("s8", "u8"), ("s32", "s8", "u8", *_FLOATS)),
}
_WITH_BIAS = ("bias_gelu", "bias_relu", "bias_residual")
_TRACED = "traced_"  # before a name, the same function as the caller's own
EPILOGUES = (
    *("none", "scale_tensor", "scale_rowwise", "scale_block", "swiglu"),
    *_WITH_BIAS,
    *(_TRACED + name for name in _WITH_BIAS),
)
SCALE_BLOCK = 128


def default_result(kind: str) -> str:
    return RESULTS.get(kind, (kind,))[0]


@dataclass(frozen=True, kw_only=True)
class Case:
    m: int
    n: int
    k: int
    batch: int = 1
    layout: str = "rc"  # how A, then B, is stored; D is row-major
    input: str = "bf16"
    output: str = "bf16"
    epilogue: str = "none"
    groups: int = 0  # if any, they share out the m rows, and each has a B of its own
    suite: str = ""
    name: str = ""

    @property
    def shape(self) -> str:
        return f"{f'{self.batch}x' if self.batch > 1 else ''}{self.m}x{self.n}x{self.k}"

    @property
    def is_traced(self) -> bool:
        return self.epilogue.startswith(_TRACED)

    @property
    def function(self) -> str:
        """What the epilogue computes, whether it is built in or traced."""
        return self.epilogue.removeprefix(_TRACED)

    @property
    def result_columns(self) -> int:
        return self.n // 2 if self.epilogue == "swiglu" else self.n

    @cached_property
    def group_rows(self) -> tuple[int, ...]:
        """Uneven, as a router's are, and the same in every run."""
        random = np.random.default_rng([self.groups, self.m])
        return tuple(random.multinomial(self.m, random.dirichlet([2.0] * self.groups)).tolist())

    @property
    def operations(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    @property
    def math(self) -> Math | None:
        return _MATH.get(self.input)

    @property
    def input_type(self) -> np.dtype[Any]:
        return NUMPY_TYPES[DataType["f32" if self.math else self.input].value]

    @property
    def output_type(self) -> np.dtype[Any]:
        return NUMPY_TYPES[DataType[self.output].value]

    @property
    def is_integer(self) -> bool:
        return self.input in ("s8", "u8")

    @property
    def is_fp8(self) -> bool:
        return self.input in _FP8

    @property
    def input_bytes(self) -> int:
        """A group with no rows reads nothing."""
        weights = sum(rows > 0 for rows in self.group_rows) if self.groups else 1
        return self.batch * (self.m + weights * self.n) * self.k * self.input_type.itemsize

    @property
    def bytes(self) -> int:
        passes = 2 if self.function == "bias_residual" else 1
        return self.input_bytes + passes * self.batch * self.m * self.result_columns * self.output_type.itemsize

    def unsupported(self, device: str) -> str | None:
        """Why this case cannot run, if it cannot."""
        if self.input not in RESULTS:
            return f"no {self.input} kernels on {device}"
        if self.output not in RESULTS[self.input]:
            return f"no {self.output} results of {self.input}"
        if self.epilogue not in EPILOGUES:
            return f"no {self.epilogue} epilogue"
        if (self.is_integer and self.epilogue != "none") or (self.epilogue == "scale_block" and not self.is_fp8):
            return f"no {self.epilogue} benchmark of {self.input}"
        if self.epilogue == "swiglu" and self.n % 2:
            return "no swiglu of an odd n"
        return "no batches of groups" if self.groups and self.batch > 1 else None


def _case_of(cells: Mapping[str, str], where: str) -> Case:
    sizes = {}
    for column in ("batch", "m", "n", "k"):
        cell = cells.get(column) or ("1" if column == "batch" else "")
        if not (cell.isascii() and cell.isdigit() and len(cell) < 11 and int(cell) > 0):
            raise ArgumentError(f"{where}: {column} is {cell!r}, but must be a positive whole number")
        sizes[column] = int(cell)
    groups = cells.get("groups") or "0"
    if not (groups.isascii() and groups.isdigit() and len(groups) < 7):
        raise ArgumentError(f"{where}: groups is {groups!r}, but must be a whole number below a million, or empty")
    layout = (cells.get("layout") or "rc").lower()
    if layout not in LAYOUTS:
        raise ArgumentError(f"{where}: layout is {layout!r}, but must be one of {', '.join(LAYOUTS)}")
    kind = (cells.get("input") or "bf16").lower()
    return Case(
        m=sizes["m"],
        n=sizes["n"],
        k=sizes["k"],
        batch=sizes["batch"],
        layout=layout,
        input=kind,
        output=(cells.get("output") or default_result(kind)).lower(),
        epilogue=(cells.get("epilogue") or "none").lower(),
        groups=int(groups),
        suite=cells.get("suite", ""),
        name=cells.get("name", ""),
    )


def read_table(path: Path) -> list[Case]:
    """A CSV file with the columns m, n and k, and any of the other fields of a Case."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.reader(file)
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(map(str.strip, row))]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise ArgumentError(f"cannot read the workload table {path}: {error}") from error
    header = [name.lower() for name in rows[0][1]] if rows else []
    if missing := [name for name in "mnk" if header.count(name) != 1]:
        raise ArgumentError(
            f"{path} needs exactly one column {missing[0]!r}; its first line must name m, n and k, with commas between"
        )
    cases = []
    for line, row in rows[1:]:
        if len(row) != len(header):
            raise ArgumentError(f"{path}, line {line}: there are {len(row)} cells, but the header has {len(header)}")
        cases.append(_case_of(dict(zip(header, row, strict=True)), f"{path}, line {line}"))
    return cases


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
