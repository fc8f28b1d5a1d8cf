"""The options that say how to build and call a model."""

import json

import numpy as np
import pytest

from pointnudge.cli import main
from tests.toys import extent_data

CODE = """
print("loading")

def scores(args):
    def model(points):
        assert len(points) <= args.most
        return points.amax(1).roll(args.turn, 1)
    return model

def service():
    return lambda points: points.amax(1).argmax(1).tolist()
"""


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = extent_data(6, 32)
    np.savez("clouds.npz", points=data.points, labels=data.labels)
    (tmp_path / "net.py").write_text(CODE)

    def run(model, *options):
        with pytest.raises(SystemExit) as stopped:
            main(["predict", model, "clouds.npz", "--frame", "file", "--json", *options])
        out, errors = capsys.readouterr()
        return errors if stopped.value.code else json.loads(out)["accuracy"]["value"]

    return run


def test_arguments_batch_and_class_numbers(predict):
    assert predict("net.py:scores", "--model-args", "turn=0,most=3", "--batch", "3") == 1
    assert predict("net:scores:turn=1,most=6") == 0
    assert predict("net.py:service", "--model-options", "output=labels") == 1


def test_a_wrong_option_is_named(predict):
    assert "--model-args most=" in predict("net.py:scores")
    assert "--model-args" in predict("net.py:scores", "--model-options", "most=3")
    assert "channels cannot be 'xyz'" in predict("net.py:service", "--model-options", "channels=xyz")
