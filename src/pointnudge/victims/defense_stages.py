"""Running a user's defence, which may be random or depend on its batch without saying so."""

import torch
from torch import Tensor

from pointnudge.clouds import repeated
from pointnudge.memo import Memo
from pointnudge.victims.behaviour import Behaviour, probe_from
from pointnudge.victims.defense import Defense, Scorer
from pointnudge.victims.generators import Generators

_PLAIN = Behaviour()


def _measured(defense: Defense, inner: Scorer, points: Tensor) -> Behaviour:
    def step(clouds: Tensor) -> Tensor:
        seeds = torch.zeros(len(clouds), dtype=torch.long)
        if type(defense).scores is not Defense.scores:
            return defense.scores(inner, clouds, seeds)
        defended = defense._applied(clouds, seeds)
        xyz = repeated(defended)[:, :, :3]
        # Clouds may come back in any size, so compare as many rows as went in, spread evenly over each.
        sizes = torch.full((len(xyz),), xyz.shape[1]) if defended.lengths is None else defended.lengths.cpu()
        rows = torch.arange(clouds.shape[1]) * sizes[:, None] // clouds.shape[1]
        return xyz[torch.arange(len(xyz))[:, None], rows]

    with torch.no_grad(), Memo().keeping("attacks"):
        return Behaviour.measured(step, probe_from(points), Generators(defense))


class DefenseStages:
    """The behaviour of each defence that has run. Ours declare theirs, so they are not measured."""

    def __init__(self) -> None:
        self._found: list[tuple[Defense, Behaviour]] = []

    def behaviour(self, defense: Defense) -> Behaviour | None:
        if type(defense).__module__.startswith(f"{Defense.package}."):
            return _PLAIN
        return next((behaviour for known, behaviour in self._found if known is defense), None)

    def scores(self, defense: Defense, inner: Scorer, points: Tensor, seeds: Tensor) -> Tensor:
        if (behaviour := self.behaviour(defense)) is None:
            behaviour = _measured(defense, inner, points)
            self._found.append((defense, behaviour))
        if not behaviour.random:
            return behaviour.run(lambda *some: defense.scores(inner, *some), points, seeds)
        with Memo().keeping("attacks"):  # or a later pass would be given the clouds that this one drew
            return behaviour.run(lambda *some: defense.scores(inner, *some), points, seeds)
