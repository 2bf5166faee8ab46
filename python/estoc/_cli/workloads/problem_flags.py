"""Problems given by flags, in estoc's spelling or in cutlass_profiler's. They become rows, as of a table."""

import argparse
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from estoc._cli.workloads import kernel_names, profiler_flags
from estoc._cli.workloads.case_types import RESULTS
from estoc._cli.workloads.cases import EPILOGUES, AnyCase
from estoc._cli.workloads.profiler_rows import (
    IMAGES,
    MATRICES,
    OPERATIONS,
    PROFILER_CONV_FIELDS,
    PROFILER_PRODUCT_FIELDS,
    SCALE_SIDES,
    convolutions_of,
    default_padding,
    operation_of,
    products_of,
    types_of,
)
from estoc._cli.workloads.rows import (
    BY_AXIS,
    CONV3D_SIZES,
    CONV_FIELDS,
    CONV_SIZES,
    ONE_AXIS,
    PRODUCT_FIELDS,
    PRODUCT_SIZES,
    CannotRunError,
    conv_sizes,
)
from estoc._cli.workloads.sheets import lines_of
from estoc._cli.workloads.spellings import Cell, integer, note
from estoc._cli.workloads.weights import WEIGHTS_HELP
from estoc._errors import ArgumentError

MOST_PROBLEMS = 100_000

# Each field's flags, and their help.
_NUMBERS = {
    "m": ("--m --problem-size::m", "rows of the result"),
    "n": ("--n --problem-size::n --input_n", "columns of the result, or images"),
    "k": ("--k --problem-size::k --filter_k", "columns of A, or filters"),
    "batch": ("--batch --batch_count --batch-count", "default: 1"),
    "groups": ("--groups --g", "of a product's rows, or of a convolution's channels"),
    "num_groups": ("--num_groups --num-groups", "of a grouped product, each with m rows"),
    **{name: (f"--{name} --{name.replace('_', '-')}", argparse.SUPPRESS) for name in SCALE_SIDES},
    "size": ("--size", "of an image of one to three axes, as in 3000 or 16x56x56; or --d, --h and --w"),
    "taps": ("--taps", "of a filter, as in 3 or 1x3x3; or --t, --r and --s"),
    "d": ("--d --input_d", "depth of an image"),
    "h": ("--h --input_h", "height of an image"),
    "w": ("--w --input_w", "width of an image"),
    "c": ("--c --input_c", "channels of an image"),
    "t": ("--t --filter_t", "depth of a filter"),
    "r": ("--r --filter_r", "height of a filter"),
    "s": ("--s --filter_s", "width of a filter"),
    "top": ("--top", "of experts, those that each token chooses; else how often each row of A is gathered"),
    "z": ("--z --output_z", argparse.SUPPRESS),
    "p": ("--p --output_p", argparse.SUPPRESS),
    "q": ("--q --output_q", argparse.SUPPRESS),
    "pad": ("--pad", "as in 1 or 0x1, or --pad_d, --pad_h and --pad_w; default: half the filter"),
    "pad_after": ("--pad_after --pad-after", "at the end of each axis; default: as at its start"),
    "stride": ("--stride", "written like --pad; default: 1"),
    "dilation": ("--dilation", "written like --pad; default: 1"),
    "output_pad": ("--output_pad --output-pad", "of a transposed convolution; default: 0"),
    **{field: (f"--{field}", argparse.SUPPRESS) for field in ONE_AXIS},
}
_FACTORS = {
    "alpha": ("--alpha --epilogue::alpha", "of the product; default: 1"),
    "beta": ("--beta --epilogue::beta", "of a C like the result; default: 0"),
}
_GROUPS = {
    "problem_sizes": ("--problem-sizes --problem_sizes", "of a grouped product, as in [16x64x32][8x64x32]"),
    "problem_sizes_file": ("--problem-sizes-file", argparse.SUPPRESS),
}
_WORDS = {
    "operation": ("--operation --function", f"{', '.join(OPERATIONS)}; default: as the sizes say"),
    "pass": ("--pass --conv_kind", "fprop, dgrad or wgrad; default: all three"),
    "format": ("--format", "of a convolution's arrays: channels_last or contiguous; default: channels_last"),
    "layout": ("--layout", "how A, B and optionally D are stored: r is row-major, c column-major; default: rc"),
    "input": ("--input --dtype --type", f"{', '.join(RESULTS)}; default: bf16, or f16 for a convolution"),
    "output": ("--output", "the result's type; default: as the input's arrays, bf16 for FP8, s32 for integers"),
    "epilogue": ("--epilogue", f"{', '.join(EPILOGUES)}; default: none"),
    "weights": ("--weights", f"a quantized or 8-bit B: {WEIGHTS_HELP}"),
    "op_class": ("--op_class --opcode-class", "tensorop multiplies f32 as tf32"),
    "gemm_kind": ("--gemm_kind", argparse.SUPPRESS),
    "conv_mode": ("--conv_mode", argparse.SUPPRESS),
    "kernels": ("--kernels --operation_names", argparse.SUPPRESS),
    "runtime_input_datatype_a": ("--runtime_input_datatype_a --runtime-input-datatype::a", argparse.SUPPRESS),
    "runtime_input_datatype_b": ("--runtime_input_datatype_b --runtime-input-datatype::b", argparse.SUPPRESS),
}
_TENSORS = {
    **{name: (f"--{name}", "as in f16:row or f32:column") for name in MATRICES},
    **{name: (f"--{name}", "as in f16:nhwc") for name in IMAGES},
}
_SWITCHES = {"transposed": ("--transposed", "the convolution is a transposed one")}
_FLAGS = _NUMBERS | _FACTORS | _GROUPS | _WORDS | _TENSORS | _SWITCHES

