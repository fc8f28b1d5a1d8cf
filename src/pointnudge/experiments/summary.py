"""From stored shards to a study's rows of rates and sizes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointnudge.core import Clouds, Result
from pointnudge.core.clouds import real
from pointnudge.core.draws import identities
from pointnudge.core.rates import mean_iou, overlaps, rate, row_tallies
from pointnudge.experiments.columns import MEANS
from pointnudge.experiments.examples import example
from pointnudge.experiments.performing import Arrays
from pointnudge.experiments.running import Shards
from pointnudge.experiments.store import Store
from pointnudge.experiments.study import Row, Step, Study


def _access(row: Row) -> str:
    craft, verdicts = row.verdicts.craft, row.verdicts
    if craft.is_clean or craft.attack.access == "none":
        return "none"
    if craft.model != verdicts.model:
        return "transfer"
    if verdicts.defenses:
        return f"{craft.attack.access}, {'through' if craft.through else 'blind to'} the defence"
    return craft.attack.access


class _RowTotals:
    """A few numbers per cloud; the clouds themselves are let go."""

    def __init__(self, study: Study, row: Row) -> None:
        self.study, self.row = study, row
        self.values: dict[str, list[float]] = defaultdict(list)
        self.overlap: Tensor | None = None
        self.examples: list[dict[str, Any]] = []
        self.notes: set[str] = set()
        self.seconds = 0.0

    def add(self, load: Callable[[Step], Arrays]) -> None:
        made, judged = load(self.row.verdicts.craft), load(self.row.verdicts)
        result = Result.from_arrays(made)
        bare, before = (torch.tensor(load(each)["predictions"]) for each in self.study.baselines(self.row))
        after, labels, targets = torch.tensor(judged["predictions"]), result.labels, result.targets
        mask = real(result.clean_clouds) if labels.ndim == 2 else None
        counted = row_tallies(labels, bare, before, after, torch.tensor(judged["noise"]), targets, mask)
        for name, (count, total) in counted.items():
            self.values[f"{name}.count"] += count.tolist()
            self.values[f"{name}.total"] += total.tolist()
        for name in MEANS:
            self.values[name] += (made | judged)[name].tolist()
        if mask is None:
            self.values["prediction"] += after.tolist()
        else:
            overlap = overlaps(labels[mask], after[mask], int(judged["classes"]))
            self.overlap = overlap if self.overlap is None else self.overlap + overlap
        self.notes.update(result.notes)
        self.seconds += float(made["seconds"])
        self._keep_examples(result, before, after, counted["t_rans"])

    def _keep_examples(self, result: Result, before: Tensor, after: Tensor, fooled: tuple[Tensor, Tensor]) -> None:
        """The first clouds that the attack turned from right to wrong; for clean rows, simply the first."""
        verdicts = self.row.verdicts
        rows = range(len(result)) if verdicts.craft.is_clean else fooled[0].nonzero()[:, 0].tolist()
        for row in rows[: self.row.examples - len(self.examples)]:
            seen = None
            if verdicts.craft.is_clean and after.ndim == 1:
                clouds = Clouds(result.pair(row)[0][None])
                for defense in verdicts.defenses:
                    clouds = defense(*clouds, seed=self.study.seed)
                seen = clouds.points[0]
            self.examples.append(example(result, row, before[row], after[row], seen))

    def finished(self) -> dict[str, Any]:
        values, craft = {name: np.array(each) for name, each in self.values.items()}, self.row.verdicts.craft
        names = [name.removesuffix(".count") for name in values if name.endswith(".count")]
        segments = self.overlap is not None
        pairs = {
            name: tuple(torch.from_numpy(values[f"{name}.{part}"]) for part in ("count", "total")) for name in names
        }
        means = {name: float(values[name].mean()) for name in MEANS}
        right = values["queries"][values["clean_accuracy.count"] > 0]
        means["median_queries"] = float(np.median(right)) if len(right) else np.nan
        if self.overlap is not None:
            means["miou"] = mean_iou(self.overlap)
        return {
            "data": self.study.name,
            **self.row.columns,
            "settings": "none" if craft.is_clean else str(craft.attack),
            "access": _access(self.row),
            "clouds": len(values["l2"]),
            "rates": {name: asdict(rate(name, (count, total), segments)) for name, (count, total) in pairs.items()},
            "means": {name: value if np.isfinite(value) else None for name, value in means.items()},
            "per_cloud": {
                "right": self.values["accuracy.count"],
                "of": self.values["accuracy.total"] if segments else None,
                "prediction": None if segments else self.values["prediction"],
            },
            "examples": self.examples,
            "notes": sorted(self.notes),
        }


def summarise(study: Study, store: Store, shards: Shards) -> tuple[dict[str, Any], list[dict[str, Any]], list[float]]:
    """A description of the study's data, its rows, and the seconds that each row's attack took."""
    totals = [_RowTotals(study, row) for row in study.rows]
    described: dict[str, Any] = {"classes": study.classes, "names": [], "identities": [], "labels": []}
    for shard in shards.keys:
        load = cache(lambda step, shard=shard: store.read(shard, study.key(step)))
        clean = Result.from_arrays(load(study.clean))
        described["names"] += clean.names or ()
        described["identities"] += [f"{each:016x}" for each in identities(clean.clean_clouds).tolist()]
        described["labels"] += clean.labels.tolist() if clean.labels.ndim == 1 else ()
        for total in totals:
            total.add(load)
    described["notes"] = list(shards.notes)[:12]
    return described, [total.finished() for total in totals], [total.seconds for total in totals]
