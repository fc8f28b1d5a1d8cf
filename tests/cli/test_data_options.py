import json

import numpy as np
import pytest
from typer.testing import CliRunner

import pointnudge as pn
from pointnudge.cli import app
from tests.evaluation.test_frames import saved

MODELS = """
import torch

class Metres(torch.nn.Module):
    "Scores for flat, tall and never: a cloud is tall from 6 m along z."

    def forward(self, points):
        assert points.shape[2] == 3
        lead = points[:, :, 2].amax(1) - 6
        return torch.stack([-lead, lead, 0 * lead - 99], 1)

class Parts(torch.nn.Module):
    "The first or the second part of an airplane or a chair, by the sign of x."

    def forward(self, points, category):
        assert points.shape[2] == 3
        first = 12 * (category.view(len(points), -1).argmax(1) == 4)
        return 9.0 * torch.nn.functional.one_hot(first[:, None] + (points[:, :, 0] > 0), 50) + 0 * points[:, :, :1]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "models.py").write_text(MODELS)
    (folder / "scans").mkdir()
    saved(folder / "scans")
    return folder


def predict(*arguments):
    result = CliRunner().invoke(app, ["predict", *map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout), result.stderr


def test_a_model_in_metres_gets_metres_and_may_have_more_classes(folder):
    found, said = predict(f"{folder}/models.py:Metres", folder / "scans", "--classes", "flat,tall,round")
    assert (found["correct"], found["total"]) == (12, 12)
    assert "with --frame file" in " ".join(said.split())


def test_without_labels_the_frame_is_asked_for(folder):
    refusal = CliRunner().invoke(app, ["predict", f"{folder}/models.py:Metres", str(folder / "scans/tall")])
    assert (refusal.exit_code, "--frame" in refusal.stderr) == (2, True)
    assert predict(f"{folder}/models.py:Metres", folder / "scans/tall", "--frame", "file")[0]["predictions"] == [1] * 6


def test_a_run_settles_the_frame(folder):
    plan = '[data]\npath = "scans"\n[[grid]]\nsources = "models.py:Metres"\n'
    (folder / "plan.toml").write_text(plan)
    results = pn.run(folder / "plan.toml")
    assert results.rows[0]["rates"]["accuracy"]["count"] == 12
    assert any("--frame file" in note for note in results.notes)


def test_one_class_chooses_clouds_and_leaves_the_model_whole(tmp_path):
    shapes = pn.load_data(limit=4, points=256, classes="chair,bed")
    np.savez(tmp_path / "a.npz", points=shapes.points, labels=shapes.labels, classes=shapes.classes)
    found, _ = predict("pointnet", tmp_path / "a.npz", "--classes", "chair")
    assert (found["total"], len(found["classes"])) == (2, 40)


def test_a_part_segmenter_gets_the_category_and_an_instance_miou(folder):
    points = np.random.default_rng(0).uniform(-0.6, 0.6, (2, 30, 3))
    parts = np.array([[0], [12]]) + (points[:, :, 0] > 0)
    parts[1] = 12  # so that of a chair's four parts one is half right, one is wrong and two are rightly absent
    np.savez(folder / "parts.npz", data=points, label=[0, 4], pid=parts)
    found, _ = predict(f"{folder}/models.py:Parts", folder / "parts.npz")
    assert found["instance_miou"] == pytest.approx((1 + ((points[1, :, 0] <= 0).mean() + 2) / 4) / 2)
