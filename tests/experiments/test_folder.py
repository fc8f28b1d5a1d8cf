"""A run folder keeps earlier results whole, and other people's files as they are."""

import json

import numpy as np
import pytest

import pointnudge as pn
from pointnudge.experiments import folder, runner
from pointnudge.experiments.store import Store
from pointnudge.files import write_output
from tests.toys import Extent, extent_data


def audit(out, count=3):
    return pn.audit(pn.Victim(Extent()), extent_data(count, 40), out=out, threats=["dense"], level="small")


def contents(out):
    return {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}


def test_a_second_run_keeps_the_first_and_the_users_files(tmp_path):
    mine = dict.fromkeys(["figure-1.pdf", "earlier-1", ".lock", "shards/train/000.npz"], b"mine")
    for name, content in mine.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    first, written = audit(tmp_path), contents(tmp_path)
    assert written["figure-1.2.pdf"].startswith(b"%PDF")
    assert audit(tmp_path, 4).rows == pn.Results.load(tmp_path).rows != first.rows
    assert contents(tmp_path / "earlier-2") == {name: each for name, each in written.items() if name not in mine}
    assert {name: (tmp_path / name).read_bytes() for name in mine} == mine


def test_a_failed_run_leaves_no_old_results_in_place(experiment, tmp_path, monkeypatch, no_report):
    path, out = experiment(3), tmp_path / "out"
    first = pn.run(path, out)
    monkeypatch.setattr(runner, "execute", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pn.run(path, out, seed=1)
    assert {each.name for each in out.glob("[!.]*")} == {"run.json", "shards", "earlier-1"}
    assert pn.Results.load(out / "earlier-1").rows == first.rows


def test_an_output_that_the_user_has_changed_is_theirs(tmp_path):
    with folder.opened(tmp_path):
        write_output(tmp_path, "summary.md", "ours").write_text("edited")
        write_output(tmp_path, "figure-1.pdf", "ours")
    with folder.opened(tmp_path):
        assert write_output(tmp_path, "summary.md", "new").name == "summary.2.md"
    assert (tmp_path / "summary.md").read_text() == "edited" and (tmp_path / "earlier-1/figure-1.pdf").exists()


def test_a_folder_of_format_1_is_kept_whole(tmp_path):
    old = {
        "run.json": json.dumps({"format_version": 1, "versions": {"pointnudge": "0.1.0"}}).encode(),
        "results.json": b"{}",
        "report.html": b"<p>",
        "figure-1.pdf": b"%PDF /Creator (Matplotlib)",
        f"shards/{'a' * 32}/{'b' * 32}.npz": b"clouds",
    }
    for name, content in (old | {"figure-2.pdf": b"%PDF mine"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with folder.opened(tmp_path) as store:
        assert contents(tmp_path / "earlier-1") == old and not store.unchecked()
    assert (tmp_path / "figure-2.pdf").exists() and not (tmp_path / "figure-1.pdf").exists()


@pytest.mark.parametrize("name", ["run.json", "results.json", "report.html"])
def test_a_users_file_with_a_fixed_name_stops_the_run(tmp_path, name):
    (tmp_path / name).write_text('{"format_version": 1, "mine": true}')
    with pytest.raises(pn.PointnudgeError, match="another folder"), folder.opened(tmp_path):
        pass
    assert [each.name for each in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("count", [4990, 5000, 5010])
def test_a_step_stores_only_the_points_that_changed(tmp_path, count):
    store, clean = Store(tmp_path), np.random.default_rng(0).random((2, 5010, 6), np.float32)
    points = clean[:, :count].copy()
    points[1, 7, 2] += 1
    store.write("shard", "step", {"ori_pc": clean[:, :5000], "test_pc": points})
    found = store.read("shard", "step")
    assert np.array_equal(found["test_pc"], points) and np.array_equal(found["ori_pc"], clean[:, :5000])
    assert store.path("shard", "step").stat().st_size < points.nbytes / 10
