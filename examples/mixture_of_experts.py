"""A mixture-of-experts layer, with gradients and without host synchronization."""

import torch
from torch import Tensor, nn
from torch.nn import functional

import estoc.torch


class MixtureOfExperts(nn.Module):
    def __init__(self, width: int, hidden: int, experts: int, experts_per_token: int) -> None:
        super().__init__()
        self.experts_per_token = experts_per_token
        self.router = nn.Linear(width, experts, bias=False)
        self.gate_and_up = nn.Parameter(torch.randn(experts, width, 2 * hidden) / width**0.5)
        self.down = nn.Parameter(torch.randn(experts, hidden, width) / hidden**0.5)

    def route(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """For each token, the routing weights and the indices of its experts."""
        scores, chosen = self.router(tokens).topk(self.experts_per_token)
        return scores.softmax(-1), chosen

    def forward(self, tokens: Tensor) -> Tensor:
        weights, chosen = self.route(tokens)
        return estoc.torch.moe(tokens, self.gate_and_up, self.down, chosen, weights)


def with_every_expert(layer: MixtureOfExperts, tokens: Tensor) -> Tensor:
    """The same in plain PyTorch."""
    weights, chosen = layer.route(tokens)
    gate, up = (tokens @ layer.gate_and_up).chunk(2, -1)
    outputs = (functional.silu(gate) * up) @ layer.down
    return (outputs[chosen, torch.arange(len(tokens), device=tokens.device)[:, None]] * weights[..., None]).sum(1)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layer = MixtureOfExperts(width=128, hidden=256, experts=8, experts_per_token=2).to(device)
    tokens, dy = torch.randn(2, 200, 128, device=device)
    ours, plain = (
        [y, *torch.autograd.grad(y, list(layer.parameters()), dy)]
        for y in (layer(tokens), with_every_expert(layer, tokens))
    )
    torch.testing.assert_close(ours, plain, rtol=1e-4, atol=1e-4)
    print(f"On {device}, the output and all gradients agree with plain PyTorch.")


if __name__ == "__main__":
    main()
