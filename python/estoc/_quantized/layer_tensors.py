"""One layer's tensors in a checkpoint, with the checks that every format's reader needs."""

import math
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from estoc._calls.frameworks import framework_of
from estoc._errors import ArgumentError, DTypeError

Array = NDArray[Any]
WORDS, BYTES, FLOATS = ("int32", "uint32"), ("uint8", "int8"), ("float16", "bfloat16", "float32")
E8M0 = "float8_e8m0fnu"


class LayerTensors:
    """Each error names the tensor, and the kind of checkpoint that it was taken for."""

    def __init__(self, kind: str, tensors: Mapping[str, Any], config: Mapping[str, Any]) -> None:
        self.kind, self.config = kind, config
        self._tensors = {name: tensor for name, tensor in tensors.items() if tensor is not None}
        self.first: Any = None  # that was read, as the caller gave it

    def find(self, *names: str) -> str | None:
        """The first of these that the layer has. One that starts with * stands for the end of a name."""
        for name in names:
            found = [own for own in self._tensors if own == name or (name[0] == "*" and own.endswith(name[1:]))]
            if len(found) > 1:
                raise ArgumentError(f"tensors has {' and '.join(found)}, but must be those of one layer")
            if found:
                return found[0]
        return None

    def name(self, *names: str) -> str:
        if (found := self.find(*names)) is None:
            has = ", ".join(map(str, self._tensors)) or "none"
            raise ArgumentError(f"a {self.kind} layer needs the tensor {' or '.join(names)}, but tensors has {has}")
        return found

    def read(self, name: str, types: tuple[str, ...], *shapes: tuple[int, ...], rank: int | None = None) -> Array:
        """With one of these shapes, if any are given. With `rank`, it has that many dimensions, or one more."""
        given = self._tensors[self.name(name)]
        self.first = given if self.first is None else self.first
        array: Array = framework_of(name, given).to_numpy(given)
        if array.dtype.name not in types:
            raise DTypeError(
                f"{name} is {array.dtype.name}, but in a {self.kind} layer it must be {' or '.join(types)}"
            )
        if rank is not None and (array.ndim - rank not in (0, 1) or array.size == 0):
            raise self.misfit(name, array, f"it must have {rank} dimensions, or {rank + 1} for experts, and elements")
        if shapes and array.shape not in shapes:
            raise self.misfit(name, array, f"the other tensors make it {' or '.join(map(str, dict.fromkeys(shapes)))}")
        return array

    def scales(self, name: str, types: tuple[str, ...], *shapes: tuple[int, ...], rank: int | None = None) -> Array:
        """Checked to be finite. Bytes stand for e8m0, which is widened to bf16 if `types` has that too."""
        array = self.read(name, types, *shapes, rank=rank)
        if array.dtype.name in ("uint8", E8M0):
            exponents = array.view(np.uint8)
            if (exponents == 0xFF).any():
                raise ArgumentError(f"{name} holds NaN, so the weights have no values; check the checkpoint")
            return np.exp2(exponents - 127.0).astype(ml_dtypes.bfloat16) if "bfloat16" in types else exponents
        if not np.isfinite(array.astype(np.float32)).all():
            raise ArgumentError(f"{name} holds NaN or an infinity, so the weights have no values; check the checkpoint")
        return array

    def misfit(self, name: str, array: Array, rule: str) -> ArgumentError:
        return ArgumentError(f"{name} has shape {array.shape}, but in a {self.kind} layer {rule}")

    def block_size(self, name: str, array: Array, axis: int, extent: int, stated: int | None) -> int:
        """The weights along `extent` that share each scale of this axis. The last block may be short."""
        count = array.shape[axis]
        if count == 1:
            sizes = [extent]
        else:  # of the sizes that fit, a checkpoint's is nearly always the one power of two, or divides evenly
            power = 1 << math.ceil(math.log2(max(extent / count, 1)))
            sizes = [extent // count] * (extent % count == 0) + [power]
        for size in [stated] if stated and stated > 0 else sizes:
            if math.ceil(extent / size) == count:
                return size
        rule = (
            f"groups of {stated} give {math.ceil(extent / stated)}" if stated and stated > 0 else "no usual size fits"
        )
        raise self.misfit(name, array, f"it has {count} scales along {extent} weights, and {rule}; check the config")


def unpacked(words: Array, bits: int, axis: int) -> Array:
    """One code in each byte, the lowest bits of a word first."""
    codes = np.ascontiguousarray(words.swapaxes(axis, -1)).view(np.uint8)
    if bits == 4:
        wide = codes.astype(np.uint16)
        wide |= wide << 4
        wide &= 0x0F0F
        codes = wide.view(np.uint8)
    return codes.swapaxes(axis, -1)
