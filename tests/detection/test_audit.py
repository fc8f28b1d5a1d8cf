import json

import pytest
import torch

import pointnudge as pn
from pointnudge.auditing.suite import standard_threats
from pointnudge.cli import main
from tests.detection.streets import street, write_kitti

PUSH = pn.Threat(
    "push",
    attacks=["gradient:loss=margin,step=point,momentum=0.5,stop=true,steps=12,epsilon=0.2"],
    fallback=["patch-search:steps=5"],
    budgets={"small": pn.Budget(radius=0.001), "large": pn.Budget(radius=0.4)},
)


def test_an_audit_lists_the_hidden_cars_and_their_saved_scans_hide_them(pillars, kitti, tmp_path, capsys):
    results = pn.audit(pillars, pn.open_data(kitti), threats=[PUSH], out=tmp_path / "run")
    found = results.audit["detection"]
    assert results.audit["trusted"] and results.audit["clean_accuracy"]["of"] == "objects" and found["labelled"]
    assert [(each["name"], each["level"]) for each in found["hidden"]] == [("000002_0", "large"), ("000002_1", "large")]
    for each in found["objects"]:
        before, after = each["boxes"], each["hidden_by"]["push"]["boxes"]
        assert max(box["iou"] for box in before) >= 0.5 > max((box["iou"] for box in after), default=0)
    recall = [(band["name"], *(rate["count"] for rate in band["levels"].values())) for band in found["by_distance"]]
    assert recall == [("0–20 m", 1, 0), ("20–40 m", 1, 0)]
    assert (tmp_path / "run/report.html").is_file()

    factory = tmp_path / "mine.py"
    factory.write_text(
        "import pointnudge as pn\nfrom tests.detection.streets import trained_pillars\n"
        "def build():\n    return pn.Detector(trained_pillars())\n"
    )
    with pytest.raises(SystemExit):
        main(["predict", f"{factory}:build", str(tmp_path / "run/hidden-scans"), "--json"])
    again = json.loads(capsys.readouterr().out)
    assert again["names"] == ["000002_0", "000002_1"] and again["correct"] == 0


def test_a_detector_that_runs_under_no_grad_is_attacked_through_it(pillars, kitti):
    masked = pn.Detector(torch.no_grad()(lambda scan: pillars.detector(scan)))
    results = pn.audit(masked, pn.open_data(kitti), threats=[PUSH])
    assert results.audit["trusted"] and results.robust_accuracy.count == 0


def test_an_audit_without_labels_or_gradients_says_so(pillars, tmp_path):
    black_box = pn.Detector(lambda scan: pillars.detector(torch.from_numpy(scan.detach().numpy())))
    results = pn.audit(black_box, pn.open_data(write_kitti(tmp_path, labelled=False)), threats=[PUSH], level="small")
    assert not results.audit["detection"]["labelled"] and not results.audit["trusted"]
    assert [row["access"] for row in results.rows if row["threat"] == "push"] == ["query"]


def test_a_detector_that_finds_nothing_is_not_audited(pillars, kitti):
    with pytest.raises(pn.PointnudgeError, match="finds none of 2 objects"):
        pn.audit(pillars.matching(origin="bottom"), pn.open_data(kitti))


def test_scenes_and_detectors_share_their_budgets_in_metres():
    detection, scenes = standard_threats("detection"), standard_threats("scenes")
    assert [budget.radius for budget in scenes["dense"].budgets.values()] == [0.02, 0.05, 0.1]
    assert all(threat.budgets == detection[name].budgets and not threat.relative for name, threat in scenes.items())


def test_a_scene_is_audited_whole_and_in_metres():
    scans = torch.from_numpy(street(1)[0])[None]
    segmenter = pn.Victim(lambda points: (points[:, :, 2:3] + 1.67) * torch.tensor([-1.0, 1.0]))
    scene = pn.Dataset(scans, (scans[:, :, 2] > -1.67).long(), up="z")
    _, dense, _ = pn.audit(segmenter, scene, threats=["dense"], level="small").rows
    assert dense["budget"] == "radius=0.02"
    assert dense["per_cloud"]["of"] == [330]
    assert dense["per_cloud"]["right"] == [((scans[:, :, 2] + 1.67).abs() > 0.02).sum()]


def test_a_detector_meets_its_own_threats_and_the_sensors_faults(pillars, kitti):
    car = pn.open_data(kitti, classes=["Car"], limit=1)
    results = pn.audit(pillars, car, threats=["remove", "corruptions"], level="small")
    assert results.rows[1]["budget"] == "points=5" and results.audit["corruptions"]["family"] == "lidar"
