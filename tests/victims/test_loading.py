"""Repositories and checkpoints, in the styles that published ones have."""

import argparse
import collections
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import pointnudge as pn
from pointnudge.data import MODELNET10
from tests.networks.synthesize import state_dict
from tests.toys import Tiny, clouds

POINTS = clouds()
TINY = f"{Path(__file__).parents[1] / 'toys.py'}:Tiny"

NETWORK = """
import torch
from collections import Mapping
from pointnet2_ops import pointnet2_utils
from helpers.scale import SCALE
from ..shift import SHIFT
from . import WIDTH

class Net(torch.nn.Module):
    def __init__(self, args, classes=2):
        super().__init__()
        self.args, self.classes = args, classes
        self.register_buffer("gain", torch.ones(WIDTH).cuda())

    def forward(self, x):
        from knn_cuda import KNN
        from helpers import late
        index = pointnet2_utils.furthest_point_sample(x, self.args.k).to(torch.device("cuda"))
        sampled = pointnet2_utils.gather_operation(x.mT, index)
        return (SCALE * self.gain * sampled[:, :, 0] + SHIFT)[:, : self.classes]

class Head(torch.nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        return -self.body(x)
"""


def repository(folder, scale=2):
    files = {
        "lib/__init__.py": "",
        "lib/shift.py": "SHIFT = 1",
        "lib/models/__init__.py": "WIDTH = 3",
        "lib/models/net.py": NETWORK,
        "helpers/scale.py": f"SCALE = {scale}",
        "helpers/late.py": "",
        "lib/models/helpers.py": "raise ImportError('a sibling hid the folder helpers')",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "lib/models/net.py"


def test_a_repository_runs_unmodified_and_leaves_nothing_behind(tmp_path):
    file, path, cuda = repository(tmp_path), sys.path[:], (torch.cuda.FloatTensor, torch.load)
    victim = pn.load_model(f"{file}:Net:k=4", arguments={"classes": 3}, device="cpu")
    torch.testing.assert_close(victim(POINTS), 2 * POINTS[:, 0] + 1)
    notes = " ".join(victim.notes)
    assert "pointnet2_ops is not installed" in notes and "knn_cuda is not" in notes and "asks for CUDA" in notes
    assert not {"pointnet2_ops", "knn_cuda"} & sys.modules.keys() and not list(tmp_path.rglob("__pycache__"))
    assert not hasattr(collections, "Mapping")
    assert sys.path == path and (torch.cuda.FloatTensor, torch.load) == cuda


def test_repositories_do_not_share_modules_and_an_edit_is_seen(tmp_path):
    for name, scale in (("a", 2), ("b", 3), ("a", 4), ("b", 3)):
        victim = pn.load_model(f"{repository(tmp_path / name, scale)}:Net:k=4")
        torch.testing.assert_close(victim(POINTS), scale * POINTS[:, 0, :2] + 1)


def test_a_module_path_and_an_argument_that_is_a_model(tmp_path, monkeypatch):
    repository(tmp_path)
    monkeypatch.chdir(tmp_path)
    victim = pn.load_model("lib.models.net:Head:body=lib/models/net.py:Net,body.k=4,body.classes=3")
    torch.testing.assert_close(victim(POINTS), -2 * POINTS[:, 0] - 1)


def test_missing_and_unknown_arguments_are_named(tmp_path):
    file = repository(tmp_path)
    with pytest.raises(pn.PointnudgeError, match="--model-args k="):
        pn.load_model(f"{file}:Net")(POINTS)
    with pytest.raises(pn.PointnudgeError, match="--model-args body="):
        pn.load_model(f"{file}:Head")
    with pytest.raises(pn.PointnudgeError, match="did you mean 'classes'"):
        pn.load_model(f"{TINY}:clases=3")


class Config(dict):
    """An option object whose class must never be built while loading."""

    def __setstate__(self, state):
        raise AssertionError("the checkpoint was executed")


def prefixed(prefix, seed=1):
    return {prefix + key: value for key, value in Tiny(seed=seed).state_dict().items()}


def beside():
    config = Config(rate=0.1)
    config.name = "run"
    return {
        "options": [config, argparse.Namespace(out=Path("runs")), collections.deque([1]), {1, 2}],
        "history": np.arange(5.0),
        "optimizer": {"state": {0: {"step": torch.ones(())}}, "param_groups": []},
    }


CHECKPOINTS = {
    "Lightning": lambda: {"state_dict": prefixed("net._orig_mod.") | {"loss.weight": torch.ones(4)}, **beside()},
    "any key": lambda: {"best": Config(weights=prefixed("module.")), "rng": torch.get_rng_state(), **beside()},
    "with an average": lambda: {"ema": prefixed("", seed=2), "student": prefixed("")},
    "a tuple": lambda: (prefixed(""), 12),
}


@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.parametrize("options", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 4}])
def test_checkpoints_as_trainers_save_them(tmp_path, name, options):
    torch.save(CHECKPOINTS[name](), tmp_path / "last.ckpt", **options)
    victim = pn.load_model(TINY, weights=tmp_path / "last.ckpt")
    assert torch.equal(victim(POINTS), Tiny(seed=1).eval()(POINTS))


