"""Rates that carry their denominator and a 95% interval, and the metrics made of them."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pointnudge.goal import NO_PREDICTION, Goal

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
    def over(cls, counts: Tensor | np.ndarray, totals: Tensor | np.ndarray | None, of: str) -> Rate:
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


def tally(event: Tensor, among: Tensor) -> Tally:
    """Per cloud, on how many of the labels `among` the `event` happened."""
    return (event & among).view(len(among), -1).sum(1), among.view(len(among), -1).sum(1)


def tallies(goal: Goal, counted: Tensor, undefended: Tensor, before: Tensor, after: Tensor) -> dict[str, Tally]:
    """Each rate's numerator and denominator per cloud, from the predictions `before` and `after` an attack.

    `t_rans`, the attack success rate, is Eq. 15 of the scale-and-shear paper. It counts what the `undefended`
    model had right, so a defence's own errors show in it. `flip_rate` is the Nudge paper's "success rate".
    """
    labels, answered = goal.labels, after != NO_PREDICTION
    found = {
        "accuracy": tally(after == labels, counted),
        "flip_rate": tally((after != before) & answered, counted),
        "t_rans": tally((after != labels) & answered, counted & (undefended == labels)),
    }
    if goal.targets is not None:
        found["target_hit"] = tally(after == goal.targets, counted & (goal.targets != labels))
    return found


def rate(name: str, counts: Tally, unit: str) -> Rate:
    among = {"t_rans": " right before the attack", "target_hit": " not of the target class"}
    return Rate.over(*counts, unit + among.get(name.removeprefix("noise_"), ""))
