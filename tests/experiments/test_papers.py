from pathlib import Path

import numpy as np
import pytest

import pointnudge as pn
from pointnudge.experiments.overrides import expansion_of
from pointnudge.experiments.plan import shipped_plan, shipped_plans
from tests.toys import clouds

TOYS = Path(__file__).parents[1] / "toys.py"


def test_every_table_and_figure_ships():
    wanted = {"nudge-table": [1, 2, 3, 4, 6], "nudge-figure": range(1, 7), "ss-table": range(1, 5)}
    wanted["ss-figure"] = [2, 3, 4, 5, *range(7, 15)]
    assert set(shipped_plans()) == {f"{kind}-{number}" for kind, numbers in wanted.items() for number in numbers}


@pytest.mark.parametrize("name", shipped_plans())
def test_runs_end_to_end_on_toy_models(name, tmp_path, monkeypatch):
    plan, data = shipped_plan(name), None
    names = {each for grid in plan.grid for each in (*grid.sources, *grid.targets)}
    models = dict.fromkeys(names, f"{TOYS}:{'Sides' if plan.models else 'forty'}")
    if plan.models:
        points, data = clouds(1, 256).numpy(), tmp_path / "blocks.npz"
        np.savez(data, test_pc=points, test_label=(points[:, :, 0] > 0).astype(int))
    if name == "ss-table-4":  # its 216 rows restore clouds at full effort; one target and light settings suffice
        light = {"convonet-opt": ":steps=1", "onet-opt": ":steps=1", "onet-remesh": ":refinements=0"}
        grid = plan.grid[0]
        grid = grid.model_copy(
            update={"targets": ["pointnet"], "defenses": [d + light.get(d, "") for d in grid.defenses]}
        )
        monkeypatch.setattr(
            "pointnudge.experiments.overrides.shipped_plan",
            lambda _: plan.model_copy(update={"grid": [grid]}),
        )
        models = {"pointnet": models["pointnet"]}
    results = pn.reproduce(name, data, tmp_path / "out", models=models, limit=1, points=256, schedule=1e-4)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("<figure>") == len(plan.charts) and plan.claims and plan.differences
    assert all(table.caption in page for table in plan.tables)
    assert any("paper" in row for row in results.rows) == ("table" in name)


def test_a_short_schedule_labels_rows_with_the_steps_that_ran():
    (study,) = expansion_of("ss-figure-13", shipped=True, schedule=0.2, limit=2, points=64).studies()
    assert {row.settings["steps"] for row in study.rows} == {20, 40, 100, 200, 300, 400, 500}
    assert all(row.settings["steps"] == row.judging.attacking.attack.steps for row in study.rows)
