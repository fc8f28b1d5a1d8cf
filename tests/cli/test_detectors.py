import json

import pytest

import pointnudge as pn
from pointnudge.cli import main
from tests.detection.streets import street, trained_pillars, write_kitti

FACTORY = """import pointnudge as pn
from tests.detection.streets import trained_pillars

def build():
    return pn.Detector(trained_pillars())
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    trained_pillars()
    monkeypatch.chdir(tmp_path)
    write_kitti(tmp_path / "kitti")
    (tmp_path / "mine.py").write_text(FACTORY)

    def command(verb, *arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main([verb, "mine.py:build", *arguments, "--json"])
        output = capsys.readouterr()
        assert stopped.value.code == code, output.err
        return output.err if code else json.loads(output.out)

    return command


def test_predict_gives_recall_at_the_overlap_asked_for(run):
    assert [run("predict", "kitti", *more)["correct"] for more in ([], ["--iou", "0.99"], ["--limit", "1"])] == [
        2,
        0,
        1,
    ]


def test_a_bare_scan_is_read_whole_and_its_detections_are_listed(run):
    found = run("predict", "kitti/training/velodyne/000002.bin")
    confident = int((pn.Detector(trained_pillars()).detect(street(2)[0]).scores >= 0.7).sum())
    assert confident and [found["classes"][label] for label in found["predictions"]] == ["Car"] * confident


def test_an_attacks_file_hides_the_same_cars_when_it_is_read_back(run):
    run("attack", "kitti", "--attack", "remove-search:steps=1", "--points", "45", "--out", "hidden.npz")
    result = pn.Result.load("hidden.npz")
    assert result.success.any() and run("predict", "hidden.npz")["predictions"] == result.predictions.tolist()


def test_a_missing_calibration_is_one_line(run, tmp_path):
    (tmp_path / "kitti/training/calib/000002.txt").unlink()
    assert "no such calibration file" in run("predict", "kitti", code=2)
