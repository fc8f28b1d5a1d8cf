"""Linear layers whose BatchNorm is folded into them, in training too."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.ops import Layer

Rows = Callable[[Tensor], Tensor]  # row numbers (R,) to those rows of a layer's input (R, C)


class Dense(nn.Module):
    """Linear, optional BatchNorm, and a leaky ReLU of the given slope (0: ReLU, 1: none)."""

    def __init__(self, inputs: int, outputs: int, *, norm: bool = True, slope: float = 0.0) -> None:
        super().__init__()
        initial = nn.Linear(inputs, outputs)
        self.weight = initial.weight
        self.bias = None if norm else initial.bias
        self.norm = nn.BatchNorm1d(outputs) if norm else None
        self.slope = slope

    def fold(self, rows: Tensor | None = None) -> Layer:
        """This layer as one affine map, normalised by the statistics of `rows` (R, C) or the running ones.

        It is never kept between passes: an edit through `weight.data` would leave no sign that it had gone stale.
        """
        if self.norm is None:
            return Layer(self.weight, cast(Tensor, self.bias), self.slope)
        running = cast(tuple[Tensor, Tensor], (self.norm.running_mean, self.norm.running_var))
        if rows is not None:
            mean, variance = self._moments(rows)
            momentum = cast(float, self.norm.momentum)
            with torch.no_grad():
                running[0].lerp_(mean, momentum)
                running[1].lerp_(variance * (len(rows) / max(len(rows) - 1, 1)), momentum)
            return self._normalised(mean, variance)
        return self._normalised(*running)

    def _moments(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        centre = rows.mean(0)
        rows = rows - centre
        outputs, inputs = self.weight.shape
        if 4 * inputs <= outputs <= len(rows):  # cheaper through the input's covariance
            variance = ((self.weight @ (rows.T @ rows)) * self.weight).sum(1).clamp(min=0) / len(rows)
        else:
            product = ops.linear(rows, Layer(self.weight, self.weight.new_zeros(outputs), 1.0))
            product = product.to(rows.dtype)
            variance = (product * product).sum(0) / len(rows)
        return self.weight @ centre, variance

    def _scale_and_shift(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        norm = cast(nn.BatchNorm1d, self.norm)
        scale = norm.weight * torch.rsqrt(variance + norm.eps)
        return scale, norm.bias.addcmul(mean, scale, value=-1)

    def _normalised(self, mean: Tensor, variance: Tensor) -> Layer:
        scale, shift = self._scale_and_shift(mean, variance)
        return Layer(self.weight * scale[:, None], shift, self.slope)

    def forward(self, x: Tensor) -> Tensor:
        """The layer on its own, in full precision: for one row per cloud, or for the final scores."""
        norm = self.norm
        if self.training and norm is not None:
            return ops.activate(norm(nn.functional.linear(x, self.weight)), self.slope)
        if x.ndim > 2:
            with ops.low_precision(False):
                return ops.linear(x, self.fold())
        if norm is None:
            scale, shift = self.weight.new_ones(self.weight.shape[0]), cast(Tensor, self.bias)
        else:
            scale, shift = self._scale_and_shift(cast(Tensor, norm.running_mean), cast(Tensor, norm.running_var))
        return ops.scaled_linear(x, Layer(self.weight, shift, self.slope), scale)

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]} → {self.weight.shape[0]}, slope={self.slope}"


class MLP(nn.Module):
    """`Dense` layers applied alike to many rows: points, or edges.

    In training, BatchNorm's statistics come from at most `sample` random rows; None takes all, which is exact.
    """

    sample: int | None = 2048

    def __init__(
        self, widths: Sequence[int], *, norm: bool = True, slope: float = 0.0, last_slope: float | None = None
    ) -> None:
        super().__init__()
        layers = [Dense(a, b, norm=norm, slope=slope) for a, b in pairwise(widths)]
        layers[-1].slope = slope if last_slope is None else last_slope
        self.layers = nn.ModuleList(layers)
        self.normalises = norm

    def __iter__(self) -> Iterator[Dense]:
        return cast(Iterator[Dense], iter(self.layers))

    def fold(self, count: int, rows: Rows) -> list[Layer]:
        """The layers as affine maps, for an input of `count` rows that need not exist as one tensor."""
        if not (self.training and self.normalises):
            return [dense.fold() for dense in self]
        weight = next(iter(self)).weight
        if self.sample is None or count <= self.sample:
            x = rows(torch.arange(count, device=weight.device))
        else:
            x = rows(torch.randint(count, (self.sample,), device=weight.device))
        folded: list[Layer] = []
        for dense in self:
            x = (ops.linear(x, folded[-1]) if folded else x).to(weight.dtype)
            folded.append(dense.fold(x))
        return folded

    def fold_on(self, x: Tensor) -> list[Layer]:
        """The layers as affine maps, for the input `x` (..., C)."""
        flat = x.flatten(0, -2)
        return self.fold(len(flat), lambda index: flat.index_select(0, index))

    def forward(self, x: Tensor) -> Tensor:
        if self.training or x.shape[1:-1] != (1,):
            return chain(x, self.fold_on(x))
        x = x[:, 0]  # for one row per cloud, folding would cost more than the product
        for dense in self:
            x = dense(x)
        return x[:, None]

    def max(self, x: Tensor) -> Tensor:
        """The layers, then the maximum over the points: (B, N, C) to (B, out)."""
        return ops.stack_max(x, self.fold_on(x))

    def joined(self, whole: Tensor, local: Tensor) -> Tensor:
        """The layers on [whole (B, W), local (B, N, C)] at each point, multiplying `whole` once per cloud."""
        flat, split = local.flatten(0, 1), whole.shape[1]
        first, *rest = self.fold(
            len(flat),
            lambda index: torch.cat([whole[index // local.shape[1]], flat.index_select(0, index)], 1),
        )
        each = ops.linear(local, Layer(first.weight[:, split:], first.bias, 1.0))
        shared = (whole @ first.weight[:, :split].T).to(each.dtype)
        return chain(ops.activate(each + shared[:, None], first.slope), rest)


def chain(x: Tensor, layers: Sequence[Layer]) -> Tensor:
    for layer in layers:
        x = ops.linear(x, layer)
    return x


def head(widths: Sequence[int], *, dropout: float, slope: float = 0.0) -> nn.Sequential:
    """Hidden layers with BatchNorm and dropout, then a bare linear layer, on one row per cloud."""
    modules: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        modules += [Dense(inputs, outputs, slope=slope), nn.Dropout(dropout)]
    return nn.Sequential(*modules, Dense(widths[-2], widths[-1], norm=False, slope=1.0))
