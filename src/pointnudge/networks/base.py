"""What all of our networks have in common."""

from typing import Any, ClassVar

from torch import nn


class Network(nn.Module):
    """A network that takes (B, N, channels) and can be rebuilt from `architecture` and `settings`."""

    architecture: ClassVar[str]
    ignores_repeats: ClassVar[bool] = False  # whether copies of a point leave the scores as they are
    defense: ClassVar[str] = "none"  # the SPEC of a defence that is part of the model

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self.channels: int = settings.get("channels", 3)
        self.class_names: tuple[str, ...] | None = None
        self.up: str | None = None  # of the data it was trained on, where known
