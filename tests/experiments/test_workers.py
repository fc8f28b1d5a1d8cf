"""Work shared among processes gives the results of one process, or stops with a reason."""

import time

import pytest

import pointnudge as pn
from pointnudge.experiments import cluster, runner
from pointnudge.experiments.overrides import expansion_of
from pointnudge.experiments.pace import Pace
from pointnudge.experiments.parcel import Parcel, Unpacked
from pointnudge.experiments.study import JudgeStep
from tests import toys


def test_a_process_per_core_gives_identical_results(experiment, monkeypatch, caplog):
    path = experiment(40)
    alone = pn.run(path)
    monkeypatch.setattr(runner, "usable_cores", lambda: 2)
    monkeypatch.setattr(runner, "_WORTH_WORKERS", 0)
    monkeypatch.setattr(runner, "_in_process", None)
    assert pn.run(path).as_json() == alone.as_json() and not caplog.text


def test_a_run_carries_on_if_its_workers_fail(experiment, monkeypatch, caplog):
    path = experiment(3)
    alone = pn.run(path)
    monkeypatch.setattr(runner, "_worker_count", lambda study: 2)
    monkeypatch.setattr("cloudpickle.dumps", lambda _: 1 / 0)
    assert pn.run(path).rows == alone.rows and "in one process" in caplog.text


def test_a_worker_whose_model_differs_is_refused(experiment, monkeypatch):
    (study,) = expansion_of(experiment(3)).studies()
    study.models["b"] = pn.Victim(toys.Extent())
    parcel = Parcel(study)
    monkeypatch.setattr(toys.Extent, "forward", lambda self, points: points.amin(1))
    with pytest.raises(pn.PointnudgeError, match="b gives other scores on a worker"):
        Unpacked(parcel, "cpu")


@pytest.mark.parametrize(("workers", "message"), [(0, "no workers"), (1, "paused")])
def test_a_cluster_that_cannot_work_is_reported(experiment, monkeypatch, caplog, workers, message):
    from distributed import LocalCluster

    monkeypatch.setattr(cluster, "_POLL", 0.1)
    monkeypatch.setattr(cluster, "_PATIENCE", 0.3)
    settings = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "1MB"}
    with LocalCluster(n_workers=workers, protocol="tcp", **settings) as idle:
        while any(worker.status.name != "paused" for worker in idle.scheduler.workers.values()):
            time.sleep(0.05)
        with pytest.raises(pn.PointnudgeError, match=message):
            pn.run(experiment(3), scheduler=idle.scheduler_address)
    assert "Waiting" in caplog.text


def test_the_bar_follows_time_and_not_nominal_passes(experiment):
    (study,) = expansion_of(experiment(160)).studies()
    pace, shown, spent = Pace(study), [0.0], [0.0]
    for step in study.steps * 10:
        seconds = 1.0 if isinstance(step, JudgeStep) else 0.01  # as behind a slow defence
        shown.append(shown[-1] + pace.done(study.key(step), 16, seconds))
        spent.append(spent[-1] + seconds)
    assert shown == pytest.approx([each / spent[-1] for each in spent], abs=0.03) and shown[-1] == pytest.approx(1)


def test_the_bar_counts_no_time_for_attacks_that_an_earlier_run_stored(experiment):
    (study,) = expansion_of(experiment(160)).studies()
    judging = [study.key(step) for step in study.steps if isinstance(step, JudgeStep)]
    pace = Pace(study, [key for key in map(study.key, study.steps) if key not in judging] * 10)
    assert sum(pace.done(key, 16, 1.0) for key in judging * 5) == pytest.approx(0.5)
