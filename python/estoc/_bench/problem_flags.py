"""Problems given by flags, in estoc's spelling or in cutlass_profiler's. They become rows, as of a table."""

import argparse
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from estoc._bench.cases import EPILOGUES, RESULTS, AnyCase
from estoc._bench.rows import CONV_FIELDS, CONV_SIZES, PRODUCT_FIELDS, PRODUCT_SIZES, passes_of, product_of
from estoc._bench.spellings import Cell, note, one_of, plain_word, type_name, whole_number
from estoc._errors import ArgumentError

MOST_PROBLEMS = 100_000

# Each field's flags, and their help.
_NUMBERS = {
    "m": ("--m --problem-size::m", "rows of the result"),
    "n": ("--n --problem-size::n --input_n", "columns of the result, or images"),
    "k": ("--k --problem-size::k --filter_k", "terms of a sum, or filters"),
    "batch": ("--batch --batch_count --batch-count", "default: 1"),
    "groups": ("--groups --g", "of a product's rows, or of a convolution's channels"),
    "h": ("--h --input_h", "height of an image"),
    "w": ("--w --input_w", "width of an image"),
    "c": ("--c --input_c", "channels of an image"),
    "r": ("--r --filter_r", "height of a filter"),
    "s": ("--s --filter_s", "width of a filter"),
    "p": ("--p --output_p", argparse.SUPPRESS),
    "q": ("--q --output_q", argparse.SUPPRESS),
    "pad": ("--pad", "or --pad_h and --pad_w; default: half the filter"),
    "stride": ("--stride", "or --stride_h and --stride_w; default: 1"),
    "dilation": ("--dilation", "or --dilation_h and --dilation_w; default: 1"),
    **{
        name + axis: (f"--{name}{axis}", argparse.SUPPRESS)
        for name in ("pad", "stride", "dilation")
        for axis in ("_h", "_w")
    },
}
_WORDS = {
    "operation": ("--operation", "gemm or conv2d; default: as the sizes say"),
    "pass": ("--pass --conv_kind", "fprop, dgrad or wgrad; default: all three"),
    "layout": ("--layout", "how A, B and optionally D are stored: r by rows, c by columns; default: rc"),
    "input": ("--input --dtype --type", f"{', '.join(RESULTS)}; default: bf16, or f16 for a convolution"),
    "output": ("--output", "the result's type; default: as the input's arrays, bf16 for FP8, s32 for integers"),
    "epilogue": ("--epilogue", f"{', '.join(EPILOGUES)}; default: none"),
    "op_class": ("--op_class --opcode-class", "tensorop turns f32 into tf32"),
}
_MATRICES, _IMAGES = ("A", "B", "C", "D"), ("Activation", "Filter", "Output")
_TENSORS = {
    **{name: (f"--{name}", "as in f16:row or f32:column") for name in _MATRICES},
    **{name: (f"--{name}", "as in f16:nhwc") for name in _IMAGES},
}
_FLAGS = _NUMBERS | _WORDS | _TENSORS
_ORDERS = {"row": "r", "t": "r", "column": "c", "col": "c", "n": "c"}
_ANY = ("", "*")


