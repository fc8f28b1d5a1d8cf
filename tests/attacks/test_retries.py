"""Further searches go to the clouds that were nearly fooled, and to no others."""

import pytest
import torch

import pointnudge as pn
from pointnudge.attacks.loops.retries import retried
from tests.toys import Extent, extent_clouds

FAR, NEAR, NEARER = 0.2, 0.012, 0.002  # leads of the x spike over the y spike
POINTS = torch.cat([extent_clouds(1, gap=gap)[0] for gap in (FAR, NEAR, NEARER, -0.1)])
LABELS = torch.zeros(4, dtype=torch.long)


def attacked(search):
    class Retrying(pn.Attack):
        def run(self, problem):
            return retried(problem, problem.clean, search, 3)

    return pn.attack(pn.Victim(Extent()), POINTS, LABELS, Retrying(), budget=pn.Budget(radius=0.3))


def test_the_best_of_a_near_miss_s_searches_is_kept():
    def one_in_three_succeeds(problem):
        xyz = problem.clean.clone()
        xyz[1::3, 3, 0] -= 0.25
        return xyz

    assert attacked(one_in_three_succeeds).success.tolist() == [False, True, True, True]


def test_each_retry_asks_for_a_nearer_miss_and_a_worse_result_is_dropped():
    searched = []

    def backfires(problem):
        searched.append(problem.rows.unique().tolist())
        return problem.clean * torch.tensor([1.2, 1, 1])

    assert torch.equal(attacked(backfires).points, POINTS)
    assert searched == [[1, 2], [2], [2]]


@pytest.mark.parametrize(
    ("spec", "budget"),
    [
        ("sparse-search:rounds=1,steps=2,probes=2", pn.Budget(points=2, radius=0.003)),
        ("minimal:norm=radius,rounds=1,steps=4", pn.Budget(radius=0.003)),
    ],
)
def test_attacks_spend_their_retries_on_near_misses_whatever_the_batch(spec, budget):
    def run(retries, rows=slice(2)):
        return pn.attack(pn.Victim(Extent()), POINTS[rows], LABELS[rows], f"{spec},retries={retries}", budget=budget)

    once, again = run(0), run(1)
    assert again.gradients.tolist() == [once.gradients[0], 4 * once.gradients[1]]
    assert torch.equal(run(1, slice(1, 2)).points, again.points[1:])
