"""Muon (Jordan et al., 2024) for the hidden matrices and AdamW for the rest, on one schedule."""

from typing import Any

import torch
from torch import Tensor, nn

from pointnudge.ops import has_bfloat16


def _orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values pushed near 1, by Newton–Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Optimiser:
    def __init__(self, network: nn.Module, rate: float, decay: float, largest: int) -> None:
        self.rate, self.decay = rate, decay
        self.hidden: list[Tensor] = []
        matrices, vectors = [], []
        for parameter in network.parameters():
            if parameter.ndim == 1:
                vectors.append(parameter)
            elif min(len(parameter), parameter[0].numel()) >= 32 and parameter.numel() <= largest:
                self.hidden.append(parameter)
            else:
                matrices.append(parameter)
        self.momenta = [torch.zeros_like(parameter) for parameter in self.hidden]
        groups = [{"params": matrices, "weight_decay": decay}, {"params": vectors, "weight_decay": 0.0}]
        self.adam = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def step(self, progress: float) -> None:
        """Apply and clear the gradients. The rate rises for 3% of training, then falls linearly to zero."""
        rate = self.rate * min(progress / 0.03, (1 - progress) / 0.97)
        for group in self.adam.param_groups:
            group["lr"] = rate
        self.adam.step()
        self.adam.zero_grad()
        for parameter, momentum in zip(self.hidden, self.momenta, strict=True):
            assert parameter.grad is not None
            momentum.lerp_(parameter.grad, 0.05)
            update = _orthogonalised(parameter.grad.lerp(momentum, 0.95).flatten(1))
            size = 0.2 * max(update.shape) ** 0.5  # gives the update AdamW's usual size
            parameter.mul_(1 - rate * self.decay).add_(update.reshape_as(parameter), alpha=-rate * size)
            parameter.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict(), "momenta": self.momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
        self.momenta = state["momenta"]
