"""The attacks, one file per algorithm. `attack` is the single way in, and each class is `pn.attacks.Class`."""

from pointnudge.attacks.base import Attack
from pointnudge.attacks.entry import attack
from pointnudge.attacks.noise import matched_noise
from pointnudge.plugins import classes_by_name

__all__ = ["Attack", "attack", "matched_noise"]
__getattr__ = classes_by_name(__name__, Attack)
