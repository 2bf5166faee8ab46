"""The cases that one row stands for, whether a table or a command's flags gave its cells."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from estoc._cli.workloads.axes import PerAxis, for_each_axis, per_axis
from estoc._cli.workloads.case_types import default_result
from estoc._cli.workloads.cases import EPILOGUES, PASSES, Case, ConvCase
from estoc._cli.workloads.sheets import unguarded
from estoc._cli.workloads.spellings import (
    Cell,
    group_sizes,
    integer,
    layout_letters,
    memory_format,
    note,
    numbers_by_axis,
    one_of,
    plain_word,
    real_number,
    truth,
    type_name,
)
from estoc._cli.workloads.weights import PLAIN_WEIGHTS, WEIGHTS_HELP, quantization_of
from estoc._errors import ArgumentError

Row = Mapping[str, Cell]  # by field; a field that is left out has its default

PRODUCT_SIZES = ("m", "n", "k")
CONV_SIZES = ("n", "h", "w", "c", "k", "r", "s")
CONV3D_SIZES = ("n", "d", "h", "w", "c", "k", "t", "r", "s")
ANY_RANK_SIZES = ("n", "size", "c", "k", "taps")
LABELS = ("suite", "name")
BY_AXIS = ("size", "taps", "pad", "pad_after", "stride", "dilation", "output_pad")  # these may be written as 2x1
ONE_AXIS = tuple(f"{name}_{axis}" for name in ("pad", "stride", "dilation") for axis in "dhw")
_COMMON_FIELDS = (*LABELS, "input", "type", "output", "groups", "alpha", "beta")
PRODUCT_FIELDS = (
    *PRODUCT_SIZES,
    *_COMMON_FIELDS,
    "batch",
    "layout",
    "epilogue",
    "weights",
    "top",
    "num_groups",
    "problem_sizes",
)
CONV_FIELDS = (*CONV3D_SIZES, *_COMMON_FIELDS, *BY_AXIS, *ONE_AXIS, "pass", "transposed", "format", "z", "p", "q")

_MOST_GROUPS = 999_999
_OTHER_PASS_NAMES = {"forward": "fprop", "fwd": "fprop", "backward_data": "dgrad", "backward_filter": "wgrad"}


class CannotRunError(ArgumentError):
    """A row has no benchmark, while others may run."""


def _number(row: Row, field: str, default: int, least: int = 1) -> int:
    return integer(row[field], least) if field in row else default


def _label(row: Row, field: str) -> str:
    return unguarded(row[field].text) if field in row else ""


def _types(row: Row, default: str) -> tuple[str, str]:
    """Of the inputs and of the result."""
    cell = row.get("input") or row.get("type")
    kind = type_name(cell) if cell else default
    return kind, type_name(row["output"]) if "output" in row else default_result(kind)


def _epilogue(row: Row) -> str:
    name = plain_word(row["epilogue"].text) if "epilogue" in row else "none"
    if name not in EPILOGUES:
        note(str(row["epilogue"].error(f"only these are run: {', '.join(EPILOGUES)}")))
    return name


def _weights(row: Row) -> str:
    name = plain_word(row["weights"].text) if "weights" in row else "none"
    if name.replace("_", "").isdigit():  # how much a row counts, in some tables
        return ""
    if name.startswith("sparse"):  # it has the type of A
        return one_of(row["weights"], ("sparse",))
    if name == "none" or quantization_of(name, 1, 1):
        return name.removeprefix("none")
    with suppress(ArgumentError):
        if (kind := type_name(row["weights"])) in PLAIN_WEIGHTS:
            return kind
    raise row["weights"].error(f"must be {WEIGHTS_HELP}")


def _factor(row: Row, field: str, default: float) -> float:
    return real_number(row[field]) if field in row else default


def _group_count(row: Row, field: str, least: int) -> int:
    if (count := _number(row, field, 0, least)) > _MOST_GROUPS:
        raise row[field].error("must be below a million")
    return count


def _sizes(row: Row) -> tuple[int, int, int, tuple[int, ...]]:
    """M, N and K, and the rows of each group if the row gives them."""
    if "problem_sizes" in row:
        cell, sizes = row["problem_sizes"], group_sizes(row["problem_sizes"])
        if len({size[1:] for size in sizes}) > 1:
            raise CannotRunError("no benchmark of groups that differ in N or K")
        rows, (_, n, k) = tuple(size[0] for size in sizes), sizes[0]
        for field, value in {"m": sum(rows), "n": n, "k": k, "num_groups": len(rows)}.items():
            if _number(row, field, value) != value:
                raise row[field].error(f"{cell.label} makes it {value}; leave one of them out")
    else:
        m, n, k = (integer(row[size]) for size in PRODUCT_SIZES)
        if "num_groups" not in row:
            return m, n, k, ()
        cell, rows = row["num_groups"], (m,) * _group_count(row, "num_groups", 1)
    if not 0 < sum(rows) < 2**31:
        raise cell.error("the rows of all groups together must be at least 1, and below 2^31")
    if _number(row, "groups", len(rows)) != len(rows):
        raise row["groups"].error(f"{cell.label} makes it {len(rows)}; leave one of them out")
    return sum(rows), n, k, rows


def product_of(row: Row) -> Case:
    m, n, k, given_rows = _sizes(row)
    kind, result = _types(row, "bf16")
    return Case(
        m=m,
        n=n,
        k=k,
        batch=_number(row, "batch", 1),
        layout=layout_letters(row["layout"]) if "layout" in row else "rc",
        input=kind,
        output=result,
        epilogue=_epilogue(row),
        weights=_weights(row),
        groups=len(given_rows) or _group_count(row, "groups", 0),
        top=_number(row, "top", 0, least=0),
        given_rows=given_rows,
        alpha=_factor(row, "alpha", 1.0),
        beta=_factor(row, "beta", 0.0),
        suite=_label(row, "suite"),
        name=_label(row, "name"),
    )


def conv_sizes(fields: Collection[str]) -> tuple[str, ...]:
    """The sizes that a convolution needs, in the spelling that some of its fields have."""
    if "size" in fields or "taps" in fields:
        return ANY_RANK_SIZES
    return CONV3D_SIZES if "d" in fields or "t" in fields else CONV_SIZES


def _for_each_axis(cell: Cell, rank: int, least: int) -> tuple[int, ...]:
    numbers = numbers_by_axis(cell, least)
    if len(numbers) not in (1, rank):
        raise cell.error(
            f"must be one number, or one for each axis, of which there {'is' if rank == 1 else 'are'} {rank}"
        )
    return numbers if len(numbers) == rank else numbers * rank


def size_and_taps(row: Row) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if "size" not in row:
        size, taps = (tuple(integer(row[name]) for name in names if name in row) for names in ("dhw", "trs"))
        return size, taps
    if twice := [row[name] for name in "dhwtrs" if name in row]:
        raise twice[0].error(f"{row['size'].label} and {row['taps'].label} give every axis; leave it out")
    if len(size := numbers_by_axis(row["size"])) > 3:
        raise row["size"].error("a convolution has one, two or three axes")
    return size, _for_each_axis(row["taps"], len(size), 1)


def _geometry(row: Row, field: str, rank: int, least: int) -> PerAxis:
    """The least value is the default."""
    numbers = _for_each_axis(row[field], rank, least) if field in row else (least,) * rank
    for axis in "dhw"[:-rank]:
        if _number(row, f"{field}_{axis}", least, least) != least:
            raise row[f"{field}_{axis}"].error(f"the convolution has no axis {axis}")
    axes = zip("dhw"[-rank:], numbers, strict=True)
    return per_axis(*(_number(row, f"{field}_{axis}", number, least) for axis, number in axes))


def _check_geometry(case: ConvCase, row: Row) -> None:
    if case.c % case.groups or case.k % case.groups:
        raise ArgumentError(
            f"{row['groups'].subject} is {case.groups}, but must divide both c, {case.c}, and k, {case.k}"
        )
    if case.output_pad and not case.transposed:
        raise row["output_pad"].error("only a transposed convolution has output padding")
    names = zip("dhw"[-case.rank :], "zpq"[-case.rank :], strict=True)
    for axis, added, (name, output) in zip(case.axes, for_each_axis(case.output_pad, case.rank), names, strict=True):
        size = row.get("size") or row[name]
        if added >= axis.stride:
            raise row["output_pad"].error(f"must be less than the stride, {axis.stride}")
        if axis.size < 1:
            raise size.error(f"the padding removes all {axis.padded_size} pixels of the result")
        if axis.outputs < 1:
            raise size.error(
                f"the filter spans {axis.span} pixels, and with the padding there are only {axis.padded_size}"
            )
        outputs = axis.size if case.transposed else axis.outputs
        if _number(row, output, outputs) != outputs:
            raise row[output].error(f"the other sizes make it {outputs}")


def passes_of(row: Row) -> list[ConvCase]:
    """All three, each in a suite of its own, unless the row names one."""
    n, (size, taps) = integer(row["n"]), size_and_taps(row)
    rank, (kind, result) = len(size), _types(row, "f16")
    pad = _geometry(row, "pad", rank, 0)
    pad_after = _geometry(row, "pad_after", rank, 0) if "pad_after" in row else pad
    case = ConvCase.of(
        size,
        taps,
        n=n,
        c=integer(row["c"]),
        k=integer(row["k"]),
        pad=pad,
        pad_after=None if pad_after == pad else pad_after,
        stride=_geometry(row, "stride", rank, 1),
        dilation=_geometry(row, "dilation", rank, 1),
        groups=_number(row, "groups", 1),
        transposed="transposed" in row and truth(row["transposed"]),
        output_pad=_geometry(row, "output_pad", rank, 0),
        format=memory_format(row["format"]) if "format" in row else "channels_last",
        input=kind,
        output=result,
        alpha=_factor(row, "alpha", 1.0),
        beta=_factor(row, "beta", 0.0),
        name=_label(row, "name"),
    )
    _check_geometry(case, row)
    suite = _label(row, "suite")
    if (only := row.get("pass")) is None:
        return [replace(case, pass_=name, suite=f"{suite}_{name}" if suite else name) for name in PASSES]
    only = only.with_text(_OTHER_PASS_NAMES.get(plain_word(only.text), only.text))
    return [replace(case, pass_=one_of(only, PASSES), suite=suite)]
