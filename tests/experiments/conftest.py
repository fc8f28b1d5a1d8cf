import numpy as np
import pytest

from tests.toys import extent_data

MODELS = """
import time
import torch

class Extent(torch.nn.Module):
    def __init__(self, gain=100.0, pause=0.0):
        super().__init__()
        self.gain, self._pause = torch.nn.Parameter(torch.tensor(gain)), pause

    def forward(self, points):
        time.sleep(self._pause)
        return self.gain * points.max(1).values

def slow():
    return Extent(pause=0.01)

def other():
    return Extent(50.0)
"""

EXPERIMENT = """
title = "Toy"
[data]
path = "clouds.npz"
[models]
a = "models.py:{factory}"
b = "models.py:other"
[[grid]]
sources = "a"
attacks = ["none", "nudge:steps=3", "noise"]
budgets = [{{ points = 2, radius = 0.05 }}]
defenses = ["none", "srs:count=5"]
targets = ["a", "b"]
sweep = {{ "budget.radius" = [0.02, 0.2] }}
"""


@pytest.fixture
def experiment(tmp_path):
    """Writes an experiment on `count` toy clouds, and returns its path."""

    def write(count=20, factory="Extent"):
        data = extent_data(12, 40)
        points = np.concatenate([data.points.numpy() * (1 + n / 50) for n in range(count // 12 + 1)])[:count]
        np.savez(tmp_path / "clouds.npz", test_pc=points, test_label=np.arange(count) % 3)
        (tmp_path / "models.py").write_text(MODELS)
        (tmp_path / "toy.toml").write_text(EXPERIMENT.format(factory=factory))
        return tmp_path / "toy.toml"

    return write


@pytest.fixture
def no_report(monkeypatch):
    """Skips drawing the report, which takes longer than a toy run."""
    monkeypatch.setattr("pointnudge.report.page.write_report", lambda *_: None)
