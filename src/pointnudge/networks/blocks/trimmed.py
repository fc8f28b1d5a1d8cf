"""Pooling that a few points cannot take over."""

from torch import Tensor, nn

from pointnudge import ops
from pointnudge.errors import PointnudgeError


class TrimmedPooling(nn.Module):
    """A linear layer on each point, then each channel's mean over its nearly largest values: (B, N, C) to (B, out).

    It takes the place of a network's last per-point layer and its maximum. One point can raise a maximum without
    limit. Here, points no more numerous than those skipped can raise a channel only up to what the other points reach.

    Args:
        skip: the share of the points whose values, the largest, are left out; 12 of 1,024 by default.
        keep: the share whose values, the next largest, are averaged; 21 of 1,024 by default.
    """

    def __init__(self, inputs: int, outputs: int, *, skip: float = 0.012, keep: float = 0.02) -> None:
        super().__init__()
        if not (skip >= 0 and keep > 0 and skip + keep <= 1):
            raise PointnudgeError(f"skip and keep are shares of the points, at most 1 together, not {skip} and {keep}")
        self.weight = nn.Linear(inputs, outputs).weight
        self.skip, self.keep = skip, keep

    def forward(self, x: Tensor) -> Tensor:
        count = x.shape[1]
        last = max(round((self.skip + self.keep) * count), 1)
        return ops.trimmed_max(x, self.weight, min(round(self.skip * count), last - 1), last)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]} → {self.weight.shape[0]}, skip={self.skip}, keep={self.keep}"
