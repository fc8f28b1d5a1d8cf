import csv
import re
import shutil
import subprocess
from copy import deepcopy
from dataclasses import replace
from itertools import product

import pytest
from markdown_it import MarkdownIt

from pointnudge.experiments.plan import shipped_plan
from pointnudge.report.cells import MISSING, Cell, Table
from pointnudge.report.export import export, exported_tables
from pointnudge.report.latex import latex
from pointnudge.report.markdown import markdown
from pointnudge.report.names import Names, method_name
from pointnudge.report.tables import every_row, planned_tables
from tests.report.runs import MARKUP, command

BOARD = {
    "caption": "Leaderboard",
    "note": "On 8 clouds.",
    "keys": ["Model"],
    "columns": [{"heading": "Robust", "percent": True, "better": "high"}, {"heading": "mCE", "percent": False}],
    "rows": [
        {"names": ["pointnet"], "scores": [{"value": 0.1}, {"value": 1.4, "paper": 1.422}]},
        {"names": ["pointnet2"], "scores": [{"value": 0.3, "low": 0.1, "high": 0.6}, None]},
        {"names": ["mine"], "scores": [{"value": 1.0, "remark": "not trusted"}, {"value": None}]},
    ],
}


def like_paper(results, name):
    """Made-up results with the rows and tables of a shipped plan."""
    plan, rows = shipped_plan(name), []
    for grid in plan.grid:
        for source, attack, defense, target in product(grid.sources, grid.attacks, grid.defenses, grid.targets):
            row = deepcopy(results.rows[0]) | {"source": source, "attack": attack, "defense": defense, "target": target}
            row["rates"]["t_rans"] |= {"value": 1 - len(rows) % 7 / 10, "low": 0.96, "high": 1.0}
            rows.append(row | {"paper": {"t_rans": 12.34}})
    return replace(results, rows=rows, presentation=plan.model_dump())


def test_two_grids_keep_their_matrix(two_grids):
    matrix, others = planned_tables(two_grids[0])
    assert matrix.headings == ["Source", "Attack", "a", "b", "c"] and len(matrix.rows) == 6
    assert len(others.rows) == 8 and matrix.caption != others.caption
    assert not any(cell.text == MISSING for table in (matrix, others) for row in table.rows for cell in row)


def test_a_caption_gives_the_measure_the_sample_and_the_schedule(two_grids):
    for write in (markdown, latex):
        written = write(planned_tables(two_grids[0])[0]).replace("\\%", "%")
        for words in (
            "Transfer",
            "attack success rate is",
            "9 clouds of clouds.npz",
            "50% of its steps",
            "radius 0.05",
        ):
            assert words in written


def test_the_strongest_attack_and_the_best_defence_are_marked(two_grids):
    for name, best in (("ss-table-1", max), ("ss-table-4", min)):
        (table,) = planned_tables(like_paper(two_grids[0], name))
        rivals = [row[2] for row in table.rows if row[0].text == table.rows[0][0].text]
        assert {cell.value for cell in rivals if cell.best} == {best(cell.value for cell in rivals)}


def test_names_are_for_readers_and_stay_distinct(two_grids):
    assert method_name("ss-3d-adv") == "SS-3D-Adv" and method_name("dir/net.py:Net") == "Net"
    assert method_name("sor:k=2,alpha=1e+3+srs") == "SOR (k = 2, alpha = 1e+3) + SRS"
    rows = [two_grids[0].rows[0] | {"attack": spec} for spec in ("a.py:Mine", "b.py:Mine")]
    assert Names(replace(two_grids[0], rows=rows))("attack", "a.py:Mine") == "a.py:Mine"


def test_a_scoreboard_never_marks_a_figure_in_doubt(two_grids, tmp_path):
    results = replace(two_grids[0], rows=[], presentation={"scoreboards": [BOARD]})
    (table,) = exported_tables(results)
    assert [row[0].text for row in table.rows if row[1].best] == ["PointNet++"]
    assert str(table.rows[0][2]) == "1.40 (paper 1.42)"
    export(results, tmp_path / "board.csv")
    assert "Leaderboard,pointnet2,Robust,0.3" in (tmp_path / "board.csv").read_text(encoding="utf-8")


def test_an_audit_exports_its_headline_with_or_without_intervals(audited, tmp_path):
    results, folder = audited
    for option, has_intervals in (("--intervals", True), ("--no-intervals", False)):
        command("export", folder, "--out", tmp_path / "audit.md", option)
        written = (tmp_path / "audit.md").read_text(encoding="utf-8")
        assert f"to {results.robust_accuracy.value:.1%} under attack" in written and "upper bound" in written
        assert bool(re.search(r"% \(\d+–\d+\)", written)) == ("Brackets hold" in written) == has_intervals


def test_exports_keep_text_as_text(audited, tmp_path):
    results, folder = audited
    for suffix in ("csv", "md", "tex"):
        export(results, tmp_path / f"table.{suffix}")
        assert "\x1b" not in (tmp_path / f"table.{suffix}").read_text(encoding="utf-8")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["source"] == "'=1+1|_&" and float(rows[0]["robust_accuracy"]) == results.robust_accuracy.value
    assert [float(row["accuracy"]) for row in rows] == [record["accuracy"] for record in results.table()]
    for path in (tmp_path / "table.md", folder / "summary.md"):
        page = MarkdownIt().enable("table").render(path.read_text(encoding="utf-8"))
        assert "<table>" in page and "=1+1|_&amp;" in page and "<img" not in page


@pytest.mark.parametrize("options", ["10pt", "12pt", "twocolumn"])
def test_exported_tables_compile_within_the_page(options, audited, two_grids, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    tables = [
        table for name in ("ss-table-1", "ss-table-4") for table in planned_tables(like_paper(two_grids[0], name))
    ]
    tables += [*exported_tables(two_grids[0]), every_row(two_grids[0]), exported_tables(audited[0])[0]]
    tables += exported_tables(replace(two_grids[0], presentation={"scoreboards": [BOARD]}))
    tables.append(
        Table(MARKUP, ["Name", "W" * 40], [[Cell("[" + "W" * 90), Cell("*1 ≤ 2°")], [Cell(MARKUP), Cell("")]])
    )
    start = f"\\documentclass[{options}]{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n"
    (tmp_path / "paper.tex").write_text(start + "\n".join(map(latex, tables)) + "\\end{document}", encoding="utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b"")
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log
    assert not re.findall(r"Overfull.*|Float too large.*", log)
