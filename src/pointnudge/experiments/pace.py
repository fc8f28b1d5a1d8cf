"""How long a study will take, and how much of it is done."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from pointnudge.clouds import Clouds
from pointnudge.data import Dataset
from pointnudge.experiments.responses import response
from pointnudge.experiments.study import AttackStep, Step, Study
from pointnudge.victims.victim import Victim


def seconds_per_pass(victim: Victim, sample: Dataset, *, backward: bool) -> float:
    """The measured time of one cloud's pass, or of the four that a random victim's gradient averages."""
    for _ in range(2):  # the first loads kernels
        began = time.perf_counter()
        response(victim, Clouds(sample.points, sample.lengths), 0, count=len(sample), gradient=backward)
    return (time.perf_counter() - began) / len(sample) * (4 if victim.random else 1)


def nominal_passes(step: Step) -> int:
    return step.attack.passes() if isinstance(step, AttackStep) else 2


class Pace:
    """Attacks stop early and skip fooled clouds, so their nominal passes are only a first guess of their time."""

    def __init__(self, study: Study, stored: Iterable[str] = ()) -> None:
        """`stored` has a step's key once for each shard on which it is done already."""
        self._left = Counter({study.key(step): nominal_passes(step) * len(study.data) for step in study.steps})
        self._steps = {study.key(step): step for step in study.steps}
        self._seconds: dict[str, float] = defaultdict(float)
        self._passes: Counter[str] = Counter()
        self._to_go = 1.0
        for key in filter(self._steps.__contains__, stored):
            self._skip(key, study.shard_size)

    def _groups(self, key: str) -> tuple[str, ...]:
        """Whose measured speed stands for a step's: its own, then that of steps like it, then everything's."""
        step = self._steps[key]
        return key, f"{step.model} {step.attack.title() if isinstance(step, AttackStep) else ''}", ""

    def _speed(self, key: str) -> float:
        group = next(each for each in self._groups(key) if self._passes[each])
        return self._seconds[group] / self._passes[group]

    def _skip(self, key: str, clouds: int) -> None:
        self._left[key] -= clouds * nominal_passes(self._steps[key])

    def done(self, key: str, clouds: int, seconds: float) -> float:
        """The share of the whole by which finishing a step on some clouds moves the bar."""
        self._skip(key, clouds)
        for group in self._groups(key):
            self._seconds[group] += seconds
            self._passes[group] += clouds * max(nominal_passes(self._steps[key]), 1)
        expected = sum(passes * self._speed(each) for each, passes in self._left.items() if passes > 0)
        share = self._to_go * (seconds / (seconds + expected) if expected else 1)
        self._to_go -= share
        return share
