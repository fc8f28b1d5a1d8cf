"""A victim's answer, from one pass or the vote of several."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointnudge.clouds import Clouds, valid_mask
from pointnudge.goal import NO_PREDICTION, predictions_of


class Verdict(NamedTuple):
    predictions: Tensor  # (B,) or (B, N); −1 where the scores are not numbers
    scores: Tensor  # the mean over the passes
    passes: int


def by_majority(clouds: Clouds, passes: list[Tensor]) -> Verdict:
    """The commonest prediction over the scores of `passes`. Ties go to the class with the higher mean probability."""
    scores = torch.stack(passes)
    votes = predictions_of(scores)
    predictions = votes[0]
    if len(passes) > 1:
        counts = (votes[..., None] == torch.arange(scores.shape[-1], device=votes.device)).sum(0)
        predictions = predictions_of(counts + scores.softmax(-1).mean(0) / 2)
    finite = (clouds.points.isfinite().all(2) | ~valid_mask(clouds)).all(1)
    predictions[~finite] = NO_PREDICTION
    return Verdict(predictions, scores.mean(0), len(passes))
