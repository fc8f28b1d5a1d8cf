"""An attack, a defence, a threat and a fast network, each one file outside the package, in one audit."""

import json

import numpy as np
import pytest

from pointnudge.cli import main
from tests.toys import extent_data

FILES = {
    "pull.py": """
import pointnudge as pn

class Pull(pn.AdamAttack):
    steps: int = 30
    rate: float = 0.005

    def loss(self, problem, step):
        return problem.goal.margin(step.scores, 1.0) + problem.distance(step.xyz)
""",
    "clip.py": """
import pointnudge as pn

class Clip(pn.Defense):
    most: float = 1.0

    def apply(self, points, draws):
        return pn.Clouds(points.clamp(max=self.most))
""",
    "suite.toml": """
[threats.pull]
title = "The spikes are pulled"
attacks = ["pull.py:Pull"]
budgets = { small = { box = 0.005 }, medium = { box = 0.02 } }
""",
    "spikes.py": """
import torch
import pointnudge as pn

class Spikes(pn.Network):
    def __init__(self):
        super().__init__()
        self.each = pn.blocks.MLP([3, 3], norm=False, slope=1.0)
        (layer,) = self.each
        layer.weight.data, layer.bias.data = 100 * torch.eye(3), torch.zeros(3)

    def forward(self, points):
        return self.each.max(points)
""",
}


def test_all_four_run_in_the_audit(tmp_path, monkeypatch):
    """The leads are 0.004 × 1.5ⁿ, and two spikes close one by twice the box."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    data = extent_data(9, 40)
    np.savez("clouds.npz", test_pc=data.points.numpy(), test_label=data.labels.numpy())
    with pytest.raises(SystemExit) as stopped:
        main(
            [
                "audit",
                "spikes.py:Spikes",
                "clouds.npz",
                "--defense",
                "clip.py:Clip:most=2",
                "--suite",
                "suite.toml",
                "--out",
                "run",
            ]
        )
    audit = json.loads((tmp_path / "run/results.json").read_text())["audit"]
    assert stopped.value.code == 0 and audit["trusted"]
    assert [level["accuracy"]["count"] for level in audit["threats"][0]["levels"]] == [6, 3]
    assert "The spikes are pulled" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
