"""The ways in which people write a size, a type or a layout, in a table's cell or after a flag."""

import math
import re
import sys
import unicodedata
from collections.abc import Collection
from typing import NamedTuple, TypeVar

from estoc._cli.workloads.cases import Format
from estoc._errors import ArgumentError
from estoc._types import FRAMEWORK_NAMES

Word = TypeVar("Word", bound=str)

_OTHER_TYPE_NAMES = {
    "f16": ("half", "fp16"),
    "bf16": ("bfloat", "bfp16"),
    "f32": ("float", "fp32", "single"),
    "f64": ("double", "fp64"),
    "c64": ("cf32", "cfloat"),
    "c128": ("cf64", "cdouble"),
    "tf32": ("tfloat32", "tensorfloat32"),
    "tf32x3": ("3xtf32",),
    "s8": ("i8",),
    "u8": (),
    "s32": ("i32", "int"),
    **{
        name: tuple(prefix + name for prefix in ("f", "f8", "fp8", "float", "float8"))
        for name in ("e4m3", "e4m3fn", "e5m2")
    },
}
_TYPES = {
    **{name.replace("_", ""): kind.name for kind, name in FRAMEWORK_NAMES.items()},
    **{other: name.removesuffix("fn") for name, others in _OTHER_TYPE_NAMES.items() for other in (name, *others)},
}
_UNSUPPORTED_TYPE = re.compile(
    r"(b|c?[sui]|u?int|c?f|c[bt]f|(nv|mx)?fp|float|c|complex)(1|2|4|6|8|16|32|64|128)|(f|(f|fp|float)\d)?u?e\dm\d(fn)?(uz)?"
)
_ORDER = r"(r(?:ow)?|c(?:ol(?:umn)?)?)(?:_?major)?_?"

# One point or comma before three digits may be either a decimal mark or a separator of thousands.
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_INTEGER = re.compile(r"\+?(\d+|\d{1,3}([., '\u2019_])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,]0*)?", re.ASCII)
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)", re.ASCII)


class Cell(NamedTuple):
    text: str
    subject: str  # of a message, such as "layers.csv, line 3, column 2: n" or "--n"

    @property
    def label(self) -> str:
        """The flag or the heading, without the place in a file."""
        return self.subject.rpartition(": ")[2]

    def error(self, rule: str) -> ArgumentError:
        return ArgumentError(f"{self.subject} is {self.text[:60]!r}, but {rule}")

    def with_text(self, text: str) -> "Cell":
        return Cell(text.strip(), self.subject)


def note(message: str) -> None:
    """Tells the user of input that is ignored, which must never happen silently."""
    print(f"estoc: {message}", file=sys.stderr)


def plain_word(text: str) -> str:
    """In lower case, with each run of other characters between its words as one underscore."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def one_of(cell: Cell, words: Collection[Word]) -> Word:
    for word in words:
        if word == plain_word(cell.text):
            return word
    raise cell.error(f"must be one of {', '.join(words)}")


def _written_out(cell: Cell) -> str:
    """Scientific notation as digits. Any other text stays."""
    text = unicodedata.normalize("NFKC", cell.text)
    if (match := _SCIENTIFIC.fullmatch(text)) is None:
        return text
    first, decimals, exponent = match[1], match[2] or "", int(match[3])
    if 0 < len(decimals) < exponent:
        raise cell.error("a spreadsheet may have rounded that; write it out in digits")
    return f"{first}{decimals[:exponent].ljust(exponent, '0')}.{decimals[exponent:]}0000"


def integer(cell: Cell, least: int = 1) -> int:
    text = _written_out(cell)
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        raise cell.error(f"that may be a fraction or thousands; write it without the {text[-4]!r}")
    match = _INTEGER.fullmatch(text) if len(text) < 40 else None
    if match is None or (number := int(re.sub(r"\D", "", match[1]))) < least:
        wanted = "a positive integer" if least else "an integer, 0 or more"
        raise cell.error(f"must be {wanted}{', written out in digits' if re.match('[1-9]', text) else ''}")
    if number >= 2**31:
        raise cell.error("must be below 2^31")
    return number


def real_number(cell: Cell) -> float:
    if "," in cell.text and _AMBIGUOUS_NUMBER.fullmatch(cell.text):
        raise cell.error("that may be a fraction or thousands; write it without the ','")
    try:
        number = float(unicodedata.normalize("NFKC", cell.text).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise cell.error("must be a finite number")
    return number


def group_sizes(cell: Cell) -> list[tuple[int, ...]]:
    """M, N and K of each group, as in [16x64x32][8x64x32]. A group may have no rows."""
    text = re.sub(r"\s", "", cell.text.lower()).strip("'\"")
    if not re.fullmatch(r"(\[\d{1,9}x[1-9]\d{0,8}x[1-9]\d{0,8}\])+", text, re.ASCII):
        raise cell.error("must give M, N and K of each group, as in [16x64x32][8x64x32]")
    return [tuple(map(int, group.split("x"))) for group in text[1:-1].split("][")]


def numbers_by_axis(cell: Cell, least: int = 1) -> tuple[int, ...]:
    """One number, or one for each axis, as in 2x1 or (2, 1)."""
    if not re.fullmatch(r"\d+( *[x\u00d7] *\d+)+|[(\[]\d+(, *\d+)*,?[)\]]", cell.text.lower()):
        return (integer(cell, least),)
    return tuple(integer(cell.with_text(number), least) for number in re.findall(r"\d+", cell.text))


def truth(cell: Cell) -> bool:
    return one_of(cell, ("true", "false", "yes", "no", "1", "0")) in ("true", "yes", "1")


def memory_format(cell: Cell) -> Format:
    word = plain_word(cell.text.rpartition(".")[2])
    if re.fullmatch("channels_last(_3d)?|n(l|w|hw|dhw)c", word):
        return "channels_last"
    if re.fullmatch("contiguous(_format)?|channels_first|nc(l|w|hw|dhw)", word):
        return "contiguous"
    raise cell.error("must be channels_last or contiguous")


def type_name(cell: Cell) -> str:
    """estoc's name for it. A type that exists only elsewhere, such as s4, keeps its own."""
    word = plain_word(re.split(r"\.|::", cell.text)[-1]).removesuffix("_t").replace("_", "")
    if word in _TYPES:
        return _TYPES[word]
    if word in ("f8", "fp8", "float8"):
        raise cell.error("there are two such types; write e4m3 or e5m2")
    if not _UNSUPPORTED_TYPE.fullmatch(word):
        raise cell.error(f"must be a type: {', '.join(dict.fromkeys(_TYPES.values()))}")
    return word


def layout_letters(cell: Cell) -> str:
    """The result's letter is left out where it is r."""
    match = re.fullmatch(f"{_ORDER}{_ORDER}(?:{_ORDER})?", plain_word(cell.text))
    if match is None:
        raise cell.error(
            "must be r (row-major) or c (column-major) for A, for B and optionally for the result, as in rc"
        )
    a, b, result = (order[0] for order in match.groups("r"))
    return a + b + result.strip("r")
