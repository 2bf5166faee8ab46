"""Wide stores and loads of rows that start and end anywhere."""

import numpy as np
import pytest

import estoc
from estoc import Config
from support import (
    CUDA,
    E4M3,
    F16,
    F32,
    S8,
    S32,
    Embedded,
    assert_exact,
    in_ci,
    integers,
    needs_hopper,
    poisoned,
    reference,
)

SHAPES = {
    "seams": (F16, (64, 192), "cooperative"),
    "two-slabs": (F16, (128, 128), "pingpong"),
    "narrow-strips": (F16, (64, 96), "pingpong"),
    "bytes": (E4M3, (64, 256), "cooperative"),
    "narrow-bytes": (E4M3, (64, 192), "cooperative"),
}


def cases():
    for name, case in SHAPES.items():
        yield pytest.param(*case, "emulator:sm90", id=f"{name}-emulator", marks=[] if name == "seams" else in_ci)
        yield pytest.param(*case, "cuda", id=f"{name}-cuda", marks=needs_hopper)


@pytest.mark.parametrize(("output", "tile", "schedule", "device"), list(cases()))
def test_every_start_and_end(output, tile, schedule, device, random):
    config = Config(tile=tile, cluster=(1, 1), schedule=schedule, split_k=1)
    ends = [*range(1, 19), *(seam + past for seam in (32, 64, 128, tile[1]) for past in (-3, 0, 1, 2, 7, 9, 17))]
    for n in ends:
        m = int(random.integers(17, tile[0] + 20))
        a, b = integers(random, (m, 16)), integers(random, (n, 16)).T
        # An odd pitch gives each row another start.
        out = Embedded(poisoned((m, n), output), padding=1 - n % 2, offset=n % 5, steps=[1, 2 if n == 65 else 1])
        estoc.matmul(a, b, out=out.view, config=config, device=device)
        assert_exact(out.view, reference(a, b))
        out.assert_only_the_view_was_written()


@pytest.mark.parametrize(
    ("dtype", "streams_a", "device"),
    [
        (F16, False, "emulator:sm80"),
        pytest.param(S8, True, "emulator:gfx942", marks=in_ci),
        *(
            pytest.param(dtype, streams_a, "cuda", marks=CUDA.marks)
            for dtype in (F16, S8)
            for streams_a in (False, True)
        ),
    ],
)
def test_gemv_shifts_pieces_into_place(dtype, streams_a, device, random):
    config = Config(schedule="gemv", split_k=1)
    for k in (33, 35, 41, 47, 64, 301, 2049):
        n = int(random.integers(2, 40))
        matrix = Embedded(integers(random, (3, n, k), dtype), padding=k % 3, offset=1 + k % 7 * 2)
        if dtype == F16:
            matrix.buffer[matrix.buffer == matrix.FILLER] = np.nan  # which must not reach a sum
        vector = Embedded(integers(random, (3, k, 1), dtype), steps=[1, 1 + k % 2, 1]).view
        a, b = (matrix.view, vector) if streams_a else (vector.swapaxes(1, 2), matrix.view.swapaxes(1, 2))
        out = poisoned((3, a.shape[1], b.shape[2]), S32 if dtype == S8 else F32)
        if device != "cuda":  # a copy to the card may be aligned
            assert "realigned" in estoc.explain(a, b, out=out, config=config, device=device).kernels[0]
        assert_exact(estoc.matmul(a, b, out=out, config=config, device=device), reference(a, b))
