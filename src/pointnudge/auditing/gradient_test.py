"""Testing a gradient against the changes in margin that steps really cause."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import progress
from pointnudge.attacks.base import Attack
from pointnudge.attacks.entry import attack
from pointnudge.attacks.loops.placement import reach
from pointnudge.attacks.loops.steps import direction
from pointnudge.attacks.problem import NaNGradient, Problem
from pointnudge.budget import Budget
from pointnudge.data.dataset import Dataset
from pointnudge.victims.adapter import NoGradient
from pointnudge.victims.victim import Victim

_DIRECTIONS = 3  # random ones per cloud
_TINY = 2e-3  # as a share of the tested step: short enough for a network to be linear


class Slopes(NamedTuple):
    """Changes in margin per unit step, with a row per cloud. Each is half the difference of two opposite steps."""

    gain: Tensor  # (B,): along the gradient, with every point moved by the whole step
    random: Tensor  # (B, D): along random directions
    promised: Tensor  # (B, D): what the gradient predicts along those
    tiny: Tensor  # (B, D, 2): the same, measured with a tiny step and with twice that


class _Probe(Attack):
    """Measures `Slopes` and changes nothing. As an attack, it sees the victim just as attacks do."""

    found: Any  # a list that receives each batch's slopes

    def run(self, problem: Problem) -> Tensor:
        clean, length = problem.clean, reach(problem)
        problem.usage.sloped[:] = True  # a zero gradient is a finding here, not an error

        def slope(step: Tensor, share: float = 1.0) -> Tensor:
            if not share:
                return torch.zeros_like(clean[:, 0, 0])
            margins = []
            for sign in (share, -share):
                problem.usage.queries.zero_()  # so that a random victim makes the same draws on both sides
                margins.append(problem.goal.margin(problem.scores(clean + sign * step)))
            return ((margins[0] - margins[1]) / (2 * share)).nan_to_num(0, 0, 0)

        steps = [length * problem.draws.directions(clean.shape[1]) for _ in range(_DIRECTIONS)]
        xyz = clean.clone().requires_grad_()
        try:
            gradient = problem.gradient(problem.goal.margin(problem.scores(xyz)), xyz)
        except NoGradient, NaNGradient:
            gradient = torch.zeros_like(clean)
        share = _TINY * (not problem.victim.random)  # a random victim's gradient is a mean over other draws
        slopes = Slopes(
            slope(length * direction(gradient, "point")),
            torch.stack([slope(step) for step in steps], 1),
            torch.stack([(gradient * step).sum((1, 2)) for step in steps], 1),
            torch.stack([torch.stack([slope(step, share), slope(step, 2 * share)], 1) for step in steps], 1),
        )
        self.found.append(slopes)
        return clean


def _measured(victim: Victim, sample: Dataset, step: float) -> Slopes:
    found: list[Slopes] = []
    with progress.shown_by(None):
        attack(
            victim, sample.points, sample.labels, _Probe(found=found), budget=Budget(radius=step),
            lengths=sample.lengths, channels=sample.channels, task=sample.task,
        )  # fmt: skip
    return Slopes(*(torch.cat(parts).cpu() for parts in zip(*found, strict=True)))


def measured_slopes(victim: Victim, sample: Dataset, step: float) -> Slopes:
    """The slopes at `step`, or at a longer step if the gradient only shows there, as with counted votes."""
    slopes = _measured(victim, sample, step)
    if flat_clouds(slopes) or _beats_random(slopes):
        return slopes
    longer = _measured(victim, sample, 3 * step)
    return longer if _beats_random(longer) else slopes


def _beats_random(slopes: Slopes) -> bool:
    return bool((slopes.gain > _size(slopes.random)).float().mean() > 0.5)


def _size(values: Tensor) -> Tensor:
    return values.square().mean(1).sqrt()


def scores_respond(slopes: Slopes) -> bool:
    """Whether small changes show in the scores. One-hot, rounded or saturated ones hide them from a search."""
    return bool((slopes.random != 0).float().mean() >= 0.5)


def flat_clouds(slopes: Slopes) -> int:
    """How many clouds have no gradient at all."""
    return int((slopes.promised == 0).all(1).sum())


def fault_of(slopes: Slopes) -> str | None:
    """What is wrong with the gradient, if anything, as the end of a sentence about it."""
    if flat := flat_clouds(slopes):
        return f"is missing, zero or NaN on {flat} of the {len(slopes.gain)} clouds tried"
    if not _beats_random(slopes):
        return "points nowhere: a step along it changes the scores no more than a random step"
    if (_size(slopes.random) > 10 * _size(slopes.promised)).float().mean() > 0.5:
        return "is far too small to explain how the scores change"
    once, twice = slopes.tiny.unbind(2)
    linear = _size(once - twice) < 0.2 * _size(once)
    agreement = functional.cosine_similarity(once, slopes.promised, dim=1, eps=1e-30)
    unexplained = linear & (_size(once) > 0.5 * _size(slopes.promised)) & (agreement < 0.8)
    if unexplained.float().mean() > 0.4:
        return "leaves out part of the model: the scores change in directions that it does not predict"
    return None
