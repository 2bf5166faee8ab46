"""2:4 sparse weights. They are packed like quantized ones, and take the same way through a call."""

from typing import Any

from estoc import _core
from estoc._calls.arguments import boolean
from estoc._calls.frameworks import framework_of
from estoc._quantized.quantization import Quantization
from estoc._quantized.weight import QuantizedWeight, host_view


class SparseWeight(QuantizedWeight):
    """The `b` of `matmul` or `grouped_matmul`, as two of each four values and their places. `sparsify` makes one."""

    def __repr__(self) -> str:
        return f"SparseWeight({self.format.removeprefix('sparse_')}, {self.shape}, on {self.device})"


SparseWeight.__module__ = "estoc"  # pickles then name the public path


def sparsify(b: Any, prune: bool = False) -> SparseWeight:
    """Packs a weight with at most two nonzeros in each four along K. The result is of b's framework, and on b's device.

    b: (K, N) or (G, K, N), of f16, bf16, e4m3, e5m2 or int8. The work is done on the host, so this waits for a GPU.
    prune: keeps the two of the largest magnitude in each four. Without it, a third nonzero is an error.
    """
    quantization, data = _core.sparsify(host_view(b), boolean("prune", prune))
    return SparseWeight(framework_of("b", b).from_numpy(b, data), Quantization.of_library(quantization))
