"""Layers followed by a maximum over each segment of rows, with a backward pass over the winning rows alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointnudge.ops.cpu.kernel import Array, kernel, stored, wide
from pointnudge.ops.cpu.matrices import affine_gradients, product, rounded_up, through_activation
from pointnudge.ops.cpu.screening import can_screen
from pointnudge.ops.cpu.winners import winners
from pointnudge.ops.plain import Layer, activate
from pointnudge.ops.precision import product_dtype


class Sparse(NamedTuple):
    """The rows of a gradient that are not zero. Both tensors may go on beyond `bounds[-1]`, with zeros."""

    values: Tensor
    rows: Tensor
    bounds: Tensor  # of each segment in these two


@kernel(parallel=False)
def _number_winners(gradient: Array, winner: Array, bounds: Array, slots: Array, rows: Array, starts: Array) -> None:
    """List the `rows` that win a channel with a gradient, and give each its place in that list."""
    count = 0
    for segment in range(len(winner)):
        first, values, holders = bounds[segment], gradient[segment], winner[segment]
        own = slots[first : bounds[segment + 1]]
        for o in range(len(values)):
            own[np.uint32(holders[o])] |= values[o] != 0
        starts[segment] = count
        for r in range(len(own)):
            wins = own[r]
            own[r], rows[count] = count - starts[segment], first + r
            count += wins
    starts[len(winner)], rows[count] = count, 0


@kernel()
def _to_winning_rows(
    gradient: Array, winner: Array, bounds: Array, slots: Array, starts: Array, weight: Array, out: Array
) -> None:
    """Each row of `out` is the sum of gradient × weight over the channels that it won."""
    channels, width = weight.shape
    block = max(len(winner) // 16, 1)
    for task in prange((len(winner) + block - 1) // block):
        totals = np.zeros((channels, width), np.float32)
        flat, live = totals.ravel(), np.empty(channels + 1, np.uint32)
        for segment in range(task * block, min((task + 1) * block, len(winner))):
            values, holders, own = gradient[segment], winner[segment], slots[bounds[segment] :]
            count = np.uint64(0)
            for o in range(channels):  # without branches: zeros are too irregular to predict
                live[count] = o
                count += np.uint64(values[o] != 0)
            for n in range(count):
                scale, source, total = values[live[n]], weight[live[n]], totals[own[np.uint32(holders[live[n]])]]
                for c in range(width):
                    total[c] += scale * source[c]
            target = out[starts[segment] : starts[segment + 1]].ravel()
            for m in range(len(target)):
                target[m] = stored(flat[m], out)
                flat[m] = 0


@kernel()
def _from_winning_rows(gradient: Array, winner: Array, bounds: Array, x: Array, out: Array) -> None:
    for block in prange((len(out) + 63) // 64):
        for segment in range(len(winner)):
            for o in range(block * 64, min(block * 64 + 64, len(out))):
                scale, source, target = gradient[segment, o], x[bounds[segment] + winner[segment, o]], out[o]
                for c in range(len(target)):
                    target[c] += scale * wide(source[c])


@kernel()
def _through_rows(gradient: Array, rows: Array, outputs: Array, slope: float) -> None:
    for n in prange(len(gradient)):
        target, output = gradient[n], outputs[rows[n]]
        for c in range(len(target)):
            value = wide(target[c])
            target[c] = stored(value if wide(output[c]) > 0 else value * slope, gradient)


def parameters(layers: Sequence[Layer]) -> list[Tensor]:
    return [tensor for layer in layers for tensor in (layer.weight, layer.bias)]


def pooled(
    rows: Tensor, bounds: Tensor, size: int | None, layers: Sequence[Layer], learning: bool
) -> tuple[Tensor, list[Tensor | None]]:
    """The maxima (S, out), and what `unpooled` needs. `size` is the segments' length, if they share one."""
    last = layers[-1]
    in_int8 = not learning and can_screen(last.weight, size)  # the other layers then cost less than their casts would
    dtypes = [torch.float32 if in_int8 else product_dtype(layer.weight) for layer in layers]
    inputs = [rows.to(dtypes[0])]
    for layer, (dtype, following) in zip(layers, pairwise(dtypes), strict=False):
        inputs.append(product(inputs[-1], layer.weight.to(dtype), layer.bias.to(dtype), layer.slope).to(following))
    best, winner = winners(inputs[-1], bounds, last.weight.float(), size)
    best = activate(best + last.bias, last.slope)  # both are monotone, so they can follow the maximum
    first = inputs[0] if learning else inputs[0].new_empty(0)
    return best, [best, winner, bounds, first, *inputs[1:], *(layer.weight for layer in layers)]


def unpooled(
    gradient: Tensor, kept: Sequence[Tensor], slopes: Sequence[float], learning: bool
) -> tuple[Sparse, list[Tensor | None]]:
    """The gradient of `pooled`'s rows and, if `learning`, of its `parameters`."""
    best, winner, bounds, *rest = kept
    inputs, weights = rest[: len(slopes)], rest[len(slopes) :]
    gradient = through_activation(gradient.contiguous(), best, slopes[-1])
    count = int(bounds[-1])
    slots, rows = torch.zeros(count, dtype=torch.int32), torch.zeros(rounded_up(count) + 1, dtype=torch.long)
    starts = torch.empty_like(bounds)
    _number_winners(gradient, winner, bounds, slots, rows, starts)
    count = int(starts[-1])
    rows = rows[: rounded_up(count)]
    values = torch.empty(len(rows), weights[-1].shape[1], dtype=inputs[-1].dtype)
    values[count:] = 0
    _to_winning_rows(gradient, winner, bounds, slots, starts, weights[-1], values)
    learned: list[Tensor | None] = [None, None]
    if learning:
        learned = [weights[-1].new_zeros(weights[-1].shape), gradient.sum(0)]
        _from_winning_rows(gradient, winner, bounds, inputs[-1], learned[0])
    for n in reversed(range(len(slopes) - 1)):
        _through_rows(values, rows, inputs[n + 1], float(slopes[n]))
        x, dtype = inputs[n].index_select(0, rows) if learning else None, inputs[n].dtype
        found, *own = affine_gradients(values.to(dtype), x, weights[n].to(dtype), (True, learning, learning))
        assert found is not None
        values, learned = found, own + learned
    return Sparse(values, rows, starts), learned
