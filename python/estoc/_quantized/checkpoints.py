"""Readers for the published formats of quantized weights. docs/quantization.md lists their tensors."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from estoc import _core
from estoc._calls.frameworks import view_of
from estoc._errors import ArgumentError, DTypeError
from estoc._quantized.layer_tensors import BYTES, E8M0, FLOATS, WORDS, Array, LayerTensors, unpacked
from estoc._quantized.quantization import Format

Kind = Literal["gptq", "gptq_v2", "awq", "compressed-tensors", "mxfp4", "nvfp4", "fp8", "nf4"]
_E4M3, _INDICES = ("float8_e4m3fn",), ("int32", "int64", "int16")


class Parts(NamedTuple):
    """As the library's WeightParts, but with each matrix as N x K."""

    format: Format
    codes: Array
    scales: Array
    group_size: int
    zero_points: Array | None = None
    column_scales: Array | None = None
    row_groups: Array | None = None


def _bits(layer: LayerTensors, name: str, array: Array, found: float) -> int:
    stated = layer.config.get("bits", layer.config.get("num_bits"))
    if stated not in (None, 4, 8):
        raise ArgumentError(f"the config of {name} has {stated} bits, but only integers of 4 and 8 bits are supported")
    if found not in (4, 8) or stated not in (None, found):
        raise layer.misfit(name, array, f"it must have {stated or '4 or 8'} bits for each weight, and has {found:g}")
    return int(found)


def _integers(bits: int) -> Format:
    return "int4" if bits == 4 else "int8"


def _without_middle(zero_points: Array, bits: int) -> Array | None:
    """A symmetric layer needs none."""
    return None if (zero_points == 1 << bits - 1).all() else zero_points


def _row_groups(layer: LayerTensors, name: str, shape: tuple[int, ...], groups: int) -> Array | None:
    if layer.find(name) is None or (index := layer.read(name, _INDICES, shape, (0,))).size == 0:
        return None
    if index.min() < 0 or index.max() >= groups:
        raise ArgumentError(f"{name} runs from {index.min()} to {index.max()}, but the scales have {groups} groups")
    return index.astype(np.int32)[..., None, :]


def _gptq(layer: LayerTensors) -> Parts:
    qweight = layer.read("qweight", WORDS, rank=2)
    *experts, words, n = qweight.shape
    scales = layer.scales("scales", FLOATS, rank=2)
    groups = scales.shape[-2]
    if scales.shape != (*experts, groups, n):
        raise layer.misfit("scales", scales, f"it must have the {n} columns of qweight {qweight.shape}")
    qzeros = layer.read("qzeros", WORDS, rank=2)
    bits = _bits(layer, "qzeros", qzeros, 32 * qzeros.shape[-1] / n)
    if qzeros.shape[:-1] != scales.shape[:-1]:
        raise layer.misfit("qzeros", qzeros, f"it must have the {groups} groups of scales {scales.shape}")
    if layer.kind == "gptq" and layer.config.get("checkpoint_format", layer.config.get("format")) != "gptq_v2":
        # The writers subtract one from each zero point within whole words, so a zero borrows from its neighbour.
        qzeros = qzeros.view(np.uint32) + np.uint32(0x11111111 if bits == 4 else 0x01010101)
    k = words * 32 // bits
    row_groups = _row_groups(layer, "g_idx", (*experts, k), groups)
    size = 0 if row_groups is not None else layer.block_size("scales", scales, -2, k, layer.config.get("group_size"))
    zero_points = _without_middle(unpacked(qzeros, bits, -1).swapaxes(-1, -2), bits)
    codes = unpacked(qweight.swapaxes(-1, -2), bits, -1)
    return Parts(_integers(bits), codes, scales.swapaxes(-1, -2), size, zero_points, row_groups=row_groups)


