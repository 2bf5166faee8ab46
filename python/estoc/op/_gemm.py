from functools import partial
from typing import Any

from estoc._calls.matmul import matmul
from estoc._errors import ArgumentError
from estoc.op._plan import Arguments, Plan


class Gemm(Plan):
    """A plan for D = activation(alpha * A @ B + beta * C).

    Tensors, alpha and beta given here become the defaults of `run`. Host arrays run on ESTOC_DEVICE, else on the GPU
    if there is one, else on the CPU. Accumulators are f32 (f64 for f64, s32 for integers), even where
    `element_accumulator` would allow less. The element type tf32 means f32 arrays that are multiplied as TF32.
    """

    __slots__ = ()

    def run(
        self,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        alpha: float | None = None,
        beta: float | None = None,
        sync: bool = True,
        print_module: bool = False,
        visitor_args: None = None,
        stream: Any = None,
    ) -> Arguments:
        """Writes D. A, B and C must each have its batch shape, or broadcast to that. Any strides will do."""
        if visitor_args is not None:
            raise ArgumentError("visitor_args is given, but the plan has no epilogue visitor; leave it out")
        a, b, c, d = self._arrays(A, B, C, D)
        return self._run(partial(matmul, a, b, c=c, out=d), a, alpha, beta, sync, print_module, stream)
