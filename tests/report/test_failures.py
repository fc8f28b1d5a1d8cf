import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from plyfile import PlyData

import pointnudge as pn
from pointnudge.evaluation import changes
from pointnudge.evaluation.changes import Change
from pointnudge.evaluation.failures import Attempt, Fate, Judged
from pointnudge.experiments.saved import SavedRun
from pointnudge.report.gallery import Listing
from pointnudge.report.rendering import rendered
from tests.detection.streets import trained_pillars, write_kitti
from tests.report.runs import RADII, command, gallery_in, toy_data
from tests.toys import Extent, Sides, clouds

FORMAT_1 = Path(__file__).with_name("format1")


def test_every_cloud_is_listed_with_the_smallest_attack_of_each_threat(audited):
    results, folder = audited
    listed = gallery_in(folder / "report.html")["clouds"]
    outcomes = [cloud["cases"][0]["outcome"] for cloud in listed]
    assert len(listed) == 12 and outcomes[0] == "wrong already"
    assert outcomes.count("fooled") == results.audit["clean_accuracy"]["count"] - results.robust_accuracy.count
    for number, cloud in enumerate(listed[1:], 1):
        rows = [results.rows[case["attack"]] for case in cloud["cases"]]
        for threat in ("one", "dense", "extra", "lose"):
            fooling = [row for row in results.rows if row["threat"] == threat and not row["per_cloud"]["right"][number]]
            assert [row for row in rows if row["threat"] == threat] == fooling[:1]
        assert [row["level"] for row in rows] == sorted((row["level"] for row in rows), key=list(RADII).index)


def test_an_experiment_without_a_clean_row_knows_what_was_wrong_already(two_grids):
    results, folder = two_grids
    ((_, attempts),) = SavedRun(results, folder).attempts(range(8, 9))
    assert {each.outcome for each in attempts if results.rows[each.row]["target"] == "c"} == {"wrong already"}


def test_a_cloud_that_a_defence_stretched_is_shown_as_that(two_grids):
    cases = gallery_in(two_grids[1] / "report.html")["clouds"][0]["cases"]
    assert any("what the defence makes" in case["change"] for case in cases)
    assert not any("No point changed" in case["change"] for case in cases)


