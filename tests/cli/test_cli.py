import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from plyfile import PlyData

import pointnudge as pn
from pointnudge.cli import main
from tests.toys import Tiny, extent_data

TOYS = Path(__file__).parents[1] / "toys.py"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that holds shapes.npz and toy.npz, and returns its output."""
    monkeypatch.chdir(tmp_path)
    for name, data in (("shapes", pn.load_data(limit=3)), ("toy", extent_data(9, 40))):
        np.savez(name, test_pc=data.points.numpy(), test_label=data.labels.numpy())

    def command(line, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        out, err = capsys.readouterr()
        assert stopped.value.code == code, err
        return json.loads(out) if "--json" in line else err if code == 2 else out

    return command


def test_help_does_not_import_torch():
    script = "import sys; sys.modules['torch'] = None; from pointnudge.cli import main; main(['audit', '--help'])"
    assert (
        "--fail-under"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


def test_attack_predict_show(run):
    assert run("predict pointnet shapes.npz --json").items() >= {"total": 3, "correct": 3}.items()
    found = run(
        "attack pointnet shapes.npz --attack sparse-search --points 20 --radius 1 --target lamp --out a.npz --json"
    )
    saved = np.load("a.npz")
    assert {"ori_pc", "test_pc", "test_label", "success"} <= set(saved) and found["success"] == saved[
        "success"
    ].sum() > 0
    predictions = run("predict pointnet a.npz --json")["predictions"]
    assert [each == pn.data.MODELNET40.index("lamp") for each in predictions] == saved["success"].tolist()
    assert "Attack success rate" in run("attack pointnet shapes.npz --attack noise --defense sor --out b.npz")
    run("show a.npz")
    assert "lamp" in Path("a.npz.html").read_text(encoding="utf-8")


def test_a_file_exports_to_its_own_coordinates(run):
    xyz = pn.load_data(limit=1).points[0].double().numpy() * 30 + [5e6, 4e5, 100]
    np.savetxt("scan.xyz", xyz)
    run("attack pointnet scan.xyz --attack noise --points 2 --radius 0.1 --out a.npz")
    run("show a.npz --out a.ply")
    vertex = PlyData.read("a.ply")["vertex"]
    moved = np.linalg.norm(np.stack([vertex[axis] for axis in "xyz"], 1) - xyz, axis=1)
    assert np.allclose(moved, vertex["shift"], atol=1e-3) and (moved > 1e-3).sum() == 2


def test_audit_gate_compare_and_export(run):
    audit = f"audit {TOYS}:Extent toy.npz --level small --threat dense"
    assert "Accuracy under each threat" in run(f"{audit} --out a --fail-under 10%")
    assert run(f"{audit} --out b --fail-under 0.99 --defense remove-far:count=0 --json", code=1)["audit"]["levels"]
    assert run("compare a a --json")[0]["p"] == 1
    run("export a --out a.csv")
    assert Path("a.csv").read_text(encoding="utf-8").count("\n") == len(pn.Results.load("a").rows) + 1


def test_a_factory_with_weights_that_prints(run):
    Path("mine.py").write_text(f"import runpy\nprint('hello')\nmake = runpy.run_path({str(TOYS)!r})['Tiny']\n")
    model = Tiny(seed=5).eval()
    torch.save({"state_dict": torch.nn.DataParallel(model).state_dict()}, "w.pth")
    found = run("predict mine.py:make toy.npz --weights w.pth --model-options channels_first=false --json")
    assert found["predictions"] == model(extent_data(9, 40).points).argmax(1).tolist()


def test_list_train_certify_and_dry_run(run):
    assert "sparse-search" in run("list") and "Default budget: points=10" in run("list nudge")
    assert len(run("list --json")["attacks"]) == len(pn.Attack.registered())
    assert (
        len(run("train pointnet-voter --limit 8 --epochs 1 --recipe batch=4 --out v.safetensors --json")["epochs"]) == 1
    )
    assert run("certify pointnet-voter shapes.npz --points 2 --json").items() >= {"total": 3, "certified": 3}.items()
    assert run("reproduce ss-figure-7 --limit 1 --out r --dry-run --json")["seconds"] > 0 and not Path("r").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict pointnett shapes.npz", "did you mean 'pointnet'"),
        ("predict pointnet missing.ply", "no such file"),
        ("predict pointnet shapes.npz --device cuda:99", "not available"),
        ("predict autoencoder shapes.npz", "not a classifier"),
        ("attack pointnet shapes.npz --attack nudge --out shapes.npz", "would replace an input"),
        ("attack pointnet shapes.npz --attack nudge --radius -1 --out a.npz", "radius"),
        ("attack pointnet shapes.npz --attack nudge --target chiar --out a.npz", "did you mean 'chair'"),
        ("show shapes.npz", "not a result"),
        ("audit --fail-under much", "--fail-under"),
        ("reproduce nudge-table-1 --out r", "classes that the model lacks"),
    ],
)
def test_expected_errors_are_one_line(run, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error = run(line, code=2)
    assert message in error and error.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_real_files_go_through_predict_and_attack(run, shared):
    for path in sorted((shared / "files").iterdir()):
        assert run(f"predict pointnet {path} --json")["total"] == 1
        assert run(f"attack pointnet {path} --attack sparse-search:rounds=1 --out a.npz --json")["total"] == 1
