import json

import pytest
import torch

import pointnudge as pn
from pointnudge.corruptions.modelnet_c import DGCNN_ACCURACY
from pointnudge.data import MODELNET40
from pointnudge.detection import DETECTION, OBJECT, with_object
from tests.toys import Sides, clouds


def counting(points):
    """Class 0 for a cloud of at least 64 points, and class 1 for a smaller one."""
    return torch.eye(40)[int(points.shape[1] < 64)].expand(len(points), -1) + 0 * points.sum((1, 2))[:, None]


def by_name(found):
    return {each["name"].partition("/")[2]: each for each in found["corruptions"]}


def test_rates_by_corruption_and_severity():
    data = pn.Dataset(clouds(6, 128), torch.zeros(6))
    found = pn.corruption_accuracy(pn.Victim(counting, channels_first=False), data)
    dropped = by_name(found)["dropout_global"]  # it leaves 96, 80, 64, 48 and 32 points
    assert [rate["value"] for rate in dropped["severities"]] == [1, 1, 1, 0, 0]
    assert (dropped["accuracy"]["count"], dropped["accuracy"]["total"]) == (18, 30)
    assert found["mean_accuracy"]["value"] == pytest.approx(33 / 35) and found["clean_accuracy"]["value"] == 1
    assert found["mce"] is None and json.loads(json.dumps(found, allow_nan=False)) == found


def test_clouds_take_turns_at_the_severities_in_any_order():
    data, victim = pn.Dataset(clouds(10, 128), torch.zeros(10)), pn.Victim(counting, channels_first=False)
    found = pn.corruption_accuracy(victim, data, severities_per_cloud=1)
    assert {rate["total"] for each in found["corruptions"] for rate in each["severities"]} == {2}
    backwards = pn.corruption_accuracy(victim, data.take(range(9, -1, -1)), severities_per_cloud=1)
    assert backwards["corruptions"] == found["corruptions"]


def test_mce_is_the_mean_ratio_to_the_published_dgcnns_errors():
    data = pn.Dataset(clouds(40, 128), torch.arange(40), MODELNET40)
    found = pn.corruption_accuracy(pn.Victim(counting, channels_first=False), data, severities_per_cloud=5)
    expected = sum((39 / 40) / (1 - accuracy) for accuracy in DGCNN_ACCURACY.values()) / 7
    assert found["mce"]["low"] < found["mce"]["value"] == pytest.approx(expected)
    assert found["relative_mce"]["value"] == pytest.approx(0)


def test_generated_shapes_get_no_mce():
    victim = pn.Victim(counting, channels_first=False)
    assert pn.corruption_accuracy(victim, pn.load_data(limit=2, points=64), severities_per_cloud=1)["mce"] is None


def test_a_segmenter_is_judged_on_the_points_that_have_labels():
    points = clouds(2, 200)
    data = pn.Dataset(points, Sides()(points).argmax(2))
    found = by_name(pn.corruption_accuracy(pn.Victim(Sides()), data, severities_per_cloud=5))
    assert found["add_local"]["accuracy"]["total"] == 2000 and found["dropout_global"]["accuracy"]["total"] == 1000
    assert found["dropout_global"]["accuracy"]["value"] > 0.9


def test_a_detector_misses_what_leaves_its_view():
    box = [10.0, 10, 0, 4, 2, 2, 0]
    scan = torch.cat([torch.tensor(box[:3]) + clouds(1, 50)[0] / 10, torch.tensor([[10.0, -17, 0], [30, 0, 0]])])
    detector = pn.Detector(lambda points: ([box], [float((points[:, 1] > 5).any())], [0]))
    points = with_object(scan.numpy(), box, "Car")[None]
    data = pn.Dataset(points, [0], detector.classes, up="z", channels=(*"xyz", *OBJECT), task=DETECTION)
    found = by_name(pn.corruption_accuracy(detector, data, "lidar"))
    assert [rate["value"] for rate in found["narrow_view"]["severities"]] == [1, 0, 0, 0, 0]
    assert found["range_noise"]["accuracy"]["value"] == 1


def test_a_model_with_a_fixed_size_is_not_credited_with_what_it_refused():
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 2))
    found = pn.corruption_accuracy(pn.Victim(model, channels_first=False), pn.Dataset(clouds(2, 64)))
    assert set(by_name(found)) == {"scale", "jitter", "rotate"} and len(found["not_run"]) == 4
    assert found["mean_accuracy"]["total"] == 30
