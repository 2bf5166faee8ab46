"""CUTLASS's `emit.pytorch`. Plans take PyTorch's tensors as they are, so there is no extension to compile."""

import dataclasses
import enum
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from estoc._calls.frameworks import framework_of
from estoc._calls.geometry import PerAxis
from estoc._errors import ArgumentError, DTypeError
from estoc._types import LIBRARY_TYPES
from estoc.op import Conv2d, Gemm, GroupedGemm, Operation
from estoc.op._gemm import product_shape
from estoc.op._plan import Plan

__all__ = ["pytorch"]

_FIRST_LINE = "# Written by estoc.emit.pytorch.\n"
_SETUP = "from setuptools import setup\n\nsetup(name={name!r}, py_modules=[{name!r}])\n"


def pytorch(op: Operation, name: str, cc: int | None = None, jit: bool = False, sourcedir: str = "") -> Any:
    """A module whose `run` allocates and returns the result of an operation from a plan's `construct`.

    With `jit` it returns the module. Otherwise it writes NAME.py and a setup.py to `sourcedir`. Both serve any `cc`.
    """
    if not isinstance(op, Operation) or not isinstance(op._plan, Gemm | GroupedGemm | Conv2d):
        raise DTypeError(f"op is a {type(op).__name__}, but must come from construct of a Gemm, GroupedGemm or Conv2d")
    if op._plan._visitor is not None:
        raise ArgumentError("op has an epilogue_visitor, whose arguments a module's run does not take; run the plan")
    if not isinstance(name, str) or not name.isidentifier() or name == "setup":
        raise ArgumentError(f"name is {name!r}, but must be one that a module can have")
    if jit:
        module = ModuleType(name)
        vars(module)["run"] = function_of(op._plan)
        return module
    folder = Path(sourcedir)
    files = {folder / f"{name}.py": _source_of(op), folder / "setup.py": _SETUP.format(name=name)}
    for path in files:
        if path.exists() and not path.read_bytes().startswith(_FIRST_LINE.encode()):
            raise ArgumentError(f"{path} exists, and emit.pytorch has not written it; choose another sourcedir")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(_FIRST_LINE + text)
    return None


def function_of(plan: Gemm | GroupedGemm | Conv2d) -> Callable[..., Any]:
    """The `run` of a module. It does not wait for the GPU."""
    if isinstance(plan, Conv2d):
        return _convolution(plan)

    def result(a: Any, b: Any) -> Any:
        return _new_result(plan, a, product_shape(plan._checked("A", a), plan._checked("B", b)))

    def run(A: Any, B: Any, C: Any = None, alpha: float = 1.0, beta: float = 0.0) -> Any:
        d = list(map(result, A, B)) if isinstance(plan, GroupedGemm) else result(A, B)
        plan.run(A, B, C, d, alpha, beta, sync=False)
        return d

    return run


def _convolution(plan: Conv2d) -> Callable[..., Any]:
    def run(
        size: Sequence[int] | None,
        A: Any,
        B: Any,
        C: Any = None,
        stride: PerAxis = (1, 1),
        padding: PerAxis = (0, 0),
        dilation: PerAxis = (1, 1),
        alpha: float = 1.0,
        beta: float = 0.0,
        split_k_mode: str = "serial",
        split_k_slices: int = 1,
    ) -> Any:
        x, w = (plan._checked(name, tensor).permute(0, 2, 3, 1).shape for name, tensor in (("A", A), ("B", B)))
        if size is None:
            images, *pixels, filters = plan.output_size(x, w, padding, stride, dilation)
            size = images, filters, *pixels
        d = _new_result(plan, A, (size[0], *size[2:], size[1])).permute(0, 3, 1, 2)
        plan.run(A, B, C, d, stride, padding, dilation, alpha, beta, (split_k_mode, split_k_slices), sync=False)
        return d

    def fprop(*arguments: Any, **keywords: Any) -> Any:
        return run(None, *arguments, **keywords)

    def dgrad(input_size: Sequence[int], *arguments: Any, **keywords: Any) -> Any:
        return run(input_size, *arguments, **keywords)

    def wgrad(weight_size: Sequence[int], *arguments: Any, **keywords: Any) -> Any:
        return run(weight_size, *arguments, **keywords)

    functions: dict[str, Callable[..., Any]] = {"fprop": fprop, "dgrad": dgrad, "wgrad": wgrad}
    return functions[plan.kind]


def _new_result(plan: Plan, like: Any, shape: tuple[int, ...]) -> Any:
    return framework_of("A", like).empty(like, shape, LIBRARY_TYPES[plan._choice.d.element])


def _source_of(op: Operation) -> str:
    """A module that makes the same plan again."""
    plan = op._plan
    types = {"A": op.A.element, "B": op.B.element, "C": op.C.element, "D": op.epilogue_functor.element_output}
    keywords: dict[str, Any] = {f"element_{name}": element for name, element in types.items()}
    name, slope = plan._activation
    settings = {
        "opclass": plan.opclass,
        "math": plan.math,
        "activation": name if slope is None else (name, slope),
        "batch_invariant": plan.batch_invariant,
        "swizzling_functor": plan.swizzling_functor,
    }
    if isinstance(plan, Conv2d):
        kind, keywords["kind"], settings["iterator_algorithm"] = "Conv2d", plan.kind, plan.iterator_algorithm
    else:
        kind = "GroupedGemm" if isinstance(plan, GroupedGemm) else "Gemm"
        keywords |= {"layout_A": op.A.layout, "layout_B": op.B.layout, "layout_C": op.C.layout}
    if op.arch < 90:
        keywords["kernel_cc"] = op.arch
    alignment = plan._choice.alignment
    return "\n".join(
        [
            "from estoc import DataType, EpilogueScheduleType, KernelScheduleType, LayoutType, MathOperation",
            "from estoc import OpcodeClass, TileSchedulerType, emit",
            f"from estoc.op import {kind}, MathInstruction, TileDescription",
            "from estoc.swizzle import SwizzlingFunctor\n",
            f"plan = {_call(kind, keywords)}",
            *(f"plan.{member} = {_literal(value)}" for member, value in settings.items()),
            f"plan.construct({_literal(op.tile_description)}, {alignment}, None)",
            "run = emit.function_of(plan)\n",
        ]
    )


def _call(name: str, keywords: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{keyword}={_literal(value)}' for keyword, value in keywords.items())})"


def _literal(value: Any) -> str:
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _call(type(value).__name__, fields)
    return str(value) if isinstance(value, enum.Enum) else repr(value)
