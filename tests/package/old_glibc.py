"""The wheel loads, computes and raises its errors on the oldest glibc that its tag names."""

import os

import numpy as np

import estoc

assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"

a, b = np.random.default_rng(0).integers(-3, 4, (2, 300, 300)).astype(np.float32)
d = np.full((300, 300), np.nan, np.float32)
estoc.matmul(a, b, activation="relu", out=d, device="cpu")
assert (d == np.maximum(a.astype(np.float64) @ b, 0)).all()

try:
    estoc.matmul(a, b[1:], device="cpu")
except estoc.ArgumentError as error:
    print(error)
else:
    raise AssertionError("a wrong shape was taken")
