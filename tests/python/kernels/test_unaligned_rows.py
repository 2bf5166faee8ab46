"""Hopper's stores to rows that start and end anywhere."""

import pytest

import estoc
from estoc import Config
from support import E4M3, F16, Embedded, assert_exact, in_ci, integers, needs_hopper, poisoned, reference

SHAPES = {
    "subtile-edges": (F16, (64, 192), "cooperative"),
    "128-rows": (F16, (128, 128), "pingpong"),
    "narrow-subtiles": (F16, (64, 96), "pingpong"),
    "bytes": (E4M3, (64, 256), "cooperative"),
    "narrow-bytes": (E4M3, (64, 192), "cooperative"),
}


def cases():
    for name, case in SHAPES.items():
        yield pytest.param(
            *case, "emulator:sm90", id=f"{name}-emulator", marks=[] if name == "subtile-edges" else in_ci
        )
        yield pytest.param(*case, "cuda", id=f"{name}-cuda", marks=needs_hopper)


@pytest.mark.parametrize(("output", "tile", "schedule", "device"), list(cases()))
def test_every_start_and_end(output, tile, schedule, device, random):
    config = Config(tile=tile, cluster=(1, 1), schedule=schedule, split_k=1)
    ends = [*range(1, 19), *(edge + past for edge in (32, 64, 128, tile[1]) for past in (-3, 0, 1, 2, 7, 9, 17))]
    for n in ends:
        m = int(random.integers(17, tile[0] + 20))
        a, b = integers(random, (m, 16)), integers(random, (n, 16)).T
        # With an odd pitch, consecutive rows start at different alignments.
        out = Embedded(poisoned((m, n), output), padding=1 - n % 2, offset=n % 5, steps=[1, 2 if n == 65 else 1])
        estoc.matmul(a, b, out=out.view, config=config, device=device)
        assert_exact(out.view, reference(a, b))
        out.assert_only_the_view_was_written()