def test_weights_that_do_not_fit_and_code_beside_weights_are_refused(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    contents = {
        "Missing key": dict(list(prefixed("").items())[1:]),
        "Unexpected key": prefixed("") | {"extra.weight": torch.ones(2, 2)},
        "could run code": {"model": prefixed(""), "hook": MakesFolder()},
    }
    for message, content in contents.items():
        torch.save(content, tmp_path / "last.ckpt")
        with pytest.raises(pn.PointnudgeError, match=message):
            pn.load_model(TINY, weights=tmp_path / "last.ckpt")
    assert not (tmp_path / "ran").exists()


def test_modelnet10_from_a_model_of_forty_classes():
    whole = pn.Victim(Tiny(40), classes="modelnet40").restricted(MODELNET10)
    assert torch.equal(pn.load_model(f"{TINY}:classes=40", classes="modelnet10")(POINTS), whole(POINTS))
    assert pn.load_model(f"{TINY}:classes=10", classes="modelnet10")(POINTS).shape == (4, 10)
    with pytest.raises(pn.PointnudgeError, match="4 scores, but 10"):
        pn.load_model(TINY, classes="modelnet10")(POINTS)


def test_a_published_checkpoints_classes_frame_and_neighbours(published_dgcnn):
    whole, ten = (
        pn.load_model(published_dgcnn, classes="modelnet40"),
        pn.load_model(published_dgcnn, classes="modelnet10"),
    )
    assert torch.equal(ten(POINTS), whole.restricted("modelnet10")(POINTS))
    assert (ten.frame, ten.up, pn.load_model("pointnet").frame) == ("unit", "y", "unit")
    wide = pn.load_model(f"{published_dgcnn}:neighbours=40")
    assert wide.model.settings["neighbours"] == 40 and not torch.allclose(wide(POINTS), whole(POINTS))
    assert "took 20" in whole.notes[0] and not wide.notes
    with pytest.raises(pn.PointnudgeError, match="40 scores, but 2"):
        pn.load_model(published_dgcnn, classes="cat,dog")


@pytest.fixture
def published_dgcnn(tmp_path):
    layout = json.loads((Path(__file__).parents[1] / "networks/layouts/wangyueft-dgcnn.json").read_text())
    torch.save({"trainer": {f"net.{key}": value for key, value in state_dict(layout).items()}}, tmp_path / "model.t7")
    return tmp_path / "model.t7"


def test_a_missing_library_matters_only_if_the_model_needs_it(tmp_path):
    code = "from emd_cuda.loss import distance\nunused = lambda: lambda x: x.amax(1)\nused = lambda: distance()\n"
    (tmp_path / "net.py").write_text(code)
    victim = pn.load_model(f"{tmp_path}/net.py:unused")
    assert torch.equal(victim(POINTS), POINTS.amax(1)) and "emd_cuda" not in sys.modules
    assert any("emd_cuda is not installed" in note for note in victim.notes)
    with pytest.raises(pn.PointnudgeError, match="install emd_cuda"):
        pn.load_model(f"{tmp_path}/net.py:used")
    (tmp_path / "net.py").write_text("import no_such_library")
    with pytest.raises(pn.PointnudgeError, match=r"no_such_library.*install it"):
        pn.load_model(f"{tmp_path}/net.py:unused")


def test_a_patched_function_that_was_imported_meanwhile_is_the_original_afterwards(tmp_path):
    code = "from torch.cuda import current_device, set_device, synchronize\nfound = current_device()\n"
    (tmp_path / "net.py").write_text(code + "build = lambda: lambda x: x.amax(1)")
    names = pn.load_model(f"{tmp_path}/net.py:build", device="cpu").model.__globals__
    assert names["found"] == 0 and names["set_device"] is not names["synchronize"]  # torch.compile lists each once
    with pytest.raises((ValueError, TypeError), match="device"):
        names["set_device"]("cpu")


def test_a_file_that_uses_torchscript_and_pytorch_geometric(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "from torch_geometric.nn import global_max_pool\n"
        "@torch.jit.script\n"
        "def doubled(x):\n"
        "    return 2 * x\n"
        "class Net(torch.nn.Module):\n"
        "    def forward(self, data):\n"
        "        return doubled(global_max_pool(data.pos, data.batch))\n"
    )
    torch.testing.assert_close(pn.load_model(f"{tmp_path}/net.py:Net")(POINTS), 2 * POINTS.amax(1))


def test_an_exported_program_is_named_and_not_run(tmp_path):
    torch.export.save(torch.export.export(torch.nn.Linear(3, 2), (POINTS,)), tmp_path / "model.pt2")
    with pytest.raises(pn.PointnudgeError, match=r"torch\.export\.load"):
        pn.load_model(tmp_path / "model.pt2")
