import pytest
import torch
import trimesh

import pointnudge as pn
from pointnudge.networks import load_network
from pointnudge.training import recipes
from pointnudge.training.augment import turned
from pointnudge.training.objectives import Segmentation
from pointnudge.training.recipe import recipe_for
from pointnudge.training.restoring import surface_distance
from pointnudge.training.solids import INSIDE, SURFACE_POINTS, load_solids
from tests.toys import clouds

DATA = pn.load_data(split="train", limit=48, points=96, classes=["chair", "bottle", "table"])


def test_a_classifier_learns_and_an_interrupted_run_ends_the_same(tmp_path):
    def train(name, **more):
        return pn.train("pointnet", DATA, tmp_path / name, epochs=5, batch=12, **more)

    def interrupt(epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    train("whole.safetensors")
    with pytest.raises(KeyboardInterrupt):
        train("resumed.safetensors", on_epoch=interrupt)
    with pytest.raises(pn.PointnudgeError, match="other settings"):
        train("resumed.safetensors", rate=0.1)
    seen = []
    train("resumed.safetensors", on_epoch=lambda epoch: seen.append(epoch.number))
    whole, resumed = (pn.load_model(tmp_path / f"{name}.safetensors") for name in ("whole", "resumed"))
    assert seen == [3, 4, 5] and torch.equal(whole(DATA.points), resumed(DATA.points))
    assert whole.classes == DATA.classes and (whole.predict(DATA.points) == DATA.labels).float().mean() > 0.8
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", [name for name in recipes() if not name.endswith("-b")])
def test_every_recipe_trains(name, tmp_path):
    data = DATA.take(slice(5))
    if "segmenter" in name:
        data = pn.Dataset(data.points.repeat(1, 1, 3), (data.points[:, :, 1] > 0).long(), up="z")
    (epoch,) = pn.train(name, data, tmp_path / "model.safetensors", epochs=1, batch=4)
    network = load_network(tmp_path / "model.safetensors")
    assert epoch.loss > 0 and all(parameter.isfinite().all() for parameter in network.parameters())


def test_adversarial_fine_tuning_uses_its_attack(tmp_path):
    def loss(**more):
        return pn.train("pointnet", DATA, tmp_path / "m.safetensors", start="pointnet", epochs=1, rate=1e-5, **more)[
            0
        ].loss

    assert loss(adversary="gradient:steps=3,epsilon=0.05", budget={"radius": 0.15}) > loss() + 0.1


def test_watertight_meshes_give_exact_labels(tmp_path):
    for number in range(3):
        trimesh.creation.box([1, 1, 1]).export(tmp_path / f"box{number}.obj")
    solids = load_solids(tmp_path, None, None)
    inside = solids.points[:, SURFACE_POINTS:].abs().amax(2) < 3**-0.5
    assert ((solids.labels[:, SURFACE_POINTS:] == INSIDE) == inside).float().mean() > 0.999
    assert pn.train("onet", tmp_path, tmp_path / "onet.safetensors", epochs=1)[0].loss > 0
    trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]]).export(tmp_path / "open.obj")
    with pytest.raises(pn.PointnudgeError, match="not watertight"):
        load_solids(tmp_path, None, None)


def test_surface_distance_of_a_plane():
    plane = clouds(1, 900) * torch.tensor([1, 1, 0])
    found = surface_distance(torch.tensor([[[0.0, 0, 0.004], [0.1, 0, -0.02], [9, 0, 0]]]), plane)[0]
    assert found[:2].tolist() == pytest.approx([0.004, 0.02], abs=1e-4) and found[2] > 7


def test_turns_keep_the_up_axis_and_cover_all_eight():
    results = turned(torch.tensor([[[1.0, 2, 3]]]).repeat(200, 1, 1)).unique(dim=0)
    assert len(results) == 8 and (results[:, 0, 1] == 2).all()


def test_a_short_cloud_does_not_crop_the_others_of_its_batch():
    points = torch.linspace(-1, 1, 100)[None, :, None].repeat(2, 1, 3)  # in spatial order, as scans are
    data = pn.Dataset(points, (points[:, :, 1] > 0).long(), lengths=torch.tensor([100, 10]))
    task = Segmentation(data, recipe_for("pointnet-segmenter"), torch.device("cpu"))
    batch, labels = task.examples(torch.arange(2), 3, 1.0)
    assert labels.sum(1).tolist() == [5, 0] and torch.equal(labels, (batch[:, :, 1] > 0).long())
