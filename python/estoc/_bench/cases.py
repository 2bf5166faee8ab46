"""What to time: one case, or a workload table of them."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from estoc._arguments import Math
from estoc._errors import ArgumentError
from estoc._types import NUMPY_TYPES, DataType

LAYOUTS = ("rr", "rc", "cr", "cc")
_FLOATS = ("f16", "bf16", "f32")
_MATH: dict[str, Math] = {"tf32": "tf32", "tf32x3": "tf32x3"}
# Each input, and its results with the default first. tf32 and tf32x3 are f32 arrays with that `math`.
RESULTS = {
    "f16": _FLOATS,
    "bf16": ("bf16", "f16", "f32"),
    **dict.fromkeys(("f32", *_MATH), ("f32", "f16", "bf16")),
    "f64": ("f64", "f32"),
    **dict.fromkeys(("s8", "u8"), ("s32", "s8", "u8", *_FLOATS)),
}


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
    suite: str = ""
    name: str = ""

    @property
    def shape(self) -> str:
        return f"{f'{self.batch}x' if self.batch > 1 else ''}{self.m}x{self.n}x{self.k}"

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
    def input_bytes(self) -> int:
        return self.batch * (self.m + self.n) * self.k * self.input_type.itemsize

    @property
    def bytes(self) -> int:
        return self.input_bytes + self.batch * self.m * self.n * self.output_type.itemsize

    def unsupported(self, device: str) -> str | None:
        """Why this case cannot run, if it cannot."""
        if self.input not in RESULTS:
            return f"no {self.input} kernels on {device}"
        if self.output not in RESULTS[self.input]:
            return f"no {self.output} results of {self.input}"
        return None if self.epilogue == "none" else f"no {self.epilogue} epilogue"


def _case_of(cells: Mapping[str, str], where: str) -> Case:
    sizes = {}
    for column in ("batch", "m", "n", "k"):
        cell = cells.get(column) or ("1" if column == "batch" else "")
        if not (cell.isascii() and cell.isdigit() and len(cell) < 11 and int(cell) > 0):
            raise ArgumentError(f"{where}: {column} is {cell!r}, but must be a positive whole number")
        sizes[column] = int(cell)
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
        suite=cells.get("suite", ""),
        name=cells.get("name", ""),
    )


def read_table(path: Path) -> list[Case]:
    """A CSV file with the columns m, n and k, and any of suite, name, batch, layout, input, output and epilogue."""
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
