"""CSV files as people and spreadsheets save them, and as a spreadsheet will open them."""

import csv
import io
import itertools
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from estoc._errors import ArgumentError

_MOST_BYTES = 64 << 20
_MOST_LINES = 500_000
_LONGEST_LINE = 65_536
_MOST_TITLE_LINES = 100
_SEPARATORS = ",;\t|"
# The likelier first. cp1252 is Excel's plain CSV, and latin_1 takes any bytes.
_ONE_BYTE_ASCII = ["utf_8", "cp1252", "latin_1"]
_ENCODINGS = [*_ONE_BYTE_ASCII, "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

# A spreadsheet that expects another separator would start a cell at any of these.
_CELL_PART = re.compile(r"[^;\t\r\n]+")
_WORD_OF_A_VALUE = re.compile(
    r"e|[ap]m?|t|z|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|(nov|dec)(ember)?"
)


class Line(NamedTuple):
    number: int
    cells: list[str]


class Sheet(NamedTuple):
    lines: list[Line]  # from the header on, without the blank ones
    separator: str


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ArgumentError(f"cannot read the workload table {path}: {error}") from error
    if len(data) > _MOST_BYTES:
        raise ArgumentError(f"{path} is larger than {_MOST_BYTES >> 20} MiB, which is the most for a table")
    if data.startswith(_WORKBOOK_MARKS):
        raise ArgumentError(f"{path} is a spreadsheet's workbook or an archive; save the sheet as CSV")
    return str(min(charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf), key=_unlikeliness))


def _unlikeliness(match: charset_normalizer.CharsetMatch) -> tuple[bool, ...]:
    """The library ranks by how much a text looks like prose, which for a short table is often wrong."""
    is_too_narrow = "\0" in str(match)[:2]  # UTF-16 or UTF-32, read as single bytes
    return not match.bom, is_too_narrow, *(name not in match.could_be_from_charset for name in _ONE_BYTE_ASCII)


def lines_of(path: Path) -> list[str]:
    texts = list(itertools.islice(io.StringIO(_text_of(path), newline=""), _MOST_LINES + 1))
    if len(texts) > _MOST_LINES:
        raise ArgumentError(f"{path} has more than {_MOST_LINES} lines, which is the most for a table; split it")
    for number, text in enumerate(texts, 1):
        if len(text) > _LONGEST_LINE:
            raise ArgumentError(f"{path}, line {number} has {len(text)} characters, but the most is {_LONGEST_LINE}")
    return texts


def _cells_of(row: Iterable[str]) -> list[str]:
    return [cell.replace("\ufeff", "").strip() for cell in row]  # concatenated files each have a byte order mark


def read_sheet(path: Path, is_header: Callable[[Sequence[str]], bool]) -> Sheet | None:
    """The first line that is a header with some separator decides the separator. None if there is no such line."""
    texts = lines_of(path)
    number = 1
    try:
        candidates = (
            (start, separator)
            for start, text in enumerate(texts[:_MOST_TITLE_LINES])
            for separator in _SEPARATORS
            if is_header(_cells_of(next(csv.reader([text], delimiter=separator, skipinitialspace=True))))
        )
        if (found := next(candidates, None)) is None:
            return None
        start, separator = found
        # The reader gives no sign of a quote that is never closed, except that it swallows this last, blank line.
        reader = csv.reader([*texts[start:], "\n"], delimiter=separator, skipinitialspace=True)
        lines, number = [], start + 1
        for row in reader:
            lines.append(Line(number, _cells_of(row)))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ArgumentError(f"{path}, line {number}: this is not CSV: {error}") from error
    if lines[-1].cells:
        raise ArgumentError(f"{path}, line {lines[-1].number}, column {len(lines[-1].cells)}: a quote is never closed")
    return Sheet([line for line in lines if "".join(line.cells).strip("-:=")], separator)


def _needs_guard(text: str) -> bool:
    """Whether a spreadsheet would take it for a formula, a number, a date, a time or a truth value."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if text.startswith(tuple("=+-@#'\"")) or text in ("true", "false"):
        return True
    words = re.findall(r"[^\W\d]+", text)
    return any(map(str.isdigit, text)) and all(map(_WORD_OF_A_VALUE.fullmatch, words))


def guarded(text: str) -> str:
    """With the apostrophe that keeps it text in a spreadsheet, where it needs one."""
    return _CELL_PART.sub(lambda part: "'" * _needs_guard(part[0]) + part[0], text)


def unguarded(text: str) -> str:
    return _CELL_PART.sub(lambda part: part[0].removeprefix("'") if _needs_guard(part[0][1:]) else part[0], text)


def write_sheet(path: Path, columns: Iterable[str], records: Iterable[Mapping[str, object]]) -> None:
    """Replaces the file atomically."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"  # Excel recognizes UTF-8 only by a BOM
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text.getvalue(), encoding)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
