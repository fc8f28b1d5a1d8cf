"""Attacking one object of a scan. An attack sees the object's points alone, so it can change no others."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.attacks.base import Attack
from pointnudge.budget import Budget, sources
from pointnudge.channels import UNNAMED, XYZ
from pointnudge.clouds import Clouds, by_size, merged_clouds, valid_mask
from pointnudge.detection import OBJECT, own_points
from pointnudge.errors import PointnudgeError
from pointnudge.result import Result
from pointnudge.victims.detector import Detector
from pointnudge.victims.object_scores import Aim
from pointnudge.victims.victim import Verdict, Victim

AIMS: tuple[Aim, ...] = ("box", "score")


def put_back(points: Tensor, example: Tensor, own: Tensor) -> Tensor:
    """Whole scans from changed `points` (B, M, C) of the `own` rows of an `example`. Added points come last."""
    rows, scans = own.nonzero()[:, 0], example.expand(len(points), -1, -1)
    if points.shape[1] >= len(rows):
        return torch.cat([scans.index_copy(1, rows, points[:, : len(rows)]), points[:, len(rows) :]], 1)
    places = rows[sources(points[:, :, :3].detach(), example[None, rows, :3].expand(len(points), -1, -1))]
    others = (~own).nonzero()[:, 0].expand(len(points), -1)
    order = torch.cat([others, places], 1).argsort(dim=1, stable=True)
    return torch.cat([scans[:, ~own], points], 1).take_along_dim(order[:, :, None], 1)


def taken_out(changed: Tensor, own: Tensor) -> Tensor:
    """The inverse of `put_back`, for one scan."""
    if len(changed) < len(own):
        return changed[own_points(changed)]
    return changed[torch.cat([own, own.new_ones(len(changed) - len(own))])]


class ObjectView(Victim):
    """A detector as a classifier of one object's `points`, around which the rest of the scan stays as it is."""

    def __init__(self, detector: Detector, example: Tensor, aim: Aim) -> None:
        vars(self).update(vars(detector.searching(aim)))
        self._detector, self.example, self.own = detector, example, own_points(example)
        self.points = example[self.own]

    @property
    def allows_low_precision(self) -> bool:
        return self._detector.allows_low_precision

    def _whole(self, clouds: Clouds) -> Clouds:
        example, own = (each.to(clouds.points.device) for each in (self.example, self.own))
        rows, parts = zip(*by_size(clouds, self.batch_points), strict=True)
        return merged_clouds(rows, [Clouds(put_back(part, example, own)) for part in parts])

    def scores(self, clouds: Clouds, seeds: Tensor, depth: int = 0) -> Tensor:
        return super().scores(clouds if depth else self._whole(clouds), seeds, depth)

    def verdict(self, clouds: Clouds, seed: int) -> Verdict:
        return self._detector._with(defenses=self.defenses).verdict(self._whole(clouds), seed)


def _examples(clouds: Clouds) -> list[Tensor]:
    return [points[mask] for points, mask in zip(clouds.points, valid_mask(clouds), strict=True)]


def _batch(examples: Sequence[Tensor]) -> Clouds:
    return merged_clouds(torch.arange(len(examples)).split(1), [Clouds(each[None]) for each in examples])


def _fitted(budget: Budget, method: Attack, count: int) -> Budget:
    """`budget` for an object of `count` points: a far one may have fewer than it allows to be changed."""
    if budget.points is None or method.changes == "adds":
        return budget
    return replace(budget, points=min(budget.points, count - (method.changes == "removes")))


def _with_each_aim(run: Callable[..., Result], detector: Detector, example: Tensor, aims: Sequence[Aim]) -> Result:
    """One run per aim, until one hides the object. A loss that mixed the aims would reach neither."""
    held, only = None, torch.tensor([0])
    for aim in aims:
        view = ObjectView(detector, example, aim)
        result = run(view, view.points[None], [detector.label_of(example)])
        held = result if held is None else held.updated(only, result, result.success)
        if held.success.all():
            break
    assert held is not None
    return held


def attack_objects(
    attack: Callable[..., Result],
    detector: Detector,
    clouds: Clouds,
    method: Attack,
    budget: Budget,
    targets: Any,
    seed: int,
    channels: Sequence[str] | None,
) -> Result:
    """`attack` on each example's object, with whole scans in the result. Distortions are those of the object."""
    if targets is not None:
        raise PointnudgeError("an attack on a detector hides objects, so it takes no targets")
    if budget.angle is not None:
        raise PointnudgeError("an object's box is fixed, so an attack on a detector cannot turn it")
    aims = AIMS[: 1 if method.access == "none" else None]
    if (cap := getattr(method, "queries", None)) is not None:  # the runs share it
        method = method.changed(queries=cap // len(aims))
    detector.settled(*clouds)
    channels = channels or (*XYZ, *[UNNAMED] * (clouds.points.shape[2] - len(XYZ) - len(OBJECT)), *OBJECT)
    results, scans = [], []
    with progress.task(f"Attacking with {method.title()}", len(clouds.points)) as advance, progress.shown_by(None):
        for row, example in enumerate(_examples(clouds)):
            own = own_points(example)
            fitted = _fitted(budget[torch.tensor([row])], method, int(own.sum()))
            run = partial(attack, method=method, budget=fitted, seed=seed, channels=channels)
            results.append(_with_each_aim(run, detector, example, aims))
            scans.append(put_back(results[-1].points, example, own)[0])
            advance(1)
    joined: dict[str, Any] = {
        each.name: torch.cat([getattr(result, each.name) for result in results])
        for each in fields(Result)
        if isinstance(value := getattr(results[0], each.name), Tensor) and value.ndim == 1
    }
    joined |= dict(zip(("points", "lengths", "clean", "clean_lengths"), (*_batch(scans), *clouds), strict=True))
    notes = tuple(sorted({note for result in results for note in result.notes}))
    return replace(results[0], budget=str(budget), notes=notes, **joined)


def around_objects(change: Callable[[Result], Clouds], result: Result) -> Clouds:
    """`change`, such as noise of the attack's size, made to each example's object and put back in its scan."""
    examples = _examples(result.clean_clouds)
    owns = [own_points(example) for example in examples]
    clean = _batch([example[own] for example, own in zip(examples, owns, strict=True)])
    attacked = _batch([taken_out(scan, own) for scan, own in zip(_examples(result.clouds), owns, strict=True)])
    objects = replace(
        result, points=attacked.points, lengths=attacked.lengths, clean=clean.points, clean_lengths=clean.lengths,
        channels=None,
    )  # fmt: skip
    changed = _examples(change(objects))
    return _batch([put_back(each[None], *place)[0] for each, *place in zip(changed, examples, owns, strict=True)])
