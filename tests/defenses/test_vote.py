from itertools import product

import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.defenses.vote import hashes
from tests.toys import Extent, Tiny, clouds


def test_a_vote_depends_on_its_group_alone():
    order_matters = pn.Victim(lambda x: x[:, 0] - x[:, -1] + x.shape[1] % 2).behind("vote:groups=16")
    points = clouds(2, 40)
    points[:, 0] = 0.0
    shuffled = points[:, torch.randperm(40)]
    shuffled[shuffled == 0] = -0.0
    votes = order_matters(points)
    assert torch.equal(order_matters(shuffled), votes) and torch.equal(order_matters(points[1:]), votes[1:])
    assert votes.sum(1).tolist() == [len(set(row % 16)) for row in hashes(points)]  # empty groups abstain


def test_the_bound_holds_under_exhaustive_search_and_is_tight():
    """Each group votes as its most extreme point says, so one point can turn a group to any class."""
    victim = pn.Victim(Extent()).behind("vote:groups=7")
    points = clouds(24, 12).abs() * torch.tensor([1.0, 1.7, 0.8])
    labels = victim.predict(points)
    bounds = pn.certify(victim, pn.Dataset(points, labels)).bounds
    places = torch.cat([torch.eye(3) * size for size in range(5, 45)])
    assert {(group, n % 3) for n, group in enumerate(hashes(places[None])[0] % 7)} == set(product(range(7), range(3)))
    broken = []
    for cloud, label in zip(points, labels, strict=True):
        changed = cloud.repeat(12, len(places), 1, 1)
        changed[torch.arange(12), :, torch.arange(12)] = places
        broken.append(bool((victim.predict(changed.flatten(0, 1)) != label).any()))
    broken = torch.tensor(broken)
    assert (bounds >= 1).sum() >= 3 and not broken[bounds >= 1].any() and broken[bounds == 0].any()


@pytest.mark.parametrize("name", pn.Attack.registered())
def test_no_attack_breaks_a_certified_cloud(name):
    victim, data = (
        pn.load_model("pointnet-voter"),
        pn.load_data(limit=2, classes=["chair", "airplane"]).relabelled(pn.data.MODELNET40),
    )
    assert pn.certify(victim, data, 6).certified == 2
    fields = pn.Attack.registered()[name].defaults()
    method = pn.Attack.parse(name).changed(
        **{k: v for k, v in {"steps": 2, "rounds": 1, "pool": 4}.items() if k in fields}
    )
    assert not pn.attack(victim, data.points, data.labels, method, budget=pn.Budget(points=6, radius=2)).success.any()


def test_certify_refuses_what_it_cannot_prove():
    victim, data = pn.Victim(Tiny()), pn.Dataset(clouds(), torch.zeros(4, dtype=torch.long))
    with pytest.raises(pn.PointnudgeError, match="only a voting model"):
        pn.certify(victim, data)
    with pytest.raises(pn.PointnudgeError, match="sor comes before the vote"):
        pn.certify(victim.behind("sor", "vote"), data)
    generator = np.random.default_rng(0)
    sampling = pn.Victim(lambda points: victim.model(points[:, generator.permutation(points.shape[1])[:4]]))
    with pytest.raises(pn.PointnudgeError, match="random"):
        pn.certify(sampling.behind("vote:groups=2"), data, points=0)
