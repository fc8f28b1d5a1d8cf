"""Files that release 0.1 wrote keep opening, whole."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import pointnudge as pn
from pointnudge.cli import main
from pointnudge.networks import load_network

FILES = Path(__file__).with_name("format_1")


@pytest.fixture
def folders(tmp_path):
    """An audit's folder, and an experiment's with its file."""
    with zipfile.ZipFile(FILES / "folders.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_weights():
    state = load_network(FILES / "onet.safetensors").state_dict()
    stored = load_file(FILES / "onet.safetensors")
    assert state.keys() == stored.keys() and all(torch.equal(state[key], stored[key].to(state[key])) for key in state)


def test_an_attack_result_opens_as_a_result_and_as_data():
    stored, result = dict(np.load(FILES / "attack.npz")), pn.Result.load(FILES / "attack.npz")
    again = result.arrays()
    assert all(np.array_equal(again[key], stored[key]) for key in stored.keys() - {"format_version"})
    data = pn.load_data(FILES / "attack.npz")
    assert torch.equal(pn.load_model("pointnet").predict(data.points), result.predictions)


@pytest.mark.parametrize("name", ["audit", "run"])
def test_results_keep_all_that_they_held(folders, name):
    stored, loaded = json.loads((folders / name / "results.json").read_text()), pn.Results.load(folders / name)
    assert all(loaded.as_json()[key] == stored[key] for key in stored.keys() - {"format_version", "audit"})
    assert (stored["audit"] or {}).items() <= (loaded.audit or {}).items()
    assert all(each["first"] == each["second"] for each in pn.compare(loaded, folders / name))


def test_an_old_audit_gains_its_curves_and_is_not_trusted(folders):
    audit = pn.Results.load(folders / "audit").audit
    assert [each["name"] for each in audit["threats"]] == ["few-point", "dense"] and not audit["trusted"]


@pytest.mark.parametrize("command", ["export audit --out a.tex", "export run --out a.csv", "show audit --out a.html"])
def test_commands_read_old_folders(folders, monkeypatch, command):
    monkeypatch.chdir(folders)
    with pytest.raises(SystemExit) as stopped:
        main(command.split())
    assert stopped.value.code == 0 and (folders / command.split()[-1]).stat().st_size > 300


def test_an_old_run_folder_is_continued_without_losing_its_results(folders):
    before = (folders / "run/results.json").read_bytes()
    results = pn.run(folders / "run.toml", folders / "run", limit=3)
    assert results.rows[0]["clouds"] == 3
    assert before in [path.read_bytes() for path in (folders / "run").rglob("results.json")]
