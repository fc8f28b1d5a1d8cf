"""The attacks, one file per method. `attack` is the single way in."""

from pointnudge.attacks.adv3d import SS3DAdv, ThreeDAdv
from pointnudge.attacks.advpc import AdvPC, SSAdvPC
from pointnudge.attacks.aof import AOF, SSAOF
from pointnudge.attacks.attach import Attach
from pointnudge.attacks.clusters import Clusters
from pointnudge.attacks.detach import Detach
from pointnudge.attacks.entry import attack
from pointnudge.attacks.gradient import Gradient
from pointnudge.attacks.knn import KNN, SSKNN
from pointnudge.attacks.multiview import Multiview
from pointnudge.attacks.noise import Noise, matched_noise
from pointnudge.attacks.nudge import Nudge
from pointnudge.attacks.nudge_de import NudgeDE
from pointnudge.attacks.objects import Objects
from pointnudge.attacks.query_search import QuerySearch
from pointnudge.attacks.sparse_search import SparseSearch

__all__ = [
    "AOF", "KNN", "SSAOF", "SSKNN", "AdvPC", "Attach", "Clusters", "Detach", "Gradient", "Multiview", "Noise",
    "Nudge", "NudgeDE", "Objects", "QuerySearch", "SS3DAdv", "SSAdvPC", "SparseSearch", "ThreeDAdv", "attack",
    "matched_noise",
]  # fmt: skip
