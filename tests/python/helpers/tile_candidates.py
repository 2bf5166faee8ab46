"""The configs that the planner can pick, found by asking it."""

import dataclasses
import itertools

import numpy as np

import estoc
from support import F16, stored

LAYOUTS = ["".join(letters) for letters in itertools.product("rc", repeat=3)]


def operands(layouts, m=64, n=64, k=64, dtype=F16, output=F16):
    shapes = ((m, k), (k, n), (m, n))
    return [
        stored(np.zeros(shape, kind), layout)
        for shape, kind, layout in zip(shapes, (dtype, dtype, output), layouts, strict=True)
    ]


def candidates(layouts, device="emulator:sm90", with_c=False):
    """Without their stages, which depend on the result's type. A tile's clusters share a kernel, so they take turns."""
    a, b, out = operands(layouts, m=896, n=896)
    explanation = estoc.explain(a, b, c=out if with_c else None, out=out, config=estoc.Config(split_k=1), device=device)
    configs = sorted((dataclasses.replace(config, stages=None) for config, _ in explanation.candidates), key=label)
    kernels = [list(alike) for _, alike in itertools.groupby(configs, lambda config: (config.schedule, config.tile))]
    return [alike[(sum(alike[0].tile) // 16 + LAYOUTS.index(layouts)) % len(alike)] for alike in kernels]


def quantized_candidates():
    """One config of Hopper's for each tile, with split-K in a cluster if the planner has that."""
    weight = estoc.quantize(np.zeros((2048, 300), F16), "int4")
    found = estoc.explain(np.zeros((300, 2048), F16), weight, device="emulator:sm90").candidates
    configs = sorted(
        (config for config, _ in found), key=lambda config: (config.reduction == "cluster", -config.split_k)
    )
    by_tile = {config.tile: config for config in configs if config.schedule != "multistage"}
    return [dataclasses.replace(config, stages=None) for config in by_tile.values()]


def label(config):
    return f"{config.schedule}-{config.tile[0]}x{config.tile[1]}-{config.cluster[0]}x{config.cluster[1]}"
