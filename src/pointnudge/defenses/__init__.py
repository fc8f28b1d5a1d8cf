"""The defences, one file per method. `Victim.behind` puts them in front of a model."""

from pointnudge.defenses.deform import Deform
from pointnudge.defenses.dup_net import DUPNet
from pointnudge.defenses.implicit_opt import ConvONetOpt, ONetOpt
from pointnudge.defenses.onet_remesh import ONetRemesh
from pointnudge.defenses.remove_far import RemoveFar
from pointnudge.defenses.sor import SOR
from pointnudge.defenses.srs import SRS
from pointnudge.defenses.vote import Vote

__all__ = ["SOR", "SRS", "ConvONetOpt", "DUPNet", "Deform", "ONetOpt", "ONetRemesh", "RemoveFar", "Vote"]
