"""Residual blocks on the edges from centres to their neighbours, one cache-sized tile at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from pointnudge.ops.cpu.edges import edge_values, term_gradients
from pointnudge.ops.cpu.kernel import Array, kernel, stored, wide
from pointnudge.ops.cpu.matrices import affine_gradients, product, through_activation
from pointnudge.ops.cpu.stack import parameters
from pointnudge.ops.cpu.winners import in_tiles
from pointnudge.ops.plain import Layer


@kernel()
def _add_and_rectify(x: Array, branch: Array) -> None:
    for r in prange(len(x)):
        source, target = x[r], branch[r]
        for c in range(len(target)):
            value = wide(source[c]) + wide(target[c])
            target[c] = stored(np.float32(0) if value < 0 else value, branch)


@kernel()
def _max_of_sums(x: Array, branch: Array, best: Array, winner: Array) -> None:
    size = len(x) // len(best)
    for group in prange(len(best)):
        first, top, row = np.int64(group) * size, best[group], winner[group]
        for c in range(len(top)):
            top[c] = wide(x[first, c]) + wide(branch[first, c])
            row[c] = 0
        for r in range(1, size):
            one, other = x[first + r], branch[first + r]
            for c in range(len(top)):
                value, held, holder = wide(one[c]) + wide(other[c]), top[c], row[c]
                top[c] = value if value > held else held
                row[c] = np.int32(r) if value > held else holder


@kernel()
def _to_winning_edges(gradient: Array, winner: Array, out: Array) -> None:
    size = len(out) // len(winner)
    for group in prange(len(winner)):
        values, holders = gradient[group], winner[group]
        for r in range(size):
            target = out[np.int64(group) * size + r]
            for c in range(len(target)):
                value = values[c]
                target[c] = stored(value if holders[c] == np.int32(r) else np.float32(0), out)


class _ResidualMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, centres: Tensor, index: Tensor, first: Layer, *tensors: Tensor) -> Tensor:
        edges = points, centres, index.flatten(), torch.arange(0, index.numel() + 1, index.shape[2])
        x = edge_values(*edges, 0.0, first)
        best = torch.empty(index.shape[0] * index.shape[1], x.shape[1], dtype=torch.float32)
        winner = torch.empty_like(best, dtype=torch.int32)
        kept: list[Tensor] = []
        for start in range(0, len(tensors), 4):
            narrow, narrow_bias, widen, widen_bias = (tensor.to(x.dtype) for tensor in tensors[start : start + 4])
            hidden = product(x, narrow, narrow_bias, 0.0)
            branch = product(hidden, widen, widen_bias)
            kept += [x, hidden, narrow, widen]
            if start + 4 < len(tensors):
                _add_and_rectify(x, branch)
                x = branch
            else:
                _max_of_sums(x, branch, best, winner)
        ctx.save_for_backward(*edges, best.relu_(), winner, *kept)
        return best

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        points, centres, sources, bounds, best, winner, *kept = ctx.saved_tensors
        learning = any(ctx.needs_input_grad[4:])
        needed, learned = (True, learning, learning), list[Tensor | None]()
        rows = torch.empty_like(kept[0])
        _to_winning_edges(through_activation(gradient.contiguous(), best, 0.0), winner, rows)
        for start in reversed(range(0, len(kept), 4)):
            x, hidden, narrow, widen = kept[start : start + 4]
            for_hidden, *of_widen = affine_gradients(rows, hidden if learning else None, widen, needed)
            assert for_hidden is not None
            for_hidden = through_activation(for_hidden, hidden, 0.0)
            for_x, *of_narrow = affine_gradients(for_hidden, x if learning else None, narrow, needed)
            assert for_x is not None
            rows, learned = for_x.add_(rows), of_narrow + of_widen + learned
            if start:
                rows = through_activation(rows, x, 0.0)
        return *term_gradients(rows, points, centres, sources, bounds, 0.0), None, None, *learned


def edge_residual_max(point_term: Tensor, centre_term: Tensor, index: Tensor, layers: Sequence[Layer]) -> Tensor:
    step = in_tiles(len(index), index[0].numel() * point_term.shape[2])
    tiles = zip(point_term.float().split(step), centre_term.float().split(step), index.split(step), strict=True)
    best = [_ResidualMax.apply(*tile, layers[0], *parameters(layers)) for tile in tiles]
    return torch.cat(best).view(*index.shape[:2], -1)
