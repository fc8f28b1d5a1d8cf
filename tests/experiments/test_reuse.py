"""Stored work is reused only for the same computation."""

import sys

import pytest
import torch

import pointnudge as pn
from pointnudge.experiments import runner
from pointnudge.victims.fingerprints import method_fingerprint
from tests.toys import extent_data

pytestmark = pytest.mark.usefixtures("no_report")

HIDDEN = """
import json, pathlib, torch
import pointnudge as pn

def setting(name):
    return json.loads(pathlib.Path(__file__).with_name("config.json").read_text()).get(name, 1)

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self._height, self._slope = setting("height"), setting("slope")

    def forward(self, points):
        points = points.detach() + self._slope * (points - points.detach())
        return 100 * (points * torch.tensor([1, self._height, 1])).amax(1)

class Push(pn.Attack):
    def run(self, problem):
        return problem.clean + torch.tensor([0, setting("push"), 0])

class Squash(pn.Defense):
    def apply(self, points, draws):
        return pn.Clouds(points * torch.tensor([1, 1, setting("squash")]))
"""

PLAN = """
[data]
path = "clouds.npz"
[[grid]]
sources = "hidden.py:Model"
attacks = ["gradient:steps=2", "hidden.py:Push"]
budgets = [{ radius = 0.05 }]
defenses = ["none", "hidden.py:Squash"]
"""


@pytest.mark.parametrize("change", ['{"height": 0.6}', '{"slope": -1}', '{"push": -1}', '{"squash": 0.5}'])
def test_a_change_that_no_hash_sees_is_found_by_running(experiment, tmp_path, monkeypatch, caplog, change):
    monkeypatch.chdir(tmp_path)
    path, out = experiment(6), tmp_path / "out"
    path.write_text(PLAN)
    (tmp_path / "hidden.py").write_text(HIDDEN)
    (tmp_path / "config.json").write_text("{}")
    first = pn.run(path, out)
    assert pn.run(path, out).rows == first.rows and "Reusing" in caplog.text
    (tmp_path / "config.json").write_text(change)
    assert pn.run(path, out).rows == pn.run(path).rows != first.rows and "could not be reproduced" in caplog.text


class Counted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self._height = 1.0

    def forward(self, points):
        return 100 * (points * torch.tensor([1, self._height, 1])).amax(1)


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """Audits a model in one folder, perhaps stopping early, and returns the results and the number of steps done."""
    execute = runner.execute

    def call(model, stop=None, out=tmp_path):
        done = []

        def counted(*arguments):
            for outcome in execute(*arguments):
                if len(done) == stop:
                    raise KeyboardInterrupt
                done.append(outcome)
                yield outcome

        monkeypatch.setattr(runner, "execute", counted)
        return pn.audit(pn.Victim(model), extent_data(6, 40), out=out, threats=["dense"], level="small"), len(done)

    return call


def test_an_audit_is_reused_only_while_unfinished_and_unchanged(audit):
    model = Counted()
    first, steps = audit(model)
    assert audit(model)[1] == steps
    for model._height, reused in ((1.0, 4), (0.9, 0)):
        with pytest.raises(KeyboardInterrupt):
            audit(Counted(), stop=4)
        results, done = audit(model)
        assert done == steps - reused and results.rows == audit(model, out=None)[0].rows
    assert results.rows != first.rows


@pytest.mark.parametrize("damage", [lambda content: content[:100], lambda content: content[:300] + content[310:]])
def test_damaged_shards_are_made_again(experiment, tmp_path, caplog, damage):
    path, out = experiment(4), tmp_path / "out"
    first = pn.run(path, out)
    for file in sorted(out.glob("shards/*/*"))[::3]:
        file.write_bytes(damage(file.read_bytes()))
    assert pn.run(path, out).rows == first.rows and "is damaged" in caplog.text


def test_files_imported_at_any_depth_are_hashed(tmp_path):
    (tmp_path / "push_parts").mkdir()
    (tmp_path / "push_parts/__init__.py").write_text("def size():\n    from .sizes import SIZE\n    return SIZE")
    (tmp_path / "push.py").write_text("import pointnudge as pn\nimport push_parts\nclass Push(pn.Attack): pass")
    hashes = []
    for size in (1, 1, 2):
        (tmp_path / "push_parts/sizes.py").write_text(f"SIZE = {size}")
        hashes.append(method_fingerprint(pn.Attack.parse(f"{tmp_path}/push.py:Push")))
    sys.modules.pop("push_parts", None)
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize("layer", ["encoder.whole.layers.0", "head.0"])
def test_an_edit_through_weight_data_is_seen(layer):
    points, (edited, fresh) = pn.load_data(limit=1, points=64).points, (pn.load_model("pointnet") for _ in range(2))
    before = edited(points)
    for victim in (edited, fresh):
        victim.model.get_submodule(layer).weight.data.mul_(0.5)
    assert torch.equal(edited(points), fresh(points)) and not torch.equal(edited(points), before)
