"""AOF and its scale-and-shear variant."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.loops.adam import AdamAttack, Companion, Iterate
from pointnudge.attacks.problem import Problem
from pointnudge.budget import Budget
from pointnudge.deformation import Deformation
from pointnudge.errors import PointnudgeError
from pointnudge.settings import part


def low_frequencies(xyz: Tensor, neighbours: int, modes: int) -> Tensor:
    """The eigenvectors (N, modes) with the lowest eigenvalues of one cloud's graph Laplacian."""
    from scipy import linalg, sparse

    index = ops.nearest(xyz[None], xyz[None], neighbours)[0]
    weights = torch.exp(-(xyz[index] - xyz[:, None]).square().sum(2)).cpu().numpy()
    rows = np.arange(0, index.numel() + 1, index.shape[1])
    links = sparse.csr_array((weights.ravel(), index.cpu().numpy().ravel(), rows), shape=(len(xyz), len(xyz)))
    laplacian = sparse.csgraph.laplacian(links.maximum(links.T))
    if xyz.is_cuda and len(xyz) <= 4096:
        return torch.linalg.eigh(torch.from_numpy(laplacian.toarray()).to(xyz)).eigenvectors[:, :modes].contiguous()
    if len(xyz) < 600 + 9 * modes:  # where the dense solver is the faster
        vectors = linalg.eigh(laplacian.toarray(), subset_by_index=(0, modes - 1))[1]
    else:
        start = np.random.default_rng(0).random(len(xyz))
        vectors = sparse.linalg.eigsh(laplacian.astype(float).tocsc(), modes, sigma=-0.01, v0=start)[1]
    return torch.from_numpy(np.ascontiguousarray(vectors)).to(xyz)


class AOF(AdamAttack):
    """Fool the model on the cloud and on its low graph frequencies (Liu et al., 2022).

    The default budget is a radius of 0.18. The graph is built once, as the rounds differ only by noise of 1e-7.
    """

    name = "aof"

    rounds: int = Field(2, gt=0)
    gamma: float = Field(0.25, ge=0, le=1, description="the low-frequency cloud's share of the loss")
    modes: int = Field(100, gt=0, description="how many eigenvectors count as low")
    neighbours: int = Field(30, gt=1)

    def check(self, budget: Budget, count: int) -> None:
        super().check(budget, count)
        if count <= self.modes:
            raise PointnudgeError(f"{self.title()} needs more than modes={self.modes} points; a cloud has {count}")

    def loss(self, problem: Problem, step: Iterate) -> Tensor:
        whole, low = (problem.goal.margin(scores, self.kappa) for scores in (step.scores, step.companion))
        return (1 - self.gamma) * whole + self.gamma * low

    def companion(self, problem: Problem) -> Companion | None:
        if not self.gamma:
            return None
        basis = torch.stack([low_frequencies(xyz, self.neighbours, self.modes) for xyz in problem.clean])

        def low_part(xyz: Tensor) -> Tensor:
            # AOF steps on the low part as free coordinates, with the high part fixed. That is a step on the
            # cloud itself, in which the low part has the identity as its Jacobian.
            fixed = xyz.detach()
            return (fixed.mT @ basis @ basis.mT).mT + (xyz - fixed)

        return low_part


class SSAOF(AOF):
    """AOF through random scaling and shearing, in one round, within radius 0.18 (Zhang et al., 2022)."""

    name = "ss-aof"

    rounds: int = Field(1, gt=0)
    view: Deformation = part(Deformation(p_a=0.7))
