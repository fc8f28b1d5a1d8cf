"""AdvPC and its scale-and-shear variant."""

from pydantic import Field

from pointnudge.attacks.optimised import Companion, Optimised
from pointnudge.core import Problem
from pointnudge.networks.autoencoder import AutoEncoder
from pointnudge.networks.checkpoints import auxiliary


class AdvPC(Optimised):
    """Fool the model on the cloud and on an auto-encoder's reconstruction of it (Hamdi et al., 2020)."""

    name = "advpc"
    segments = False

    rounds: int = Field(2, gt=0)
    gamma: float = Field(0.25, ge=0, le=1, description="the reconstruction's share of the loss")
    weights: str = Field("autoencoder", description="the auto-encoder: a shipped name or a checkpoint")

    def companion(self, problem: Problem) -> tuple[float, Companion] | None:
        return (self.gamma, auxiliary(self.weights, AutoEncoder, problem.clean.device)) if self.gamma else None


class SSAdvPC(AdvPC):
    """AdvPC through random scaling and shearing, in one round."""

    name = "ss-advpc"

    rounds: int = Field(1, gt=0)
    p_a: float = Field(0.7, ge=0, le=1)
