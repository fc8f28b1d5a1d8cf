"""Our classifiers' weights, run layer by layer as research code does: the baseline of every speed ratio.

Channels come first, every edge is materialised, and each layer is a convolution, BatchNorm and activation.
Within that, each is the fastest form tried: activations in place, `max` for pooling, `topk` for the ball query.
The tests use these as the oracle for the fused networks, in evaluation and in training.
"""

import torch
from torch import nn
from torch.nn import functional as F

from pointnudge.networks.blocks.layers import Dense


def dense(layer, x):
    if x.ndim == 2:
        x = F.linear(x, layer.weight, layer.bias)
    else:
        convolve = F.conv1d if x.ndim == 3 else F.conv2d
        # On one thread torch keeps small batches from oneDNN, unless dilated, which changes nothing in a 1 × 1 kernel.
        dilation = 2 if x.is_cpu and len(x) < 16 and torch.get_num_threads() == 1 else 1
        x = convolve(x, layer.weight.view(*layer.weight.shape, *[1] * (x.ndim - 2)), layer.bias, dilation=dilation)
    if (norm := layer.norm) is not None:
        x = F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, layer.training)
    return x if layer.slope == 1 else F.leaky_relu_(x, layer.slope) if layer.slope else F.relu_(x)


def stack(layers, x):
    for layer in layers:
        x = dense(layer, x) if isinstance(layer, Dense) else layer(x)
    return x


def pick(rows, index):
    """Rows (B, N, C) at `index` (B, ...)."""
    return rows[torch.arange(len(rows), device=rows.device).view(-1, *[1] * (index.ndim - 1)), index]


def squared(a, b):
    return a.square().sum(2)[:, :, None] - 2 * a @ b.mT + b.square().sum(2)[:, None]


@torch.no_grad()
def nearest(a, b, k):
    return squared(a, b).topk(k, largest=False).indices


@torch.no_grad()
def farthest(xyz, count):
    gap, chosen = xyz.new_full(xyz.shape[:2], 1e10), [xyz.new_zeros(len(xyz), dtype=torch.long)]
    for _ in range(count - 1):
        gap = gap.minimum((xyz - pick(xyz, chosen[-1])[:, None]).square().sum(2))
        chosen.append(gap.max(1).indices)
    return torch.stack(chosen, 1)


def transform(net, x):
    matrix = stack(net.head, stack(net.mlp, x).max(2).values).view(-1, net.size, net.size)
    return (matrix + torch.eye(net.size, device=x.device)).mT @ x


def pointnet(network, points):
    encoder = network.encoder
    x = stack(encoder.local, transform(encoder.input_transform, points.mT.contiguous()))
    if network.settings["feature_transform"]:
        x = transform(encoder.feature_transform, x)
    return stack(network.head, stack(encoder.whole, x).max(2).values)


def grouped(xyz, features, centres, index):
    relative = pick(xyz, index) - centres[:, :, None]
    return (relative if features is None else torch.cat([relative, pick(features, index)], 3)).permute(0, 3, 2, 1)


def pointnet2(network, points):
    xyz, features = points, None
    for level in (network.fine, network.coarse):
        centres, pooled = pick(xyz, farthest(xyz, level.count)), []
        for ball, mlp in zip(level.balls, level.mlps, strict=True):
            count = xyz.shape[1]
            index = torch.where(
                squared(centres.detach(), xyz.detach()) > ball.radius**2, count, torch.arange(count, device=xyz.device)
            )
            index = index.topk(min(ball.neighbours, count), largest=False).values
            index = torch.where(index == count, index[:, :, :1], index)
            pooled.append(stack(mlp, grouped(xyz, features, centres, index)).max(2).values.mT)
        xyz, features = centres, torch.cat(pooled, 2)
    return stack(network.head, stack(network.whole, torch.cat([xyz, features], 2).mT).max(2).values)


def dgcnn(network, points):
    x, outputs = points, []
    for layer in network.edges:
        neighbours = pick(x, nearest(x, x, layer.neighbours))
        centres = x[:, :, None].expand_as(neighbours)
        edges = torch.cat([neighbours - centres, centres], 3).permute(0, 3, 1, 2).contiguous()
        outputs.append(stack(layer.mlp, edges).max(3).values)
        x = outputs[-1].mT
    x = stack(network.whole, torch.cat(outputs, 1))
    return stack(network.head, torch.cat([x.max(2).values, x.mean(2)], 1))


def pointconv(network, points):
    xyz, features = points, None
    for level in (network.fine, network.coarse, network.whole):
        density = torch.exp(-squared(xyz, xyz) / (2 * level.bandwidth**2)).mean(2) / (2.5 * level.bandwidth)
        scale = stack(level.density, density[:, None]).mT
        if level.count == 1:
            centres = xyz.mean(1, keepdim=True)
            index = torch.arange(xyz.shape[1], device=xyz.device).expand(len(xyz), 1, -1)
        else:
            centres = pick(xyz, farthest(xyz, level.count))
            index = nearest(centres, xyz, level.neighbours)
        edges = grouped(xyz, features, centres, index)
        values = stack(level.features, edges) * pick(scale, index).permute(0, 3, 2, 1)
        sums = values.permute(0, 3, 1, 2) @ stack(level.weights, edges[:, :3]).permute(0, 3, 2, 1)
        xyz, features = centres, stack(level.mix, sums.flatten(0, 1).flatten(1)).unflatten(0, sums.shape[:2])
    return stack(network.head, features[:, 0])


FORWARDS = {"pointnet": pointnet, "pointnet2": pointnet2, "dgcnn": dgcnn, "pointconv": pointconv}


class Plain(nn.Module):
    """`network`, sharing its weights, without any of its rewrites."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, points):
        return FORWARDS[self.network.architecture](self.network, points)
