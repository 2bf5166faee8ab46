"""A layer of experts: its arguments, its check, and its peer."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import estoc.torch
from estoc._cli.benchmark.harness import Product, Timer, rotation
from estoc._cli.benchmark.operands import Operands, weights_of
from estoc._cli.benchmark.torch_operands import torch_operands
from estoc._cli.workloads.cases import Case


def layer_operands(case: Case, device: str) -> Operands:
    """The arguments of `moe`. Each token chooses its experts at random."""
    first, second = ((product, torch_operands(product, device)) for product in case.products)
    scores, experts = torch.randn(case.m, case.groups, device=device).topk(case.top)
    x, w_in, w_out = first[1]["a"] / case.k**0.5, weights_of(*first), weights_of(*second)
    return {"x": x, "w_in": w_in, "w_out": w_out, "experts": experts, "weights": scores.softmax(-1)}


def _dense(weight: Any, dtype: torch.dtype) -> Tensor:
    return (weight.dequantize() if isinstance(weight, estoc.QuantizedWeight) else weight).to(dtype)


def exact_layer(x: Tensor, w_in: Any, w_out: Any, experts: Tensor, weights: Tensor) -> Tensor:
    y = torch.zeros_like(x, dtype=torch.float64)
    for expert in experts.unique().tolist():
        tokens, slots = torch.where(experts == expert)
        gate, up = (x[tokens].double() @ _dense(w_in[expert], y.dtype)).chunk(2, -1)
        y[tokens] += (functional.silu(gate) * up) @ _dense(w_out[expert], y.dtype) * weights[tokens, slots, None]
    return y


def pytorch_layer(x: Tensor, w_in: Tensor, w_out: Tensor, experts: Tensor, weights: Tensor) -> Tensor:
    ordered, slots = experts.flatten().sort()
    ends = torch.searchsorted(ordered, torch.arange(len(w_in), device=x.device), right=True, out_int32=True)
    gate, up = torch._grouped_mm(x[slots // experts.shape[1]], w_in, offs=ends).chunk(2, -1)
    rows = torch._grouped_mm(functional.silu(gate) * up, w_out, offs=ends)
    positions = torch.empty_like(slots).scatter_(0, slots, torch.arange(len(slots), device=x.device))
    return (rows[positions.view_as(experts)] * weights[..., None]).sum(1).to(x.dtype)


@cache
def compiled_layer() -> Any:
    torch._dynamo.config.recompile_limit = 256  # one for each case
    return torch.compile(pytorch_layer, dynamic=False)


def layer_timers(
    case: Case, device: str, timer: Callable[[Product, Sequence[Operands]], Timer], torch_compile: bool
) -> Mapping[str, Timer] | None:
    """As `Harness.timers`. The result is rounded three times, so it is compared in norm."""
    count, calls = rotation(case) if device != "cpu" else (1, 1)
    sets = [layer_operands(case, device) for _ in range(count)] * (calls // count)
    exact = exact_layer(**sets[0])
    forms: dict[str, Callable[..., Tensor]] = {"estoc": estoc.torch.moe}
    if case.input == "bf16" and not case.weights and case.n % 8 == case.k % 8 == 0:
        forms |= {"_grouped_mm": pytorch_layer} | (
            {"_grouped_mm under torch.compile": compiled_layer()} if torch_compile else {}
        )
    right = {name: form for name, form in forms.items() if (form(**sets[0]) - exact).norm() <= 0.01 * exact.norm()}
    if "estoc" not in right:
        return None
    return {name: timer(lambda operands, form=form: form(**operands), sets) for name, form in right.items()}  # type: ignore[misc]
