import json
from pathlib import Path

import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.cli import main
from pointnudge.data import MODELNET40
from pointnudge.experiments.entrants import field_of
from tests.toys import Extent, clouds, extent_data, forty

TOYS = Path(__file__).parents[1] / "toys.py"
SETTING = {"sign": 1}


class Outside(Extent):
    """Depends on something that no hash of it can see."""

    def forward(self, points):
        SETTING["rows"] = SETTING.get("rows", 0) + len(points)
        return SETTING["sign"] * self.gain * points.max(1).values


@pytest.fixture
def data(tmp_path):
    toy = extent_data(6, 64)
    np.savez(tmp_path / "toy.npz", test_pc=toy.points, test_label=toy.labels)
    return tmp_path / "toy.npz"


def table(results, number=0):
    board = results.presentation["scoreboards"][number]
    headings = [column["heading"] for column in board["columns"]]
    return {row["names"][0]: dict(zip(headings, row["scores"], strict=True)) for row in board["rows"]}


def test_every_shipped_classifier_and_defence_takes_part():
    names = [each.name for each in field_of(defenses=True, limit=1).entrants]
    assert {"pointnet", "dgcnn", "pointnet-voter", "pointnet+sor", "pointnet+dup-net"} <= set(names)
    assert not {"autoencoder", "pointnet-segmenter", "pointnet+vote"} & set(names)


def test_published_figures_stand_beside_ours_on_modelnet40_only(data, tmp_path, monkeypatch):
    monkeypatch.setattr("pointnudge.experiments.corruption_benchmarks.is_modelnet40", lambda data: len(data) == 2)
    np.savez(tmp_path / "forty.npz", test_pc=clouds(2), test_label=[0, 39], classes=MODELNET40)
    settings = {"sources": ["pct"], "frame": "file"}
    results = pn.reproduce("modelnet40-c", tmp_path / "forty.npz", models={"pct": forty()}, **settings)
    error, accuracy = table(results)["pct"]["Corruption error"], results.presentation["corruptions"]["pct"]
    assert error["paper"] == 0.255 and error["value"] == pytest.approx(1 - accuracy["mean_accuracy"]["value"])
    assert accuracy["mean_accuracy"]["total"] == 2 * 75 and "lidar (approximate)" in table(results, 1)["pct"]
    results = pn.reproduce("modelnet-c", data, models={"pct": pn.Victim(Extent())}, **settings)
    assert "paper" not in table(results)["pct"]["Clean accuracy"] and table(results)["pct"]["mCE"] is None


@pytest.mark.parametrize(("name", "settings"), [("modelnet-c", {}), ("leaderboard", {"threats": ["dense"]})])
def test_stored_figures_are_reused_only_for_the_same_model(name, settings, data, tmp_path, monkeypatch):
    def run(sign):
        SETTING.update(sign=sign, rows=0)
        models = {"mine": pn.Victim(Outside())}
        found = pn.reproduce(name, data, tmp_path / "out", models=models, sources=["mine"], frame="file", **settings)
        return next(iter(table(found)["mine"].values()))["value"], SETTING["rows"]

    monkeypatch.setattr("pointnudge.report.page.write_report", lambda *given: None)
    (first, work), (second, less) = run(1), run(1)
    assert first == second == 1 and less < work / 4
    assert run(2)[1] > work / 4


def test_leaderboard_ranks_trusted_models_first_and_survives_a_broken_one(data):
    class Blunt(Extent):
        def forward(self, points):
            return torch.eye(3)[super().forward(points).argmax(1)]

    models = {"blunt": Blunt(), "broken": lambda points: points.amax(1) * torch.nan, "plain": Extent()}
    models = {name: pn.Victim(model, channels_first=False) for name, model in models.items()}
    threats = ["dense", "corruptions"]
    results = pn.reproduce(
        "leaderboard", data, models=models, sources=["plain"], threats=threats, level="small", frame="file"
    )
    rows = table(results)
    assert list(rows) == ["plain", "blunt", "broken"] and rows["blunt"]["Worst case"]["remark"] == "not trusted"
    alone = pn.audit(models["plain"], pn.load_data(data, frame="file"), threats=threats, level="small")
    assert rows["plain"]["Worst case"]["value"] == alone.robust_accuracy.value < 1
    assert rows["plain"]["Corruptions"]["value"] == alone.audit["corruptions"]["mean_accuracy"]["value"]
    assert any(note.startswith("broken was not audited") for note in results.notes)


def pointnudge(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(each) for each in arguments])
    return ended.value.code, *capsys.readouterr()


def test_command_line(data, tmp_path, capsys):
    given = ["--data", data, "--out", tmp_path / "out", "--model", f"{TOYS}:Extent", "--frame", "file"]
    code, printed, _ = pointnudge(capsys, "reproduce", "modelnet-c", *given, "--source", "toys", "--dry-run", "--json")
    assert code == 0 and [step["clouds"] for step in json.loads(printed)["steps"]] == [6]
    code, printed, _ = pointnudge(capsys, "reproduce", "modelnet-c", *given, "--source", "toys+srs:count=8")
    assert code == 0 and "toys + SRS" in printed
    assert "Accuracy by corruption" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for arguments, message in [
        (["leaderbord"], "did you mean 'leaderboard'"),
        (["leaderboard", "--threat", "dens"], "did you mean 'dense'"),
        (["leaderboard", "--source", "pointnt"], "did you mean 'pointnet'"),
        (["modelnet-c", "--schedule", "0.5"], "no use for the setting schedule"),
        (["nudge-table-2", "--level", "small"], "no use for the setting level"),
    ]:
        code, _, error = pointnudge(capsys, "reproduce", *arguments, *given)
        assert code == 2 and message in error


def test_list_shows_corruptions_threats_and_benchmarks(capsys):
    listed = json.loads(pointnudge(capsys, "list", "--json")[1])
    names = {kind: {each["name"] for each in entries} for kind, entries in listed.items()}
    assert "lidar/fog" in names["corruptions"] and {"dense", "corruptions"} <= names["threats"]
    assert {"leaderboard", "modelnet40-c", "nudge-table-2"} <= names["experiments"]
