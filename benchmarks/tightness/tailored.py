"""Attacks written with knowledge of one defence."""

from dataclasses import replace

import torch

import pointnudge as pn
from pointnudge import ops


class Clumps(pn.Attack):
    """Find sites on the undefended model, then send `size` points to each: as many as the filter asks for."""

    size: int
    tries: int = 6

    def run(self, problem):
        result, standing = problem.clean.clone(), torch.ones(len(problem), dtype=torch.bool)
        count = max(problem.movable // self.size, 1)
        for _ in range(self.tries):
            if not standing.any():
                break
            some = problem[standing]
            bare = replace(some, victim=some.victim.undefended(), budget=replace(some.budget, points=count))
            moved = pn.Attack.parse("sparse-search:rounds=2,clumps=false").run(bare)
            sites = ops.gather(moved, (moved - some.clean).norm(dim=2).topk(count).indices)
            index = ops.nearest(sites, some.clean, self.size).flatten(1)[:, :, None].expand(-1, -1, 3)
            xyz = some.project(some.clean.scatter(1, index, sites.repeat_interleave(self.size, 1)))
            result[standing] = xyz
            standing[standing.clone()] = ~some.confirmed(xyz, some.fooled(some.scores(xyz)) == 1)
        return result


def for_defense(size: int, budget: pn.Budget) -> str | pn.Attack:
    """Few points go in clumps of `size`. With a dense budget, each point takes that many neighbours along."""
    if budget.points is not None:
        return Clumps(size=min(size, budget.points))
    rule = f"company={max(size - 1, 1)},epsilon={budget.radius / 2}"
    return f"gradient:loss=margin,step=point,momentum=0.9,decay=true,stop=true,steps=200,bfloat16=true,{rule}"
