"""Rotations of a cloud about its centroid. A rotation vector is its axis times its angle in radians."""

import torch
from torch import Tensor


def rotation_matrices(vectors: Tensor) -> Tensor:
    """Matrices (B, 3, 3) to multiply rows of xyz by, from rotation `vectors` (B, 3). It is differentiable."""
    identity = torch.eye(3, dtype=vectors.dtype, device=vectors.device)
    return torch.linalg.matrix_exp(torch.linalg.cross(vectors[:, None], identity[None]))


def rotated(xyz: Tensor, vectors: Tensor) -> Tensor:
    centre = xyz.mean(1, keepdim=True)
    return (xyz - centre) @ rotation_matrices(vectors) + centre


def fitted_rotations(xyz: Tensor, clean: Tensor) -> Tensor:
    """The vectors (B, 3) of the rotations that take `clean` nearest to `xyz` (Kabsch's method)."""
    from scipy.spatial.transform import Rotation

    after, before = (each.detach().cpu().double() for each in (xyz, clean))
    left, _, right = torch.linalg.svd((before - before.mean(1, keepdim=True)).mT @ after.nan_to_num(0, 0, 0))
    left[:, :, 2] *= torch.linalg.det(left @ right)[:, None]  # never a mirror image
    return torch.from_numpy(Rotation.from_matrix((left @ right).mT.numpy()).as_rotvec()).to(clean)


def shortened(vectors: Tensor, most: float) -> Tensor:
    """Rotation `vectors` with their angles cut to `most` radians."""
    return vectors * (most / vectors.norm(dim=-1, keepdim=True).clamp(min=1e-30)).clamp(max=1)
