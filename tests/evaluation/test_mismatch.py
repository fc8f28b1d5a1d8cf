import pytest
import torch

import pointnudge as pn
from pointnudge.evaluation.inputs import labelled_for
from pointnudge.evaluation.mismatch import mismatch
from tests.toys import Extent, Tiny, extent_clouds, extent_data


@pytest.fixture(scope="module")
def pointnet():
    return pn.load_model("pointnet")


@pytest.fixture(scope="module")
def shapes():
    return pn.load_data(limit=17, points=192)


def biased(*bias):
    return pn.Victim(lambda points: 100 * points.amax(1) + torch.tensor(bias), channels_first=False)


def skewed(rare_gaps):
    """32 clouds of class 0, and one of class 1 for each gap by which it leads."""
    rare = [extent_clouds(1, gap=gap)[0].roll(1, 2) for gap in rare_gaps]
    return pn.Dataset(torch.cat([extent_clouds(32)[0], *rare]), torch.tensor([0] * 32 + [1] * len(rare)))


@pytest.mark.parametrize("seed", range(4))
def test_an_untrained_model_is_refused_without_labels(seed, shapes):
    victim, clouds = pn.Victim(Tiny(seed=seed)), pn.Dataset(shapes.points)
    assert "weights are loaded" in mismatch(victim, clouds)
    assert mismatch(victim, labelled_for(victim, clouds, 0)) == mismatch(victim, clouds)


def test_chance_is_the_share_of_the_commonest_class():
    data = skewed([0.1, 0.1, 0.1, 0.9])
    assert "92% on 36 clouds, where chance is 89%" in mismatch(biased(50, 0, 0), data)
    assert mismatch(biased(0, 0, 0), data) is None


def test_a_model_that_knows_every_class_may_trail_the_commonest_ones_share():
    data = skewed([0.2] * 4)
    data.points[:6] = data.points[-1]
    assert mismatch(pn.Victim(Extent()), data) is None


@pytest.mark.parametrize("labelled", [True, False])
def test_one_class_is_refused_only_from_a_constant_model(labelled):
    points, labels = extent_clouds(8)
    data = pn.Dataset(points, labels if labelled else None)
    assert "the same class, 0" in mismatch(biased(1e4, 0, 0), data)
    assert mismatch(pn.Victim(Extent()), data) is None


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_the_wrong_unit_is_refused_without_labels(factor, pointnet, shapes):
    scaled = pn.Dataset(shapes.points * factor)
    assert "wrong unit" in mismatch(pn.Victim(lambda points: pointnet(points)), scaled)
    assert mismatch(pn.Victim(lambda points: pointnet(points / factor)), scaled) is None


def test_a_declared_frame_is_held_against_the_clouds():
    victim = pn.Victim(Extent())
    victim.frame = "unit"
    assert "set --frame unit" in mismatch(victim, pn.Dataset(extent_data().points * 50))


def test_the_victim_is_judged_behind_its_defence():
    class Flatten(pn.Defense):
        def apply(self, points, draws):
            return pn.Clouds(points * torch.tensor([1.0, 0, 0]))

    assert "the defence spoils" in mismatch(pn.Victim(Extent()).behind(Flatten()), extent_data())


def test_a_model_of_one_class_is_refused(pointnet):
    chairs = pn.load_data(limit=2, points=64, classes="chair")
    assert "one class only" in mismatch(pointnet.restricted(["chair"]), chairs)
