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
from estoc.op._operation import Arguments
from estoc.op._plan import Plan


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
            a, b, c, d = self._arrays(A, B, C, D, beta)
            multiply = partial(grouped_matmul, a, b, offsets, c=c, out=d)
            return self._run(multiply, a, alpha, beta, sync, print_module, stream)
        problems = self._problems((A, B, C, D), beta)
        if not problems:
            return Arguments(HOST, 0)
        if _is_recorded(problems):  # PyTorch must see each product
            for index, (a, b, c, d) in enumerate(problems):
                multiply = partial(matmul, a, b, c=c, out=d)
                arguments = self._run(multiply, a, alpha, beta, sync, print_module and index == 0, stream)
            return arguments
        return self._run(partial(_multiply_all, problems), problems[0][0], alpha, beta, sync, print_module, stream)

    def _problems(self, given: Sequence[Any], beta: float | None) -> list[Sequence[Any]]:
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
                problems.append([arrays and self._checked(name, arrays[index], beta) for name, arrays in lists.items()])
            except (ArgumentError, DTypeError) as error:
                raise type(error)(f"problem {index}: {error}") from None
        return problems


def _is_recorded(problems: list[Sequence[Any]]) -> bool:
    if not any(hasattr(type(d), "__torch_function__") for *_, d in problems):
        return False
    torch, arrays = torch_framework(), tuple(array for problem in problems for array in problem)
    return bool(torch.is_traced() or torch.calls.needs_operator(arrays, torch.is_grad_enabled()))


def _multiply_all(problems: list[Sequence[Any]], *, activation: Any, stream: Any, **options: Any) -> None:
    arrays = tuple(array for problem in problems for array in problem)
    fusion = None if activation is None else Fusion(activation=activation)
    with ordered_on(stream, "A", problems[0][0], arrays) as handle:
        run_all_eagerly([Call(a, b, c, d, fusion=fusion, **options) for a, b, c, d in problems], handle)
