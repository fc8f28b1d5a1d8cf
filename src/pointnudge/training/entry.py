"""From a recipe's name or a model, and data, to a weights file."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pointnudge.data import Dataset, Source, open_data
from pointnudge.devices import choose_device
from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network, load_network, save
from pointnudge.training.learner import Learner
from pointnudge.training.loop import Epoch, fit
from pointnudge.training.provenance import held_out
from pointnudge.training.recipe import OWN_MODEL, Recipe, recipe_for
from pointnudge.training.resuming import resume_path
from pointnudge.training.solids import load_solids
from pointnudge.victims.victim import Victim


@torch.inference_mode(False)
def train(
    name: str | nn.Module | Victim,
    data: Dataset | Source | str | Path | None,
    out: str | Path,
    *,
    start: str | Path | None = None,
    split: str = "train",
    limit: int | None = None,
    balanced: bool = False,
    classes: str | Sequence[str] | None = None,
    points: int | None = None,
    frame: str | None = None,
    up: str | None = None,
    area: int | None = None,
    device: str | torch.device | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    on_note: Callable[[str], None] = lambda note: None,
    **changes: Any,
) -> list[Epoch]:
    """Train a network, and write it to `out`. Repeating an interrupted call resumes it.

    Args:
        name: a recipe's name, or your own model, of which a copy is trained.
        data: clouds, or a path, which is read with the settings from `split` to `area`; None is generated shapes.
            Where a path has no splits, a fifth is held out for audits, unless `split` is "all".
        start: weights for the recipe to fine-tune.
        on_note: gets each sentence on what was assumed of the data.
        changes: to the recipe, such as epochs=10 or adversary="gradient:steps=5".
    """
    device, network = choose_device(device), None if start is None else load_network(start)
    victim = None if isinstance(name, str) else (name if isinstance(name, Victim) else Victim(name)).on(device)
    recipe = recipe_for(name, **changes) if isinstance(name, str) else OWN_MODEL.revised(**changes)
    if network is not None and network.architecture != recipe.architecture:
        raise PointnudgeError(f"{start} is a {network.architecture}, so it cannot be trained as {victim or name}")
    if not isinstance(data, Dataset | Source):
        path = None if data is None else Path(data)
        solids = load_solids(path, limit, up) if recipe.task == "occupancy" else None
        data = solids or open_data(
            path,
            split=split,
            limit=limit,
            balanced=balanced,
            classes=classes,
            points=points,
            frame=frame,
            up=up,
            area=area,
        )
    if isinstance(data, Source):
        data = _training_part(_framed(data, recipe, victim or network))
    for note in data.notes:
        on_note(note)
    resume = resume_path(out)
    if victim is None:
        if network is not None:
            data = data.relabelled(network.requires_grad_(True).class_names)
        fitted = fit(recipe, data, device, network, resume, on_epoch)
        save(fitted.network, out, **fitted.provenance)
    else:
        learner = Learner(victim, data := data.relabelled(victim.classes))
        fitted = fit(recipe.changed(task=learner.task), data, device, learner, resume, on_epoch)
        learner.finished(out, **fitted.provenance)
    resume.unlink()
    return fitted.epochs


def _framed(source: Source, recipe: Recipe, model: Network | Victim | None) -> Source:
    """`source` in the frame that the user chose, or else that `model` declares. Our networks for shapes need "unit"."""
    wanted = None if model is None else model.frame
    if wanted is None and recipe.architecture and recipe.task != "segmentation":
        wanted = "unit"
    as_stored = source.frame_is == "presumed" and wanted == "unit"  # arrays of clouds, which are prepared already
    if wanted is None or wanted == source.frame or source.frame_is == "fixed" or as_stored:
        return source
    return source.reframed(wanted)


def _training_part(source: Source) -> Dataset:
    """The clouds to fit. If they are all that there is to audit on later, some are left for that."""
    data = source.read()
    has_others = source.has_splits or bool(source.pool)
    return data if has_others or data.labels is None or source.request.split == "all" else held_out(data)[0]
