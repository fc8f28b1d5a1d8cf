"""The cases that use files: readers, and whole commands."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pointnudge as pn
from benchmarks.case import family
from pointnudge.data import write_ply

_FOLDER = tempfile.TemporaryDirectory()

_PLAN = """
[data]
path = "clouds.npz"
[[grid]]
sources = "pointnet"
attacks = ["none", "gradient:steps=10"]
defenses = ["none", "sor"]
"""

# The last line of each is timed. Those before it make its input.
_ATTACK, _RUN = "attack pointnet clouds.npz --attack nudge:steps=10 --out a.npz", "run plan.toml --out run"
_SCRIPTS = {
    "help": ["--help"],
    "list": ["list"],
    "predict": ["predict pointnet clouds.npz"],
    "attack": [_ATTACK],
    "show": [_ATTACK, "show a.npz --out a.html"],
    "certify": ["certify pointnet-voter clouds.npz"],
    "audit": ["audit pointnet clouds.npz"],
    "run": [_RUN],
    "compare": [_RUN, "compare run run"],
    "export": [_RUN, "export run --out table.csv"],
    "train": ["train pointnet --limit 64 --epochs 1 --out model.safetensors"],
    "harden": ["harden pointnet --limit 4 --epochs 1 --level small --out model.safetensors"],
}


def reader(name, points, labels):
    folder = Path(tempfile.mkdtemp(dir=_FOLDER.name))
    for number, cloud in enumerate(points.cpu().numpy()):
        path = folder / f"{number}.{name}"
        {"ply": write_ply, "npy": np.save, "xyz": np.savetxt}[name](path, cloud)
    return [partial(pn.load_data, folder if len(points) > 1 else path, points=points.shape[1])]


def command(name, points, labels):
    """A whole process, with no baseline. Every run is in a new folder, so none resumes."""
    source = Path(tempfile.mkdtemp(dir=_FOLDER.name))
    np.savez(source / "clouds.npz", test_pc=points.cpu().numpy(), test_label=labels.cpu().numpy())
    (source / "plan.toml").write_text(_PLAN)
    *earlier, timed = _SCRIPTS[name]
    for line in earlier:
        _run(line, source)
    return [lambda: _run(timed, shutil.copytree(source, tempfile.mkdtemp(dir=_FOLDER.name), dirs_exist_ok=True))]


def _run(line, folder):
    subprocess.run([sys.executable, "-m", "pointnudge", *line.split()], cwd=folder, check=True, capture_output=True)


def cases():
    return [
        *family(reader, ("ply", "npy", "xyz"), (16, 1024), (1, 100_000)),
        *family(command, _SCRIPTS, (16, 1024)),
    ]
