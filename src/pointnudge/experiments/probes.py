"""Checks before an audit, so that a broken evaluation never reads as robustness."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from pointnudge.core import Clouds, Goal, Victim
from pointnudge.core.caller import NoGradient
from pointnudge.core.clouds import radii, real, repeated
from pointnudge.core.rates import Rate
from pointnudge.data import Dataset, Source
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.inputs import labelled_for, read


def with_hidden_randomness(victim: Victim, sample: Dataset) -> Victim:
    """`victim`, marked as random if two passes differ though it uses no global generator."""
    with torch.no_grad():
        first, second = (victim.undefended()(sample.points, sample.lengths) for _ in range(2))
    if not first.isfinite().all():
        raise PointnudgeError("the model's scores on clean clouds are NaN or infinite")
    return victim if torch.allclose(first, second, 1e-3, 1e-4) else victim.judged_over(victim.passes, random=True)


def has_gradients(victim: Victim, sample: Dataset) -> bool:
    """Whether white-box attacks can run. Only a plain function may lack gradients; from a module it is an error."""
    assert sample.labels is not None
    points = sample.points.clone().requires_grad_()
    try:
        with torch.enable_grad():
            scores = victim.undefended()(points, sample.lengths)
            margin = Goal(sample.labels).margin(scores).sum()
        gradient = torch.autograd.grad(margin, points, allow_unused=True)[0] if margin.requires_grad else None
        if gradient is None:
            raise NoGradient
    except NoGradient as error:
        if isinstance(victim.model, nn.Module):
            raise PointnudgeError(f"{error} (in an audit: --threat query)") from error
        return False
    gradient = gradient[:, :, :3][real(Clouds(points, sample.lengths))]
    if gradient.isfinite().float().mean() < 0.5:
        raise PointnudgeError(
            "most of the model's gradient is NaN or infinite, often from a square root or norm at zero; "
            "fix that, or audit with --threat query"
        )
    sizes = real(Clouds(points, sample.lengths)).sum(1).tolist()
    flat = sum(not part.nan_to_num(0, 0, 0).any() for part in gradient.split(sizes))
    if flat > len(sample) / 4:
        raise PointnudgeError(
            f"the model's gradient is zero on {flat} of {len(sample)} clouds, as when it rounds its input or "
            "returns saturated probabilities; return logits, or audit with --threat query"
        )
    return True


def _alternatives(sample: Dataset) -> Iterator[tuple[str, Tensor]]:
    """The usual mismatches between data and a model, each with the clouds as they would be without it."""
    points = repeated(Clouds(sample.points, sample.lengths))
    xyz, rest = points[:, :, :3], points[:, :, 3:]
    x, y, z = xyz.unbind(2)
    turns = {
        "the data's up axis is z and the model's is y (set --up z)": (x, z, -y),
        "the data's up axis is x and the model's is y (set --up x)": (-y, x, z),
        "the data's up axis is y and the model's is z (turn it, or say --up y for files that were taken as z up)": (
            x,
            -z,
            y,
        ),
    }
    for cause, axes in turns.items():
        yield cause, torch.cat([torch.stack(axes, 2), rest], 2)
    unit = (xyz - xyz.mean(1, keepdim=True)) / radii(xyz)[:, None, None]
    yield (
        "the data's scale or position is not the model's (centre it in the unit sphere)",
        torch.cat([unit, rest], 2),
    )


def spread_over(data: Dataset | Source) -> Dataset:
    """A sample from all over `data`, which may be sorted by class: 128 clouds, or 8 scenes."""
    rows = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))
    labels = read(data, rows[:1]).labels
    return read(data, rows[: 8 if labels is not None and labels.ndim == 2 else 128])


def doubts(victim: Victim, data: Dataset | Source, accuracy: Rate) -> list[str]:
    """A note for results whose clean `accuracy` is so low that the model and the data may not match."""
    if accuracy.high >= 0.8:
        return []
    found = mismatch(victim, labelled_for(victim, spread_over(data), 0))
    return [] if found is None else [f"For {victim.name}, {found}."]


def mismatch(victim: Victim, sample: Dataset) -> str | None:
    """If the model is near chance on `sample`, or plainly mismatched with it: that, and the likeliest cause."""
    labels, victim = sample.labels, victim.undefended()
    assert labels is not None
    verdict = victim.verdict(Clouds(sample.points, sample.lengths), 0)
    Goal(labels).check(verdict.scores)
    mask = (
        real(Clouds(sample.points, sample.lengths)) if labels.ndim == 2 else torch.ones(len(labels), dtype=torch.bool)
    )
    classes = verdict.scores.shape[-1]

    def skill(right: Tensor) -> float:
        """Accuracy on a scale from chance, 0, to perfect, 1."""
        return (float(right[mask].float().mean()) - 1 / classes) / (1 - 1 / classes)

    found = skill(verdict.predictions == labels)
    constant = len(verdict.predictions[mask].unique()) == 1 < len(labels[mask].unique()) and len(labels) >= 8
    if found >= 0.5 and not constant:
        return None
    causes = {cause: skill(victim.predict(points, sample.lengths) == labels) for cause, points in _alternatives(sample)}
    if mask.sum() >= 3 * len(labels[mask].unique()):  # with fewer, any predictions fit some order
        from scipy.optimize import linear_sum_assignment

        confusion = (labels[mask] * classes + verdict.predictions[mask]).bincount(minlength=classes**2)
        order = torch.from_numpy(linear_sum_assignment(confusion.view(classes, classes).numpy(), maximize=True)[1])
        cause = "the data's classes are in another order than the model's (name the model's, with --classes)"
        causes[cause] = skill(verdict.predictions == order[labels]) - 0.1  # fitted, so it flatters itself
    cause = max(causes, key=causes.__getitem__)
    explained = causes[cause] > found + 0.3 and len(labels) >= 8
    if explained or constant or found < 0.15:
        accuracy = float((verdict.predictions == labels)[mask].float().mean())
        advice = (
            f"the likeliest cause is that {cause}"
            if explained
            else "unless they are attacked already, check the up axis, scale and class order"
        )
        return f"clean accuracy is {accuracy:.0%} on {len(labels)} clouds, where chance is {1 / classes:.0%}; {advice}"
    return None
