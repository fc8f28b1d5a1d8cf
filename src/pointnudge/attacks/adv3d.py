"""3D-Adv and its scale-and-shear variant."""

from pydantic import Field
from torch import Tensor

from pointnudge.attacks.loops.adam import AdamAttack, Iterate, MinSpan
from pointnudge.attacks.problem import Problem
from pointnudge.deformation import Deformation
from pointnudge.settings import part


class ThreeDAdv(AdamAttack):
    """Shift all points to lower the margin plus a searched weight times the L2 size (Xiang et al., 2019).

    The default budget is a radius of 0.18. As in the authors' code, the size is not squared. It keeps the smallest
    success, which barely fools the model; `keep=last` gives one that survives more.
    """

    name = "3d-adv"

    steps: int = Field(500, gt=0)
    rounds: int = Field(10, gt=0, description="steps of the search for the weight")
    weight: float = Field(10.0, ge=0, description="of the L2 size, in the first round")
    max_weight: float = Field(80.0, ge=0)

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        return problem.goal.margin(step.scores, self.kappa) + step.weight * step.size

    def weight_range(self) -> tuple[float, float]:
        return self.weight, max(self.max_weight, self.weight)


class SS3DAdv(ThreeDAdv):
    """3D-Adv through random scaling and shearing, in one round, within radius 0.18 (Zhang et al., 2022)."""

    name = "ss-3d-adv"

    rounds: int = Field(1, gt=0)
    min_span: MinSpan = 30.0
    view: Deformation = part(Deformation(p_a=0.5, p_s=0.5))
