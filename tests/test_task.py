import pytest
import torch

import pointnudge as pn
from pointnudge.evaluation.prediction import predicted
from pointnudge.task import IGNORED, SEGMENTATION, PartSegmentation
from tests.toys import Sides, clouds


def test_instance_miou_averages_over_each_objects_own_parts():
    task = PartSegmentation(parts=(0, 0, 0, 1, 1))
    labels, predictions = torch.tensor([[0, 0, 1, 1], [3, 3, 4, IGNORED]]), torch.tensor([[0, 1, 1, 1], [3, 0, 4, 3]])
    found = sum(task.statistics(labels[[n]], predictions[[n]], labels[[n]] >= 0, 5) for n in range(2))
    first, second = (1 / 2 + 2 / 3 + 1) / 3, (1 / 2 + 1) / 2  # part 2 is rightly absent from the first
    assert task.measures(found)["instance_miou"] == pytest.approx((first + second) / 2)
    assert task.measures(found)["miou"] == pytest.approx((1 / 3 + 2 / 3 + 1 / 2 + 1) / 4)


def test_ignored_points_add_nothing_to_a_loss():
    lead, labels = torch.ones(1, 4, requires_grad=True), torch.tensor([[0, IGNORED, 1, -1]])
    (gradient,) = torch.autograd.grad(SEGMENTATION.margin(lead, labels, None).sum(), lead)
    assert (gradient != 0).tolist() == [[True, False, True, False]]
    assert SEGMENTATION.share(torch.tensor([[1, 1, 0, 1]]), labels).tolist() == [0.5]


def test_ignored_points_count_in_no_rate_and_no_success():
    victim, points = pn.Victim(Sides()), clouds(2, 40)
    labels = victim.predict(points)
    labels[:, :10] = -1
    found = predicted(victim, pn.Dataset(points, labels))
    assert (found.accuracy.count, found.accuracy.total, found.measures["miou"]) == (60, 60, 1)
    result = pn.attack(victim, points, labels, "gradient:steps=5", budget=pn.Budget(radius=0.3))
    assert result.success[:, 10:].any()
    assert not result.success[:, :10].any()
