"""From a recipe's name and a path to a weights file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from pointnudge.attacks.base import Attack
from pointnudge.data import Dataset, load_data
from pointnudge.devices import choose_device
from pointnudge.errors import PointnudgeError
from pointnudge.networks import load_network
from pointnudge.training.loop import Epoch, fit
from pointnudge.training.recipe import recipe_for
from pointnudge.training.solids import load_solids


def train(
    name: str,
    data: Dataset | str | Path | None,
    out: str | Path,
    *,
    start: str | Path | None = None,
    split: str = "train",
    limit: int | None = None,
    classes: str | Sequence[str] | None = None,
    up: str | None = None,
    device: str | torch.device | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    **changes: Any,
) -> list[Epoch]:
    """Train a network by the recipe `name`, and write it to `out`. Repeating an interrupted call resumes it.

    Args:
        data: clouds, or a path, read with `split`, `limit`, `classes` and `up`; None is generated shapes.
        start: weights to fine-tune.
        changes: to the recipe, such as epochs=10 or adversary="gradient:steps=5".
    """
    recipe, device = recipe_for(name, **changes), choose_device(device)
    if recipe.adversary is not None:
        Attack.parse(recipe.adversary)
        if recipe.task not in ("classification", "segmentation"):
            raise PointnudgeError(f"an adversary needs a classifier or a segmenter, and {name} is neither")
    network = None if start is None else load_network(start)
    if network is not None and network.architecture != recipe.architecture:
        raise PointnudgeError(f"{start} is a {network.architecture}, so it cannot be trained as {name}")
    if not isinstance(data, Dataset):
        path = None if data is None else Path(data)
        solids = load_solids(path, limit, up) if recipe.task == "occupancy" else None
        data = solids or load_data(path, split=split, limit=limit, classes=classes, up=up)
    if network is not None:
        data = data.relabelled(network.class_names)
    return fit(recipe, data, Path(out), device, network, on_epoch)