def _awq(layer: LayerTensors) -> Parts:
    if (version := str(layer.config.get("version", "gemm")).lower()) != "gemm":
        raise ArgumentError(f"qweight is of AWQ's version {version}, but only the version gemm is supported")
    qweight = layer.read("qweight", WORDS, rank=2)
    *experts, k, words = qweight.shape
    scales = layer.scales("scales", FLOATS, rank=2)
    groups, n = scales.shape[-2], 8 * words
    _bits(layer, "qweight", qweight, 4)
    if scales.shape != (*experts, groups, n):
        raise layer.misfit("scales", scales, f"it must have the {n} columns that qweight {qweight.shape} holds")
    qzeros = layer.read("qzeros", WORDS, (*experts, groups, words))

    def in_order(packed: Array) -> Array:
        """Nibbles 0 to 7 hold the columns 0, 2, 4, 6, 1, 3, 5 and 7."""
        nibbles = unpacked(packed, 4, -1).reshape(*packed.shape, 2, 4)
        return np.moveaxis(nibbles, -4, -1).swapaxes(-2, -3).reshape(*experts, n, -1)

    size = layer.block_size("scales", scales, -2, k, layer.config.get("group_size"))
    return Parts("int4", in_order(qweight), scales.swapaxes(-1, -2), size, _without_middle(in_order(qzeros), 4))


def _block_scales(layer: LayerTensors, name: str, shape: tuple[int, ...]) -> tuple[Array, int]:
    """A scale for the tensor, for each row or for each block, as one for each row and group, with the group's size."""
    *experts, n, k = shape
    scales = layer.scales(name, (*FLOATS, E8M0, "uint8"))
    if scales.ndim < len(shape) and scales.size in (1, math.prod(experts), math.prod(shape[:-1])):
        scales = scales.reshape(*(experts if scales.size > 1 else [1] * len(experts)), -1, 1)
    if scales.ndim != len(shape) or scales.size == 0 or scales.shape[:-2] not in (tuple(experts), (1,)):
        raise layer.misfit(name, scales, f"it must have one scale, or one for each row or block of the weight {shape}")
    stated = layer.config.get("weight_block_size") or layer.config.get("block_structure")
    rows, size = stated or (None, layer.config.get("group_size"))
    if not stated and scales.shape[-2:] == (math.ceil(n / 128), math.ceil(k / 128)):
        rows = size = 128  # a smaller size that divides evenly may fit too
    rows = layer.block_size(name, scales, -2, n, rows)
    by_row = np.broadcast_to(scales, (*experts, *scales.shape[-2:])).repeat(rows, -2)[..., :n, :]
    return by_row, layer.block_size(name, scales, -1, k, size)


def _fp8(layer: LayerTensors) -> Parts:
    weight = layer.read("weight", _E4M3, rank=2)
    scales, size = _block_scales(layer, layer.name("weight_scale_inv", "weight_scale", "scale"), weight.shape)
    return Parts("fp8", weight.view(np.uint8), scales, size)


def _fp4_scales(layer: LayerTensors, name: str, types: tuple[str, ...], codes: Array, size: int) -> Array:
    return layer.scales(name, types, (*codes.shape[:-1], math.ceil(codes.shape[-1] / size)))


def _mxfp4(layer: LayerTensors) -> Parts:
    name = layer.name("*blocks", "weight_packed", "weight")
    blocks = layer.read(name, BYTES, rank=3 if name.endswith("blocks") else 2)
    if name.endswith("blocks"):
        if blocks.shape[-1] != 16:
            raise layer.misfit(name, blocks, "it must end in the 16 bytes of a block")
        blocks = blocks.reshape(*blocks.shape[:-2], -1)
    codes = unpacked(blocks, 4, -1)
    scales_name = layer.name("*scales", "weight_scale", "weight_scale_inv", "scale")
    return Parts("mxfp4", codes, _fp4_scales(layer, scales_name, ("uint8", E8M0), codes, 32), 32)


def _nvfp4(layer: LayerTensors) -> Parts:
    codes = unpacked(layer.read(layer.name("weight_packed", "weight"), BYTES, rank=2), 4, -1)
    scales, experts = _fp4_scales(layer, "weight_scale", _E4M3, codes, 16), codes.shape[:-2]
    name = layer.name("weight_scale_2", "weight_global_scale")
    second = layer.scales(name, FLOATS, (), (1,), experts, (*experts, 1)).astype(np.float64)
    if name == "weight_global_scale":
        if (second == 0).any():
            raise ArgumentError(f"{name} is zero, but the weights are divided by it; check the checkpoint")
        second = 1 / second
    by_column = np.broadcast_to(second.reshape(*([-1] if experts else []), 1, 1), (*codes.shape[:-1], 1))
    return Parts("nvfp4", codes, scales, 16, column_scales=by_column)


