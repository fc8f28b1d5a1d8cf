"""Users' own threats and attacks, the gate, and comparing two audits."""

import json
import shlex
from itertools import product

import numpy as np
import pytest

import pointnudge as pn
from pointnudge.cli import main
from tests.toys import Extent, extent_data

DATA = extent_data(9, 40)
MODELS = """
import torch

class Extent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(100.0))

    def forward(self, points):
        return self.gain * points.max(1).values

def without_gradient():
    return lambda points: 100 * points.detach().amax(1).numpy()
"""
SUITE = """
[threats.wide]
attacks = ["gradient:steps=3,loss=margin,step=l2,epsilon=0.01"]
budgets = { small = { l2 = 0.02 }, large = { l2 = 0.04 } }
"""


@pytest.fixture
def audit(tmp_path, monkeypatch, capsys):
    """Runs the command on toy files, and returns its exit code and findings."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models.py").write_text(MODELS)
    (tmp_path / "suite.toml").write_text(SUITE)
    np.savez("clouds.npz", test_pc=DATA.points.numpy(), test_label=DATA.labels.numpy())
    monkeypatch.setattr("pointnudge.report.page.write_report", lambda *arguments: None)

    def run(line, model="Extent", data="clouds.npz"):
        with pytest.raises(SystemExit) as stopped:
            main(["audit", f"models.py:{model}", data, "--json", *shlex.split(line)])
        out, error = capsys.readouterr()
        return stopped.value.code, json.loads(out)["audit"] if out else error

    return run


def counts(findings):
    return {each["name"]: [level["accuracy"]["count"] for level in each["levels"]] for each in findings["threats"]}


def test_a_suite_with_l2_budgets_finds_the_known_optimum_and_gates(audit):
    """Two spikes close a lead of √2 times the L2 budget: 0.028 and 0.057."""
    code, findings = audit("--suite suite.toml --fail-under 20%")
    assert code == 0 and counts(findings) == {"wide": [4, 2]}
    assert audit("--suite suite.toml --fail-under 25%")[0] == 1


def test_only_a_trusted_and_complete_audit_passes_the_gate(audit, tmp_path):
    assert audit("--suite suite.toml --fail-under 0", "without_gradient")[0] == 1
    (tmp_path / "suite.toml").write_text(SUITE.replace("small = { l2 = 0.02 }, ", ""))
    code, findings = audit("--suite suite.toml --threat wide --threat dense --level small --fail-under 0")
    assert code == 1 and findings["trusted"] and list(findings["not_run"]) == ["wide"]


def test_corruptions_stay_outside_the_worst_case_and_pass_no_gate_alone(audit):
    code, findings = audit("--threat corruptions --fail-under 0")
    assert code == 1 and len(findings["corruptions"]["corruptions"]) == 7
    assert findings["robust_accuracy"] == findings["clean_accuracy"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("small =", "tiny =", "unknown level 'tiny'"),
        ("l2 = 0.02", "l3 = 0.02", "unknown budget setting 'l3'"),
        ("gradient:", "gradiant:", "did you mean 'gradient'"),
        ("[threats.wide]", "[threats.noise]", "taken by the audit"),
        ("[threats.wide]", "[wide]", "a table [threats.NAME]"),
        ('attacks = ["', 'attacks = ["detach", "', "all move, all add or all remove"),
    ],
)
def test_a_mistake_in_a_suite_is_named(audit, tmp_path, old, new, message):
    (tmp_path / "suite.toml").write_text(SUITE.replace(old, new))
    code, error = audit("--suite suite.toml")
    assert code == 2 and message in error and "suite.toml" in error


def test_the_advice_is_a_command_for_the_same_model_and_data(audit):
    (advice,) = audit("--threat dense --level medium --model-options channels_first=false --out run")[1]["advice"]
    assert advice["command"] == (
        "pointnudge harden models.py:Extent --model-options channels_first=false clouds.npz "
        "--threat dense --level medium --out run-hardened-dense.safetensors"
    )


@pytest.mark.parametrize(("splits", "advised"), [(["test"], "TRAINING_DATA"), (["test", "train"], "parts")])
def test_training_is_advised_only_on_data_that_has_a_training_split(audit, tmp_path, splits, advised):
    (tmp_path / "parts").mkdir()
    for split, number in product(splits, (0, 1)):
        np.savez(f"parts/{split}{number}.npz", data=DATA.points[number::2], label=DATA.labels[number::2])
    (advice,) = audit("--threat dense --level medium", data="parts")[1]["advice"]
    assert shlex.split(advice["command"])[3] == advised
    assert ("TRAINING_DATA" in advice["text"]) == ("train" not in splits)


def test_an_extra_attack_joins_the_threats_that_it_suits():
    few = pn.Threat("few", attacks=["sparse-search"], budgets={"small": pn.Budget(points=2, radius=0.1)})
    asking = pn.Threat("asking", attacks=["patch-search:steps=1"], budgets={"small": pn.Budget(radius=0.1)})
    weak = pn.Threat("weak", attacks=["gradient:steps=1,epsilon=1e-6"], budgets={"small": pn.Budget(radius=0.1)})
    strong = pn.Attack.parse("gradient:steps=12")
    assert [threat.suits(strong) for threat in (few, asking, weak)] == [False, False, True]
    found = [pn.audit(pn.Victim(Extent()), DATA, threats=[weak], attacks=extra) for extra in ([], [strong])]
    assert [counts(results.audit)["weak"] for results in found] == [[9], [0]]
    with pytest.raises(pn.PointnudgeError, match="suits none"):
        pn.audit(pn.Victim(Extent()), DATA, threats=[weak], attacks=["detach"])


def test_a_threat_may_add_points_to_clouds_of_unequal_size():
    budgets = {"small": pn.Budget(points=2, radius=0.01), "medium": pn.Budget(points=4, radius=0.05)}
    threat = pn.Threat("attach", attacks=["attach:steps=8,step=point,jitter=0.001"], budgets=budgets)
    data = pn.Dataset(DATA.points, DATA.labels, lengths=[40, 30, 35] * 3)
    assert counts(pn.audit(pn.Victim(Extent()), data, threats=[threat]).audit) == {"attach": [6, 2]}


def test_an_audit_is_compared_with_the_same_audit_behind_a_defence():
    class Shrink(pn.Defense):
        """Does nothing for the model's decisions."""

        def apply(self, points, draws):
            return pn.Clouds(points / 2)

    victim = pn.Victim(Extent())
    first = pn.audit(victim, DATA, threats=["dense", "remove"], level="medium")
    second = pn.audit(victim.behind(Shrink()), DATA.take(slice(6)), threats=["dense"], level="medium")
    records = pn.compare(first, second)
    assert [(each["threat"], each["level"]) for each in records] == [
        ("clean", ""), ("dense", "small"), ("dense", "medium"), ("worst case", "small"), ("worst case", "medium"),
    ]  # fmt: skip
    assert records[-1]["clouds"] == 6 and records[-1]["defense"] == "none → Shrink"
    assert records[-1]["first"] == records[-1]["second"] == second.robust_accuracy.value > 0
