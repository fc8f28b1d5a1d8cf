from dataclasses import replace

import pytest
from matplotlib import font_manager

import pointnudge as pn
from pointnudge.cli import terminal
from pointnudge.cli.summary import print_audit
from pointnudge.experiments.saved import SavedRun
from pointnudge.report import drawing
from pointnudge.report.audit_figures import threat_figure
from pointnudge.report.audit_tables import class_table
from pointnudge.report.figures import planned_figure
from pointnudge.report.page import run_page
from pointnudge.report.summary import summary
from pointnudge.report.verdict import verdict


def test_the_terminal_gets_the_verdict_and_no_escape_code(audited, capsys):
    with terminal.session():
        print_audit(*audited)
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and r"\x1b[2J" in printed
    assert all(words in printed for words in ("falls from 91.7%", "upper bound", "Weakest spot", "report.html"))


def test_accuracy_that_does_not_fall_is_not_said_to(audited):
    audit = audited[0].audit
    said = verdict(audit | {"robust_accuracy": audit["clean_accuracy"], "weakest": None})
    assert said.headline == "Accuracy stays at 91.7% under attack" and said.weakest == "No threat lowered the accuracy."


@pytest.mark.parametrize(
    ("change", "status", "reason"),
    [
        ({"trusted": False, "doubts": ["The gradient is masked."]}, "Not trusted", "The gradient is masked."),
        ({"trusted": True, "complete": False, "not_run": {"mine": "no gradient"}}, "Incomplete", "mine threat did not"),
        ({"trusted": False, "doubts": ["Nothing ran."], "levels": [], "threats": []}, "Not trusted", "no attack ran"),
    ],
)
def test_a_doubt_stands_beside_the_headline_everywhere(change, status, reason, audited):
    results, folder = replace(audited[0], audit=audited[0].audit | change | {"weak_classes": []}), audited[1]
    page = run_page(SavedRun(results, folder), range(1), folder)
    assert f'<span class="flag">{status}</span>' in page and reason in page
    assert f"**{status}.**" in summary("", results.audit) and reason in summary("", results.audit)


def test_a_shortened_class_table_says_so(audited):
    assert len(class_table(audited[0].audit).rows) == 3 and "first 2 of 3" in class_table(audited[0].audit, 2).note


def test_a_chart_finds_a_font_for_other_scripts(audited, monkeypatch):
    audit = audited[0].audit
    threat = audit["threats"][0] | {"axis": "椅子"}
    if drawing.with_fonts(figure := threat_figure(audit, threat)):
        pytest.skip("no font with Chinese letters is installed")
    pdf = drawing.as_pdf(figure)
    assert b"LastResort" not in pdf and pdf.count(b"/FontFile") >= 2
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    assert drawing.with_fonts(threat_figure(audit, threat)) == {"椅", "子"}


def test_a_far_point_does_not_shrink_the_picture_of_its_cloud():
    shape = [[-1.0, 1.0, 0.0, 0.5], [0.0] * 4, [0.0] * 4]
    sides = {"before": {"xyz": shape, "caption": "bed"}}
    sides["after"] = {"xyz": [[-1.0, 1.0, 0.0, 90.0], *shape[1:]], "caption": "table", "changed": [3]}
    results = pn.Results("", rows=[{"examples": [{"name": "0", "up": "z", **sides}]}])
    _, attacked = planned_figure(results, {"x": None, "where": {}, "series": []}).axes
    assert attacked.get_xlim()[1] < 1.5 and attacked.texts[0].get_text() == "table\n(1 beyond the edge)"
