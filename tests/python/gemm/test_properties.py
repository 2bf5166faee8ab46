"""Seeded random products against float64, on every device present."""

import itertools

import pytest

import estoc
from estoc import Config
from strategies import aligned_products, any_products, for_all
from support import BF16, F16, F32, F64, HOPPERS, THOROUGH, in_ci, needs_gpu, needs_hopper
from tile_candidates import LAYOUTS, candidates, label


@pytest.mark.parametrize("instruction_set", ["avx512", "avx2", "portable"])
def test_any_product_on_the_cpu(instruction_set, monkeypatch):
    """ESTOC_CPU_ISA is an upper limit: a processor without that instruction set uses the next lower one."""
    monkeypatch.setenv("ESTOC_CPU_ISA", instruction_set)
    narrow = [F16, BF16, F32]
    for_all(any_products(narrow, narrow, [None, *narrow], largest=300), 150, device="cpu")
    for_all(any_products([F64], [F64, F32], [None, F64, F16], largest=300), 60, device="cpu")


# Each group of types has kernels of its own to compile, so the groups run as separate tests.
TYPE_GROUPS = {
    "f16": (F16, F16, None, 1.0),
    "bf16_to_f32_scaled": (BF16, F32, None, -2.0),
    "bf16_plus_c": (BF16, BF16, F32, 0.5),
}


@pytest.mark.parametrize(
    "group", ["bf16_plus_c", *(pytest.param(g, marks=in_ci) for g in ("f16", "bf16_to_f32_scaled"))]
)
@pytest.mark.parametrize("device", ["emulator:sm90", "emulator:sm80"])
def test_any_product_on_the_emulator(device, group):
    dtype, output, addend, alpha = TYPE_GROUPS[group]
    products = any_products([dtype], [output], [addend], [alpha], largest=100)
    count = 24 if THOROUGH and device == "emulator:sm90" else 10
    for_all(products, count, device=device, config=Config(tile=(64, 64), cluster=(1, 1)))


@pytest.mark.parametrize("arch", [pytest.param(arch, marks=needs_gpu) for arch in ("", "sm80")])
@pytest.mark.parametrize("group", TYPE_GROUPS)
@pytest.mark.parametrize("largest", [100, 700])
def test_any_product_on_the_gpu(arch, group, largest, monkeypatch):
    monkeypatch.setenv("ESTOC_ARCH", arch)
    dtype, output, addend, alpha = TYPE_GROUPS[group]
    for_all(any_products([dtype], [output], [addend], [alpha], largest=largest), 60, device="cuda")


def planned_kernels(emulator, on_gpu, sample_every):
    """Every config in every layout. The types rotate, since each combination is a kernel to compile.

    The emulator runs one case in `sample_every` in CI, and one in six otherwise.
    """
    types = itertools.cycle(
        [(F16, F16, None), (BF16, BF16, None), (BF16, F32, None), (F16, F16, F16), (F16, BF16, None)]
    )
    for row, layouts in enumerate(LAYOUTS):
        for column, config in enumerate(candidates(layouts, emulator)):
            chosen, name = next(types), f"{layouts}-{label(config)}"
            yield pytest.param("cuda", layouts, config, chosen, id=f"{name}-cuda", marks=on_gpu)
            if (row + column) % sample_every == 0:
                marks = in_ci if (row + column) % 6 else []
                yield pytest.param(emulator, layouts, config, chosen, id=f"{name}-{emulator}", marks=marks)


@pytest.mark.parametrize(
    ("device", "layouts", "config", "types"), list(planned_kernels("emulator:sm90", needs_hopper, 2))
)
def test_every_hopper_kernel_of_the_planner(device, layouts, config, types):
    dtype, output, addend = types
    cluster_tile = [side * blocks for side, blocks in zip(config.tile, config.cluster, strict=False)]
    tile = config.tile if device != "cuda" else [6 * side for side in cluster_tile]
    for_all(aligned_products(layouts, dtype, output, tile, addend), 4, device=device, config=config)


@pytest.mark.parametrize(("device", "layouts", "config", "types"), list(planned_kernels("emulator:sm80", needs_gpu, 3)))
def test_multistage_kernels(device, layouts, config, types):
    dtype, output, addend = types
    for_all(
        aligned_products(layouts, dtype, output, (80, 80) if device != "cuda" else (400, 400), addend),
        3,
        device=device,
        config=config,
    )


UNPLANNED = [
    ("rcr", Config(tile=(128, 64), cluster=(2, 2), schedule="cooperative", stages=2)),
    ("crr", Config(tile=(64, 64), cluster=(1, 4), schedule="pingpong", stages=3)),
    ("rrc", Config(tile=(64, 64), cluster=(4, 2), schedule="cooperative")),
    ("rcr", Config(tile=(192, 40), cluster=(1, 1), schedule="cooperative")),
    ("rrr", Config(tile=(8, 128), cluster=(2, 1), schedule="pingpong")),
    ("rcc", Config(tile=(64, 24), cluster=(1, 1), schedule="pingpong", split_k=3)),
    ("ccr", Config(tile=(128, 128), cluster=(2, 1), schedule="pingpong", split_k=2)),
]


@pytest.mark.parametrize(
    ("layouts", "config"), UNPLANNED, ids=[f"{layouts}-{label(config)}" for layouts, config in UNPLANNED]
)
@pytest.mark.parametrize("device", HOPPERS)
def test_configs_that_the_planner_never_picks(device, layouts, config):
    with estoc.emulator.options(multiprocessors=8):
        for_all(
            aligned_products(layouts, F16, F16, (90, 90) if device != "cuda" else (500, 500), F16),
            5,
            device=device,
            config=config,
        )
