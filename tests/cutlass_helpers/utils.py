"""The module `utils` that CUTLASS's GEMM tests import. Put this folder on PYTHONPATH, and run one with estoc.compat.

Results are compared with PyTorch's, rounding included. The count of products is printed at exit, since a test that is
skipped also succeeds.
"""

import atexit
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

from estoc.compat import _test_utils
from estoc.compat._test_utils import LayoutCombination

__all__ = ["LayoutCombination", "add_test_gemm"]

# CUTLASS's tests of visitors import a folder of this name, which Python would not look for once it has found this file.
__path__ = [str(folder) for entry in sys.path if (folder := Path(entry, "utils")).is_dir()]

_passed = []


def _check_against_torch(a, b, c, d, beta):
    wide_a, wide_b, wide_c, result = (torch.from_numpy(x.astype(np.float64)) for x in (a, b, c, d))
    dtype = getattr(torch, d.dtype.name)
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    expected = (wide_a @ wide_b + beta * wide_c).clamp(limits.min, limits.max).to(dtype).double()
    np.testing.assert_array_equal(result.numpy(), expected.numpy(), f"{a.shape} times {b.shape}")
    _passed.append(d.shape)


add_test_gemm = partial(_test_utils.add_test_gemm, check=_check_against_torch)
atexit.register(lambda: _passed and print(f"{len(_passed)} exact products", file=sys.stderr))