def test_a_saved_cloud_fools_the_model(audited, tmp_path):
    folder, victim, data = audited[1], pn.Victim(Extent()), toy_data()
    command("show", folder, "--index", 4, "--threat", "extra", "--out", tmp_path / "cloud.npy")
    saved = torch.tensor(np.load(tmp_path / "cloud.npy"))
    assert len(saved) > 40 and victim.predict(saved[None]) != data.labels[4] == victim.predict(data.points[4:5])
    command("show", folder / "results.json", "--index", 4, "--out", tmp_path / "cloud.ply")
    assert PlyData.read(tmp_path / "cloud.ply")["vertex"]["shift"].max() > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--index 12", "from 0 to 11"),
        ("--index 5-2", "from 0 to 11"),
        ("--index 0 --out a.ply", "wrong already"),
        ("--index 11 --threat one --out a.ply", "withstood one"),
        ("--index 1 --threat on --out a.ply", "unknown threat"),
        ("--index 1 --row 99 --out a.ply", "--row must be"),
        ("--index 1-2 --out a.ply", "holds one cloud"),
        ("--threat one", "a page has filters"),
    ],
)
def test_show_refuses_in_one_line(words, message, audited, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command("show", audited[1], *words.split(), code=2)
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_show_lists_all_of_a_result_and_never_calls_a_wrong_cloud_fooled(tmp_path):
    victim, data = pn.Victim(Extent()), toy_data()
    points, labels = data.points.repeat(6, 1, 1), data.labels.repeat(6)
    result = pn.attack(victim, points, labels, "gradient:steps=2", budget=pn.Budget(radius=0.05))
    for known, first, second in ((victim.predict(points), "wrong already", "fooled"), (None, "wrong", "wrong")):
        replace(result, clean_predictions=known).save(tmp_path / "a.npz")
        command("show", tmp_path / "a.npz")
        outcomes = [cloud["cases"][0]["outcome"] for cloud in gallery_in(tmp_path / "a.npz.html")["clouds"]]
        assert len(outcomes) == 72 and outcomes[60:62] == [first, second] and outcomes[71] == "withstood"


@pytest.mark.parametrize("name", ["audit", "run", "attack.npz"])
def test_files_of_format_1_show_and_export(name, tmp_path):
    source = shutil.copytree(FORMAT_1, tmp_path / "old") / name
    command("show", source, "--out", tmp_path / "page.html")
    assert all("shape" in cloud["cases"][0] for cloud in gallery_in(tmp_path / "page.html")["clouds"])
    if source.is_dir():
        command("export", source, "--out", tmp_path / "tables.md")
        assert "clouds of generated shapes" in (tmp_path / "tables.md").read_text(encoding="utf-8")


def test_a_full_page_keeps_the_smallest_attacks_and_says_what_it_leaves_out(audited):
    found = Listing(SavedRun(*audited).fates(range(12)), range(12), {}, "pointnudge show .").fitted(12_000)
    assert all("shape" in cloud["cases"][0] for cloud in found["clouds"]) and len(json.dumps(found)) < 12_500
    assert f"pointnudge show . --index {len(found['clouds'])}-11" in found["left_out"][0]
    assert "cannot be viewed here" in found["left_out"][1]


def test_256_clouds_fit_a_page_with_every_threat():
    """Full-precision clouds; 88% fall to three dense and four sparse attacks. A note stands in for the tables."""
    points = clouds(256, 1024)
    base = pn.attack(pn.Victim(Extent()), points[:1], [0], "noise", budget=pn.Budget(radius=0.01))
    each = {name: getattr(base, name).repeat(256) for name in ("l2", "max_shift", "changed")}
    zeros, wrong = torch.zeros(256, dtype=torch.long), (torch.arange(256) < 225).long()
    sparse = (torch.arange(1024) < 3)[:, None]
    shifts = [0.01, 0.015, 0.05, *[0.2 * sparse] * 4]
    moved = [points + size * clouds(256, 1024, seed=n + 1) for n, size in enumerate(shifts)]
    attacks = [Judged(replace(base, clean=points, points=xyz, labels=zeros, **each), wrong, zeros) for xyz in moved]
    fates = (Fate(n, [Attempt(*pair, n) for pair in enumerate(attacks[: 7 if wrong[n] else 1])]) for n in range(256))
    page = rendered("base.html", Listing(fates, range(256), {}, "show"), title="", notes=["x" * 300_000], provenance={})
    assert len(page.encode()) < 15e6 and 'id="left-out"' not in page


def test_a_large_cloud_is_thinned_but_keeps_what_changed(monkeypatch):
    monkeypatch.setattr(changes, "MOST_DRAWN", 20)
    clean = clouds(1, 200)[0]
    points = torch.cat([clean, clean[:2] + 1e-3])
    points[150] += 0.5
    drawn = Change.between(clean, points).drawable()
    shifts = (drawn.points - drawn.clean[drawn.sources]).norm(dim=1)
    assert (len(drawn.clean), drawn.added, drawn.whole, int((shifts > 0).sum())) == (20, 2, False, 3)


def test_a_segmenter_shows_labels_at_every_level(tmp_path):
    points = clouds(2, 80)
    data = pn.Dataset(points, Sides()(points).argmax(2), ("left", "right"), torch.tensor([80, 70]))
    budgets = {"small": pn.Budget(radius=0.001), "large": pn.Budget(radius=0.3)}
    threat = pn.Threat("wide", attacks=["gradient:steps=3,epsilon={radius}"], budgets=budgets)
    results = pn.audit(pn.Victim(Sides()), data, out=tmp_path, threats=[threat])
    worst, *others = gallery_in(tmp_path / "report.html")["clouds"][1]["cases"]
    right = results.rows[worst["attack"]]["per_cloud"]["right"][1]
    assert (worst["outcome"], worst["after"]) == ("fooled", f"{right / 70:.1%} right")
    assert set(worst["shape"]["labels"]) == {"truth", "before", "after"} and others[-1]["outcome"] == "withstood"


def test_a_detector_shows_recall_by_distance_and_boxes(tmp_path):
    data = pn.load_data(write_kitti(tmp_path / "kitti"), split="all", classes=["Car"])
    threat = pn.Threat("wide", attacks=["gradient:steps=5,epsilon=0.5"], budgets={"small": pn.Budget(radius=1.5)})
    results = pn.audit(pn.Detector(trained_pillars()), data, out=tmp_path / "out", threats=[threat])
    page = tmp_path / "out/report.html"
    hidden = [cloud["cases"][0] for cloud in gallery_in(page)["clouds"] if cloud["cases"][0]["outcome"] == "fooled"]
    assert hidden and len(hidden) == len(results.audit["detection"]["hidden"])
    assert hidden[0]["before"].startswith("found, IoU") and not hidden[0]["after"].startswith("found")
    assert {("both", "labelled"), ("before", "detected")} <= {(box["side"], box["kind"]) for box in hidden[0]["boxes"]}
    assert all(words in page.read_text(encoding="utf-8") for words in ("Recall falls from", "Recall by distance"))
