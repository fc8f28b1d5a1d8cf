"""One attack on clouds in memory, with its metrics."""

from dataclasses import dataclass, replace

from pointnudge.attacks import attack, matched_noise
from pointnudge.core import Attack, Budget, Result, Victim
from pointnudge.core.clouds import real
from pointnudge.core.deformation import upright
from pointnudge.core.rates import Rate, mean_iou, overlaps, rate, row_tallies
from pointnudge.core.result import DISTORTIONS
from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError
from pointnudge.experiments.inputs import labelled_for
from pointnudge.experiments.probes import doubts


@dataclass(frozen=True)
class Outcome:
    result: Result
    access: str
    rates: dict[str, Rate]
    means: dict[str, float]


def attacked(
    victim: Victim, data: Dataset, method: Attack, budget: Budget | None, target: str | None, seed: int
) -> Outcome:
    data = labelled_for(victim, data, seed)
    if target == "data" and data.targets is None:
        raise PointnudgeError("the target cannot be 'data': the data holds no targets")
    targets = data.targets if target == "data" else target
    result = attack(
        victim, data.points, data.labels, upright(method, data.up), budget=budget, targets=targets,
        lengths=data.lengths, seed=seed,
    )  # fmt: skip
    before = victim.predict(data.points, data.lengths, seed=seed)
    defended = victim.defenses != victim.undefended().defenses
    bare = victim.undefended().predict(data.points, data.lengths, seed=seed) if defended else before
    noise = victim.verdict(matched_noise(result, seed), seed).predictions
    mask = real(result.clean_clouds) if before.ndim == 2 else None
    counted = row_tallies(result.labels, bare, before, result.predictions, noise, result.targets, mask)
    means = {name: float(getattr(result, name).float().mean()) for name in (*DISTORTIONS, "queries", "gradients")}
    if mask is not None:
        labels, predictions = result.labels[mask], result.predictions[mask]
        means["miou"] = mean_iou(overlaps(labels, predictions, int(max(labels.max(), predictions.max())) + 1))
    rates = {name: rate(name, tally, mask is not None) for name, tally in counted.items()}
    notes = (*data.notes, *result.notes, *doubts(victim, data, rates["clean_accuracy"]))
    result = replace(result.described(data), notes=notes)
    return Outcome(result, method.access + ", through the defence" * defended, rates, means)
