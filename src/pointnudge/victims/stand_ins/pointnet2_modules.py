"""The interface of `pointnet2_ops.pointnet2_modules`, with the same keys in checkpoints."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.victims.stand_ins import pointnet2_utils as utils

__all__ = ["PointnetFPModule", "PointnetSAModule", "PointnetSAModuleMSG", "build_shared_mlp"]


def build_shared_mlp(mlp_spec: list[int], bn: bool = True) -> nn.Sequential:
    stack = nn.Sequential()
    for inputs, outputs in pairwise(mlp_spec):
        stack.extend([nn.Conv2d(inputs, outputs, 1, bias=not bn), *[nn.BatchNorm2d(outputs)] * bn, nn.ReLU()])
    return stack


class PointnetSAModuleMSG(nn.Module):
    """Set abstraction over balls of several sizes, or over the whole cloud if `npoint` is None."""

    def __init__(
        self, npoint: int | None, radii: list, nsamples: list, mlps: list, bn: bool = True, use_xyz: bool = True
    ) -> None:
        super().__init__()
        self.npoint = npoint
        balls = zip(radii, nsamples, strict=True)
        self.groupers = nn.ModuleList(
            utils.GroupAll(use_xyz) if npoint is None else utils.QueryAndGroup(*ball, use_xyz) for ball in balls
        )
        for widths in mlps:
            widths[0] += 3 * use_xyz  # in the caller's list, as the original does
        self.mlps = nn.ModuleList(build_shared_mlp(widths, bn) for widths in mlps)

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        centres = None if self.npoint is None else ops.gather(xyz, utils.furthest_point_sample(xyz, self.npoint).long())
        scales = zip(self.groupers, self.mlps, strict=True)
        return centres, torch.cat([mlp(group(xyz, centres, features)).max(3).values for group, mlp in scales], 1)


class PointnetSAModule(PointnetSAModuleMSG):
    def __init__(
        self,
        mlp: list[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Feature propagation from the three nearest known points, weighted by inverse distance."""

    def __init__(self, mlp: list[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self, unknown: Tensor, known: Tensor | None, unknow_feats: Tensor | None, known_feats: Tensor
    ) -> Tensor:
        if known is None:
            spread = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            distance, index = utils.three_nn(unknown, known)
            spread = utils.three_interpolate(known_feats, index, nn.functional.normalize(1 / (distance + 1e-8), 1, 2))
        joined = spread if unknow_feats is None else torch.cat([spread, unknow_feats], 1)
        return self.mlp(joined[..., None])[..., 0]
