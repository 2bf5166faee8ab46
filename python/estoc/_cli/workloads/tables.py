"""Workload tables: reading them, and choosing among their cases."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from estoc._cli.workloads import profiler_flags
from estoc._cli.workloads.cases import EPILOGUES, AnyCase
from estoc._cli.workloads.profiler_rows import (
    IMAGES,
    MATRICES,
    PROFILER_CONV_FIELDS,
    PROFILER_PRODUCT_FIELDS,
    convolutions_of,
    products_of,
)
from estoc._cli.workloads.rows import (
    ANY_RANK_SIZES,
    CONV3D_SIZES,
    CONV_FIELDS,
    CONV_SIZES,
    LABELS,
    PRODUCT_FIELDS,
    PRODUCT_SIZES,
    CannotRunError,
    Row,
    passes_of,
    product_of,
)
from estoc._cli.workloads.sheets import Line, Sheet, read_sheet
from estoc._cli.workloads.spellings import Cell, note, plain_word
from estoc._cli.workloads.weights import quantization_of
from estoc._errors import ArgumentError

FIGURES = ("us", "tflops", "gbs", "of_roofline", "peer_us", "ratio")
RESULT_COLUMNS = ("correct", *FIGURES, "peer_form", "machine")

_OTHER_HEADINGS = {
    "batch": ("b", "batch_count", "batch_size", "batches"),
    "input": ("dtype", "data_type", "datatype", "precision", "input_type", "input_dtype", "in_dtype"),
    "output": ("output_type", "output_dtype", "out_dtype"),
    "groups": ("g",),
    "pad": ("padding",),
    "pad_after": ("padding_after",),
    "output_pad": ("output_padding",),
    "taps": ("kernel_size",),
    "format": ("memory_format",),
    "pass": ("conv_kind",),
}
_FIELDS = {*PRODUCT_FIELDS, *CONV_FIELDS}
_SIZES = {*PRODUCT_SIZES, *CONV_SIZES}
_SETS_OF_SIZES = (PRODUCT_SIZES, CONV_SIZES, CONV3D_SIZES, ANY_RANK_SIZES)
_NO_VALUE = ("", "-", "\u2013", "\u2014", "na", "n/a", "nan", "null", "none")
_TOTALS = ("total", "totals", "grand_total", "sum")
_COMMENT = re.compile(r"#(?![A-Z]+[/!?])")  # and not a spreadsheet's error, such as #REF!
_SPLIT_NUMBER = re.compile(r"(?<![^,])[1-9]\d{0,2},\d{3}(?![^,])")


def _names_of(headings: Sequence[str]) -> list[str]:
    """A heading may have a remark in brackets, as in "M (tokens)"."""
    return [plain_word(re.sub(r"[(\[].*", "", heading)) for heading in headings]


def _is_profilers(headings: Sequence[str]) -> bool:
    """Whether the headings are those of cutlass_profiler's report, where B and C are matrices."""
    names = set(_names_of(headings))
    return "operationkind" in names or names >= {"a", "b"} or names >= {"activation", "filter"}


def _fields_of(headings: Sequence[str]) -> list[str]:
    """A heading that is a field's own name takes precedence over its aliases."""
    names = _names_of(headings)
    if _is_profilers(headings):
        tensors = {name.lower(): name for name in (IMAGES if "h" in names else MATRICES)}
        names = [(tensors | {"operationkind": "operation", "operation": "kernel"}).get(name, name) for name in names]
    others = {other: name for name, group in _OTHER_HEADINGS.items() if name not in names for other in group}
    return [others.get(name, name) for name in names]


def _sets_of_sizes(headings: Sequence[str]) -> list[tuple[str, ...]]:
    """Those that the headings name in full."""
    fields = set(_fields_of(headings))
    return [sizes for sizes in _SETS_OF_SIZES if fields.issuperset(sizes)]


def _is_header(cells: Sequence[str]) -> bool:
    return bool(_sets_of_sizes(cells))