def _packed_integers(layer: LayerTensors) -> Parts:
    packed = layer.read("weight_packed", WORDS, rank=2)
    *experts, n, words = packed.shape
    shape = layer.read("weight_shape", _INDICES, (2,), (packed.ndim,), (*experts, 2)).reshape(-1)[-2:].tolist()
    fitting = [bits for bits in (4, 8) if [n, words] == [shape[0], math.ceil(shape[1] * bits / 32)]]
    if not fitting:
        raise layer.misfit("weight_packed", packed, f"it must hold weight_shape, {tuple(shape)}, in 4 or 8 bits")
    bits, k = _bits(layer, "weight_packed", packed, fitting[-1 if layer.config.get("num_bits") == 8 else 0]), shape[1]
    scales, size = _block_scales(layer, "weight_scale", (*experts, n, k))
    zero_points = None
    if layer.find("weight_zero_point"):
        zero_shape = (*experts, math.ceil(n * bits / 32), scales.shape[-1])
        zero_points = unpacked(layer.read("weight_zero_point", WORDS, zero_shape), bits, -2)[..., :n, :]
    row_groups = _row_groups(layer, "weight_g_idx", (*experts, k), scales.shape[-1])
    return Parts(_integers(bits), unpacked(packed, bits, -1)[..., :k], scales, size, zero_points, None, row_groups)


def _plain_integers(layer: LayerTensors) -> Parts:
    weight = layer.read("weight", ("int8",), rank=2)
    scales, size = _block_scales(layer, "weight_scale", weight.shape)
    zero_points = None
    if layer.find("weight_zero_point"):
        signed = layer.read("weight_zero_point", ("int8",), scales.shape, (1,), ())
        zero_points = _without_middle(np.broadcast_to(signed.view(np.uint8) ^ 0x80, scales.shape), 8)
    row_groups = _row_groups(layer, "weight_g_idx", (*weight.shape[:-2], weight.shape[-1]), scales.shape[-1])
    return Parts("int8", weight.view(np.uint8) ^ 0x80, scales, size, zero_points, None, row_groups)


def _compressed_tensors(layer: LayerTensors) -> Parts:
    """Its formats differ in their tensors' names and types."""
    name = layer.name("weight_packed", "weight")
    stored = layer.read(name, (*WORDS, "uint8") if name == "weight_packed" else ("int8", *_E4M3)).dtype.name
    if stored == "uint8":
        return _nvfp4(layer) if layer.find("weight_global_scale") else _mxfp4(layer)
    return _packed_integers(layer) if stored in WORDS else _plain_integers(layer) if stored == "int8" else _fp8(layer)


def _nf4_state(layer: LayerTensors) -> Mapping[str, Any]:
    if other := layer.find("*quant_state.bitsandbytes__fp4"):
        raise ArgumentError(f"{other} is of bitsandbytes' fp4, but only its nf4 is supported")
    if "shape" in layer.config and layer.find("*quant_state.bitsandbytes__nf4") is None:
        return layer.config
    name = layer.name("*quant_state.bitsandbytes__nf4")
    try:
        state = json.loads(layer.read(name, ("uint8",)).tobytes())
        n, k = state["shape"]
    except (ValueError, KeyError, TypeError) as error:
        raise ArgumentError(f"{name} must be JSON with the shape of a matrix, but is not: {error}") from None
    return {**state, "shape": (int(n), int(k))}


