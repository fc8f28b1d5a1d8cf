"""Trying placements of a few points, and keeping each cloud's best."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.attacks.loops.forward import Forward
from pointnudge.attacks.loops.placement import added, bunched, formations, placed, reach, sites, within
from pointnudge.attacks.problem import Problem

_PATIENCE = 8  # attempts after which the clouds still standing are worth preparing for many more
_CLUMP_WIDTH = 0.01  # as a share of the reach; exact copies of a point might be merged
_CLUMP_LENGTH = 0.1  # likewise: how far its points may trail each other


@dataclass
class State:
    """What a search knows, with a row per standing cloud."""

    reach: Tensor  # (B, 1, 1)
    sites: Tensor  # (B, S, 3), at the edge of reach
    offsets: Tensor  # (B, P, 3), of each point from its clump's position
    clean_scores: Tensor
    clump: Tensor  # (B, P): the number of each point's clump, which is also that of the clump's first point
    share: Tensor  # (B, 1, 1), of the reach
    best: Tensor  # (B, P, 3): the best placement in this formation
    lowest: Tensor  # (B,): its margin
    overall: Tensor  # (B,): the lowest margin in any formation
    overall_best: Tensor
    # Of the latest attempt:
    tried: Tensor  # the positions
    change: Tensor  # of the scores, from the clean cloud's
    gradient: Tensor  # (B, P, 3), summed over each clump
    extra: dict[str, Tensor] = field(default_factory=dict)  # for the attack's own use

    def __getitem__(self, rows: Tensor) -> State:
        kept = {name: values[rows] for name, values in vars(self).items() if name != "extra"}
        return State(**kept, extra={name: values[rows] for name, values in self.extra.items()})


class Search:
    """Tries placements, and drops a cloud from `problem` once it is fooled. With `adds`, the points are new ones.

    If `forward` runs in low precision, each success is checked in float32.
    """

    def __init__(self, problem: Problem, forward: Forward, *, adds: bool = False, queries: int | None = None) -> None:
        self.problem, self._forward, self._adds, self._queries, self._attempts = problem, forward, adds, queries, 0
        self._rows = torch.arange(len(problem), device=problem.clean.device)
        count, distance, scores = problem.movable, reach(problem), problem.scores(problem.clean).detach()
        # Until a placement is tried, added points are copies of the first.
        self.result = torch.cat([problem.clean, problem.clean[:, :1].expand(-1, count * adds, -1)], 1)
        self.fooled = torch.zeros_like(self._rows, dtype=torch.bool)
        bank, unknown = sites(problem, distance), torch.full_like(distance[:, 0, 0], torch.inf)
        first = bank[:, :1].expand(-1, count, -1)
        self.state = State(
            reach=distance,
            sites=bank,
            offsets=_CLUMP_WIDTH * distance * problem.draws.directions(count),
            clean_scores=scores,
            clump=torch.arange(count, device=bank.device).expand(len(problem), -1),
            share=torch.ones_like(distance),
            best=first,
            lowest=unknown,
            overall=unknown,
            overall_best=first,
            tried=first,
            change=scores,
            gradient=first,
        )
        self._drop(problem.confirmed(problem.clean, problem.fooled(scores) == 1), fooled=True)

    def __bool__(self) -> bool:
        return len(self._rows) > 0

    def attempt(self, positions: Tensor, *, gradient: bool = False) -> None:
        """One pass on the standing clouds, with each clump at its first point's position."""
        self._attempts += 1
        if self._attempts == _PATIENCE and not self._adds:
            self.problem = self.problem.cached()
        problem, state = self.problem, self.state
        follows = (state.clump != torch.arange(problem.movable, device=positions.device))[:, :, None]
        positions = within(problem, ops.gather(positions, state.clump), state.share * state.reach)
        xyz, index = (added if self._adds else placed)(problem, positions + follows * state.offsets)
        if not self._adds and follows.any():
            xyz = bunched(problem, xyz, index, positions, state.clump, _CLUMP_LENGTH * state.reach)
        passed = self._forward(problem, xyz.requires_grad_(gradient), None if self._adds else index)
        margin = problem.goal.margin(passed.scores)
        if gradient:
            own = ops.gather(problem.gradient(margin, xyz), index)
            summed = torch.zeros_like(own).scatter_add_(1, state.clump[:, :, None].expand_as(own), own)
            state.gradient = ops.gather(summed, state.clump)
        xyz, margin = xyz.detach(), margin.detach().nan_to_num(torch.inf)
        state.tried = ops.gather(ops.gather(xyz, index), state.clump)
        state.change = (passed.scores.detach() - state.clean_scores).nan_to_num(0, 0, 0)
        state.best = torch.where((margin < state.lowest)[:, None, None], state.tried, state.best)
        state.lowest = state.lowest.minimum(margin)
        fooled = passed.confirmed(problem, xyz)
        better = (margin < state.overall) | fooled
        state.overall = state.overall.minimum(margin)
        state.overall_best = torch.where(better[:, None, None], ops.gather(xyz, index), state.overall_best)
        self.result[self._rows[better]] = xyz[better]
        self._drop(fooled, fooled=True)
        if self._queries is not None:
            self._drop(~self.problem.can_afford(self._queries), fooled=False)

    def _drop(self, done: Tensor, *, fooled: bool) -> None:
        if done.any():
            self.fooled[self._rows[done]] = fooled
            self._rows, self.problem, self.state = self._rows[~done], self.problem[~done], self.state[~done]

    def restart(self, where: Tensor | None = None) -> None:
        """Forget the best placement's margin, so that the next attempt replaces it."""
        lowest = self.state.lowest
        self.state.lowest = (
            torch.full_like(lowest, torch.inf) if where is None else lowest.masked_fill(where, torch.inf)
        )

    def _form(self, choice: Tensor) -> None:
        """Give each cloud the formation whose number is in `choice` (B,)."""
        state, count = self.state, self.problem.movable
        clumps, share = state.reach.new_tensor(formations(count))[choice].T
        clump, share = torch.arange(count, device=choice.device) % clumps[:, None].long(), share[:, None, None]
        self.restart((clump != state.clump).any(1) | (share != state.share).flatten())
        state.clump, state.share = clump, share

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Attempts that only measure: afterwards the formation and its best placement are as before."""
        kept = ("clump", "share", "best", "lowest")
        self.state.extra |= {name: getattr(self.state, name) for name in kept}
        yield
        for name in kept:
            setattr(self.state, name, self.state.extra.pop(name))

    def measure_formations(self) -> None:
        """Try every formation at one new set of sites, and add up how much each changes the scores."""
        count = self.problem.movable
        self.state.extra.setdefault("effects", self.state.reach.new_zeros(len(self._rows), len(formations(count))))
        chosen = (self._attempts + torch.arange(count)) % self.state.sites.shape[1]
        with self._aside():
            for number in range(len(formations(count))):
                if self:
                    self._form(torch.full_like(self._rows, number))
                    self.attempt(self.state.sites[:, chosen])
                    self.state.extra["effects"][:, number] += self.state.change.flatten(1).norm(dim=1)

    def survey(self, count: int) -> None:
        """Send all the points to each of the first `count` sites in turn, and record how the scores change."""
        state = self.state
        state.extra["survey"] = state.clean_scores.new_zeros(len(self._rows), count, state.clean_scores.shape[1])
        with self._aside():
            state.clump = torch.zeros_like(state.clump)
            for number in range(count):
                if self:
                    self.attempt(self.state.sites[:, number, None].expand_as(self.state.best))
                    self.state.extra["survey"][:, number] = self.state.change

    def towards(self, rank: int) -> Tensor:
        """The surveyed sites that together favour one wrong class most, if their effects add up.

        `rank` chooses the class: 0 is the one that they bring nearest to winning.
        """
        state, goal = self.state, self.problem.goal
        survey, clean = state.extra["survey"], state.clean_scores
        top = clean.argmax(1) if goal.targets is not None else goal.labels
        gains, order = (survey - survey.gather(2, top[:, None, None].expand(-1, survey.shape[1], 1))).sort(
            1, descending=True
        )
        used = torch.arange(survey.shape[1], device=top.device) <= state.clump.amax(1, keepdim=True)
        reached = (clean + (gains * used[:, :, None]).sum(1)).scatter(1, top[:, None], -torch.inf)
        rival = (
            reached.argsort(1, descending=True)[:, rank % max(clean.shape[1] - 1, 1)]
            if goal.targets is None
            else goal.targets
        )
        chosen = order[torch.arange(len(rival)), :, rival]
        return ops.gather(state.sites, chosen[:, torch.arange(self.problem.movable) % chosen.shape[1]])

    def adopt_formation(self) -> None:
        """Take the formation with the greatest effect."""
        if self:
            self._form(self.state.extra["effects"].argmax(1))

    def release(self) -> None:
        """Go on from the best placement of all, with each point free to leave its clump."""
        count = self.problem.movable
        self._form(torch.full_like(self._rows, formations(count).index((count, 1.0))))
        self.state.best, self.state.lowest = self.state.overall_best, self.state.overall

    def proposal(self, step: int, steps: int, fresh: int) -> Tensor:
        """Placement `step` of a random search of `steps`: `fresh` new ones, then ever smaller changes to the best."""
        left = 1 - step / steps
        if step < fresh:
            return self.explore(step, 1.0)
        if step % 2:
            return self.explore(fresh + (step - fresh) // 2, 0.4 * left**2)
        return self.gathered(0.5 * left + 0.1, 0.4 * left**2)

    def explore(self, number: int, share: float) -> Tensor:
        """The best placement with a `share` of its clumps, at least one, sent to other sites.

        A single point visits the sites in their order, of which `number` is the next.
        """
        bank, best = self.state.sites, self.state.best
        if best.shape[1] == 1:
            return bank[:, number % bank.shape[1], None]
        return self._mixed(ops.gather(bank, self.problem.draws.integers(bank.shape[1], best.shape[1])), share)

    def gathered(self, spread: float, share: float) -> Tensor:
        """The best placement with a `share` of its clumps sent near others of it, or jittered if it has one."""
        best, draws = self.state.best, self.problem.draws
        near = ops.gather(best, draws.integers(best.shape[1], best.shape[1]))
        return self._mixed(near + spread * self.state.reach * draws.normal(best.shape[1], 3), share)

    def _mixed(self, fresh: Tensor, share: float) -> Tensor:
        count = fresh.shape[1]
        clumps = self.state.clump.amax(1, keepdim=True) + 1
        order = self.problem.draws.uniform(count).masked_fill(torch.arange(count, device=fresh.device) >= clumps, 2)
        chosen = order.argsort(1).argsort(1) < (share * clumps).round().clamp(min=1)
        return torch.where(chosen[:, :, None], fresh, self.state.best)