# The profiler's defaults, for a command that has one of its own flags.
_PRODUCT_DEFAULTS = dict.fromkeys(PRODUCT_SIZES, 1024)
_CONV_DEFAULTS = dict(zip(CONV_SIZES, (1, 16, 16, 64, 64, 3, 3), strict=True))
_ESTOC_FIELDS = {*PRODUCT_FIELDS, *CONV_FIELDS} - {"num_groups", "alpha", "beta"}
_PADS = ("pad_d", "pad_h", "pad_w")
# These values are the defaults, so they are accepted beside a table.
_PLAIN_VALUES = {
    "alpha": ("1", "1.0"),
    "beta": ("0", "0.0"),
    "gemm_kind": ("universal", "gemm"),
    "conv_mode": ("cross",),
    **dict.fromkeys(("runtime_input_datatype_a", "runtime_input_datatype_b"), ("invalid",)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "problems, in place of tables",
        "Each flag takes a list, as in 1,16,512, and a number also a range, as in 1024:4096:256. Every combination "
        "is a problem. cutlass_profiler's flags work too.",
    )
    kinds = (_NUMBERS, "N"), (_FACTORS, "X"), (_GROUPS, "SIZES"), (_WORDS, "NAME"), (_TENSORS, "TYPE:LAYOUT")
    for fields, metavar in kinds:
        for field, (flags, summary) in fields.items():
            first, *others = flags.split()
            group.add_argument(first, dest=field, metavar=metavar, help=summary)
            if others:
                group.add_argument(*others, dest=field, help=argparse.SUPPRESS)
    for field, (flag, summary) in _SWITCHES.items():
        group.add_argument(flag, dest=field, action="store_const", const="true", help=summary)


def given_flags(arguments: argparse.Namespace) -> dict[str, Cell]:
    texts = {field: getattr(arguments, field) for field in _FLAGS}
    flags = {field: Cell(text, _FLAGS[field][0].split()[0]) for field, text in texts.items() if text is not None}
    if arguments.tables or arguments.suite:
        flags = {field: flag for field, flag in flags.items() if flag.text.lower() not in _PLAIN_VALUES.get(field, ())}
    if files := flags.pop("problem_sizes_file", None):
        if "problem_sizes" in flags:
            raise ArgumentError("give --problem-sizes or --problem-sizes-file, but not both")
        flags["problem_sizes"] = files.with_text(",".join(map(_sizes_in, files.text.split(","))))
    return flags


def is_profiler_command(arguments: argparse.Namespace) -> bool:
    """Whether it has a flag that is the profiler's and not estoc's own."""
    foreign = (*(_FLAGS.keys() - _ESTOC_FIELDS), "testlist_file")
    return profiler_flags.are_given(arguments) or any(getattr(arguments, field) is not None for field in foreign)


def names_types(text: str) -> bool:
    try:
        for item in text.split(","):
            types_of({"output": Cell(item.strip(), "--output")}, ["output"])
    except ArgumentError:
        return False
    return True


def _sizes_in(path: str) -> str:
    """The file has a line for each group."""
    lines = {number: line.strip() for number, line in enumerate(lines_of(Path(path)), 1) if line.strip()}
    for number, line in lines.items():
        if not re.fullmatch(r"\d+ *x *\d+ *x *\d+", line.lower()):
            raise Cell(line, f"{path}, line {number}").error("must be a group's sizes, as in 16x64x32")
    return "".join(f"[{line}]" for line in lines.values())


def _range_of(item: Cell, least: int) -> range:
    numbers = [integer(item.with_text(text), least) for text in item.text.split(":")]
    if len(numbers) == 1:
        numbers *= 2
    first, last, step, *rest = *numbers, 1
    if len(rest) > 1 or last < first or step < 1:
        raise item.error("a range is FIRST:LAST or FIRST:LAST:STEP, and must rise")
    return range(first, last + 1, step)


def _values_of(field: str, flag: Cell) -> list[Sequence[int | str]]:
    """A range stays a range, so that its values can be counted without listing them."""
    items = [flag.with_text(text) for text in flag.text.split(",")]
    if field not in _NUMBERS:
        return [[item.text for item in items]]
    if re.search(r",0\d", flag.text):
        raise flag.error("commas separate the values of a list; write each number without them")
    least = 0 if "pad" in field else 1
    return [[item.text] if field in BY_AXIS and "x" in item.text.lower() else _range_of(item, least) for item in items]


def _combinations(flags: Mapping[str, Cell]) -> Iterator[dict[str, Cell]]:
    runs = {field: _values_of(field, flag) for field, flag in flags.items()}
    count = math.prod(sum(map(len, values)) for values in runs.values())
    if count > MOST_PROBLEMS:
        raise ArgumentError(
            f"the flags' lists and ranges make {count} problems, but the most is {MOST_PROBLEMS}; "
            "give a range a step, as in 1024:4096:256"
        )
    cells = [[flags[field].with_text(str(value)) for run in runs[field] for value in run] for field in flags]
    return (dict(zip(flags, combination, strict=True)) for combination in itertools.product(*cells))


def _named_by(pattern: str, row: Mapping[str, Cell], is_convolution: bool) -> dict[str, str]:
    """The types, layouts and pass in a pattern of --kernels, where no other flag gives them."""
    named, given = kernel_names.fields_in(pattern), set(row)
    if is_convolution and "A" in named:
        named["Activation"], named["Filter"] = named.pop("A"), named.pop("B")
    for fields in (("input", "A", "B", "Activation", "Filter"), ("output", "C", "D", "Output")):
        if any(not row[field].text.startswith("*") for field in fields if field in row):
            given.update(fields)
    if any(":" in row[name].text for name in MATRICES if name in row):
        given.add("layout")
    return {field: text for field, text in named.items() if field not in given}


def _is_convolution(flags: Mapping[str, Cell]) -> bool:
    """It also checks that the flags suit the operation."""
    names_a_pass = "kernels" in flags and "pass" in kernel_names.fields_in(flags["kernels"].text)
    only_of_convolutions = (*"dhwctrs", "size", "taps", "pass", *IMAGES)
    is_convolution = "m" not in flags and (names_a_pass or any(field in flags for field in only_of_convolutions))
    if "operation" in flags:
        is_convolution = operation_of(flags["operation"]).startswith("conv")
    fields = PROFILER_CONV_FIELDS if is_convolution else PROFILER_PRODUCT_FIELDS
    if foreign := [flag for field, flag in flags.items() if field not in (*fields, "kernels")]:
        raise ArgumentError(f"{foreign[0].subject} is not a flag of a {'convolution' if is_convolution else 'product'}")
    return is_convolution


def _missing_sizes(flags: Mapping[str, Cell], is_convolution: bool, is_profilers: bool) -> dict[str, Cell]:
    name, defaults = ("a convolution", _CONV_DEFAULTS) if is_convolution else ("a product", _PRODUCT_DEFAULTS)
    needed = conv_sizes(flags) if is_convolution else PRODUCT_SIZES
    if "operation" in flags and operation_of(flags["operation"]) == "conv3d" and needed == CONV_SIZES:
        needed = CONV3D_SIZES
    absent = [size for size in needed if size not in flags]
    if not absent or "problem_sizes" in flags:
        return {}
    if not is_profilers or needed != tuple(defaults):
        raise ArgumentError(f"--{absent[0]} is missing; {name} needs --{', --'.join(needed[:-1])} and --{needed[-1]}")
    missing = {size: Cell(str(defaults[size]), f"--{size}") for size in absent}
    note(f"taking cutlass_profiler's defaults: {' '.join(f'--{size}={cell.text}' for size, cell in missing.items())}")
    return missing


def _check_output(flags: Mapping[str, Cell]) -> None:
    try:
        for row in _combinations({"output": flags["output"]} if "output" in flags else {}):
            types_of(row, ["output"])
    except ArgumentError as error:
        raise ArgumentError(f"{error}; for a file of results, give `estoc bench` --csv FILE") from None


def cases_of(flags: Mapping[str, Cell], is_profilers: bool) -> tuple[list[AnyCase], list[str]]:
    """The cases, and a reason for each combination that cannot run."""
    is_convolution = _is_convolution(flags)
    _check_output(flags)
    cases: list[AnyCase] = []
    reasons = []
    notes: dict[str, None] = {}
    for row in _combinations({**flags, **_missing_sizes(flags, is_convolution, is_profilers)}):
        if pattern := row.pop("kernels", None):
            named = _named_by(pattern.text, row, is_convolution)
            row.update({field: Cell(text, f"--{field}") for field, text in named.items()})
            meaning = ", ".join(f"{field}={text}" for field, text in named.items()) or "nothing else"
            notes[f"the planner chooses the kernel, and --kernels={pattern.text} gives {meaning}"] = None
        try:
            cases += convolutions_of(row) if is_convolution else products_of(row)
        except CannotRunError as error:
            reasons.append(str(error))
        if is_convolution and (unpadded := list(default_padding(row))):
            flag = unpadded[0] if row.keys() & _PADS else "pad"
            notes[f"the padding is half the filter, since --{flag} is not given"] = None
    for text in notes:
        note(text)
    if "op_class" in flags and "simt" in flags["op_class"].text.lower() and any(c.input != "f32" for c in cases):
        note("--op_class=simt is followed only for f32; the planner chooses the cores for other types")
    return list(dict.fromkeys(cases)), reasons
