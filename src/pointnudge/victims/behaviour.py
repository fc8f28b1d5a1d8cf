"""Measuring whether a model or a defence is random or depends on its batch, and running it accordingly."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from pointnudge.victims.generators import Generators

Step = Callable[[Tensor], Tensor]  # equal-sized clouds to a row of numbers for each


def probe_from(points: Tensor, most: int = 2) -> Tensor:
    """From two to `most` clouds. The last is shrunk and shifted, so that its statistics are not the batch's."""
    probe = points.detach()[torch.arange(min(max(len(points), 2), most)) % len(points)].nan_to_num(0, 0, 0)
    probe[-1, :, :3] = 0.5 * probe[-1, :, :3] + 0.25 * probe[-1, :, :3].amax(0)
    return probe


def differ(first: Tensor, second: Tensor, tolerance: float) -> bool:
    """Whether two results differ by more than `tolerance` times the range of the first's values."""
    if first.shape != second.shape:
        return True
    first, second = first.detach().nan_to_num(0, 0, 0), second.detach().nan_to_num(0, 0, 0)
    rounding = 1e-6 * first.abs().max()
    return bool((first - second).abs().max() > tolerance * (first.max() - first.min()) + rounding)


@dataclass(frozen=True)
class Behaviour:
    """What was found. `generators` are those to seed for each cloud, if it is random."""

    generators: Generators | None = None
    repeatable: bool = True  # whether equal seeds give equal passes
    batch_dependent: bool = False

    @property
    def random(self) -> bool:
        return self.generators is not None

    @classmethod
    def measured(
        cls, step: Step, probe: Tensor, generators: Generators, *, random: bool | None = None, coarse: bool = False
    ) -> Behaviour:
        """The behaviour of `step`, which is `coarse` if it computes in 16 bits.

        Unless `random` says otherwise, drawing from a generator counts even if the passes agree on the probe.
        """
        device, tolerance = probe.device, 1e-2 if coarse else 1e-4
        with generators.restored(device):
            generators.seed(0, device)
            before = generators.position(device)
            first = step(probe)
            draws = generators.position(device) != before
            generators.seed(0, device)
            repeatable = not differ(first, step(probe), tolerance)
            if random is None or (draws and not random):
                random = draws and (random is None or differ(first, step(probe), tolerance))
            if random or not repeatable:
                return cls(generators, repeatable)
            alone = torch.cat([step(cloud) for cloud in probe.split(1)]) if len(probe) > 1 else first
            return cls(batch_dependent=differ(first, alone, max(tolerance, 1e-3)))

    def run(self, step: Callable[[Tensor, Tensor], Tensor], points: Tensor, seeds: Tensor) -> Tensor:
        """`step(points, seeds)`, in such a way that each cloud's result depends on that cloud and its seed alone."""
        if self.generators is None and not self.batch_dependent:
            return step(points, seeds)
        each = zip(points.split(1), seeds.split(1), strict=True)
        if self.generators is None:
            return torch.cat([step(cloud, seed) for cloud, seed in each])
        results = []
        with self.generators.restored(points.device):
            for cloud, seed in each:
                self.generators.seed(int(seed), points.device)
                results.append(step(cloud, seed))
        return torch.cat(results)

    def notes(self, subject: str) -> list[str]:
        if not self.repeatable:
            return [f"{subject} is random, and cannot be seeded: verdicts are by majority, and may vary between runs."]
        if self.random:
            return [f"{subject} is random: its draws are seeded for each cloud, and verdicts are by majority."]
        if self.batch_dependent:
            return [f"{subject} gives a cloud other results in another batch, so each cloud is run alone."]
        return []
