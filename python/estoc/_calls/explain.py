from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from estoc import _core
from estoc._calls.arguments import Math
from estoc._calls.call import Call
from estoc._calls.fusion import ActivationLike, Fusion
from estoc._calls.lowering import lower_for_planning
from estoc._config import Config, public_config


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What a call would do. Printing it gives the same in words.

    config: valid as the `config` of the same call, with every field that applies to its kernel.
        None on the CPU, or when the result is empty.
    kernels: their names, in the order of launch.
    workspace_bytes: all the memory that the call takes beyond its arrays.
    candidates: the configs considered, with their predicted microseconds, fastest first.
    tuned: `config` comes from `estoc tune`, in place of the first candidate.
    """

    device: str
    config: Config | None
    kernels: tuple[str, ...]
    workspace_bytes: int
    candidates: tuple[tuple[Config, float], ...] = field(repr=False)
    tuned: bool = False
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


Explanation.__module__ = "estoc"  # pickles then name the public path


def explain_call(call: Call) -> Explanation:
    explained = _core.explain(lower_for_planning(call))
    config = public_config(explained.config)
    return Explanation(
        device=explained.device,
        config=None if config == Config() else config,
        kernels=tuple(explained.kernels),
        workspace_bytes=explained.workspace_bytes,
        candidates=tuple((public_config(each.config), each.predicted_us) for each in explained.candidates),
        tuned=explained.tuned,
        _text=explained.text,
    )


def explain(
    a: Any,
    b: Any,
    *,
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    bias: Any = None,
    activation: ActivationLike | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_d: Any = None,
    epilogue: Callable[..., Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    rows: Any = None,
    columns: Any = None,
    out_rows: Any = None,
    offsets: Any = None,
    out: Any = None,
    out_dtype: Any = None,
    math: Math | None = None,
    batch_invariant: bool = False,
    config: Config | None = None,
    device: str | None = None,
    stream: Any = None,
) -> Explanation:
    """Which kernel `matmul` would run for these arguments, or `grouped_matmul` with `offsets`, and why.

    It compiles, launches and allocates nothing.
    """
    fusion = Fusion(bias, activation, scale_a, scale_b, scale_d, epilogue, inputs, offsets, rows, columns, out_rows)
    return explain_call(Call(a, b, c, out, alpha, beta, fusion, out_dtype, math, batch_invariant, config, device))
