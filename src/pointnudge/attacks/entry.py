"""Running an attack: validate, batch, project, and judge afresh."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.attacks.base import Attack
from pointnudge.attacks.goals import goal_for
from pointnudge.attacks.in_scene import attack_objects
from pointnudge.attacks.problem import Problem, Usage, ZeroGradient
from pointnudge.budget import Budget
from pointnudge.channels import Channels, following, named
from pointnudge.clouds import Clouds, checked, merged, merged_clouds, padded, valid_mask
from pointnudge.distances import distortion
from pointnudge.errors import PointnudgeError
from pointnudge.goal import Goal
from pointnudge.randomness import Draws, identities, next_seeds
from pointnudge.result import Result
from pointnudge.task import Task
from pointnudge.victims.detector import Detector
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
        if isinstance(victim, Detector):
            return attack_objects(attack, victim, clouds, method, budget, targets, seed, channels)
        method.check(budget, int(mask.sum(1).min()))
        if isinstance(budget.l2, Tensor) and len(budget.l2) != len(mask):
            raise PointnudgeError(f"budget l2 has {len(budget.l2)} values for {len(mask)} clouds")
        goal = goal_for(victim, clouds, labels, targets, seed, task)
        method.check_task(goal.task)
        method = method.resolved(budget, goal.targets is not None)
        return _run(victim, clouds, named(clouds.points, channels), goal, method, budget, seed)


def _held_to_budget(method: Attack, problem: Problem, xyz: Any) -> Tensor:
    """What `method` returned, projected onto the budget. What no projection can mend is an error."""
    clean, name = problem.clean, method.title()
    if not isinstance(xyz, Tensor) or xyz.ndim != 3 or (len(xyz), xyz.shape[2]) != (len(clean), 3) or not xyz.numel():
        raise PointnudgeError(f"{name}.run must return xyz of shape ({len(clean)}, points, 3)")
    xyz, extra = xyz.detach().float(), xyz.shape[1] - clean.shape[1]
    if extra and method.changes != (done := "adds" if extra > 0 else "removes"):
        raise PointnudgeError(f"{name} {done} points, so its class must say changes = {done!r}")
    if method.changes == "removes" and not all(map(_is_part, xyz, clean, strict=True)):
        raise PointnudgeError(f"{name} removes points, but returned points that the cloud never had, or had less often")
    if method.changes == "adds":
        xyz = torch.cat([clean, xyz[:, clean.shape[1] :]], 1)
    return xyz if method.changes == "removes" and not extra else problem.project(xyz)


def _is_part(some: Tensor, whole: Tensor) -> bool:
    """Whether every point of `some` is in `whole`, at least as often."""
    distinct, index = (torch.cat([whole, some]).cpu() + 0.0).unique(dim=0, return_inverse=True)
    had, has = (part.bincount(minlength=len(distinct)) for part in index.split([len(whole), len(some)]))
    return bool((has <= had).all())


def _attacked(method: Attack, problem: Problem, seed: int) -> tuple[Tensor, dict[str, Tensor]]:
    """One batch's changed clouds, and what `Result` records of each."""
    began = time.perf_counter()
    xyz = problem.clean.clone() if problem.budget.points == 0 else _held_to_budget(method, problem, method.run(problem))
    seconds, points, usage = time.perf_counter() - began, problem.with_channels(xyz), problem.usage
    verdict = problem.victim.verdict(Clouds(points), seed)
    problem.goal.check(verdict.scores)
    success = problem.goal.met(verdict.predictions)
    return points, distortion(xyz, problem.clean) | {
        "predictions": verdict.predictions,
        "success": success,
        "queries": usage.queries + verdict.passes,
        "gradients": usage.gradients,
        "seconds": torch.full((len(xyz),), seconds / len(xyz)),
        "flat": (usage.gradients > 0) & ~usage.sloped & (problem.goal.share(success) < 1).cpu(),
    }


def _run(
    victim: Victim, clouds: Clouds, channels: Channels, goal: Goal, method: Attack, budget: Budget, seed: int
) -> Result:
    seeds = identities(clouds, seed)
    rows, changed = [], []
    notes: set[str] = set()
    parts: dict[str, list[Tensor]] = defaultdict(list)
    victim = victim.settled(*clouds)

    def work(some: Tensor, points: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        problem = problem_for(victim, points, channels, goal[some], budget[some], seeds[some])
        attacked = _attacked(method, problem, seed)
        notes.update(problem.usage.notes)
        return attacked

    with progress.task(f"Attacking with {method.title()}", len(seeds)) as advance, victim.running():
        for some, (points, measured) in victim.batched(clouds, work):
            if flat := int(measured.pop("flat").sum()):
                raise ZeroGradient(flat, len(some))
            for name, values in measured.items():
                parts[name].append(values.to(clouds.points.device))
            rows.append(some)
            changed.append(Clouds(points.to(clouds.points.device)))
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
        usage=Usage.fresh(next_seeds(seeds, 99)),
        rows=torch.arange(len(points)),
    )
