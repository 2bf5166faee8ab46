"""Rotary position embeddings in the epilogue of the product that gives Q, K and V."""

import torch
from torch import Tensor

import estoc
from estoc import epilogue
from estoc.epilogue import Value

HEAD_SIZE, ROTATED_HEADS, VALUE_HEADS = 64, 6, 2


def rotate(x: Value, cos: Value, sin: Value, is_rotated: Value) -> Value:
    """A head's column i turns with its column i + HEAD_SIZE / 2, as in transformers. Meta's Llama would use `pairs`."""
    u, v = epilogue.halves(x)
    return epilogue.where(is_rotated, epilogue.from_halves(u * cos - v * sin, v * cos + u * sin), x)


def project(x: Tensor, weight: Tensor, angles: Tensor) -> Tensor:
    """Each head is one product of a batch, so the result is (heads, tokens, HEAD_SIZE), as attention takes it."""
    heads = weight.unflatten(0, (-1, HEAD_SIZE))
    is_rotated = torch.arange(len(heads), device=x.device)[:, None, None] < ROTATED_HEADS
    inputs = {"cos": angles.cos(), "sin": angles.sin(), "is_rotated": is_rotated}
    return estoc.matmul(x, heads.mT, epilogue=rotate, inputs=inputs)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x = torch.randn(100, 256, device=device, dtype=torch.bfloat16)
    weight = torch.randn((ROTATED_HEADS + VALUE_HEADS) * HEAD_SIZE, 256, device=device, dtype=torch.bfloat16) / 16
    frequencies = 1e4 ** (-torch.arange(0, HEAD_SIZE, 2, device=device) / HEAD_SIZE)
    angles = torch.arange(len(x), device=device)[:, None] * frequencies

    expected = (x.double() @ weight.double().T).unflatten(1, (-1, HEAD_SIZE)).transpose(0, 1)
    turned = torch.complex(*expected[:ROTATED_HEADS].chunk(2, -1)) * torch.exp(1j * angles.double())
    expected[:ROTATED_HEADS] = torch.cat((turned.real, turned.imag), -1)
    torch.testing.assert_close(project(x, weight, angles).double(), expected, rtol=0.01, atol=1e-4)
    print(f"On {device}, the rotated heads agree with plain PyTorch.")


if __name__ == "__main__":
    main()
