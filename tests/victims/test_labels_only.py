import pytest
import torch

import pointnudge as pn
from tests.toys import Sides, extent_data

DATA = extent_data(6, 32)


def service(points):
    return points.numpy().max(1).argmax(1)


@pytest.mark.parametrize("form", [lambda numbers: numbers, list, torch.tensor, lambda numbers: numbers[:, None] * 1.0])
def test_class_numbers_become_one_hot_scores(form):
    victim = pn.Victim(lambda points: form(service(points)), output="labels", classes=DATA.classes)
    assert victim.labels_only and victim.behind("sor").labels_only
    assert torch.equal(victim(DATA.points.clone().requires_grad_()), torch.eye(3)[DATA.labels])


def test_scores_keep_their_width_when_the_classes_are_unknown():
    victim = pn.Victim(service, output="labels")
    assert victim(DATA.points[:1]).shape[1] == victim(DATA.points).shape[1]
    assert torch.equal(victim.predict(DATA.points), DATA.labels)


def test_a_label_per_point_and_no_answer():
    segmenter = pn.Victim(lambda points: Sides()(points).argmax(2), output="labels")
    assert torch.equal(segmenter.predict(DATA.points), pn.Victim(Sides()).predict(DATA.points))
    assert pn.Victim(lambda points: [-1] * len(points), output="labels").predict(DATA.points).tolist() == [-1] * 6


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: pn.Victim(service), "output=labels"),
        (lambda: pn.Victim(service, output="labels", classes=["x", "y"]), "class 2, but only 2"),
        (lambda: pn.Victim(lambda points: points.amax(1), output="labels"), "whole number"),
        (lambda: pn.Victim(service, output="labels", classes=DATA.classes).restricted(["x", "y"]), "cannot choose"),
    ],
)
def test_refusals(use, message):
    with pytest.raises(pn.PointnudgeError, match=message):
        use().predict(DATA.points)
