import json
from pathlib import Path

import numpy as np
import pytest

from pointnudge.cli import main
from tests.training.test_hardening import offset_clouds

NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = torch.nn.Linear(3, 2)

    def forward(self, points):
        return self.scores(points.mean(1))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text(NET)
    data = offset_clouds(40)
    np.savez("data.npz", points=data.points, labels=data.labels)

    def command(words, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(words.split())
        printed = capsys.readouterr()
        assert stopped.value.code == code, printed.err
        return printed

    return command


def test_an_own_model_is_trained_hardened_and_audited_on_the_same_held_out_clouds(run):
    assert "Held out 8 of the 40" in run("train net.py:Net data.npz --out net.pt --recipe rate=0.1").err
    hardened = run("harden net.py:Net data.npz --weights net.pt --out hard.safetensors --level small --epochs 1 --json")
    assert {(row["clouds"], row["second"]) for row in json.loads(hardened.out)["comparison"]} == {(8, 1.0)}
    audited = run("audit net.py:Net data.npz --weights hard.safetensors --threat dense --level small")
    assert "Left out the 32 of 40" in audited.err


def test_the_first_weights_are_never_replaced(run):
    Path("net.pt").write_bytes(b"mine")
    assert "would replace an input" in run("harden net.py:Net data.npz --weights net.pt --out net.pt", 2).err
    assert Path("net.pt").read_bytes() == b"mine"


def test_a_damaged_resume_file_ends_with_a_message(run):
    Path("net.pt.resume").write_bytes(b"PK\3\4 cut short")
    assert "net.pt.resume is damaged" in run("train net.py:Net data.npz --out net.pt", 2).err
