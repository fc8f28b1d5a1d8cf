"""Running an attack: validate, batch, project, and judge afresh."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.attacks.goals import goal_for
from pointnudge.core import Attack, Budget, Clouds, Goal, Problem, Result, Victim
from pointnudge.core.channels import room_slopes, with_channels
from pointnudge.core.clouds import by_size, checked, merged, merged_clouds, padded, real
from pointnudge.core.distances import distortion
from pointnudge.core.draws import Draws, identities, next_seeds
from pointnudge.core.problem import Ledger
from pointnudge.errors import PointnudgeError


def attack(
    victim: Victim,
    points: Any,
    labels: Any,
    method: str | Attack,
    *,
    budget: Budget | None = None,
    targets: Any = None,
    lengths: Any = None,
    seed: int = 0,
) -> Result:
    """Attack each cloud, and judge the outcome with a fresh pass.

    Args:
        points: clouds (B, N, C), xyz first. Only xyz moves.
        labels: (B,), or (B, N) for segmentation. None takes the victim's own predictions.
        method: a SPEC such as "nudge:steps=100", or an `Attack`.
        budget: replaces the attack's default budget whole.
        targets: classes to reach: one for all (a number or a name), one per cloud, or "random".
        lengths: each cloud's number of points, where they differ.
        seed: with each clean cloud, it decides all of that cloud's random draws.

    Example:
        >>> victim = Victim(lambda points: points.amax(1))
        >>> cloud = torch.tensor([[[0.5, 0.4, 0.0], [0.0, 0.0, 0.0]]])
        >>> attack(victim, cloud, [0], "nudge:steps=5", budget=Budget(points=1, radius=0.2)).success
        tensor([True])
    """
    if not isinstance(victim, Victim):
        raise PointnudgeError(f"wrap the model first: pn.Victim(model), not {type(victim).__name__}")
    method = Attack.parse(method)
    budget = method.default_budget if budget is None else budget
    with torch.inference_mode(False), torch.enable_grad():
        clouds = checked(points, lengths)
        mask = real(clouds)
        clouds = clouds._replace(points=torch.where(mask[:, :, None], clouds.points.detach(), 0))
        if not clouds.points.isfinite().all():
            raise PointnudgeError("the clouds have coordinates that are NaN or infinite")
        method.check(budget, int(mask.sum(1).min()))
        if isinstance(budget.l2, Tensor) and len(budget.l2) != len(mask):
            raise PointnudgeError(f"budget l2 has {len(budget.l2)} values for {len(mask)} clouds")
        goal = goal_for(victim, clouds, labels, targets, seed)
        if goal.segments:
            method.check_segmenter()
        return _run(victim, clouds, goal, method.resolved(budget, goal.targets is not None), budget, seed)


def _run(victim: Victim, clouds: Clouds, goal: Goal, method: Attack, budget: Budget, seed: int) -> Result:
    seeds = identities(clouds, seed)
    rows, changed, notes = [], [], set()
    parts: dict[str, list[Tensor]] = defaultdict(list)
    with progress.task(f"Attacking with {method.title()}", len(seeds)) as advance:
        for some, points in by_size(clouds, victim.batch_points):
            problem = _problem(victim, points.to(victim.device), goal[some], budget[some], seeds[some])
            xyz = problem.clean.clone() if budget.points == 0 else method.run(problem)
            if not isinstance(xyz, Tensor) or xyz.ndim != 3 or (len(xyz), xyz.shape[2]) != (len(some), 3):
                raise PointnudgeError(f"{method.title()}.run must return xyz of shape ({len(some)}, points, 3)")
            xyz = problem.project(xyz.detach().float())
            returned = Clouds(with_channels(xyz, problem.points, problem.slopes))
            verdict = victim.verdict(returned, seed)
            problem.goal.check(verdict.scores)
            measured = distortion(xyz, problem.clean) | {
                "predictions": verdict.predictions,
                "success": problem.goal.met(verdict.predictions),
                "queries": problem.ledger.queries + verdict.passes,
                "gradients": problem.ledger.gradients,
            }
            for name, values in measured.items():
                parts[name].append(values.to(clouds.points.device))
            rows.append(some)
            changed.append(Clouds(returned.points.to(clouds.points.device)))
            notes |= problem.ledger.notes
            advance(len(some))
    fields: dict[str, Any] = {name: merged(rows, values) for name, values in parts.items()}
    points, lengths = merged_clouds(rows, changed)
    if method.changes == "moves" and points.shape[1] < clouds.points.shape[1] and clouds.lengths is not None:
        points, lengths = padded(points, clouds.points.shape[1]), clouds.lengths  # keep the caller's padding
        for name in ("predictions", "success") if goal.segments else ():
            fields[name] = padded(fields[name], points.shape[1])
    return Result(
        points=points,
        lengths=lengths,
        clean=clouds.points,
        clean_lengths=clouds.lengths,
        labels=goal.labels,
        targets=goal.targets,
        attack=str(method),
        budget=str(budget),
        notes=tuple(sorted(notes)),
        classes=victim.classes,
        **fields,
    )


def _problem(victim: Victim, points: Tensor, goal: Goal, budget: Budget, seeds: Tensor) -> Problem:
    def fitted(values: Tensor) -> Tensor:
        return (values[:, : points.shape[1]] if goal.segments else values).to(points.device)

    return Problem(
        victim=victim,
        points=points,
        clean=points[:, :, :3].contiguous(),
        goal=Goal(fitted(goal.labels), None if goal.targets is None else fitted(goal.targets)),
        budget=budget,
        draws=Draws.seeded(seeds, points.device),
        slopes=room_slopes(points),
        ledger=Ledger(next_seeds(seeds, 99), torch.zeros_like(seeds), torch.zeros_like(seeds)),
        rows=torch.arange(len(points)),
    )
