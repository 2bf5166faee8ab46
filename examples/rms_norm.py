"""A residual and RMSNorm between two products, with no pass over memory of their own.

A row's factor commutes with the second product, so that product's epilogue applies it.
"""

import torch
from torch import Tensor
from torch.nn import functional

import estoc
from estoc import epilogue
from estoc.epilogue import Value


def add_and_measure(x: Value, residual: Value, gain: Value | None = None) -> dict[str, object]:
    h = x + residual
    results = {"h": h, "squares": epilogue.sum(h * h, axis=-1)}
    return results if gain is None else {**results, "scaled": h * gain}


def normalize(x: Value, squares: Value, width: Value) -> Value:
    return x * epilogue.rsqrt(squares / width + 1e-6)


def fused(x: Tensor, w1: Tensor, residual: Tensor, gain: Tensor | None, w2: Tensor) -> tuple[Tensor, Tensor]:
    """The new residual, and the second product. Use bf16, since the unnormalized rows can overflow f16.

    For inference, multiply w2 by the gain once, and pass None. That saves a store.
    """
    inputs = {"residual": residual} if gain is None else {"residual": residual, "gain": gain}
    first = estoc.matmul(x, w1.T, epilogue=add_and_measure, inputs=inputs)
    inputs = {"squares": first["squares"][:, None], "width": len(w1)}
    return first["h"], estoc.matmul(first.get("scaled", first["h"]), w2.T, epilogue=normalize, inputs=inputs)


def plain(x: Tensor, w1: Tensor, residual: Tensor, gain: Tensor, w2: Tensor) -> tuple[Tensor, Tensor]:
    h = x @ w1.T + residual
    return h, functional.rms_norm(h, gain.shape, gain, 1e-6) @ w2.T


def arguments(tokens: int, width: int, device: str) -> list[Tensor]:
    x, residual = torch.randn(2, tokens, width, device=device)
    w1, w2 = torch.randn(2, width, width, device=device) / width**0.5
    return [each.bfloat16() for each in (x, w1, residual, torch.rand(width, device=device) + 0.5, w2)]


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    given = arguments(200, 256, device)
    exact = plain(*(each.double() for each in given))
    for results in (fused(*given), fused(*given[:3], None, given[4] * given[3])):
        torch.testing.assert_close([each.double() for each in results], list(exact), rtol=0.01, atol=0.02)
    print(f"On {device}, the two fused products agree with plain PyTorch.")


if __name__ == "__main__":
    main()
