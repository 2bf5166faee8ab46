"""The cases that one row stands for, whether a table or a command's flags gave its cells."""

from collections.abc import Mapping
from dataclasses import replace

from estoc._cli.workloads.cases import EPILOGUES, PASSES, Case, ConvCase, PerAxis, default_result, per_axis, sides
from estoc._cli.workloads.sheets import unguarded
from estoc._cli.workloads.spellings import (
    Cell,
    group_sizes,
    integer,
    layout_letters,
    note,
    number_per_axis,
    one_of,
    plain_word,
    real_number,
    type_name,
)
from estoc._errors import ArgumentError

Row = Mapping[str, Cell]  # by field; a field that is left out has its default

PRODUCT_SIZES = ("m", "n", "k")
CONV_SIZES = ("n", "h", "w", "c", "k", "r", "s")
LABELS = ("suite", "name")
_GEOMETRY = tuple(name + axis for name in ("pad", "stride", "dilation") for axis in ("", "_h", "_w"))
_COMMON_FIELDS = (*LABELS, "input", "type", "output", "groups", "alpha", "beta")
PRODUCT_FIELDS = (*PRODUCT_SIZES, *_COMMON_FIELDS, "batch", "layout", "epilogue", "num_groups", "problem_sizes")
CONV_FIELDS = (*CONV_SIZES, *_COMMON_FIELDS, *_GEOMETRY, "pass", "p", "q")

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
        groups=len(given_rows) or _group_count(row, "groups", 0),
        given_rows=given_rows,
        alpha=_factor(row, "alpha", 1.0),
        beta=_factor(row, "beta", 0.0),
        suite=_label(row, "suite"),
        name=_label(row, "name"),
    )


def _geometry(row: Row, field: str, least: int) -> PerAxis:
    """The least value is the default."""
    height, width = sides(number_per_axis(row[field], least) if field in row else least)
    return per_axis(_number(row, f"{field}_h", height, least), _number(row, f"{field}_w", width, least))


def _check_geometry(case: ConvCase, row: Row) -> None:
    if case.c % case.groups or case.k % case.groups:
        raise ArgumentError(
            f"{row['groups'].subject} is {case.groups}, but must divide both c, {case.c}, and k, {case.k}"
        )
    for axis, size, output in zip(case.axes, "hw", "pq", strict=True):
        if axis.outputs < 1:
            raise row[size].error(
                f"the filter spans {axis.span} pixels, and with the padding there are only {axis.size + 2 * axis.pad}"
            )
        if _number(row, output, axis.outputs) != axis.outputs:
            raise row[output].error(f"the other sizes make it {axis.outputs}")


def passes_of(row: Row) -> list[ConvCase]:
    """All three, each in a suite of its own, unless the row names one."""
    n, h, w, c, k, r, s = (integer(row[size]) for size in CONV_SIZES)
    pad, stride, dilation = _geometry(row, "pad", 0), _geometry(row, "stride", 1), _geometry(row, "dilation", 1)
    kind, result = _types(row, "f16")
    case = ConvCase(n=n, h=h, w=w, c=c, k=k, r=r, s=s, pad=pad, stride=stride, dilation=dilation)
    case = replace(case, groups=_number(row, "groups", 1), input=kind, output=result, name=_label(row, "name"))
    case = replace(case, alpha=_factor(row, "alpha", 1.0), beta=_factor(row, "beta", 0.0))
    _check_geometry(case, row)
    suite = _label(row, "suite")
    if (only := row.get("pass")) is None:
        return [replace(case, pass_=name, suite=f"{suite}_{name}" if suite else name) for name in PASSES]
    only = only.with_text(_OTHER_PASS_NAMES.get(plain_word(only.text), only.text))
    return [replace(case, pass_=one_of(only, PASSES), suite=suite)]
