"""The interface of unlimblue's `knn_cuda`."""

import torch
from torch import Tensor, nn

from pointnudge import ops

__all__ = ["KNN"]


class KNN(nn.Module):
    """Distances and indices (B, k, M) from (B, C, N) and (B, C, M); with `transpose_mode`, all are transposed."""

    def __init__(self, k: int, transpose_mode: bool = False) -> None:
        super().__init__()
        self.k, self._t = k, transpose_mode

    @torch.no_grad()
    def forward(self, ref: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        ref, query = ((each if self._t else each.mT).float().contiguous() for each in (ref, query))
        index = ops.nearest(query, ref, self.k).long()
        distance = (ops.gather(ref, index) - query[:, :, None]).norm(dim=3)
        return (distance, index) if self._t else (distance.mT.contiguous(), index.mT.contiguous())
