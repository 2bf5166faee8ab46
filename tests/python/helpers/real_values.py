"""Real-valued arrays with infinities and NaN among them, and error bounds for their products."""

import numpy as np

from support import E4M3, E5M2, F64, saturated

NOT_FINITE = (np.inf, -np.inf, np.inf, -np.inf, np.nan)


def reals(random, shape, dtype, not_finite=0):
    """Normally distributed values. The non-finite ones often lie at an edge, where kernels pad."""
    values = random.standard_normal(shape)
    for _ in range(not_finite if values.size else 0):
        place = tuple(random.choice([0, extent - 1, *random.integers(extent, size=2)]) for extent in shape)
        values[place] = random.choice(NOT_FINITE)
    return values.astype(dtype)


def magnitudes(values):
    return np.nan_to_num(abs(np.asarray(values).astype(F64)), nan=0, posinf=0)


def relative_error(dtype, terms, math=None):
    """The bound on a result's error, relative to the sum of the magnitudes of its terms.

    Each addition, and each of an epilogue's few steps, loses at most a unit in the last place, since tensor cores
    truncate. For f64 the reference loses the other half of that unit.
    """
    additions = (terms + 8) * (2.0**-52 if dtype == F64 else 2.0**-23)
    if dtype in (E4M3, E5M2):  # Hopper keeps 13 fraction bits until promotion to f32
        return additions + (terms if math == "fp8_fast" else min(terms, 128)) * 2.0**-13
    # tf32 rounds both factors to 11 bits. tf32x3 rounds their low parts, and omits the low-times-low product.
    return additions + {"tf32": 2.0**-10 + 2.0**-22, "tf32x3": 2 * additions + 2.0**-19}.get(math, 0)


def assert_within(actual, expected, error):
    """NaN and infinities lie where `expected` has them. The rest is the rounding of a value within `error` of it."""
    assert actual.shape == expected.shape
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = (
            saturated(expected + side * error, actual.dtype).astype(actual.dtype).astype(F64) for side in (-1, 1)
        )
        actual = actual.astype(F64)
    wrong = ~np.where(np.isnan(expected), np.isnan(actual), (low <= actual) & (actual <= high))
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        example = f"at {first}, {actual[first]} is not in {low[first]} to {high[first]}"
        raise AssertionError(f"Mismatch in {wrong.sum()} of {wrong.size}: {example}")
