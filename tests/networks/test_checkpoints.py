import json
import os
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import pointnudge as pn
from pointnudge.networks import build, load_network, save
from pointnudge.networks.checkpoints import storage
from tests.networks.synthesize import checkpoint, example_input, state_dict

LAYOUTS = {path.stem: json.loads(path.read_text()) for path in Path(__file__).with_name("layouts").glob("*.json")}


@pytest.mark.parametrize("name", sorted(LAYOUTS))
def test_published_layouts_give_the_originals_outputs(name, tmp_path):
    layout = LAYOUTS[name]
    torch.save(checkpoint(layout), tmp_path / "model.pth")
    found = pn.load_model(tmp_path / "model.pth")(example_input(layout)).log_softmax(-1)
    expected = torch.tensor(layout["expected_log_probabilities"])
    torch.testing.assert_close(found[:, :8] if found.ndim == 3 else found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "write",
    [
        lambda weights, path: torch.save({key: value.half() for key, value in weights.items()}, path),
        lambda weights, path: torch.save({"state_dict": {f"model.{k}": v for k, v in weights.items()}}, path),
        lambda weights, path: torch.save({f"_orig_mod.module.{k}": v for k, v in weights.items()}, path),
        lambda weights, path: torch.save(weights, path, _use_new_zipfile_serialization=False),
        save_file,
    ],
)
def test_wrappers_prefixes_and_types(write, tmp_path):
    layout = LAYOUTS["fxia22-pointnet"]
    write(state_dict(layout), tmp_path / "model.bin")
    found = pn.load_model(tmp_path / "model.bin")(example_input(layout)).log_softmax(-1)
    torch.testing.assert_close(found, torch.tensor(layout["expected_log_probabilities"]), atol=0.05, rtol=0)


def test_unknown_and_altered_files_say_what_was_found(tmp_path):
    path, weights = tmp_path / "model.pth", state_dict(LAYOUTS["fxia22-pointnet"])
    for content, message in [
        ({"blocks.0.weight": torch.zeros(7, 3)}, r"blocks.0.weight \(7, 3\).*file.py:factory"),
        (weights | {"attention.weight": torch.zeros(4, 4)}, "extra layer 'attention.weight'"),
        (weights | {"fc2.weight": torch.zeros(9, 9)}, r"'fc2' is \(9, 9\)"),
        ({"epoch": 3}, "no weights"),
    ]:
        torch.save(content, path)
        with pytest.raises(pn.PointnudgeError, match=message):
            pn.load_model(path)
    path.write_bytes(b"version https://git-lfs")
    with pytest.raises(pn.PointnudgeError, match="not a PyTorch checkpoint"):
        pn.load_model(path)


def test_pickled_code_is_never_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": MakesFolder()}, tmp_path / "model.pth")
    with pytest.raises(pn.PointnudgeError, match="could run code"):
        pn.load_model(tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


def test_our_format_round_trips_and_refuses_later_versions(tmp_path, monkeypatch):
    network, path = build("pointconv", classes=2, width=4).eval(), tmp_path / "model.safetensors"
    network.class_names, network.up = ("a", "b"), "z"
    save(network, path)
    loaded, points = load_network(path), torch.rand(1, 99, 3)
    assert (loaded.class_names, loaded.up, loaded.settings) == (("a", "b"), "z", network.settings)
    torch.testing.assert_close(loaded(points), network(points), atol=1e-2, rtol=1e-2)
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(pn.PointnudgeError, match="upgrade"):
        load_network(path)


def test_published_weights_load_and_work(shared):
    from pointnudge.distances import chamfer

    folder, points = (
        shared / "checkpoints/published",
        pn.load_data(shared / "data/modelnet40", limit=2).points,
    )
    for name in ("BEST_model9800_CD_0.0038.pth", "pu-in_1024-up_4.pth"):
        rebuilt = load_network(folder / name)(points)
        assert (chamfer(rebuilt, points) + chamfer(points, rebuilt)).max() < 0.01
    blocks = pn.load_data(shared / "data/s3dis_area6", limit=3)
    assert (pn.load_model(folder / "model_6.t7").predict(blocks.points) == blocks.labels).float().mean() > 0.75
