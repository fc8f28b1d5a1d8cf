"""Checks before an audit, so that a broken evaluation never reads as robustness."""

from collections.abc import Sequence

import torch
from torch import nn

from pointnudge.clouds import Clouds, valid_mask
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.comparison import paired_p_value
from pointnudge.evaluation.inputs import task_for
from pointnudge.evaluation.rows import Row, accuracies, chosen
from pointnudge.goal import Goal
from pointnudge.victims.adapter import NoGradient
from pointnudge.victims.victim import Victim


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
            margin = Goal(sample.labels, task=task_for(victim, sample)).margin(scores).sum()
        gradient = torch.autograd.grad(margin, points, allow_unused=True)[0] if margin.requires_grad else None
        if gradient is None:
            raise NoGradient
    except NoGradient as error:
        if isinstance(victim.model, nn.Module):
            raise PointnudgeError(f"{error} (in an audit: --threat query)") from error
        return False
    gradient = gradient[:, :, :3][valid_mask(Clouds(points, sample.lengths))]
    if gradient.isfinite().float().mean() < 0.5:
        raise PointnudgeError(
            "most of the model's gradient is NaN or infinite, often from a square root or norm at zero; "
            "fix that, or audit with --threat query"
        )
    sizes = valid_mask(Clouds(points, sample.lengths)).sum(1).tolist()
    flat = sum(not part.nan_to_num(0, 0, 0).any() for part in gradient.split(sizes))
    if flat > len(sample) / 4:
        raise PointnudgeError(
            f"the model's gradient is zero on {flat} of {len(sample)} clouds, as when it rounds its input or "
            "returns saturated probabilities; return logits, or audit with --threat query"
        )
    return True


def beaten_by_less_knowledge(rows: Sequence[Row]) -> list[str]:
    """Doubts from attacks that know less than the white-box one at the same budget, and still clearly beat it."""
    doubts: dict[tuple[str, str], str] = {}
    for strong in rows:
        if not strong["access"].startswith("white-box") or "blind" in strong["access"]:
            continue
        for weak in chosen(rows, {"level": strong["level"], "kind": strong["kind"]}):
            theirs, ours = accuracies(weak), accuracies(strong)
            gap = ours.mean() - theirs.mean()
            if weak["access"] == strong["access"] or gap <= 0.02:
                continue
            if paired_p_value(ours, theirs) < (0.2 if gap > 0.15 else 0.05):
                name = "blind" if "blind" in weak["access"] else weak["threat"]
                doubts.setdefault(
                    (name, strong["kind"]),
                    f"Masked gradients: at {strong['budget']} the {name} attack leaves {theirs.mean():.0%} "
                    f"accuracy and the white-box one {ours.mean():.0%}. The worst case counts the lower; "
                    "the true figure may be lower still.",
                )
    return list(doubts.values())
