"""The base of a network on the fast ops, and the capabilities that it may declare."""

from typing import Any, ClassVar

from torch import Tensor, nn

from pointnudge.networks.blocks.pooling_cache import PoolingCache


class Network(nn.Module):
    """A network that takes (B, N, channels) and can be rebuilt from `architecture` and `settings`.

    Every capability is off until a subclass declares it.
    """

    architecture: ClassVar[str] = ""  # its name in weights files
    allows_low_precision: ClassVar[bool] = False  # whether it works when wide layers return bfloat16
    exposes_pooling: ClassVar[bool] = False  # whether it has `before_pooling` and `after_pooling`
    ignores_repeats: ClassVar[bool] = False  # whether copies of a point leave the scores as they are
    defense: ClassVar[str] = "none"  # the SPEC of a defence that is part of the model

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self.channels: int = settings.get("channels", 3)
        self.class_names: tuple[str, ...] | None = None
        self.up: str | None = None  # of the data it was trained on, where known
        self.frame: str | None = None  # likewise: "unit" for the unit sphere, "file" for the files' own coordinates
        self.trained_on: dict[str, Any] | None = None  # what identifies the clouds that it was fitted to
        self.assumptions: tuple[str, ...] = ()  # lines on what its checkpoint did not record

    def pooling_cache(self, clean: Tensor, moving: int) -> PoolingCache | None:
        """What `scores_after_moving` needs to know of the `clean` clouds, if the network has that shortcut."""
        return None

    def scores_after_moving(self, points: Tensor, cache: PoolingCache, moved: Tensor) -> Tensor:
        """The scores if only the points `moved` (B, P) have changed. Only their gradient needs to be right."""
        raise NotImplementedError

    def before_pooling(self, points: Tensor) -> Tensor:
        """The features (B, N, F) whose maximum over the points decides the scores."""
        raise NotImplementedError

    def pooled(self, points: Tensor) -> Tensor:
        """The maximum of `before_pooling` over the points (B, F)."""
        return self.before_pooling(points).amax(1)

    def after_pooling(self, pooled: Tensor) -> Tensor:
        """The scores, from that maximum (B, F)."""
        raise NotImplementedError
