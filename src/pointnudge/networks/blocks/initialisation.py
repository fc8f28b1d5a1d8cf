"""Starting values with which deep networks learn in few epochs."""

from torch import nn

from pointnudge.networks.blocks.layers import MLP


def starting_small(branch: MLP) -> MLP:
    """A residual `branch` that adds little at first, so that the network starts shallow."""
    nn.init.constant_(branch.layers[-1].get_parameter("norm.weight"), 0.1)
    return branch


def with_spread_biases(embedding: MLP) -> MLP:
    """An `embedding` of coordinates whose first ReLUs do not all bend at the cloud's centre."""
    nn.init.normal_(embedding.layers[0].get_parameter("norm.bias"), std=0.7)
    return embedding