def _no_header(path: Path) -> ArgumentError:
    nearest = read_sheet(path, lambda cells: len(_SIZES.intersection(_fields_of(cells))) > 1)
    if nearest is None:
        return ArgumentError(
            f"{path} has no header; a line must name the columns m, n and k, or n, h, w, c, k, r and s, "
            "or n, size, c, k and taps, with commas, semicolons or tabs between"
        )
    number, cells = nearest.lines[0]
    fields = _fields_of(cells)
    needed: tuple[str, ...] = PRODUCT_SIZES
    if "m" not in fields and set(fields) & {*"hwrs", "size", "taps"}:
        needed = CONV_SIZES if set(fields) & set("hwrs") else ANY_RANK_SIZES
    return ArgumentError(
        f"{path}, line {number}: there must be exactly one column {next(x for x in needed if x not in fields)!r}; "
        f"the header must name {', '.join(needed[:-1])} and {needed[-1]}"
    )


def _with_kind(row: dict[str, Cell]) -> dict[str, Cell]:
    """A column `kind` may name an epilogue or a format of weights. Any other word in it is a label."""
    kind = plain_word(row["kind"].text) if "kind" in row and "m" in row else ""
    field = "epilogue" if kind in EPILOGUES else "weights" if kind == "sparse" or quantization_of(kind, 1, 1) else None
    if field is None or field in row:
        return row
    return {field if name == "kind" else name: cell for name, cell in row.items()}


