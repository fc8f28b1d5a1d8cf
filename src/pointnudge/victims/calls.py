"""How to get one model's logits, once that has been settled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pointnudge.data.classes import MODELNET10, MODELNET40, positions
from pointnudge.devices import is_out_of_memory
from pointnudge.errors import PointnudgeError
from pointnudge.victims.conventions import Convention
from pointnudge.victims.outputs import Reading
from pointnudge.victims.trials import Fit, Invoke, first_fit

_MODELNET10_PLACES = positions(MODELNET10, MODELNET40).tolist()


@dataclass(frozen=True)
class Call:
    fit: Fit
    width: int  # the channels of the clouds that it was settled on
    takes_one_cloud: bool = False
    needs_two_clouds: bool = False
    keeps_modelnet10: bool = False

    @classmethod
    def found(
        cls, invoke: Invoke, conventions: Sequence[Convention], reading: Reading, probe: Tensor, may_be_modelnet40: bool
    ) -> Call:
        """The first of `conventions` that works on `probe`, or else on its first cloud alone."""
        readings = [reading, replace(reading, classes=len(MODELNET40))] if may_be_modelnet40 else [reading]
        try:
            call = cls(first_fit(invoke, conventions, readings, probe), probe.shape[2])
        except Exception as error:
            try:
                call = cls(first_fit(invoke, conventions, readings, probe[:1]), probe.shape[2], takes_one_cloud=True)
            except PointnudgeError:
                raise error from error.__cause__
        call = replace(call, keeps_modelnet10=call.fit.reading.classes != reading.classes)
        try:
            call.logits(invoke, probe[:1])
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return replace(call, needs_two_clouds=True)
        return call

    def suits(self, points: Tensor) -> bool:
        """Whether it holds for `points` too. With other channels, the model may take more, or fewer, or no category."""
        width, convention = points.shape[2], self.fit.convention
        dropped_some = convention.channels < self.width and all(role != "category" for _, role in convention.arguments)
        return width == self.width or (dropped_some and width >= convention.channels)

    def logits(self, invoke: Invoke, points: Tensor) -> Tensor:
        if self.needs_two_clouds and len(points) == 1:
            return self.logits(invoke, torch.cat([points, points.detach()]))[:1]
        scores = self.fit.logits(invoke, points).to(points.device)
        return scores[..., _MODELNET10_PLACES] if self.keeps_modelnet10 else scores

    def notes(self) -> list[str]:
        convention, reading = self.fit
        item = "" if reading.select is None else f"item {reading.select!r} of "
        kind = "class numbers" if reading.kind == "labels" else reading.kind or "logits"
        notes = {
            f"The model is given {convention}, and {item}its output is read as {kind}.": True,
            "Took the model's 40 scores to be ModelNet40's classes, and kept ModelNet10's.": self.keeps_modelnet10,
            "The model fails on a batch of one, so a single cloud is given twice.": self.needs_two_clouds,
            "The model fails on a batch of two, so each cloud is run alone.": self.takes_one_cloud,
        }
        return [note for note, holds in notes.items() if holds]
