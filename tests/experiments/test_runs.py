import contextlib
import errno
import subprocess
import sys
import time

import numpy as np
import pytest

import pointnudge as pn
from pointnudge.api import runs
from pointnudge.evaluation.comparison import paired_p_value
from pointnudge.experiments import execution, folder

pytestmark = pytest.mark.usefixtures("no_report")


def shards(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("shards/*/[!.]*.npz")}


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def test_rows_agree_with_direct_calls_and_clouds_are_made_once(experiment, monkeypatch):
    path, calls = experiment(16), []
    monkeypatch.setattr(execution, "attack", lambda *a, **k: calls.append(1) or pn.attack(*a, **k))
    table = pn.run(path).table()
    assert len(table) == 4 + 16 and len(calls) == 1 + 4
    (row,) = [
        r
        for r in table
        if (r["attack"], r.get("radius"), r["defense"], r["target"]) == ("nudge:steps=3", 0.02, "none", "a")
    ]
    data, victim = (
        pn.load_data(path.with_name("clouds.npz")),
        pn.load_model(f"{path.parent}/models.py:Extent"),
    )
    result = pn.attack(victim, data.points, data.labels, "nudge:steps=3", budget=pn.Budget(points=2, radius=0.02))
    assert 0 < row["t_rans"] == result.success.float().mean() < 1 and row["l2"] == pytest.approx(result.l2.mean())
    assert {r["access"] for r in table} == {
        "none",
        "white-box",
        "transfer",
        "white-box, blind to the defence",
    }


def test_only_what_changed_is_redone(experiment, tmp_path):
    path, out = experiment(), tmp_path / "out"
    first, made = pn.run(path, out), shards(out)
    assert pn.run(path, out).rows == first.rows == pn.Results.load(out).rows and shards(out) == made
    assert not any(step["clouds"] for step in runs.dry_run(path, out))
    for file, old, new in [("toy.toml", "steps=3", "steps=4"), ("models.py", "50.0", "-50.0")]:
        (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
        assert sum(step["seconds"] for step in runs.dry_run(path, out)) > 0
        assert pn.run(path, out).rows == pn.run(path).rows != first.rows
    assert made.items() < shards(out).items()


def test_kill_and_resume_and_a_second_run_is_refused(experiment, tmp_path):
    path, out = experiment(33, "slow"), tmp_path / "out"
    with subprocess.Popen([sys.executable, "-m", "pointnudge", "run", path, "--out", out]) as process:
        try:
            wait_for(lambda: len(shards(out)) > 8, process)
            with pytest.raises(pn.PointnudgeError, match="another run"):
                pn.run(path, out)
        finally:
            process.kill()
    survived = shards(out)
    assert not (out / "results.json").exists()
    assert pn.run(path, out).as_json() == pn.run(path).as_json() and survived.items() < shards(out).items()


def test_a_full_disk_loses_nothing(experiment, tmp_path, monkeypatch):
    path, out, savez = experiment(), tmp_path / "out", np.savez

    def filling(file, **arrays):
        savez(file, **arrays)
        if len(shards(out)) == 7:
            file.truncate(50)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", filling)
        pn.run(path, out)
    assert len(list(out.glob("shards/*/*"))) == 7 and pn.run(path, out).rows == pn.run(path).rows


def test_a_cluster_that_loses_a_worker_matches_the_local_run(experiment, tmp_path):
    from distributed import LocalCluster

    path, out = experiment(48, "slow"), tmp_path / "out"
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        worker = [
            sys.executable,
            "-m",
            "dask",
            "worker",
            address,
            "--nthreads=1",
            "--no-nanny",
            "--no-dashboard",
        ]
        processes = [subprocess.Popen([*worker, "--host=127.0.0.1"], cwd=elsewhere) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            run = [sys.executable, "-m", "pointnudge", "run", path, "--out", out, "--scheduler", address]
            processes.append(subprocess.Popen(run))
            wait_for(lambda: len(shards(out)) > 8, processes[2])
            assert not (out / "results.json").exists()
            processes[0].kill()
            assert processes[2].wait(180) == 0
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert pn.Results.load(out).rows == pn.run(path).rows


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("attacks =", "atacks =", "'atacks': did you mean 'attacks'"),
        ("radius = 0.05", "raduis = 0.05", "did you mean 'radius'"),
        ("budget.radius", "attack.stepz", "did you mean 'steps'"),
        ("budget.radius", "radius", "did you mean 'budget.radius'"),
        ("srs:count=5", "sorr", "did you mean 'sor'"),
        ("points = 2", "points = 99", "points=99"),
        ('["a", "b"]', '["pointnett"]', "did you mean 'pointnet'"),
        ('title = "Toy"', "title = ", "line 2"),
        ("[data]", 'tables = [{caption = "T", rows = "attack", measures = "acuracy"}]\n[data]', "'T'.*'accuracy'"),
        ("[data]", 'charts = [{caption = "C", x = "raduis", measures = "l2"}]\n[data]', "'C'.*'radius'"),
    ],
)
def test_mistakes_are_named_before_any_work(experiment, tmp_path, old, new, message):
    path = experiment()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(pn.PointnudgeError, match=message):
        pn.run(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_peoples_folders_and_later_formats_are_left_alone(experiment, tmp_path, monkeypatch):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(pn.PointnudgeError, match="another folder"):
        pn.run(experiment(3), tmp_path)
    pn.run(experiment(3), tmp_path / "out")
    monkeypatch.setattr(folder, "FORMAT_VERSION", 0)
    with pytest.raises(pn.PointnudgeError, match="upgrade"):
        pn.run(experiment(3), tmp_path / "out")


def test_comparing_runs_pairs_the_clouds(experiment):
    path = experiment()
    first = pn.run(path)
    path.write_text(path.read_text().replace('b = "models.py:other"', 'b = "models.py:Extent"'))
    records = pn.compare(first, pn.run(path, limit=9))
    assert len(records) == 20 and all(r["clouds"] == 9 and r["first"] == r["second"] and r["p"] == 1 for r in records)
    assert paired_p_value(np.array([1] * 9 + [0, 1]), np.array([0] * 9 + [1, 1])) == pytest.approx(22 / 1024)


def test_shared_work_is_done_once_and_changes_nothing(experiment, monkeypatch):
    path, applied, apply = experiment(16), [], pn.defenses.SRS.apply
    monkeypatch.setattr(pn.defenses.SRS, "apply", lambda *a: applied.append(1) or apply(*a))
    shared, count = pn.run(path).rows, len(applied)
    monkeypatch.setattr(execution.Memo, "keeping", lambda self, kind: contextlib.nullcontext())
    assert pn.run(path).rows == shared
    assert len(applied) - count >= 2 * count  # there are two targets


def test_sources_can_be_chosen(experiment):
    path = experiment(4)
    path.write_text(path.read_text().replace('sources = "a"', 'sources = ["a", "b"]'))
    path.write_text(
        path.read_text() + '[[charts]]\ncaption = "Only a"\nwhere = { source = "a" }\nx = "radius"\nmeasures = "l2"'
    )
    whole, part = pn.run(path), pn.run(path, sources=["b"])
    assert part.rows == [row for row in whole.rows if row["source"] == "b"]
    assert len(whole.presentation["charts"]) == 1 and not part.presentation["charts"]
    with pytest.raises(pn.PointnudgeError, match="source of this experiment"):
        pn.run(path, sources=["c"])
