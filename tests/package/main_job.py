"""What a user does first with `estoc[cuda]`, in a new environment. It is also checked against the package's types."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import estoc


def output_of(*command: str) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    print(done.stdout)
    return done.stdout


assert Path(estoc.__file__).is_relative_to(sys.prefix)
assert importlib.util.find_spec("torch") is None
random = np.random.default_rng(0)

a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((3, 70, 40), (3, 40, 24)))
for device in ("cpu", "emulator:sm90"):
    d = np.full((3, 70, 24), np.nan, np.float32)
    estoc.matmul(a, b, out=d, device=device)
    assert (d == a.astype(np.float64) @ b).all(), device

x, w = (random.integers(-3, 4, shape).astype(np.float32) for shape in ((2, 5, 9, 8), (6, 5, 3, 3)))
assert (estoc.conv2d(x, w) == np.einsum("ncpqrs,kcrs->nkpq", sliding_window_view(x, (3, 3), (2, 3)), w)).all()

assert re.search(r"^NVRTC +13\.", output_of("estoc", "info"), re.MULTILINE)

Path("layers.csv").write_text("name;m;n;k;dtype\nsmall;64;64;64;half\n")
assert "small" in output_of("estoc", "bench", "layers.csv", "--device", "cpu")
assert re.search(r"[1-9] compiled, 0 failed", output_of("estoc", "compile", "layers.csv", "--arch", "sm90"))

# The machine may have a toolkit too, so finding some NVRTC proves nothing.
estoc._core.nvrtc_version()
loaded = set(re.findall(r"/.*libnvrtc.*", Path("/proc/self/maps").read_text()))
assert len(loaded) == 2, loaded
assert all(Path(library).is_relative_to(sys.prefix) for library in loaded), loaded
