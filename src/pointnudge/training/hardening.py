"""The recipe that fine-tunes a trained model against adversaries, fitted to the model by measuring it."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from pointnudge.budget import Budget
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.training.augment import thinned, turned
from pointnudge.training.objectives import accuracy, cut_to_shortest
from pointnudge.training.recipe import Recipe
from pointnudge.victims.victim import Victim

_SAMPLE = 128  # clouds on which the model is measured, and on which the epoch is chosen
_SAMPLE_POINTS = 2**17
_BATCH_POINTS = 2**15
_EPOCH_CLOUDS = 2048
_FEWEST_POINTS = 256  # to which clouds are thinned
_TOLERATED = 0.9  # the share of its accuracy that a model keeps under a change that it tolerates


def hardening_recipe(victim: Victim, data: Dataset, against: Mapping[str, Budget | None]) -> tuple[Recipe, str]:
    """The recipe, and a sentence on how it changes the clouds.

    A model that tolerates turns must go on seeing them, or it would forget. One that does not should spend nothing
    on learning them. Thinned clouds make most epochs several times cheaper, if the model tolerates those.
    """
    assert data.labels is not None
    size = data.points.shape[1]
    count = min(_SAMPLE, max(_SAMPLE_POINTS // size, 2))
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:count]
    points, per_point = cut_to_shortest(data, data.points, rows), data.labels.ndim == 2
    labels = cut_to_shortest(data, data.labels, rows) if per_point else data.labels[rows]
    clean = accuracy(victim.predict(points), labels)

    def tolerates(change: Callable[..., Tensor], *settings: object) -> bool:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            try:
                return bool(accuracy(victim.predict(change(points, *settings)), labels) >= _TOLERATED * clean)
            except PointnudgeError:  # it takes one number of points only
                return False

    turns = tolerates(turned, data.up, data.channels)
    shares = [] if per_point else [share for share in (0.25, 0.5) if share * points.shape[1] >= _FEWEST_POINTS]
    share = next((each for each in shares if tolerates(thinned, round(each * points.shape[1]), 0.4)), None)
    recipe = Recipe(
        task="segmentation" if per_point else "classification",
        against=against,
        epochs=12,
        epoch_clouds=min(4 * len(data), _EPOCH_CLOUDS, max(_EPOCH_CLOUDS * 1024 // size, 16)),
        batch=min(max(_BATCH_POINTS // size, 2), 32),
        coarse=0.0 if share is None else 0.92,
        ramp=(share or 0.5,),
        turns=turns,
        thin=share is not None,
        stretch=1.05,
        coarse_stretch=1.05,
        rate=1e-3,
        relative=True,
        decay=0.0,
        smoothing=0.1,
        validation=min(count / len(data), 0.1),
        tolerance=0.03,
    )
    note = f"Training on {len(data):,} clouds, {'with' if turns else 'without'} quarter turns and mirror images"
    return recipe, f"{note}{'' if share is None else f', mostly thinned to {share:.0%} of their points'}."
