"""From the values that a traced function returns to its program. Nothing here recurses, since a chain may be long."""

from collections.abc import Mapping
from typing import Any

from estoc._errors import ArgumentError
from estoc.epilogue._program import UNSPLIT, WHOLE, Program, Result, Step, parts_of, split_of
from estoc.epilogue._value import NARROW, Reduced, Value, as_value, mixed_splits, untraceable


def _too_deep() -> ArgumentError:
    return untraceable(
        "has values of three widths",
        "a result may combine only two columns",
        "apply halves or pairs once to x and to each input, and join only what has been split or is as wide as x",
    )


class _Linearizer:
    """Appends the steps that values depend on, with no duplicates."""

    def __init__(self, x: Value, inputs: Mapping[str, Value]) -> None:
        self.x, self.inputs = x, inputs
        self.program = Program([], [], [])
        self.positions: dict[Step, int] = {}

    def position(self, root: Value, root_part: int) -> int:
        pending = [(root, root_part)]
        while pending:
            value, part = pending[-1]
            operands = self._operands(value, part) if self._found(value, part) < 0 else []
            if missing := [(operand, of) for operand, of in operands if self._found(operand, of) < 0]:
                pending.extend(missing[::-1])
                continue
            pending.pop()
            if self._found(value, part) < 0:
                self._append(value, part, [self._found(operand, of) for operand, of in operands])
        return self._found(root, root_part)

    def _found(self, value: Value, part: int) -> int:
        return value._positions[part] if value._trace is self.x else -1

    def _operands(self, value: Value, part: int) -> list[tuple[Value, int]]:
        if value._operation == "part":
            if part != WHOLE:
                raise _too_deep()
            return [(value._operands[0], value._leaf)]
        if value._operation == "join":
            if part == WHOLE:
                raise untraceable(
                    "joins two inputs beside x, which is not split",
                    "they would have different widths",
                    "apply halves or pairs to x as well",
                )
            if split_of(part) != value._leaf:
                raise mixed_splits()
            return [(value._operands[(part + 1) % 2], WHOLE)]
        return [(operand, part) for operand in value._operands]

    def _append(self, value: Value, part: int, operands: list[int]) -> None:
        operation, is_input = value._operation, isinstance(value._leaf, str)
        if (is_input and value is not self.inputs.get(value._leaf)) or (operation == "sum" and value is not self.x):
            raise untraceable("uses a value from another trace", "it belongs to that call", "compute it again here")
        if value._trace is not self.x:
            value._trace, value._positions = self.x, [-1] * 5
        position = (
            operands[0] if operation in ("part", "join") else self._position_of(self._step(value, part, operands))
        )
        value._positions = [
            position if operation == "number" or each == part else found for each, found in enumerate(value._positions)
        ]

    def _step(self, value: Value, part: int, operands: list[int]) -> Step:
        """Equal numbers are not merged, or the kernel would depend on their values."""
        numbers, arrays = self.program.numbers, self.program.arrays
        if value._operation == "number":
            numbers.append(value._leaf)
            return "number", len(numbers) - 1, 0, 0
        if value._operation == "source":
            if value._leaf not in arrays:
                arrays.append(value._leaf)
            return "source", arrays.index(value._leaf), part, 0
        if value._operation in ("permute", "reshape"):
            raise untraceable(
                f"calls {value._operation}",
                "only the values of epilogue.trace have shapes",
                "pass views of the inputs and of out",
            )
        if value._operation in ("sum", "column"):
            return value._operation, 0, part, 0
        padded = [*operands, 0, 0, 0]
        return value._operation, padded[0], padded[1], padded[2]

    def _position_of(self, step: Step) -> int:
        if step not in self.positions:
            self.positions[step] = len(self.program.steps)
            self.program.steps.append(step)
        return self.positions[step]


def _split_of_result(value: Value, split_of_x: int) -> int:
    """A value that does not depend on x is as wide as x, unless it was itself split or joined."""
    if value._level is None:
        return UNSPLIT if value._split == NARROW else value._split or split_of_x
    width = value._level + (1 if split_of_x else 0)
    if width not in (0, 1):
        raise _too_deep()
    return (max(value._split, UNSPLIT) or split_of_x) if width else UNSPLIT


def _partner(output: Any, outputs: list[Any]) -> int:
    if not isinstance(output, Reduced) or output._kind not in ("quantize", "scales"):
        return 0
    own = output if output._kind == "quantize" else output._quantized
    values = [at for at, other in enumerate(outputs) if other is own]
    scales = [at for at, other in enumerate(outputs) if isinstance(other, Reduced) and other._quantized is own]
    if len(values) != 1 or len(scales) != 1:
        raise ArgumentError("the epilogue must return the values and the scales of quantize_rows, once each, in a dict")
    return scales[0] if output is own else values[0]


def linearized(returned: Mapping[str | None, Any], x: Value, inputs: Mapping[str, Value]) -> Program:
    """The only name is None unless the function has returned a dict."""
    outputs = list(returned.values())
    values = [output._value if isinstance(output, Reduced) else as_value(output) for output in outputs]
    split_of_x = max([value._split_of_x for value in values])
    linearizer, results = _Linearizer(x, inputs), []
    for name, output, value in zip(returned, outputs, values, strict=True):
        split = _split_of_result(value, split_of_x)
        steps = [linearizer.position(value, part) for part in parts_of(split)]
        if isinstance(output, Reduced):
            results.append(
                Result(
                    name,
                    output._kind,
                    split,
                    steps[0],
                    steps[-1],
                    output._axis,
                    _partner(output, outputs),
                    output._dtype,
                )
            )
        else:
            results.append(Result(name, "store", split, steps[0], steps[-1]))
    steps_, numbers, arrays, _ = linearizer.program
    if len({split_of(part) for operation, _, part, _ in steps_ if operation == "sum"}) > 1:
        raise mixed_splits()
    is_plain = results[0].name is None and results[0].kind == "store" and results[0].split == UNSPLIT
    return Program(steps_, numbers, arrays, () if is_plain else tuple(results))
