"""PointNet (Qi et al., 2017)."""

import torch
from torch import Tensor, nn

from pointnudge import ops
from pointnudge.networks.base import Network
from pointnudge.networks.blocks.layers import MLP, Dense, chain, head
from pointnudge.networks.blocks.pooling_cache import PoolingCache


class TNet(nn.Module):
    """Predicts a `size` × `size` matrix per cloud, and multiplies the first `size` channels by it."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.mlp = MLP([inputs, 64, 128, 1024])
        self.head = head([1024, 512, 256, size * size], dropout=0.0)
        for parameter in self.head[-1].parameters():
            nn.init.zeros_(parameter)
        self.penalty: Tensor | None = None  # ‖TTᵀ − I‖ of the latest training pass

    def forward(self, x: Tensor, pooled: Tensor | None = None) -> Tensor:
        offset = self.head(self.mlp.max(x) if pooled is None else pooled).view(-1, self.size, self.size)
        identity = torch.eye(self.size, dtype=offset.dtype, device=x.device)
        matrix = offset + identity
        self.penalty = (matrix @ matrix.mT - identity).norm(dim=(1, 2)).mean() if self.training else None
        turned = x[:, :, : self.size] @ matrix.to(x.dtype)
        return torch.cat([turned, x[:, :, self.size :]], 2) if x.shape[2] > self.size else turned


class Encoder(nn.Module):
    def __init__(self, channels: int, feature_transform: bool) -> None:
        super().__init__()
        self.input_transform = TNet(channels, 3)
        self.local = MLP([channels, 64])
        self.feature_transform = TNet(64, 64) if feature_transform else nn.Identity()
        self.whole = MLP([64, 128, 1024], last_slope=1.0)

    def each(self, points: Tensor) -> Tensor:
        """The features of each point (B, N, 64)."""
        return self.feature_transform(self.local(self.input_transform(points)))

    def forward(self, points: Tensor, pooled: Tensor | None = None) -> Tensor:
        """The features of the whole cloud (B, 1024). `pooled` is the input T-Net's maximum, if that is known."""
        x = self.input_transform(points, pooled)
        if isinstance(self.feature_transform, TNet):
            return self.whole.max(self.feature_transform(self.local(x)))
        local = self.local.fold_on(x)  # as one stack, only the winning points are revisited for the gradient
        flat = x.flatten(0, 1)
        return ops.stack_max(x, local + self.whole.fold(len(flat), lambda index: chain(flat[index], local)))


class PointNet(Network):
    architecture = "pointnet"
    exposes_pooling = True
    allows_low_precision = True
    ignores_repeats = True

    def __init__(self, classes: int = 40, channels: int = 3, feature_transform: bool = False) -> None:
        super().__init__(classes=classes, channels=channels, feature_transform=feature_transform)
        self.encoder = Encoder(channels, feature_transform)
        self.head = head([1024, 512, 256, classes], dropout=0.2)

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.encoder(points))

    def pooling_cache(self, clean: Tensor, moving: int) -> PoolingCache:
        return PoolingCache.of(self.encoder.input_transform.mlp, clean, moving)

    def scores_after_moving(self, points: Tensor, cache: PoolingCache, moved: Tensor) -> Tensor:
        """The scores at half the cost, if only the points `moved` (B, P) have changed. Only their gradient is right.

        The T-Net need see no others. Its matrix moves every point, so what follows it is computed in full.
        """
        return self.head(self.encoder(points, cache.max(self.encoder.input_transform.mlp, points, moved)))

    def before_pooling(self, points: Tensor) -> Tensor:
        return self.encoder.whole(self.encoder.each(points))

    def pooled(self, points: Tensor) -> Tensor:
        return self.encoder(points)

    def after_pooling(self, pooled: Tensor) -> Tensor:
        return self.head(pooled)


class PointNetSegmenter(Network):
    architecture = "pointnet-segmenter"
    allows_low_precision = True

    def __init__(self, classes: int = 13, channels: int = 9, feature_transform: bool = True) -> None:
        super().__init__(classes=classes, channels=channels, feature_transform=feature_transform)
        self.encoder = Encoder(channels, feature_transform)
        self.decoder = MLP([1088, 512, 256, 128])
        self.scores = Dense(128, classes, norm=False, slope=1.0)

    def forward(self, points: Tensor) -> Tensor:
        local = self.encoder.each(points)
        return self.scores(self.decoder.joined(self.encoder.whole.max(local), local))


class PointNetVoter(Network):
    """Classifies the groups of about a dozen points that the `vote` defence makes.

    It has no T-Net. So few points say little one by one, so each also sees a summary of its group.
    """

    architecture = "pointnet-voter"
    allows_low_precision = True
    ignores_repeats = True
    defense = "vote"

    def __init__(self, classes: int = 40, channels: int = 3) -> None:
        super().__init__(classes=classes, channels=channels)
        self.local = MLP([channels, 64, 128])
        self.joined = MLP([256, 192])
        self.whole = MLP([192, 512])
        self.head = head([512, 384, classes], dropout=0.0)

    def forward(self, points: Tensor) -> Tensor:
        local = self.local(points)
        return self.head(self.whole.max(self.joined.joined(local.amax(1).to(points.dtype), local)))
