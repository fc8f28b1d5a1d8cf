"""Signs that a model's answers are hollow, for data whose labels cannot show it: none, or all of one class."""

from typing import NamedTuple

import torch
from torch import Tensor

from pointnudge.clouds import Clouds, centroids, radii, repeated, unit_sphere, valid_mask, with_xyz
from pointnudge.rotations import rotation_matrices
from pointnudge.victims.victim import Verdict, Victim

_PROBES, _PROBES_OF_SCENES = 32, 4
_SATURATED = 30.0  # a lead in logits that trained networks seldom reach on their own kind of data


def top_share(classes: Tensor) -> float:
    """The share of the commonest among some class numbers."""
    return float(classes.unique(return_counts=True)[1].max() / classes.numel())


def _answers(values: Tensor, clouds: Clouds) -> Tensor:
    """A value per cloud or per point, as a flat list without the padding."""
    return values[valid_mask(clouds)] if values.ndim == 2 else values


def _probes(clouds: Clouds, per_point: bool) -> Clouds:
    """Other shapes at about the size and place of `clouds`: half made from them, half from noise."""
    generator, count = torch.Generator().manual_seed(0), _PROBES_OF_SCENES if per_point else _PROBES
    rows = torch.arange(count) % len(clouds.points)
    some = Clouds(repeated(clouds)[rows], None if clouds.lengths is None else clouds.lengths[rows])
    centres = centroids(some)
    xyz = some.points[:, :, :3] - centres
    xyz[1::2] = (torch.rand(xyz.shape, generator=generator) - 0.5)[1::2] * radii(xyz)[1::2, None, None]
    stretch = (0.7 * torch.randn(count, 1, 3, generator=generator)).exp()
    turns = rotation_matrices(torch.randint(-1, 2, (count, 3), generator=generator) * torch.pi / 2)
    return with_xyz(some, (xyz * stretch) @ turns + centres)


def constant_answer(victim: Victim, clouds: Clouds, predictions: Tensor, share: float) -> str | None:
    """A message if nearly all `predictions` are one class, and so are at least `share` of those on other shapes.

    The other shapes tell a constant model from a good one on data that happens to be of one class.
    """
    answers = _answers(predictions, clouds)
    if top_share(answers) < 0.9:
        return None
    probes, label = _probes(clouds, predictions.ndim == 2), int(answers.mode().values)
    if (_answers(victim.predict(*probes), probes) == label).float().mean() < share:
        return None
    name = repr(victim.classes[label]) if victim.classes and label >= 0 else label
    return (
        f"the model gives nearly every cloud the same class, {name}, whatever its shape: "
        "check that its weights are loaded, and the data's unit (--frame)"
    )


def undecided(clouds: Clouds, scores: Tensor) -> str | None:
    """A message if the classes are about equally likely on every cloud, as an untrained network has them."""
    scores = scores[valid_mask(clouds)] if scores.ndim == 3 else scores
    centred = scores - scores.mean(1, keepdim=True)
    if centred.amax(1).median() < 0.5 and len(scores) >= 4 and centred.std(0).max() < 0.08:
        return "the model's scores are almost the same for every class and cloud: check that its weights are loaded"
    return None


class _Response(NamedTuple):
    """How a model answers some clouds and other shapes of their size."""

    answers: Tensor  # on the clouds
    variety: float  # the effective number of classes among all answers
    lead: float  # the median lead of the best score over the next


def _response(victim: Victim, clouds: Clouds, verdict: Verdict | None = None) -> _Response:
    verdict = verdict or victim.verdict(clouds, 0)
    answers, probes = _answers(verdict.predictions, clouds), _probes(clouds, verdict.predictions.ndim == 2)
    counts = torch.cat([answers, _answers(victim.predict(*probes), probes)]).unique(return_counts=True)[1]
    leads = -verdict.scores.topk(2).values.diff()[..., 0]
    variety = torch.special.entr(counts / counts.sum()).sum().exp()
    return _Response(answers, float(variety), float(_answers(leads, clouds).median()))


def wrong_unit(victim: Victim, clouds: Clouds, verdict: Verdict) -> str | None:
    """A message if the model is at home in another unit: its answers here are few, or its scores are saturated."""
    xyz = repeated(clouds)[:, :, :3]
    size, reach = float(radii(xyz).median()), float(xyz.norm(dim=2).amax(1).median())
    normalised = 0.5 < size < 2 and reach < 2
    if victim.frame == "unit":
        found = f"the model takes clouds in the unit sphere, and these have radius {size:.3g} and reach {reach:.3g}"
        return None if normalised else f"{found}: set --frame unit"
    others = {} if normalised else {"in the unit sphere (--frame unit)": unit_sphere(clouds)}
    factors = [factor for factor in (1e-3, 1e-2, 1e2, 1e3) if 0.1 < size * factor < 5000]
    others |= {f"multiplied by {factor:g}": xyz * factor for factor in factors}
    here = _response(victim, clouds, verdict)
    for how, moved in others.items():
        there = _response(victim, with_xyz(clouds, moved))
        varied = there.variety >= 2 * here.variety and top_share(there.answers) < top_share(here.answers)
        calmed = here.lead > max(_SATURATED, 5 * there.lead) and there.variety >= max(0.9 * here.variety, 1.5)
        if (varied or calmed) and there.lead < _SATURATED and (there.answers != here.answers).float().mean() > 0.2:
            sign = "gives most of them the same few classes" if varied else "has saturated scores on them"
            return f"the clouds seem to be in the wrong unit: the model {sign}, but not when they are {how}"
    return None
