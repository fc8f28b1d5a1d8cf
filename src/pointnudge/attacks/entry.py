"""Running an attack: validate, batch, project, and judge afresh."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.attacks.base import Attack
from pointnudge.attacks.goals import goal_for
from pointnudge.attacks.problem import Problem, Usage
from pointnudge.budget import Budget
from pointnudge.channels import Channels, following, named, with_channels
from pointnudge.clouds import Clouds, by_size, checked, merged, merged_clouds, padded, valid_mask
from pointnudge.distances import distortion
from pointnudge.errors import PointnudgeError
from pointnudge.goal import Goal
from pointnudge.randomness import Draws, identities, next_seeds
from pointnudge.result import Result
from pointnudge.task import Task
from pointnudge.victims.victim import Victim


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
    channels: Sequence[str] | None = None,
    task: Task | None = None,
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
        channels: the name of each column, as in `Dataset.channels`. Left out, only what the values prove is named.
        task: as in `Dataset.task`. Left out, the victim or the shape of the labels decides.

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
        mask = valid_mask(clouds)
        clouds = clouds._replace(points=torch.where(mask[:, :, None], clouds.points.detach(), 0))
        if not clouds.points.isfinite().all():
            raise PointnudgeError("the clouds have coordinates that are NaN or infinite")
        method.check(budget, int(mask.sum(1).min()))
        if isinstance(budget.l2, Tensor) and len(budget.l2) != len(mask):
            raise PointnudgeError(f"budget l2 has {len(budget.l2)} values for {len(mask)} clouds")
        goal = goal_for(victim, clouds, labels, targets, seed, task)
        method.check_task(goal.task)
        method = method.resolved(budget, goal.targets is not None)
        return _run(victim, clouds, named(clouds.points, channels), goal, method, budget, seed)


def _run(
    victim: Victim, clouds: Clouds, channels: Channels, goal: Goal, method: Attack, budget: Budget, seed: int
) -> Result:
    seeds = identities(clouds, seed)
    rows, changed, notes = [], [], set()
    parts: dict[str, list[Tensor]] = defaultdict(list)
    with progress.task(f"Attacking with {method.title()}", len(seeds)) as advance:
        for some, points in by_size(clouds, victim.batch_points):
            problem = problem_for(victim, points.to(victim.device), channels, goal[some], budget[some], seeds[some])
            xyz = problem.clean.clone() if budget.points == 0 else method.run(problem)
            if not isinstance(xyz, Tensor) or xyz.ndim != 3 or (len(xyz), xyz.shape[2]) != (len(some), 3):
                raise PointnudgeError(f"{method.title()}.run must return xyz of shape ({len(some)}, points, 3)")
            xyz = problem.project(xyz.detach().float())
            returned = Clouds(with_channels(xyz, problem.points, problem.follows))
            verdict = victim.verdict(returned, seed)
            problem.goal.check(verdict.scores)
            measured = distortion(xyz, problem.clean) | {
                "predictions": verdict.predictions,
                "success": problem.goal.met(verdict.predictions),
                "queries": problem.usage.queries + verdict.passes,
                "gradients": problem.usage.gradients,
            }
            for name, values in measured.items():
                parts[name].append(values.to(clouds.points.device))
            rows.append(some)
            changed.append(Clouds(returned.points.to(clouds.points.device)))
            notes |= problem.usage.notes
            advance(len(some))
    fields: dict[str, Any] = {name: merged(rows, values) for name, values in parts.items()}
    points, lengths = merged_clouds(rows, changed)
    if method.changes == "moves" and points.shape[1] < clouds.points.shape[1] and clouds.lengths is not None:
        points, lengths = padded(points, clouds.points.shape[1]), clouds.lengths  # keep the caller's padding
        for name in ("predictions", "success") if goal.task.per_point else ():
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
        channels=channels,
        **fields,
    )


def problem_for(
    victim: Victim, points: Tensor, channels: Channels, goal: Goal, budget: Budget, seeds: Tensor
) -> Problem:
    return Problem(
        victim=victim,
        points=points,
        clean=points[:, :, :3].contiguous(),
        goal=goal.fitted(points.shape[1], points.device),
        budget=budget,
        draws=Draws.seeded(seeds, points.device),
        channels=channels,
        follows=following(points, channels),
        usage=Usage(next_seeds(seeds, 99), torch.zeros_like(seeds), torch.zeros_like(seeds)),
        rows=torch.arange(len(points)),
    )
