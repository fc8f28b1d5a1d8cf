"""Muon (Jordan et al., 2024) for the hidden matrices and AdamW for the rest, on one schedule.

`torch.optim.Muon` always multiplies in bfloat16, which is over 20 times slower on a processor that lacks it.
"""

from typing import Any

import torch
from torch import Tensor, nn

from pointnudge.ops import has_bfloat16
from pointnudge.training.recipe import Recipe

_USUAL_SIZE = 0.05  # the root mean square of a matrix whose relative rate is the recipe's own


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
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.rate, self.decay = recipe.rate, recipe.decay
        self.hidden: list[tuple[Tensor, float]] = []
        groups: list[dict[str, Any]] = [{"params": [], "weight_decay": 0.0, "scale": 1.0}]
        for weight in (each for each in network.parameters() if each.requires_grad):
            scale = float(weight.detach().square().mean().sqrt()) / _USUAL_SIZE if recipe.relative else 1.0
            if weight.ndim <= 1:
                groups[0]["params"].append(weight)
            elif min(len(weight), weight[0].numel()) >= 32 and weight.numel() <= recipe.orthogonal:
                self.hidden.append((weight, scale))
            else:
                groups.append({"params": [weight], "weight_decay": recipe.decay, "scale": scale})
        self.momenta = [torch.zeros_like(weight) for weight, _ in self.hidden]
        self.adam = torch.optim.AdamW(groups, recipe.rate, betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def step(self, progress: float) -> None:
        """Apply and clear the gradients. The rate rises for 3% of training, then falls linearly to zero."""
        rate = self.rate * min(progress / 0.03, (1 - progress) / 0.97)
        for group in self.adam.param_groups:
            group["lr"] = rate * group["scale"]
        self.adam.step()
        self.adam.zero_grad()
        for (weight, scale), momentum in zip(self.hidden, self.momenta, strict=True):
            if weight.grad is None:  # a layer that the scores do not use
                continue
            momentum.lerp_(weight.grad, 0.05)
            update = _orthogonalised(weight.grad.lerp(momentum, 0.95).flatten(1))
            size = 0.2 * max(update.shape) ** 0.5  # gives the update AdamW's usual size
            weight.mul_(1 - rate * scale * self.decay).add_(update.reshape_as(weight), alpha=-rate * scale * size)
            weight.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict(), "momenta": self.momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self.momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
