from pathlib import Path

import numpy as np
import pytest

import pointnudge as pn
from tests.report.runs import toy_audit
from tests.toys import extent_data

TWO_GRIDS = """
title = "Two grids"
[data]
path = "clouds.npz"
[models]
a = "{toys}:Extent"
b = "{toys}:Extent"
c = "{toys}:Extent"

[[grid]]
sources = ["a", "b", "c"]
attacks = ["gradient:steps=3", "noise"]
budgets = [{{ radius = 0.05 }}]
targets = ["a", "b", "c"]

[[grid]]
sources = ["a", "b"]
attacks = ["none", "nudge:steps=2"]
budgets = [{{ points = 1, radius = 0.1 }}]
defenses = ["none", "deform:p_s=0"]
examples = 1

[[tables]]
caption = "Transfer"
rows = "source"
columns = "target"
measures = "t_rans"
heat = true
"""


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    return toy_audit(folder), folder


@pytest.fixture(scope="session")
def two_grids(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("experiment"), extent_data(9, 40)
    labels = data.labels.numpy().copy()
    labels[8] = 0
    np.savez(folder / "clouds.npz", test_pc=data.points.numpy(), test_label=labels)
    (folder / "plan.toml").write_text(TWO_GRIDS.format(toys=(Path(__file__).parents[1] / "toys.py").as_posix()))
    return pn.run(folder / "plan.toml", folder / "run", schedule=0.5), folder / "run"
