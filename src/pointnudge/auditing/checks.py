"""The checks before and after an audit, so that a broken evaluation never reads as robustness."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from pointnudge.auditing.detection import found_objects
from pointnudge.auditing.routes import Access
from pointnudge.auditing.threats import Threat
from pointnudge.clouds import Clouds
from pointnudge.data import Source
from pointnudge.data.dataset import Dataset
from pointnudge.detection import DETECTION
from pointnudge.errors import PointnudgeError
from pointnudge.evaluation.comparison import paired_p_value
from pointnudge.evaluation.inputs import labelled_for, spread_over
from pointnudge.evaluation.mismatch import mismatch
from pointnudge.evaluation.rows import Row, accuracies, chosen
from pointnudge.task import Task
from pointnudge.training.provenance import FittedToAll, unseen
from pointnudge.victims.detector import Detector
from pointnudge.victims.victim import Victim


def checked_sample(victim: Victim, data: Dataset | Source, task: Task, seed: int) -> Dataset:
    """Labelled clouds from all over `data`, once it is clear that they and the victim suit each other."""
    if isinstance(victim, Detector):
        return found_objects(victim, data)
    given = spread_over(data, task.sampled).relabelled(victim.classes)
    victim.settled(given.points, given.lengths)
    if not victim.verdict(Clouds(given.points, given.lengths), seed).scores.amax(-1).isfinite().all():
        raise PointnudgeError("the model's scores on clean clouds are NaN or infinite")
    if cause := mismatch(victim, labelled_for(victim, given, seed)):
        raise PointnudgeError(f"an audit would mean nothing: {cause}")
    return replace(labelled_for(victim.undefended(), given, seed), task=task)


def unseen_clouds(victim: Victim, data: Dataset | Source) -> tuple[Dataset | Source, list[str]]:
    """The clouds that the model was not trained on. If there are none, all of them, with a doubt."""
    try:
        return unseen(victim, data), []
    except FittedToAll:
        return data, ["The model was trained on all of these clouds, so it may be less robust on new ones."]


def why_wrong_size(victim: Victim, sample: Dataset, threat: Threat) -> str | None:
    """Why `threat` cannot run, if it changes the number of points and the model takes one number only."""
    if (changes := threat.methods[0].changes) == "moves" or victim.task == DETECTION:
        return None
    cloud = sample.take([0]).points
    try:
        victim.predict(torch.cat([cloud, cloud[:, :1]], 1) if changes == "adds" else cloud[:, 1:])
    except PointnudgeError:
        return f"the model fails on {'more' if changes == 'adds' else 'fewer'} than {cloud.shape[1]:,} points"
    return None


def doubts_from(access: Access, threats: Sequence[Threat]) -> Iterator[str]:
    if not threats:
        yield "No attack ran, so the audit says nothing about the worst case."
    if not access.sound and (names := [threat.name for threat in threats if threat.needs_gradients]):
        yield (
            f"The model's gradient {access.fault}. So {', '.join(names)} relied on substitutes, which are weaker than "
            "an attacker who has the model: the true figure may be lower."
        )
    if (
        not access.scores
        and not access.labels_only
        and not all(each.needs_gradients or each.transfer for each in threats)
    ):
        yield (
            "The model's scores do not change when its input does, as when they are one-hot or rounded, so they guide "
            "no query attack. Return logits, or set output=labels if a class is all that an attacker gets."
        )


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