class _Table:
    """A header and the lines under it."""

    def __init__(self, path: Path, header: Line, separator: str) -> None:
        self._path, self._headings, self._separator = path, header.cells, separator
        self._fields = _fields_of(header.cells)
        self._is_profilers = _is_profilers(header.cells)
        self._sets_of_sizes = _sets_of_sizes(header.cells)
        self._sizes = _SIZES.union(*self._sets_of_sizes)
        self._unused: set[int] = set()
        self.lines: list[Line] = []
        for index, field in enumerate(self._fields):
            if field in _FIELDS and (first := self._fields.index(field)) < index:
                raise ArgumentError(
                    f"{self._place(header, index)}: there must be exactly one column {field!r}, "
                    f"but column {first + 1} is that too"
                )

    def _place(self, line: Line, index: int) -> str:
        return f"{self._path}, line {line.number}, column {index + 1}"

    def _is_comment(self, line: Line) -> bool:
        sizes = [text for field, text in zip(self._fields, line.cells, strict=False) if field in self._sizes and text]
        if any(text for field, text in zip(self._fields, line.cells, strict=False) if field == "problem_sizes"):
            return False
        if _COMMENT.match(line.cells[0]):  # a name may start so too
            return not sizes or not all(text[0].isdigit() for text in sizes)
        if line is self.lines[-1] and line is not self.lines[0] and plain_word(line.cells[0]) in _TOTALS:
            note(f"{self._path}, line {line.number} is a total, and is passed over")
            return True
        if len(sizes) > 1 or any(text[0].isdigit() for text in sizes) or any(map(str.isdigit, line.cells)):
            return False
        note(f"{self._path}, line {line.number} has no sizes, and is passed over")
        return True

    def _check_width(self, line: Line, usual: int) -> None:
        """Empty cells at the end may be missing or extra, unless a comma within a number could be the cause."""
        width, count = len(self._fields), len(line.cells)
        split = _SPLIT_NUMBER.search(",".join(line.cells)) if self._separator == "," and count > usual else None
        lacks_a_size = len(self._sets_of_sizes) == 1 and not self._sizes.isdisjoint(self._fields[count:])
        if split or lacks_a_size or any(line.cells[width:]):
            hint = f"; if {split[0]} is one number, write it without the comma" if split else ""
            raise ArgumentError(
                f"{self._place(line, min(count, width))}: there are {count} cells, but the header has {width}{hint}"
            )

    def _sizes_of(self, row: Row) -> tuple[str, ...]:
        """The results of several tables have the columns of several kinds of row. The cells that are filled decide."""
        convolutions = [sizes for sizes in self._sets_of_sizes if sizes != PRODUCT_SIZES]
        if not convolutions or ("m" in row and PRODUCT_SIZES in self._sets_of_sizes):
            return PRODUCT_SIZES
        telling = {CONV3D_SIZES: set("dt"), CONV_SIZES: set("hwrs"), ANY_RANK_SIZES: {"size", "taps"}}
        return next(
            (sizes for sizes in telling if sizes in convolutions and telling[sizes] & set(row)), convolutions[0]
        )

    def _cases_of(self, line: Line) -> Sequence[AnyCase]:
        texts = [*line.cells, *[""] * len(self._fields)]
        cells = {
            field: Cell(texts[index], f"{self._place(line, index)}: {self._headings[index]}")
            for index, field in enumerate(self._fields)
        }
        row = {field: cell for field, cell in cells.items() if field in LABELS or cell.text.lower() not in _NO_VALUE}
        row = _with_kind(row)
        sizes = self._sizes_of(row)
        is_convolution = sizes != PRODUCT_SIZES
        other_sizes = {*CONV3D_SIZES, *ANY_RANK_SIZES}.difference(sizes)
        used = set(CONV_FIELDS) - other_sizes if is_convolution else PRODUCT_FIELDS
        self._unused |= {self._fields.index(field) for field in row.keys() - {"", *used, *self._known_fields}}
        row = {field: cell for field, cell in row.items() if field not in other_sizes}
        if is_convolution or "problem_sizes" not in row:
            row |= {size: cells[size] for size in sizes}
        if self._is_profilers:
            return convolutions_of(row) if is_convolution else products_of(row)
        return passes_of(row) if is_convolution else [product_of(row)]

    @cached_property
    def _known_fields(self) -> set[str]:
        """Columns that are expected although no case uses them."""
        profilers = {*PROFILER_PRODUCT_FIELDS, *PROFILER_CONV_FIELDS, *profiler_flags.columns(), "kernel"}
        return {*RESULT_COLUMNS, *(profilers if self._is_profilers else ())}

    def cases(self) -> list[AnyCase]:
        lines = [line for line in self.lines if not self._is_comment(line)]
        shortest = min(len(line.cells) for line in lines) if len(lines) > 1 else 0
        cases: list[AnyCase] = []
        skipped: Counter[str] = Counter()
        for line in lines:
            self._check_width(line, max(shortest, len(self._fields)))
            try:
                cases += self._cases_of(line)
            except CannotRunError as error:
                skipped[str(error)] += 1
        for reason, count in skipped.items():
            note(f"{self._path}: skipped {count}: {reason}")
        if self._unused:
            headings = ", ".join(repr(self._headings[index]) for index in sorted(self._unused))
            note(f"{self._path}: these columns are not used: {headings}")
        # The profiler writes a problem once for each kernel and each provider.
        return list(dict.fromkeys(cases)) if self._is_profilers else cases


def _tables_in(sheet: Sheet, path: Path) -> list[_Table]:
    """Concatenated files have several headers, and so several tables."""
    tables = []
    for line in sheet.lines:
        if _is_header(line.cells):
            tables.append(_Table(path, line, sheet.separator))
        else:
            tables[-1].lines.append(line)
    return tables


def read_table(path: Path) -> list[AnyCase]:
    """A CSV file of products, of convolutions, or of both."""
    if (sheet := read_sheet(path, _is_header)) is None:
        raise _no_header(path)
    return [case for table in _tables_in(sheet, path) for case in table.cases()]


def in_suites(cases: Sequence[AnyCase], wanted: Sequence[str] | None) -> list[AnyCase]:
    """All the cases if no suite is named."""
    suites = list(dict.fromkeys(suite for case in cases for suite in case.suites))
    known, chosen = set(map(str.casefold, suites)), set(map(str.casefold, wanted or ()))
    if unknown := [suite for suite in wanted or () if suite.casefold() not in known]:
        raise ArgumentError(f"there is no suite {unknown[0]!r}; the suites are {', '.join(suites)}")
    return [case for case in cases if not chosen or chosen.intersection(map(str.casefold, case.suites))]
