"""The search behind sparse-search and query-search: over where a few points go, not which points move.

Max pooling gives most points no gradient, but a point far from the surface nearly always wins some
channels. So positions are proposed at the edge of reach, and the nearest clean point travels to each.
"""

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.attacks.loops.forward import Forward
from pointnudge.attacks.problem import Problem
from pointnudge.clouds import radii

_SITES = 256
_PATIENCE = 8  # attempts after which the clouds still standing are worth preparing for many more


def reach(problem: Problem) -> Tensor:
    """How far each of the budget's points can move (B, 1, 1); the cloud's diameter if nothing limits it."""
    budget, diameter = problem.budget, 2 * radii(problem.clean)
    limits = [
        budget.radius,
        None if budget.box is None else budget.box * 3**0.5,
        None if budget.l2 is None else budget.l2 / problem.movable**0.5,
    ]
    given = [torch.as_tensor(limit).to(diameter).expand_as(diameter) for limit in limits if limit is not None]
    return torch.stack(given or [diameter]).amin(0)[:, None, None]


def sites(problem: Problem, distance: Tensor) -> Tensor:
    """Positions (B, S, 3) at `distance` from the cloud, ordered so that each is far from all before it."""
    clean, draws = problem.clean, problem.draws
    spots = ops.gather(clean, draws.integers(clean.shape[1], 4 * _SITES)) + distance * draws.directions(4 * _SITES)
    for _ in range(2):
        anchors = ops.gather(clean, ops.nearest(spots, clean, 1)[:, :, 0])
        spots = anchors + distance * functional.normalize(spots - anchors, dim=2)
    return ops.gather(spots, ops.farthest_points(spots, _SITES))


def placed(problem: Problem, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The clouds with a different point sent towards each of `positions` (B, P, 3), and those points (B, P).

    A position takes the nearest point that an earlier position has not.
    """
    clean = problem.clean
    choices = ops.nearest(positions, clean, min(positions.shape[1], 16))
    index = choices[:, :, 0]
    numbers = torch.arange(index.shape[1], device=index.device).expand_as(index)
    rank = torch.zeros_like(index)
    for _ in range(choices.shape[2]):
        owner = torch.full_like(clean[:, :, 0], index.shape[1], dtype=torch.long)
        beaten = owner.scatter_reduce_(1, index, numbers, "amin").gather(1, index) != numbers
        if not beaten.any():
            break
        rank = (rank + beaten).clamp(max=choices.shape[2] - 1)
        index = choices.gather(2, rank[:, :, None])[:, :, 0]
    else:
        owner = torch.full_like(owner, index.shape[1]).scatter_reduce_(1, index, numbers, "amin")
    moved = ops.gather(positions, owner.clamp(max=index.shape[1] - 1))
    return problem.project(torch.where((owner < index.shape[1])[:, :, None], moved, clean)), index


class Search:
    """Tries placements, keeps each cloud's best, and drops a cloud from `problem` once it is fooled.

    If `forward` runs in low precision, each success is checked in float32.
    """

    def __init__(self, problem: Problem, forward: Forward) -> None:
        self._forward, self._attempts = forward, 0
        self.result = problem.clean.clone()
        self.fooled = torch.zeros(len(problem), dtype=torch.bool, device=problem.clean.device)
        self.problem = problem
        self._rows = torch.arange(len(problem), device=problem.clean.device)
        # Tensors with a row per standing cloud; they lose the rows of those that fall.
        distance = reach(problem)
        self.state = {"reach": distance, "sites": sites(problem, distance)}
        self.state["best"] = self.state["sites"][:, :1].expand(-1, problem.movable, -1)
        self.state["lowest"] = torch.full_like(distance[:, 0, 0], torch.inf)
        self.state["overall"] = self.state["lowest"].clone()
        self.drop(problem.confirmed(problem.clean, problem.fooled(problem.scores(problem.clean)) == 1))

    def __bool__(self) -> bool:
        return len(self._rows) > 0

    def attempt(self, positions: Tensor, *, gradient: bool = False) -> None:
        """One pass. Leaves the reached positions in state "tried", and their gradient in "gradient"."""
        self._attempts += 1
        if self._attempts == _PATIENCE:
            self.problem = self.problem.cached()
        problem, state = self.problem, self.state
        xyz, index = placed(problem, positions)
        passed = self._forward(problem, xyz.requires_grad_(gradient), index)
        margin = problem.goal.margin(passed.scores)
        if gradient:
            state["gradient"] = ops.gather(problem.gradient(margin, xyz), index)
        xyz, margin = xyz.detach(), margin.detach().nan_to_num(torch.inf)
        state["tried"] = ops.gather(xyz, index)
        state["best"] = torch.where((margin < state["lowest"])[:, None, None], state["tried"], state["best"])
        state["lowest"] = state["lowest"].minimum(margin)
        fooled = passed.fooled(problem, xyz, torch.ones_like(margin, dtype=torch.bool))
        fooled = problem.confirmed(xyz, fooled == 1)
        better = (margin < state["overall"]) | fooled
        state["overall"] = state["overall"].minimum(margin)
        self.result[self._rows[better]] = xyz[better]
        self.drop(fooled)

    def drop(self, done: Tensor, *, fooled: bool = True) -> None:
        if done.any():
            self.fooled[self._rows[done]] = fooled
            self._rows, self.problem = self._rows[~done], self.problem[~done]
            self.state = {name: values[~done] for name, values in self.state.items()}

    def proposal(self, step: int, steps: int, fresh: int) -> Tensor:
        """Placement `step` of a random search of `steps`: `fresh` new ones, then ever smaller changes to the best."""
        left = 1 - step / steps
        if step < fresh:
            return self.explore(step, 1.0)
        if step % 2:
            return self.explore(fresh + (step - fresh) // 2, 0.4 * left**2)
        return self.gathered(0.5 * left + 0.1, 0.4 * left**2)

    def explore(self, number: int, share: float) -> Tensor:
        """The best placement with a `share` of its points, at least one, sent to other sites.

        A single point visits the sites in their order, of which `number` is the next.
        """
        bank, best = self.state["sites"], self.state["best"]
        if best.shape[1] == 1:
            return bank[:, number % bank.shape[1], None]
        return self._mixed(ops.gather(bank, self.problem.draws.integers(bank.shape[1], best.shape[1])), share)

    def gathered(self, spread: float, share: float) -> Tensor:
        """The best placement with a `share` of its points sent near others of it, or jittered if it has one."""
        best, draws = self.state["best"], self.problem.draws
        near = ops.gather(best, draws.integers(best.shape[1], best.shape[1]))
        return self._mixed(near + spread * self.state["reach"] * draws.normal(best.shape[1], 3), share)

    def _mixed(self, fresh: Tensor, share: float) -> Tensor:
        count = fresh.shape[1]
        chosen = self.problem.draws.distinct(count, count) < max(round(share * count), 1)
        return torch.where(chosen[:, :, None], fresh, self.state["best"])
