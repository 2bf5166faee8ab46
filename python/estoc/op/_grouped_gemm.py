from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from estoc import _core
from estoc._arguments import call_options, stream_handle
from estoc._errors import ArgumentError, DTypeError
from estoc._frameworks import HOST, framework_of
from estoc._fusion import Fusion
from estoc._matmul import grouped_matmul
from estoc.op._operands import view_of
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


def _multiply_all(
    problems: list[Sequence[Any]], *, activation: Any, stream: Any, batch_invariant: bool, **options: Any
) -> None:
    framework, location = framework_of("A", problems[0][0]), view_of("A", problems[0][0]).location
    current = 0 if location == HOST else framework.current_stream(location)
    handle = current if stream is None else stream_handle(stream)

    def view(name: str, array: Any) -> _core.View:
        return framework_of(name, array).view(name, array, handle)

    views = [
        (view("A", a), view("B", b), None if c is None else view("C", c), framework_of("D", d).output_view(d, handle))
        for a, b, c, d in problems
    ]
    alpha, beta, fields, device, math = call_options(**options)
    fusion, _ = Fusion(activation=activation).lowered(handle)
    with nullcontext() if location == HOST or handle == current else framework.on_stream(location, handle):
        allocate = framework.allocate_workspace
        _core.gemm_list(views, alpha, beta, fields, device, handle, allocate, math, fusion, batch_invariant)
    arrays = (array for problem in problems for array in problem if array is not None)
    if location != HOST and not all(framework_of("A", array).shares_streams for array in arrays):
        _core.synchronize(location, handle)
