"""What the name of one of CUTLASS's kernels, or a pattern of --kernels, says about the problem."""

import re

_TYPE = r"(?:b?f16|t?f32|f64|e4m3|e5m2|[su]8|s32|[su]4|b1|e2m1|void)"
_OPERATION = r"(?:gemm|fprop|dgrad|wgrad)"
# As in gemm_f16_f16_f32_void_f32: A, B, the accumulator, C and D.
_FIVE_TYPES = re.compile(rf"(?<![a-z0-9])({_TYPE})_({_TYPE})_{_TYPE}_{_TYPE}_({_TYPE})(?![a-z0-9])")
# As in f16_s16816gemm_f16 or sgemm: the result's type, a letter for the accumulator's, and the inputs' type.
_OLDER_TYPES = re.compile(
    rf"(?:(?<![a-z0-9])({_TYPE})_)?(?<![a-z0-9])([shdizc]?)([\dx*]*)(tf32)?{_OPERATION}"
    rf"(?:_(?:analytic|optimized|grouped|\w+_channels))?(?:[_*]+({_TYPE})(?![a-z0-9]))?"
)
_LETTERS = {"s": "f32", "h": "f16", "d": "f64", "i": "s32", "c": "cf32", "z": "cf64"}
_LAYOUTS = re.compile(r"(?<![a-z0-9])[nt]{2,3}(?![a-z0-9])")


def _types_in(name: str) -> dict[str, str | None]:
    if match := _FIVE_TYPES.search(name):
        return {"A": match[1], "B": match[2], "output": match[3]}
    if (match := _OLDER_TYPES.search(name)) is None:
        return {}
    result, letter, instruction, as_tf32, inputs = match.groups()
    accumulator = _LETTERS.get(letter)
    # Tensor cores accumulate several types in f32.
    implied = "s8" if letter == "i" else None if letter == "s" and instruction else accumulator
    return {"input": as_tf32 or inputs or implied, "output": result or accumulator}


def fields_in(pattern: str) -> dict[str, str]:
    """By the names of a row's fields. What the pattern leaves open is left out."""
    name = pattern.lower()
    fields = _types_in(name)
    if cores := re.search("simt|tensorop", name):
        fields["op_class"] = cores[0]
    if direction := re.search("fprop|dgrad|wgrad", name):
        fields["pass"] = direction[0]
    elif layouts := _LAYOUTS.search(name):  # results are stored by columns unless the name says otherwise
        fields["layout"] = layouts[0].ljust(3, "n").translate(str.maketrans("nt", "cr"))
    return {field: text for field, text in fields.items() if text}
