"""Adam on a single tensor, for moving points."""

import torch
from torch import Tensor


class Adam:
    """`torch.optim.Adam` with default settings, without its half second of imports or its cost per step."""

    def __init__(self, rate: float) -> None:
        self._rate, self._count = rate, 0

    def step(self, values: Tensor, gradient: Tensor) -> Tensor:
        """`values` after one step."""
        if not self._count:
            self._mean, self._square = torch.zeros_like(gradient), torch.zeros_like(gradient)
        self._count += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient * gradient, 0.001)
        spread = (self._square / (1 - 0.999**self._count)).sqrt_().add_(1e-8)
        return torch.addcdiv(values, self._mean, spread, value=-self._rate / (1 - 0.9**self._count))
