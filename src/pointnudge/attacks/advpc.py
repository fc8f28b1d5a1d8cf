"""AdvPC and its scale-and-shear variant."""

from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.adam import AdamAttack, Companion, Iterate
from pointnudge.attacks.problem import Problem
from pointnudge.deformation import Deformation
from pointnudge.networks.architectures.autoencoder import AutoEncoder
from pointnudge.networks.checkpoints.reading import auxiliary
from pointnudge.settings import part


class AdvPC(AdamAttack):
    """Fool the model on the cloud and on an auto-encoder's reconstruction of it (Hamdi et al., 2020).

    The default budget is a radius of 0.18, as in the scale-and-shear paper; the authors bound each coordinate.
    """

    name = "advpc"
    segments = False

    rounds: int = Field(2, gt=0)
    gamma: float = Field(0.25, ge=0, le=1, description="the reconstruction's share of the loss")
    weights: str = Field("autoencoder", description="the auto-encoder: a shipped name or a checkpoint")

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        whole, rebuilt = (problem.goal.margin(scores, self.kappa) for scores in (step.scores, step.companion))
        return (1 - self.gamma) * whole + self.gamma * rebuilt

    def companion(self, problem: Problem) -> Companion | None:
        return auxiliary(self.weights, AutoEncoder, problem.clean.device) if self.gamma else None


class SSAdvPC(AdvPC):
    """AdvPC through random scaling and shearing, in one round, within radius 0.18 (Zhang et al., 2022)."""

    name = "ss-advpc"

    rounds: int = Field(1, gt=0)
    view: Deformation = part(Deformation(p_a=0.7))
