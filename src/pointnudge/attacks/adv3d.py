"""3D-Adv and its scale-and-shear variant."""

from pydantic import Field

from pointnudge.attacks.optimised import Optimised


class ThreeDAdv(Optimised):
    """Shift all points, trading the margin against the L2 size (Xiang et al., 2019)."""

    name = "3d-adv"

    steps: int = Field(500, gt=0)
    rounds: int = Field(10, gt=0, description="steps of the search for the weight")
    weight: float = Field(10.0, ge=0, description="of the L2 size, in the first round")
    max_weight: float = Field(80.0, ge=0)

    def weight_range(self) -> tuple[float, float]:
        return self.weight, max(self.max_weight, self.weight)


class SS3DAdv(ThreeDAdv):
    """3D-Adv through random scaling and shearing, in one round."""

    name = "ss-3d-adv"

    rounds: int = Field(1, gt=0)
    p_a: float = Field(0.5, ge=0, le=1)
    p_s: float = Field(0.5, ge=0, le=1)
