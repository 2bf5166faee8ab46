from collections.abc import Sequence
from functools import partial
from typing import Any

from estoc._calls.call import Call
from estoc._calls.eager import run_all_eagerly
from estoc._calls.frameworks import torch_framework
from estoc._calls.frameworks.base import HOST
from estoc._calls.fusion import Fusion
from estoc._calls.matmul import grouped_matmul, matmul
from estoc._calls.streams import ordered_on
from estoc._errors import ArgumentError, DTypeError
from estoc.op._plan import Arguments, Plan


class GroupedGemm(Plan):
    """A plan for many products D[i] = activation(alpha * A[i] @ B[i] + beta * C[i]) of the same types.

    The arguments and members are those of `Gemm`. A, B, C and D may be lists.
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
        stream: Any = None,
        *,
        offsets: Any = None,
    ) -> Arguments:
        """Writes D. Takes lists of matrices of any sizes, or with `offsets` the arrays of `grouped_matmul`."""
        if offsets is not None:
            a, b, c, d = self._arrays(A, B, C, D)
            multiply = partial(grouped_matmul, a, b, offsets, c=c, out=d)
            return self._run(multiply, a, alpha, beta, sync, print_module, stream)
        problems = self._problems(A, B, C, D)
        if not problems:
            return Arguments(HOST, 0)
        return self._run(partial(_multiply_all, problems), problems[0][0], alpha, beta, sync, print_module, stream)

    def _problems(self, *given: Any) -> list[Sequence[Any]]:
        lists = {name: self._or_default(name, one) for name, one in zip("ABCD", given, strict=True)}
        for name, arrays in lists.items():
            if arrays is None:
                self._checked(name, arrays)
            elif not isinstance(arrays, list | tuple):
                raise DTypeError(
                    f"{name} is a {type(arrays).__name__}, but must be a list of matrices; or give offsets"
                )
            elif len(arrays) != len(lists["A"]):
                raise ArgumentError(f"{name} has {len(arrays)} matrices but A has {len(lists['A'])}; give one of each")
        problems: list[Sequence[Any]] = []
        for index in range(len(lists["A"])):
            try:
                problems.append([arrays and self._checked(name, arrays[index]) for name, arrays in lists.items()])
            except (ArgumentError, DTypeError) as error:
                raise type(error)(f"problem {index}: {error}") from None
        return problems


def _multiply_all(problems: list[Sequence[Any]], *, activation: Any, stream: Any, **options: Any) -> None:
    arrays = tuple(array for problem in problems for array in problem)
    torch = torch_framework() if any(hasattr(type(d), "__torch_function__") for *_, d in problems) else None
    if torch and (torch.is_traced() or torch.calls.needs_operator(arrays, torch.is_grad_enabled())):
        for a, b, c, d in problems:  # PyTorch must record each
            matmul(a, b, c=c, out=d, activation=activation, stream=stream, **options)
        return
    fusion = None if activation is None else Fusion(activation=activation)
    with ordered_on(stream, "A", problems[0][0], arrays) as handle:
        run_all_eagerly([Call(a, b, c, d, fusion=fusion, **options) for a, b, c, d in problems], handle)
