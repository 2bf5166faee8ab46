"""Rows in cutlass_profiler's terms, from its flags or from its reports, as estoc's cases."""

from collections.abc import Mapping, Sequence

from estoc._cli.workloads.cases import EPILOGUES, SCALE_BLOCK, AnyCase
from estoc._cli.workloads.rows import (
    CONV_FIELDS,
    PRODUCT_FIELDS,
    CannotRunError,
    Row,
    passes_of,
    product_of,
    size_and_taps,
)
from estoc._cli.workloads.spellings import Cell, integer, one_of, plain_word, real_number, type_name

MATRICES, IMAGES = ("A", "B", "C", "D"), ("Activation", "Filter", "Output")
SCALE_SIDES = {"scale_vec_size_m": 1, "scale_vec_size_n": SCALE_BLOCK, "scale_vec_size_k": SCALE_BLOCK}
_RUNTIME_TYPES = {"A": "runtime_input_datatype_a", "B": "runtime_input_datatype_b"}
_COMMON_FIELDS = ("operation", "op_class")
PROFILER_PRODUCT_FIELDS = (
    *(*PRODUCT_FIELDS, *_COMMON_FIELDS, *MATRICES, "gemm_kind"),
    *(*SCALE_SIDES, *_RUNTIME_TYPES.values()),
)
PROFILER_CONV_FIELDS = (*CONV_FIELDS, *_COMMON_FIELDS, *IMAGES, "conv_mode")

OPERATIONS = ("gemm", "conv2d", "conv3d", "grouped_gemm", "blockwise_gemm")
_GEMM_KINDS = ("universal", "gemm", "batched", "array", "grouped")
_ORDERS = {"row": "r", "t": "r", "column": "c", "col": "c", "n": "c"}
_ANY = ("", "*")


def operation_of(cell: Cell) -> str:
    """The profiler takes both grouped_gemm and GroupedGemm."""
    for name in OPERATIONS:
        if name.replace("_", "") == plain_word(cell.text).replace("_", ""):
            return name
    raise CannotRunError(f"{cell.label} is {cell.text[:60]!r}, but must be one of {', '.join(OPERATIONS)}")


def _type_text(row: Row, name: str) -> str:
    return row[name].text.partition(":")[0].lower() if name in row else ""


def types_of(row: Row, names: Sequence[str]) -> dict[str, str]:
    """The type in each of these fields that names one."""
    named = (name for name in names if _type_text(row, name) not in (*_ANY, "void"))
    return {name: type_name(row[name].with_text(row[name].text.partition(":")[0])) for name in named}


def _order_of(row: Row, name: str, orders: Mapping[str, str]) -> str | None:
    if name not in row or (order := row[name].text.partition(":")[2]) in _ANY:
        return None
    if plain_word(order) not in orders:
        raise CannotRunError(
            f"{row[name].label} is {row[name].text!r}, but the layout must be one of {', '.join(orders)}"
        )
    return orders[plain_word(order)]


def _set_type(row: dict[str, Cell], field: str, tensors: Sequence[str]) -> None:
    kinds = types_of(row, (field, *tensors))
    if len(set(kinds.values())) > 1:
        raise CannotRunError(
            f"no benchmark of {' with '.join(f'{row[name].label}={kind}' for name, kind in kinds.items())}"
        )
    for name, kind in kinds.items():
        row[field] = row[name].with_text(kind)


def _set_types(row: dict[str, Cell], inputs: Sequence[str], result: str) -> None:
    _set_type(row, "input", inputs)
    _set_type(row, "output", [result])
    cores = one_of(row["op_class"], ("simt", "tensorop", "wmmatensorop", "wmma")) if "op_class" in row else "simt"
    if cores != "simt" and "input" in row and row["input"].text == "f32":
        row["input"] = row["input"].with_text("tf32")


def _check_kind(row: Row, field: str, kinds: Sequence[str], reason: str) -> None:
    if field in row and plain_word(row[field].text) not in kinds:
        raise CannotRunError(f"{row[field].label}={row[field].text} cannot be followed: {reason}")


def _set_runtime_types(row: dict[str, Cell]) -> None:
    """These say which type an f8, an f6 or an f4 is."""
    for name, field in _RUNTIME_TYPES.items():
        if field in row and row[field].text.lower() != "invalid" and _type_text(row, name) in (*_ANY, "f8", "f6", "f4"):
            order = row[name].text.partition(":")[2] if name in row else ""
            row[name] = row[field].with_text(f"{row[field].text}:{order}")


def _set_block_scales(row: dict[str, Cell]) -> None:
    sides = [integer(row[field], 0) if field in row else side for field, side in SCALE_SIDES.items()]
    if sides != list(SCALE_SIDES.values()):
        raise CannotRunError(f"no benchmark of scales for blocks of {'x'.join(map(str, sides))}, only of 1x128x128")
    row.setdefault("input", Cell("e4m3", "--input"))
    row.setdefault("epilogue", Cell("scale_block", "--epilogue"))


def products_of(given: Row) -> Sequence[AnyCase]:
    """C describes the result where D does not, as in the profiler's older releases."""
    row = dict(given)
    operation = operation_of(row["operation"]) if "operation" in row else "gemm"
    _check_kind(row, "gemm_kind", _GEMM_KINDS, "there are no planar complex or sparse products")
    is_grouped = operation == "grouped_gemm" or ("gemm_kind" in row and plain_word(row["gemm_kind"].text) == "grouped")
    if is_grouped and not row.keys() & {"num_groups", "problem_sizes", "groups"}:
        raise CannotRunError("a grouped product needs --num_groups, --problem-sizes or --problem-sizes-file")
    if _type_text(row, "C") == "void" and "beta" in row and real_number(row["beta"]):
        raise CannotRunError("no benchmark of a beta other than 0 with a void C")
    _set_runtime_types(row)
    _set_types(row, ("A", "B"), "D" if types_of(row, ["D"]) else "C")
    if operation == "blockwise_gemm" or row.keys() & SCALE_SIDES:
        _set_block_scales(row)
    a, b, c, d = (_order_of(row, name, _ORDERS) for name in MATRICES)
    if "layout" in row and (a or b or c or d):
        raise row["layout"].error("A, B, C or D has a layout too; give layouts either with --layout, or with those")
    if "layout" not in row:
        row["layout"] = Cell((a or "r") + (b or "c") + (d or c or "r"), "--layout")
    if "epilogue" in row:
        one_of(row["epilogue"], EPILOGUES)
    return [product_of(row)]


def default_padding(row: Row) -> dict[str, int]:
    """Half the filter, for each axis whose padding is not given."""
    _, taps = size_and_taps(row)
    halves = {f"pad_{axis}": count // 2 for axis, count in zip("dhw"[-len(taps) :], taps, strict=True)}
    return {field: half for field, half in halves.items() if "pad" not in row and field not in row}


def convolutions_of(given: Row) -> Sequence[AnyCase]:
    row = dict(given)
    if "operation" in row:
        operation_of(row["operation"])
    _check_kind(row, "conv_mode", ("cross",), "the filters are never flipped")
    _set_types(row, ("Activation", "Filter"), "Output")
    for name in IMAGES:
        _order_of(row, name, {"nhwc": "nhwc", "ndhwc": "ndhwc"})
    return passes_of(row | {field: Cell(str(half), f"--{field}") for field, half in default_padding(row).items()})
