"""Copying a published checkpoint's tensors into our layers."""

import torch
from torch import Tensor

from pointnudge.networks.blocks.layers import Dense

Weights = dict[str, Tensor]


class Mismatch(Exception):
    """The weights resemble a known layout without being it."""


@torch.no_grad()
def take(parameter: Tensor, weights: Weights, key: str) -> None:
    """Move the tensor `key`, which belongs to no `Dense` layer, out of `weights` into `parameter`."""
    value = weights.pop(key).squeeze()
    if value.shape != parameter.shape:
        raise Mismatch(f"{key!r} is {tuple(value.shape)}, not {tuple(parameter.shape)}")
    parameter.copy_(value)


@torch.no_grad()
def fill(dense: Dense, weights: Weights, name: str, norm: str | None) -> None:
    weight = weights[f"{name}.weight"].flatten(1)
    if weight.shape != dense.weight.shape:
        raise Mismatch(f"{name!r} is {tuple(weight.shape)}, not {tuple(dense.weight.shape)}")
    dense.weight.copy_(weight)
    bias = weights.get(f"{name}.bias", torch.zeros(len(weight)))
    if dense.norm is None:
        dense.get_parameter("bias").copy_(bias)
        return
    state = {key: weights[f"{norm}.{key}"] for key in ("weight", "bias", "running_mean", "running_var")}
    state["running_mean"] = state["running_mean"] - bias  # a bias before BatchNorm only shifts the mean
    dense.norm.load_state_dict(state)
