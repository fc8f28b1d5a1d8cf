import pytest

import pointnudge as pn
from pointnudge.report.figures import planned_figure
from pointnudge.report.tables import planned_tables


@pytest.fixture
def run(experiment):
    def with_grid(text):
        path = experiment(3)
        path.write_text(path.read_text().partition("[[grid]]")[0] + '[[grid]]\nsources = "a"\n' + text)
        return pn.run(path)

    return with_grid


def test_an_attack_and_a_defence_may_sweep_the_same_setting(run):
    sweep = "sweep = { attack.neighbours = [2, 3], defense.neighbours = [4, 5] }"
    table = run(f'attacks = "knn:steps=1"\ndefenses = "sor"\n{sweep}').table()
    assert [(row["attack.neighbours"], row["defense.neighbours"]) for row in table] == [(2, 4), (2, 5), (3, 4), (3, 5)]


def test_a_measure_does_not_replace_the_setting_of_its_name(run):
    sweep = "sweep = { attack.queries = [500], budget.l2 = [9.0] }"
    (row,) = run(f'attacks = "query-search"\n{sweep}').table()
    assert (row["attack.queries"], row["budget.l2"]) == (500, 9.0) and row["queries"] < 500 and row["l2"] < 9


def test_rows_never_share_a_cell_or_a_line(run):
    results = run(
        """attacks = "noise"
        sweep = { budget.points = [1, 2, 3], budget.radius = [0.1, 0.2] }
        [[tables]]
        caption = "T"
        rows = "points"
        measures = "max_shift"
        [[charts]]
        caption = "C"
        x = "points"
        measures = "max_shift"
        """
    )
    (table,) = planned_tables(results)
    assert table.headings[:2] == ["Points", "Radius"] and [row[2].text for row in table.rows] == ["0.1", "0.2"] * 3
    (axes,) = planned_figure(results, results.presentation["charts"][0]).axes
    assert [line.get_label() for line in axes.lines] == ["radius = 0.1", "radius = 0.2"]


@pytest.mark.parametrize("radii", [[0.001, 3.0, 5.0], [5.0, 3.0, 0.001]])
def test_the_best_of_equal_rows_is_the_smallest_change(run, radii):
    grid = (
        f'attacks = "nudge:steps=20,epsilon=0.5"\nbudgets = [{{ points = 2 }}]\nsweep = {{ budget.radius = {radii} }}'
    )
    table = run(f'{grid}\n[best]\nmeasure = "flip_rate"\nper = "source"').table()
    assert {row["radius"]: row["flip_rate"] for row in table} == {0.001: 0, 3.0: 1, 5.0: 1}
    assert [row["radius"] for row in table if row.get("best")] == [3.0]
