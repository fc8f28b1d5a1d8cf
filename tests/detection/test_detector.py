from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.detection import object_of
from pointnudge.evaluation.objects import OWN_DETECTIONS, examples_for
from tests.detection.streets import street, write_kitti

BOXES, SCORES, LABELS = torch.tensor([[12, 1, -1, 4, 2, 1.5, 0.2]]), torch.tensor([0.8]), torch.tensor([1])
ON_FLOOR = BOXES - torch.tensor([0, 0, 0.75, 0, 0, 0, 0])
MMDETECTION = SimpleNamespace(bboxes_3d=SimpleNamespace(tensor=ON_FLOOR), scores_3d=SCORES, labels_3d=LABELS)
SCAN = torch.from_numpy(street(1)[0])


@pytest.mark.parametrize(
    "output",
    [
        (BOXES, SCORES, LABELS),
        (BOXES.numpy(), SCORES.tolist(), LABELS.numpy()),
        (BOXES[None], SCORES[None], LABELS[None]),
        {"boxes": torch.cat([BOXES, torch.ones(1, 2)], 1), "scores": SCORES, "labels": LABELS},
        ([{"pred_boxes": BOXES, "pred_scores": SCORES, "pred_labels": LABELS + 1}], {"gt": 0}),
        [SimpleNamespace(pred_instances_3d=MMDETECTION)],
        [{"pts_bbox": {"boxes_3d": ON_FLOOR, "scores_3d": SCORES, "labels_3d": LABELS}}],
    ],
)
def test_every_convention_gives_the_same_detections(output):
    found = pn.Detector(lambda scan: output, classes=["Pedestrian", "Car"]).detect(SCAN)
    assert all(torch.allclose(*pair) for pair in zip(found, (BOXES, SCORES, LABELS), strict=True))


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (torch.zeros(1, 40), r"must return boxes .* a Tensor of shape \(1, 40\)"),
        (None, "returned a NoneType"),
        ({"logits": SCORES}, "returned the keys logits"),
        ({"boxes": BOXES}, "its scores are a NoneType"),
        ((BOXES[:, :4], SCORES, LABELS), r"shapes \(1, 4\)"),
        ((BOXES, SCORES + 3, LABELS), "return their sigmoid"),
        ((BOXES, LABELS, SCORES), "labels are not whole numbers"),
        ((BOXES.repeat(2, 1), SCORES.repeat(2), [0, 1]), "several labels"),
    ],
)
def test_what_is_not_boxes_gets_a_clear_error(output, message):
    with pytest.raises(pn.PointnudgeError, match=message):
        pn.Detector(lambda scan: output).detect(SCAN)


def test_an_empty_scan_and_clouds_without_a_box_are_refused(pillars):
    with pytest.raises(pn.PointnudgeError, match="a scan must be"):
        pillars.detect(torch.zeros(0, 4))
    with pytest.raises(pn.PointnudgeError, match="have no box"):
        pillars.predict(SCAN[None])


@pytest.mark.parametrize(
    ("shift", "score", "label", "settings", "answer"),
    [
        (1.3, 0.3, 0, {}, "Car"),  # IoU 0.509
        (1.4, 0.9, 0, {}, "missed"),  # 0.481
        (1.3, 0.9, 0, {"iou": 0.7}, "missed"),
        (0, 0.2, 0, {}, "missed"),
        (0, 0.2, 0, {"threshold": 0.1}, "Car"),
        (0, 0.9, 1, {}, "missed"),
    ],
)
def test_found_means_its_class_with_enough_overlap_and_score(cars, shift, score, label, settings, answer):
    box = object_of(cars.points[0])[0]
    output = torch.stack([box + shift * torch.eye(7)[0], box]), [score, 1.0], [label, 1]
    detector = pn.Detector(lambda scan: output, classes=["car", "Van"], **settings)
    assert detector.classes[detector.predict(cars.points[:1])].casefold() == answer.casefold()


def test_nothing_detected_is_a_miss_and_nan_is_no_answer(cars):
    assert pn.Detector(lambda scan: ([], [], [])).predict(cars.points[:1]) == 1
    broken = pn.Detector(lambda scan: (BOXES * np.nan, SCORES))
    assert not pn.attack(broken, cars.points[:1], None, "noise", budget=pn.Budget(radius=0.1)).success


def test_only_objects_of_its_classes_are_examples(kitti, pillars):
    for data in (pn.open_data(kitti), pn.load_data(kitti)):
        examples = examples_for(pillars, data)
        assert examples.names == ("000002_0", "000002_1") and "'Pedestrian'" in examples.notes[-1]
        assert examples_for(pillars, examples) is examples
    with pytest.raises(pn.PointnudgeError, match="classes are 'Vehicle'"):
        examples_for(pillars.restricted(["Vehicle"]), data)
    with pytest.raises(pn.PointnudgeError, match="need a detector"):
        examples_for(pn.Victim(pillars.detector), data)


def test_without_labels_its_own_detections_are_the_objects(tmp_path, pillars):
    scans = pn.open_data(write_kitti(tmp_path, range(1, 6), labelled=False), split="all")
    examples = examples_for(pillars, scans).read()
    assert len(examples) >= 5 and OWN_DETECTIONS in examples.notes
    assert torch.equal(pillars.predict(examples.points, examples.lengths), examples.labels)
    calls = []
    counting = pn.Detector(lambda scan: calls.append(1) or pillars.detector(scan))
    assert len(examples_for(counting, scans, limit=1)) == 1 == len(calls)


def test_settings_are_part_of_the_fingerprint(pillars):
    assert pillars.fingerprint() == pillars.matching(iou=0.5).fingerprint() != pillars.matching(iou=0.7).fingerprint()


def test_a_random_detector_is_seeded_and_leaves_the_callers_draws_alone(cars):
    detector, state = pn.Detector(lambda scan: (BOXES + torch.rand(7), SCORES)), torch.get_rng_state()
    first, again, other = (detector.detect(SCAN, seed=seed).boxes for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert detector.settled(cars.points).random and torch.equal(state, torch.get_rng_state())
