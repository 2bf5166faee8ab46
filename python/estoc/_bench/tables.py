"""Workload tables: reading them, and choosing among their cases."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from estoc._bench.cases import LAYOUTS, PASSES, AnyCase, Case, ConvCase, default_result
from estoc._errors import ArgumentError

_CONV_SIZES = ("n", "h", "w", "c", "k", "r", "s")


def _number(cells: Mapping[str, str], column: str, where: str, default: str = "", least: int = 1) -> int:
    cell = cells.get(column) or default
    if not (cell.isascii() and cell.isdigit() and len(cell) < 11 and int(cell) >= least):
        wanted = "a positive whole number" if least else "a whole number, 0 or more"
        raise ArgumentError(f"{where}: {column} is {cell!r}, but must be {wanted}")
    return int(cell)


def _product_of(cells: Mapping[str, str], where: str) -> Case:
    batch = _number(cells, "batch", where, "1")
    m, n, k = (_number(cells, column, where) for column in "mnk")
    groups = cells.get("groups") or "0"
    if not (groups.isascii() and groups.isdigit() and len(groups) < 7):
        raise ArgumentError(f"{where}: groups is {groups!r}, but must be a whole number below a million, or empty")
    layout = (cells.get("layout") or "rc").lower()
    if layout not in LAYOUTS:
        raise ArgumentError(f"{where}: layout is {layout!r}, but must be one of {', '.join(LAYOUTS)}")
    kind = (cells.get("input") or "bf16").lower()
    return Case(
        m=m,
        n=n,
        k=k,
        batch=batch,
        layout=layout,
        input=kind,
        output=(cells.get("output") or default_result(kind)).lower(),
        epilogue=(cells.get("epilogue") or "none").lower(),
        groups=int(groups),
        suite=cells.get("suite", ""),
        name=cells.get("name", ""),
    )


def _check_geometry(case: ConvCase, where: str) -> None:
    if case.c % case.groups or case.k % case.groups:
        raise ArgumentError(f"{where}: groups is {case.groups}, but must divide both c, {case.c}, and k, {case.k}")
    for column, size, taps in (("h", case.h, case.r), ("w", case.w, case.s)):
        if case.outputs(size, taps) < 1:
            raise ArgumentError(
                f"{where}: the filter spans {(taps - 1) * case.dilation + 1} pixels, "
                f"but {column} with its padding is only {size + 2 * case.pad}"
            )


def _passes_of(cells: Mapping[str, str], where: str) -> list[ConvCase]:
    """All three, each in a suite of its own, unless the row names one."""
    n, h, w, c, k, r, s = (_number(cells, column, where) for column in _CONV_SIZES)
    stride, dilation, groups = (_number(cells, column, where, "1") for column in ("stride", "dilation", "groups"))
    pad, kind = _number(cells, "pad", where, "0", least=0), (cells.get("type") or "f16").lower()
    case = ConvCase(n=n, h=h, w=w, c=c, k=k, r=r, s=s, pad=pad, stride=stride, dilation=dilation, groups=groups)
    case = replace(case, input=kind, output=default_result(kind), name=cells.get("name", ""))
    _check_geometry(case, where)
    suite, only = cells.get("suite", ""), cells.get("pass", "").lower()
    if not only:
        return [replace(case, pass_=name, suite=f"{suite}_{name}" if suite else name) for name in PASSES]
    if only not in PASSES:
        raise ArgumentError(f"{where}: pass is {only!r}, but must be one of {', '.join(PASSES)}, or empty")
    return [replace(case, pass_=only, suite=suite)]


def _check_header(header: Sequence[str], path: Path) -> None:
    of_convolutions = "m" not in header and any(name in header for name in "hwrs")
    needed = _CONV_SIZES if of_convolutions else ("m", "n", "k")
    if missing := [name for name in needed if header.count(name) != 1]:
        raise ArgumentError(
            f"{path} needs exactly one column {missing[0]!r}; "
            f"its first line must name {', '.join(needed[:-1])} and {needed[-1]}, with commas between"
        )


def read_table(path: Path) -> list[AnyCase]:
    """A CSV file of products, with the columns m, n and k, or of convolutions, with n, h, w, c, k, r and s."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.reader(file)
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(map(str.strip, row))]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise ArgumentError(f"cannot read the workload table {path}: {error}") from error
    header = [name.lower() for name in rows[0][1]] if rows else []
    _check_header(header, path)
    cases: list[AnyCase] = []
    for line, row in rows[1:]:
        where = f"{path}, line {line}"
        if len(row) != len(header):
            raise ArgumentError(f"{where}: there are {len(row)} cells, but the header has {len(header)}")
        cells = dict(zip(header, row, strict=True))
        # By the row, since the results of several tables may hold both kinds.
        is_convolution = not cells.get("m") and cells.keys() >= set(_CONV_SIZES)
        cases += _passes_of(cells, where) if is_convolution else [_product_of(cells, where)]
    return cases


def in_suites(cases: Sequence[AnyCase], wanted: Sequence[str] | None) -> list[AnyCase]:
    """All the cases if no suite is named."""
    suites = list(dict.fromkeys(suite for case in cases for suite in case.suites))
    if unknown := [suite for suite in wanted or () if suite not in suites]:
        raise ArgumentError(f"there is no suite {unknown[0]!r}; the suites are {', '.join(suites)}")
    return [case for case in cases if not wanted or any(suite in wanted for suite in case.suites)]
