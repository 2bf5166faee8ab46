"""Random calls for the campaign, and their configs."""

import numpy as np

import estoc
from campaign_convolutions import KINDS, ConvDraw, convolution
from campaign_draws import (
    EXACT,
    FLOATS,
    FP8,
    GATES,
    INTEGERS,
    MIXED,
    Call,
    Draw,
    drawn_activation,
    error_bound,
    reference_arguments,
    with_epilogue,
)
from campaign_results import can_have_results, with_results
from estoc import Config
from formula import blocks, scales
from guarded import EmbeddedTranspose, host_views
from several_results import expected_product, placed_rows
from support import BF16, C64, C128, E4M3, E5M2, E8M0, F16, F32, F64, poisoned

OPERATIONS = ["matmul"] * 5 + ["groups_of_rows", "groups_of_k", "complex", "fprop", "wgrad", *KINDS]
PARTIAL_CONFIGS = [{}] * 8 + [
    {"schedule": "multistage"},
    {"schedule": "multistage", "alignment": 1},
    {"schedule": "gemv"},
    {"cores": "simt"},
    {"split_k": 3},
    {"split_k": 3, "reduction": "serial"},
    {"split_k": 3, "reduction": "cluster", "schedule": "cooperative"},
    {"reduction": "stream_k"},
    {"tile": (192, 192), "schedule": "cooperative"},
    {"tile": (128, 192), "schedule": "cooperative"},
    {"tile": (128, 256), "schedule": "cooperative", "stages": 3},
    {"tile": (64, 64, 32), "schedule": "pingpong"},
    {"cluster": (2, 2), "swizzle": 2},
    {"stages": 3, "schedule": "pingpong"},
]


def _product(draw, operation):
    a_type, b_type = draw.trait("inputs", MIXED if draw.has("mixed", 0.1) else FLOATS + FP8 + INTEGERS)
    multiplied = max(a_type, b_type, key=lambda dtype: dtype.itemsize)
    if is_quantized := operation != "groups_of_k" and draw.has("quantized", 0.25):
        a_type = draw.trait("activations", [BF16, BF16, BF16, F16, F16, E4M3])
        multiplied = F16 if a_type == F16 else BF16
    may_be_sparse = a_type.itemsize == b_type.itemsize <= 2 and not draw.is_real(multiplied)
    is_sparse = may_be_sparse and not is_quantized and operation != "groups_of_k" and draw.has("sparse", 0.2)
    is_packed = is_quantized or is_sparse
    activation = drawn_activation(draw, multiplied, may_gate=True)
    may_have_blocks = multiplied in (E4M3, E5M2) and operation != "groups_of_k" and not is_sparse
    by_blocks = may_have_blocks and draw.has("block scales", 0.4)
    groups = draw.one_of(1, 2, 3, 7)
    batch = ()
    if operation == "matmul" and draw.has("batched", 0.35):
        batch = draw.one_of((2,), (3,), (draw.up_to(40),), (2, 3), (2, 2, 2))
    side = max(int(draw.largest / np.prod(batch) ** 0.5), 8)
    m, n, k = draw.extent("m", side), draw.extent("n", side), draw.extent("k", 2 * side)
    if not by_blocks and draw.chance(0.03):
        m, n, k = draw.one_of((0, n, k), (m, 0, k), (m, n, 0), (m, n, 0))
    if is_quantized:  # a checkpoint holds no empty weight
        n, k = max(n, 1), max(k + k % 2, 2)
    may_be_symmetric = operation == "matmul" and a_type == b_type and not is_packed and activation not in GATES
    if is_symmetric := may_be_symmetric and draw.has("symmetric", 0.25):
        m = n = m + side // 2
    columns = n
    if activation in GATES:
        columns = 128 * blocks(n) if by_blocks else n
        n = 2 * columns

    of_a, of_b = draw.broadcast(batch), (groups,) if operation == "groups_of_rows" else draw.broadcast(batch)
    of_b = of_b[-1:] if is_packed else of_a if is_symmetric else of_b
    of_result = (groups,) if operation == "groups_of_k" else np.broadcast_shapes(of_a, of_b) if batch else ()
    b_shape, is_real = (*of_b, k, n), draw.is_real(multiplied)
    gathers = ["rows", "rows", "columns" if not by_blocks and not is_packed else "rows"]
    gathered = draw.trait("gathered", gathers) if not batch and not is_symmetric and draw.has("gathers", 0.25) else None
    a_rows, a_columns = (
        draw.extent("rows of a", side) if gathered == name else extent for name, extent in (("rows", m), ("columns", k))
    )
    arguments = {"a": draw.factor("a", a_type, (*of_a, a_rows, a_columns))}
    if gathered:
        count, limit = (m, a_rows) if gathered == "rows" else (k, a_columns)
        arguments[gathered] = draw.indices(gathered, draw.random.integers(-1, limit, count))
    if is_packed:
        arguments["b"] = draw.sparse_weight(b_type, b_shape) if is_sparse else draw.weight(b_shape, is_real)
    else:
        arguments["b"] = EmbeddedTranspose(arguments["a"]) if is_symmetric else draw.factor("b", b_type, b_shape)
    if operation != "matmul":
        offsets = draw.random.integers(0, 1.2 * (m if operation == "groups_of_rows" else k) + 1, groups)
        arguments["offsets"] = draw.indices("offsets", np.sort(offsets))
    if by_blocks or draw.has("scales", 0.3):
        dtype = draw.trait("type of scales", [F32, F32, BF16, F16, E8M0])
        across = n if not by_blocks or draw.has("blocks of 1x128 in b", 0.3) else blocks(n)
        down = blocks(k) if by_blocks else 1
        arguments["scale_a"] = draw.placed("scale_a", scales(draw.random, *of_a * by_blocks, a_rows, down, dtype=dtype))
        arguments["scale_b"] = draw.placed("scale_b", scales(draw.random, *of_b, down, across, dtype=dtype))
    c_shape = (*draw.broadcast(of_result), 1 if draw.has("c is a row", 0.15) else m, n)
    bias_shape = (groups, n) if operation != "matmul" and draw.has("bias by group", 0.5) else (n,)
    out = with_epilogue(draw, arguments, multiplied, activation, (*of_result, m, columns), c_shape, bias_shape)

    expected = expected_product(**reference_arguments(arguments))
    error = error_bound(expected_product, arguments, multiplied, k) if is_real else None
    if activation in ("geglu", "geglu_tanh") and multiplied != F64:  # far below 0, GELU's error is absolute
        up = expected_product(**reference_arguments(arguments) | {"activation": "identity"})[..., columns:]
        error = 1e-5 * (1 + abs(expected)) + 1e-7 * abs(up)
    if not of_result and arguments.get("c") is not out and draw.has("scatters", 0.1):
        places = np.where(draw.random.random(m) < 0.1, -1, draw.random.permutation(m))
        arguments["out_rows"] = draw.indices("out_rows", places)
        expected, error = (None if each is None else placed_rows(each, places, m, np.nan) for each in (expected, error))
    in_no_group = np.isnan(expected if error is None else error)  # such rows stay as they were
    expected = np.where(in_no_group, out.view.astype(F64), expected)
    function = estoc.matmul if operation == "matmul" else estoc.grouped_matmul
    return Call(
        function,
        arguments | {"out": out},
        expected,
        activation in EXACT,
        None if error is None else np.nan_to_num(error),
    )


