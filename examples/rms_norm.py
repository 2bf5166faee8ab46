"""A residual and RMSNorm between two products, with no pass over memory of their own.

A row's factor commutes with the second product, so that product's epilogue applies it.
"""

import torch
from torch import Tensor
from torch.nn import functional

import estoc
from estoc import epilogue
from estoc.epilogue import Value


def add_and_measure(x: Value, residual: Value, gain: Value) -> dict[str, object]:
    h = x + residual
    return {"h": h, "scaled": h * gain, "squares": epilogue.sum(h * h, axis=-1)}


def normalize(x: Value, squares: Value, width: Value) -> Value:
    return x * epilogue.rsqrt(squares / width + 1e-6)


def fused(x: Tensor, w1: Tensor, residual: Tensor, gain: Tensor, w2: Tensor) -> tuple[Tensor, Tensor]:
    """The new residual, and the second product. Use bf16, since the unnormalized rows can overflow f16."""
    first = estoc.matmul(x, w1.T, epilogue=add_and_measure, inputs={"residual": residual, "gain": gain})
    inputs = {"squares": first["squares"][:, None], "width": len(gain)}
    return first["h"], estoc.matmul(first["scaled"], w2.T, epilogue=normalize, inputs=inputs)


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
    torch.testing.assert_close([each.double() for each in fused(*given)], list(exact), rtol=0.01, atol=0.02)
    print(f"On {device}, the two fused products agree with plain PyTorch.")


if __name__ == "__main__":
    main()
