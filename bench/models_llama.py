"""One decoder layer in the manner of Llama 3, in plain PyTorch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Sizes(NamedTuple):
    width: int = 4096
    hidden: int = 14336
    heads: int = 32
    key_heads: int = 8

    @property
    def head_width(self) -> int:
        return self.width // self.heads


def rotations(first: int, count: int, sizes: Sizes, like: Tensor) -> tuple[Tensor, Tensor]:
    """RoPE's cosines and sines for `count` positions."""
    frequencies = 500_000.0 ** -(torch.arange(0, sizes.head_width, 2) / sizes.head_width)
    angles = torch.outer(torch.arange(first, first + count), frequencies).repeat(1, 2)
    return angles.cos().to(like), angles.sin().to(like)


def rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    left, right = x.chunk(2, -1)
    return x * cosines + torch.cat((-right, left), -1) * sines


class DecoderLayer(nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        width, key_width = sizes.width, sizes.key_heads * sizes.head_width
        self.head_width = sizes.head_width
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.output = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.key, self.value = nn.Linear(width, key_width, bias=False), nn.Linear(width, key_width, bias=False)
        self.gate, self.up = nn.Linear(width, sizes.hidden, bias=False), nn.Linear(width, sizes.hidden, bias=False)
        self.down = nn.Linear(sizes.hidden, width, bias=False)

    def forward(self, x: Tensor, rotation: tuple[Tensor, Tensor], cache: Tensor | None = None) -> Tensor:
        """With a cache of keys and values, x is one token for each sequence, and takes the cache's last place."""
        normed = self.attention_norm(x)
        queries, keys, values = (
            layer(normed).unflatten(-1, (-1, self.head_width)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        queries, keys = rotated(queries, *rotation), rotated(keys, *rotation)
        if cache is not None:
            cache[0, :, :, -1:], cache[1, :, :, -1:] = keys, values
            keys, values = cache
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, is_causal=cache is None, enable_gqa=True
        )
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