class _CannotRunError(ArgumentError):
    """One combination of the lists' values, while others may run."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "problems, in place of tables",
        "Each flag takes a list, as in 1,16,512, and a number also a range, as in 1024:4096:256. Every combination "
        "is a problem. cutlass_profiler's flags work too.",
    )
    for fields, metavar in ((_NUMBERS, "N"), (_WORDS, "NAME"), (_TENSORS, "TYPE:LAYOUT")):
        for field, (flags, summary) in fields.items():
            first, *others = flags.split()
            group.add_argument(first, dest=field, metavar=metavar, help=summary)
            if others:
                group.add_argument(*others, dest=field, help=argparse.SUPPRESS)


def given_flags(arguments: argparse.Namespace) -> dict[str, Cell]:
    texts = {field: getattr(arguments, field) for field in _FLAGS}
    return {field: Cell(text, f"--{field}") for field, text in texts.items() if text is not None}


def _range_of(item: Cell, least: int) -> range:
    numbers = [whole_number(item.holding(text), least) for text in item.text.split(":")]
    if len(numbers) == 1:
        numbers *= 2
    first, last, step, *rest = *numbers, 1
    if len(rest) > 1 or last < first or step < 1:
        raise item.error("a range is FIRST:LAST or FIRST:LAST:STEP, and must rise")
    return range(first, last + 1, step)


def _values_of(field: str, flag: Cell) -> list[Sequence[int | str]]:
    """In runs, so that a range can be counted before it is listed."""
    items = [flag.holding(text) for text in flag.text.split(",")]
    if field not in _NUMBERS:
        return [[item.text for item in items]]
    if re.search(r",0\d", flag.text):
        raise flag.error("commas separate the values of a list; write each number without them")
    return [_range_of(item, 0 if field.startswith("pad") else 1) for item in items]


def _combinations(flags: Mapping[str, Cell]) -> Iterator[dict[str, Cell]]:
    runs = {field: _values_of(field, flag) for field, flag in flags.items()}
    count = math.prod(sum(map(len, values)) for values in runs.values())
    if count > MOST_PROBLEMS:
        raise ArgumentError(
            f"the flags' lists and ranges make {count} problems, but the most is {MOST_PROBLEMS}; "
            "give a range a step, as in 1024:4096:256"
        )
    cells = [[flags[field].holding(str(value)) for run in runs[field] for value in run] for field in flags]
    return (dict(zip(flags, combination, strict=True)) for combination in itertools.product(*cells))


def _type_of(row: Mapping[str, Cell], names: Sequence[str]) -> dict[str, str]:
    """By each of these flags that names one."""
    parts = {name: row[name].holding(row[name].text.partition(":")[0]) for name in names if name in row}
    return {name: type_name(part) for name, part in parts.items() if part.text.lower() not in (*_ANY, "void")}


def _order_of(row: Mapping[str, Cell], name: str, orders: Mapping[str, str]) -> str | None:
    if name not in row or (order := row[name].text.partition(":")[2]) in _ANY:
        return None
    if plain_word(order) not in orders:
        raise row[name].error(f"the layout must be one of {', '.join(orders)}")
    return orders[plain_word(order)]


def _set_type(row: dict[str, Cell], field: str, tensors: Sequence[str]) -> None:
    kinds = _type_of(row, (field, *tensors))
    if len(set(kinds.values())) > 1:
        raise _CannotRunError(f"no benchmark of {' with '.join(f'--{name}={kind}' for name, kind in kinds.items())}")
    for name, kind in kinds.items():
        row[field] = row[name].holding(kind)


def _set_types(row: dict[str, Cell], inputs: Sequence[str], result: str) -> None:
    _set_type(row, "input", inputs)
    _set_type(row, "output", [result])
    cores = one_of(row["op_class"], ("simt", "tensorop", "wmmatensorop", "wmma")) if "op_class" in row else "simt"
    if cores != "simt" and "input" in row and row["input"].text == "f32":
        row["input"] = row["input"].holding("tf32")


def _products(row: dict[str, Cell]) -> Sequence[AnyCase]:
    """C describes the result where D does not, as in the profiler's older releases."""
    _set_types(row, ("A", "B"), "D" if _type_of(row, ["D"]) else "C")
    a, b, c, d = (_order_of(row, name, _ORDERS) for name in _MATRICES)
    if "layout" in row and (a or b or c or d):
        raise ArgumentError("give layouts either with --layout, or with --A, --B, --C and --D")
    if "layout" not in row:
        row["layout"] = Cell((a or "r") + (b or "c") + (d or c or "r"), "--layout")
    if "epilogue" in row:
        one_of(row["epilogue"], EPILOGUES)
    return [product_of(row)]


def _unpadded_axes(row: Mapping[str, Cell]) -> list[str]:
    return [axis for axis in "hw" if "pad" not in row and f"pad_{axis}" not in row]


def _convolutions(row: dict[str, Cell]) -> Sequence[AnyCase]:
    _set_types(row, ("Activation", "Filter"), "Output")
    for name in _IMAGES:
        _order_of(row, name, {"nhwc": "nhwc"})
    for axis in _unpadded_axes(row):
        taps = row["r" if axis == "h" else "s"]
        row[f"pad_{axis}"] = taps.holding(str(whole_number(taps) // 2))
    return passes_of(row)


def _is_convolution(flags: Mapping[str, Cell]) -> bool:
    """Also checks that the flags suit the operation."""
    is_convolution = "m" not in flags and any(size in flags for size in "hwcrs")
    if "operation" in flags:
        is_convolution = one_of(flags["operation"], ("gemm", "conv2d")) == "conv2d"
    name, sizes, fields = (
        ("a convolution", CONV_SIZES, (*CONV_FIELDS, *_IMAGES))
        if is_convolution
        else ("a product", PRODUCT_SIZES, (*PRODUCT_FIELDS, *_MATRICES))
    )
    if foreign := [field for field in flags if field not in (*fields, "operation", "op_class")]:
        raise ArgumentError(f"--{foreign[0]} is not a flag of {name}")
    if missing := [size for size in sizes if size not in flags]:
        raise ArgumentError(f"--{missing[0]} is missing; {name} needs --{', --'.join(sizes[:-1])} and --{sizes[-1]}")
    return is_convolution


def _check_output(flags: Mapping[str, Cell]) -> None:
    try:
        for row in _combinations({"output": flags["output"]} if "output" in flags else {}):
            _type_of(row, ["output"])
    except ArgumentError as error:
        raise ArgumentError(f"{error}; for a file of results, give `estoc bench` --csv FILE") from None


def cases_of(flags: Mapping[str, Cell]) -> tuple[list[AnyCase], list[str]]:
    """Also a reason for each combination that is no case."""
    is_convolution = _is_convolution(flags)
    _check_output(flags)
    cases: list[AnyCase] = []
    reasons = []
    for row in _combinations(flags):
        try:
            cases += _convolutions(row) if is_convolution else _products(row)
        except _CannotRunError as error:
            reasons.append(str(error))
    if is_convolution and (axes := _unpadded_axes(flags)):
        note(f"the padding is half the filter, since --pad{f'_{axes[0]}' if len(axes) == 1 else ''} is not given")
    if "op_class" in flags and "simt" in flags["op_class"].text.lower() and any(c.input != "f32" for c in cases):
        note("--op_class=simt is followed only for f32; the planner chooses the cores for other types")
    return list(dict.fromkeys(cases)), reasons