def _complex_product(draw):
    dtype, batch = draw.trait("inputs", [C64, C128]), draw.one_of((), (), (3,), (2, 2, 2))
    m, n, k = (draw.extent(name, draw.largest // (2 if batch else 1)) for name in "mnk")
    shapes = {"a": (*draw.broadcast(batch), m, k), "b": (*draw.broadcast(batch), k, n)}
    shapes |= {
        name: shape for name, shape in {"c": (*draw.broadcast((m,)), n), "bias": (n,)}.items() if draw.has(name, 0.3)
    }
    arguments = {name: draw.array(name, dtype, shape) for name, shape in shapes.items()}
    arguments |= {name: draw.trait(name, [1, -2, 1 + 2j]) for name in ("alpha", *["beta"] * ("c" in shapes))}
    if dtype == C64:
        arguments["math"] = draw.trait("math", [None, None, "tf32", "tf32x3"])
    given = {"c": 0, "beta": 0, "bias": 0} | host_views(arguments)
    expected = given["alpha"] * (given["a"].astype(C128) @ given["b"]) + given["beta"] * given["c"] + given["bias"]
    return Call(estoc.matmul, arguments | {"out": draw.placed("out", poisoned(expected.shape, dtype))}, expected, True)


def explain(call, device, config):
    name = call.function.__name__
    function = estoc.explain if name.endswith("matmul") else getattr(estoc, f"explain_{name}")
    return function(**host_views(call.arguments), config=config, device=device)


@np.errstate(invalid="ignore")
def random_call(seed, family, index, largest):
    draw = Draw(seed, family, index, largest)
    operation = draw.trait("operation", OPERATIONS)
    if operation == "complex":
        return _complex_product(draw)
    if operation in KINDS:
        call = convolution(ConvDraw(seed, family, index, largest), operation)
    else:
        call = _product(draw, operation)
    if not can_have_results(call) or not draw.has("several results", 0.6):
        return call
    ends = call.arguments["offsets"].view if operation == "groups_of_rows" else None
    return with_results(draw, call, None if ends is None else min(int(ends[-1]), len(call.expected)))


def config_of(seed, family, largest, device):
    """One of the planner's candidates for the family's first call, or None to let it choose for each call."""
    draw = Draw(seed, family, 0, largest)
    if draw.has("planned", 0.12):
        return None
    call = random_call(seed, family, 0, largest)
    for fields in (draw.trait("partial config", PARTIAL_CONFIGS), {}):
        try:
            candidates = explain(call, device, Config(**fields)).candidates
        except estoc.ArgumentError:  # not every config suits every call
            continue
        return draw.trait("candidate", candidates)[0] if candidates else None
    return None
