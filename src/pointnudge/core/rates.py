"""Rates that carry their denominator and a 95% interval, and the metrics made of them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pointnudge.core.goal import NO_PREDICTION

_Z = 1.959964


@dataclass(frozen=True)
class Rate:
    count: int
    total: int
    of: str  # what `total` counts
    value: float | None  # None when there is nothing to count
    low: float
    high: float

    def __str__(self) -> str:
        return "–" if self.value is None else f"{self.value:.1%} ({self.low:.0%}–{self.high:.0%})"

    @classmethod
    def over(cls, counts: Tensor | np.ndarray, totals: Tensor | np.ndarray | None, of: str) -> "Rate":
        """The rate from each cloud's count and total, with Wilson's interval.

        A cloud's points are not independent, so with many to a cloud the interval is that of the
        number of independent trials that would vary as much between clouds.
        """
        hits = np.asarray(counts, dtype=float)
        tries = np.ones_like(hits) if totals is None else np.asarray(totals, dtype=float)
        count, total, clouds = int(hits.sum()), int(tries.sum()), int((tries > 0).sum())
        if not total:
            return cls(0, 0, of, None, 0.0, 1.0)
        value, trials = count / total, float(clouds)
        if total > clouds > 1 and (scatter := float(((hits - value * tries) ** 2).sum())) > 0:
            from scipy.stats import t

            variance = scatter / total**2 * clouds / (clouds - 1) * (t.ppf(0.975, clouds - 1) / _Z) ** 2
            trials = min(value * (1 - value) / variance, total)
        centre = (value + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
        half = _Z * math.sqrt(value * (1 - value) / trials + _Z**2 / (4 * trials**2)) / (1 + _Z**2 / trials)
        return cls(count, total, of, value, min(max(centre - half, 0.0), value), max(min(centre + half, 1.0), value))


Tally = tuple[Tensor, Tensor]  # per cloud: how many count, out of how many


def tallies(
    labels: Tensor, before: Tensor, after: Tensor, targets: Tensor | None = None, real: Tensor | None = None
) -> dict[str, Tally]:
    """Each metric's numerator and denominator per cloud, from predictions before and after an attack.

    `t_rans` is Eq. 15 of the scale-and-shear paper; `flip_rate` is the Nudge paper's "success rate".
    `real` marks the labels that are not padding.
    """
    everything = torch.ones_like(labels, dtype=torch.bool) if real is None else real
    answered = after != NO_PREDICTION
    events = {
        "accuracy": (after == labels, everything),
        "flip_rate": ((after != before) & answered, everything),
        "t_rans": ((after != labels) & answered, everything & (before == labels)),
    }
    if targets is not None:
        events["target_hit"] = (after == targets, everything & (targets != labels))
    return {
        name: ((event & among).view(len(labels), -1).sum(1), among.view(len(labels), -1).sum(1))
        for name, (event, among) in events.items()
    }


def row_tallies(
    labels: Tensor,
    undefended: Tensor,
    before: Tensor,
    after: Tensor,
    noise: Tensor,
    targets: Tensor | None,
    real: Tensor | None,
) -> dict[str, Tally]:
    """The clean accuracy, and `tallies` for an attack and for noise of its size.

    T_rans counts what the `undefended` model had right, so a defence's own errors show in it.
    """
    counted = {"clean_accuracy": tallies(labels, before, before, real=real)["accuracy"]}
    for prefix, predictions in (("", after), ("noise_", noise)):
        found = tallies(labels, before, predictions, targets, real)
        found["t_rans"] = tallies(labels, undefended, predictions, targets, real)["t_rans"]
        counted |= {prefix + name: tally for name, tally in found.items()}
    return counted


def rate(name: str, tally: Tally, segments: bool) -> Rate:
    among = {"t_rans": " right before the attack", "target_hit": " not of the target class"}
    return Rate.over(*tally, ("points" if segments else "clouds") + among.get(name.removeprefix("noise_"), ""))


def overlaps(labels: Tensor, predictions: Tensor, classes: int) -> Tensor:
    """Per class, the sizes of the intersection and the union of labelled and predicted points: (2, K)."""
    both = labels[labels == predictions].bincount(minlength=classes)
    either = labels.bincount(minlength=classes) + predictions[predictions >= 0].bincount(minlength=classes) - both
    return torch.stack([both, either])


def mean_iou(overlap: Tensor) -> float:
    """The mean intersection over union of the classes that occur or are predicted."""
    both, either = overlap[:, overlap[1] > 0]
    return float((both / either).mean())
