"""The types and layouts of a plan's operands."""

from dataclasses import dataclass
from typing import Any

from estoc._calls.frameworks import view_of
from estoc._errors import ArgumentError, DTypeError
from estoc._types import FP8_TYPES, INTEGER_TYPES, PUBLIC_TYPES, DataType, library_type, unsupported_type
from estoc.op._enums import LayoutType


@dataclass(frozen=True)
class Operand:
    element: DataType
    layout: LayoutType


def names_tf32(element: Any) -> bool:
    return element is DataType.tf32 or (isinstance(element, str) and element == "tf32")


def array_type(name: str, element: Any) -> DataType:
    """TF32 is a way to multiply, so its arrays are f32."""
    return DataType.f32 if names_tf32(element) else PUBLIC_TYPES[library_type(name, element)]


def resolve(name: str, tensor: Any, element: Any, layout: Any, defaults: tuple[Any, Any]) -> Operand:
    """From the tensor, else from element_X and layout_X, else from `element` and `layout`."""
    if tensor is not None:
        if element is not None or layout is not None:
            raise ArgumentError(f"{name} has its own type and layout; leave out element_{name} and layout_{name}")
        view = view_of(name, tensor[0] if isinstance(tensor, list | tuple) and tensor else tensor)
        is_column_major = len(view.strides) > 1 and view.strides[-2] == 1 and view.strides[-1] != 1
        return Operand(PUBLIC_TYPES[view.dtype], LayoutType.ColumnMajor if is_column_major else LayoutType.RowMajor)
    element = defaults[0] if element is None else element
    layout = defaults[1] if layout is None else layout
    if element is None:
        raise ArgumentError(f"{name} has no type; give the tensor, element_{name} or element")
    if layout not in (LayoutType.RowMajor, LayoutType.ColumnMajor):
        raise ArgumentError(f"{name} has layout {layout}; give the tensor, or RowMajor or ColumnMajor as its layout")
    return Operand(array_type(f"element_{name}", element), layout)


def is_mixed(a: DataType, b: DataType) -> bool:
    """A 16-bit type beside an 8-bit one."""
    return bool({a, b} & {DataType.f16, DataType.bf16} and {a, b} & {*INTEGER_TYPES, *FP8_TYPES})


def wider_of(a: DataType, b: DataType) -> DataType:
    return b if b in (DataType.f16, DataType.bf16) else a


def accumulator_of(a: DataType, b: DataType) -> DataType:
    wider = wider_of(a, b)
    return DataType.s32 if wider in INTEGER_TYPES else DataType.f64 if wider is DataType.f64 else DataType.f32


def check_product(a: DataType, b: DataType, accumulator: Any) -> None:
    """An accumulator type narrower than the library's is accepted, since the result is then at least as exact."""
    if DataType.s32 in (a, b):
        raise unsupported_type("A" if a is DataType.s32 else "B", "s32")
    if a is not b and not is_mixed(a, b) and not any({a, b} <= set(family) for family in (INTEGER_TYPES, FP8_TYPES)):
        raise DTypeError(
            f"A is {a.name} but B is {b.name}; they must have one type, or be f16 or bf16 beside an 8-bit type, "
            "so convert one"
        )
    if accumulator is None:
        return
    asked = array_type("element_accumulator", accumulator)
    actual = accumulator_of(a, b)
    if (asked in INTEGER_TYPES) != (actual in INTEGER_TYPES) or (asked is DataType.f64 and actual is not asked):
        raise DTypeError(
            f"element_accumulator is {asked.name}, but {wider_of(a, b).name} accumulates in {actual.name}; "
            "leave it out, or convert A and B"
        )
