"""Prints the error against float64 of each way to multiply, beside PyTorch's, and of each activation.

python bench/accuracy.py
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch

from estoc import matmul
from estoc._cli.benchmark.calls import multiply
from estoc._cli.benchmark.checking import Reference
from estoc._cli.benchmark.operands import Operands
from estoc._cli.benchmark.torch_operands import torch_operands
from estoc._cli.benchmark.torch_peers import peer_forms, peer_operands, peer_settings, scaled_product
from estoc._cli.workloads.cases import Case

# The fields of each mode's case, and its further options. Results are f32, so that their rounding hides nothing.
MODES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    **{kind: ({"input": kind}, {}) for kind in ("f32", "tf32x3", "tf32", "bf16")},
    "e4m3": ({"input": "e4m3", "epilogue": "scale_tensor"}, {}),
    "e4m3, fp8_fast": ({"input": "e4m3", "epilogue": "scale_tensor"}, {"math": "fp8_fast"}),
    "e4m3, block scales": ({"input": "e4m3", "epilogue": "scale_block"}, {}),
    "e4m3, 2:4 sparse": ({"input": "e4m3", "weights": "sparse"}, {}),
}
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    **{
        name: getattr(torch.nn.functional, name)
        for name in ("relu", "leaky_relu", "gelu", "silu", "sigmoid", "tanh", "hardswish")
    },
    "gelu_tanh": lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
}


def peer_error(case: Case, operands: Operands, reference: Reference, fast: bool) -> str:
    """A dash where PyTorch has no such mode, or refuses it."""
    if case.input == "tf32x3":
        return "-"
    (form,) = peer_forms(case).values()
    try:
        with peer_settings(case, None):
            result = scaled_product(operands, fast=True) if fast else form(peer_operands(case, operands))
    except (RuntimeError, ValueError):
        return "-"
    return f"{reference.relative_error(result):.1e}"


def print_products(device: str, size: int, k_values: list[int]) -> None:
    print(f"Norm of the error over norm of the result, M = N = {size}, normal inputs; PyTorch's in brackets\n")
    print(f"| Mode | {' | '.join(f'K = {k}' for k in k_values)} |\n|---|{'---|' * len(k_values)}")
    for mode, (fields, options) in MODES.items():
        cells = []
        for k in k_values:
            case = Case(m=size, n=size, k=k, output="f32", **fields)
            operands = torch_operands(case, device)
            reference = Reference(case, operands)
            error = reference.relative_error(multiply(case, operands, **options))
            cells.append(f"{error:.1e} ({peer_error(case, operands, reference, fast=bool(options))})")
        print(f"| {mode} | {' | '.join(cells)} |")


def print_activations(device: str) -> None:
    print("\nLargest error in f32 over max(|result|, 1), for x in [-20, 20]\n")
    print("| Activation | estoc | PyTorch |\n|---|---|---|")
    x = torch.linspace(-20, 20, 1 << 20, device=device)[:, None]
    for name, function in ACTIVATIONS.items():
        exact = function(x.double())
        results = matmul(x, x.new_ones(1, 1), activation=name), function(x)
        errors = (float(((result - exact).abs() / exact.abs().clip(1)).max()) for result in results)
        print(f"| {name} | {' | '.join(f'{error:.1e}' for error in errors)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="PyTorch's name for it")
    parser.add_argument("--size", type=int, default=2048, help="M and N")
    parser.add_argument("--k", type=int, nargs="+", default=[512, 4096, 16384])
    arguments = parser.parse_args()
    torch.manual_seed(0)
    if arguments.device != "cpu":
        print(f"{torch.cuda.get_device_name(arguments.device)}, PyTorch {torch.__version__}\n")
    print_products(arguments.device, arguments.size, arguments.k)
    print_activations(arguments.device)


if __name__ == "__main__":
    main()