def _nf4(layer: LayerTensors) -> Parts:
    stored = layer.read("weight", (*BYTES, *FLOATS))  # for FSDP, the bytes may be stored as another type
    state = _nf4_state(layer)
    (n, k), name = state["shape"], layer.name("weight.absmax", "absmax")
    if n * k <= 0 or stored.nbytes != math.ceil(n * k / 2):
        raise layer.misfit("weight", stored, f"it must hold the {n} x {k} weights of its state in 4 bits each")
    if (table := layer.find("weight.quant_map", "quant_map")) is not None:
        values = np.array(_core.nf4_values())
        if (layer.read(table, FLOATS, (16,)) != values.astype(layer.read(table, FLOATS).dtype)).any():
            raise ArgumentError(f"{table} does not hold the values of NF4, and no other table is supported")
    if nested := layer.find("weight.nested_absmax", "nested_absmax"):
        indices = layer.read(name, ("uint8",), rank=1).reshape(-1)
        second = layer.scales(nested, FLOATS, rank=1).astype(np.float32)
        size = layer.block_size(nested, second, 0, indices.size, state.get("nested_blocksize"))
        values = layer.scales(layer.name("weight.nested_quant_map", "nested_quant_map"), FLOATS, (256,))
        absmax = values[indices] * second.repeat(size)[: indices.size] + np.float32(state.get("nested_offset", 0))
    else:
        absmax = layer.scales(name, FLOATS, rank=1).reshape(-1)
    block = layer.block_size(name, absmax, 0, n * k, state.get("blocksize"))
    size = math.gcd(block, k)  # blocks run on from one row into the next
    scales = absmax.repeat(block // size)[: n * k // size].reshape(n, -1)
    high_first = np.ascontiguousarray(stored).reshape(-1).view(np.uint8)
    codes = unpacked(high_first << 4 | high_first >> 4, 4, -1)[: n * k].reshape(n, k)
    return Parts("nf4", codes, scales, size)


_READERS: dict[Kind, Callable[[LayerTensors], Parts]] = {
    "gptq": _gptq,
    "gptq_v2": _gptq,
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "mxfp4": _mxfp4,
    "nvfp4": _nvfp4,
    "fp8": _fp8,
    "nf4": _nf4,
}


def read_parts(kind: Kind, tensors: Mapping[str, Any], config: Mapping[str, Any]) -> tuple[Parts, Any]:
    """With one of the tensors, to tell its framework and device."""
    if not isinstance(kind, str) or kind not in _READERS:
        raise ArgumentError(f"kind is {kind!r}, but must be one of {', '.join(_READERS)}")
    if not isinstance(tensors, Mapping):
        raise DTypeError(f"tensors is a {type(tensors).__name__}, but must map a layer's names to its arrays")
    layer = LayerTensors(kind, tensors, config)
    return _READERS[kind](layer), layer.first


def joined_parts(name: str, experts: Sequence[Sequence[Parts]], interleaved: bool) -> Parts:
    """One weight, from the matrices of each expert, whose columns come to lie side by side, or in turn."""
    every = [parts for expert in experts for parts in expert]

    def form(parts: Parts) -> tuple[Any, ...]:
        return parts.format, parts.group_size, parts.codes.shape, parts.scales.shape, parts.row_groups is None

    def joined(field: Callable[[Parts], Any]) -> Array:
        stacked = np.array([[field(parts) for parts in expert] for expert in experts])
        return (stacked.swapaxes(1, 2) if interleaved else stacked).reshape(len(experts), -1, *stacked.shape[3:])

    def zero_points(parts: Parts) -> Array:
        middle = 8 if parts.format == "int4" else 128
        return np.full(parts.scales.shape, middle, np.uint8) if parts.zero_points is None else parts.zero_points

    first = every[0]
    if any(form(parts) != form(first) for parts in every):
        raise ArgumentError(
            f"the layers of {name} differ in their shapes, formats or groups, so they cannot be one weight"
        )
    if any(not np.array_equal(expert[0].row_groups, parts.row_groups) for expert in experts for parts in expert):  # type: ignore[arg-type]
        raise ArgumentError(f"an expert of {name} has a g_idx for its gates that differs from that of its values")
    return Parts(
        first.format,
        joined(lambda parts: parts.codes),
        joined(lambda parts: parts.scales),
        first.group_size,
        joined(zero_points) if any(parts.zero_points is not None for parts in every) else None,
        None if first.column_scales is None else joined(lambda parts: parts.column_scales),
        None if first.row_groups is None else np.stack([expert[0].row_groups for expert in experts]),  # type: ignore[misc,unused-ignore]
    )


def packed_parts(parts: Parts) -> tuple[_core.Quantization, Array]:
    """The weight's description, and its bytes on the host."""

    def view(name: str) -> Any:
        array = getattr(parts, name)
        return None if array is None else view_of(name, array.swapaxes(-1, -2))

    optional = map(view, ("zero_points", "column_scales", "row_groups"))
    return _core.pack(_core.WeightFormat[parts.format], view("codes"), view("scales"), parts.group_size, *optional)
