import pytest
import torch
import trimesh
from safetensors.torch import load_file

import pointnudge as pn
from pointnudge.channels import COLOURS, NORMALS, XYZ
from pointnudge.networks import build, load_network
from pointnudge.training import recipes
from pointnudge.training.augment import stretched, turned
from pointnudge.training.loop import OBJECTIVES
from pointnudge.training.objectives import Segmentation
from pointnudge.training.optimiser import Optimiser
from pointnudge.training.recipe import recipe_for
from pointnudge.training.restoring import surface_distance
from pointnudge.training.resuming import ResumeFile
from pointnudge.training.solids import INSIDE, SURFACE_POINTS, load_solids
from tests.toys import Tiny, clouds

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


@pytest.mark.parametrize("name", [name for name in recipes() if not name.endswith(("-b", "-finish"))])
def test_a_step_of_every_recipe_lowers_its_loss(name):
    data, recipe = DATA.take(slice(4)), recipe_for(name, rate=2e-4)
    if "segmenter" in name:
        data = pn.Dataset(data.points.repeat(1, 1, 3), (data.points[:, :, 1] > 0).long(), up="z")
    objective = OBJECTIVES[recipe.task](data, recipe, torch.device("cpu"))
    torch.manual_seed(0)
    network = build(recipe.architecture, **objective.network_settings() | recipe.network)

    def loss():
        torch.manual_seed(1)
        return objective.loss(network, torch.arange(4), 1.0 if recipe.task != "upsampling" else 0.25)

    (before := loss()).backward()
    Optimiser(network, recipe).step(0.5)
    assert loss() < before


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:999], lambda raw: b"", lambda raw: raw.replace(b"\0\0\x80?", b"1111")]
)
def test_a_damaged_resume_file_is_named(damage, tmp_path):
    file = ResumeFile(tmp_path / "m.resume", "job")
    file.write({"network": {"weight": torch.ones(500)}})
    assert file.read()["network"]["weight"].sum() == 500
    file.path.write_bytes(damage(file.path.read_bytes()))
    with pytest.raises(pn.PointnudgeError, match=r"m\.resume is damaged"):
        file.read()


def test_adversarial_fine_tuning_uses_its_attack(tmp_path):
    def loss(**more):
        few = DATA.take(slice(None, None, 3))
        return pn.train("pointnet", few, tmp_path / "m.safetensors", start="pointnet", epochs=1, **more)[0].loss

    assert loss(adversary="gradient:steps=3,epsilon=0.05", budget={"radius": 0.15}) > loss() + 0.1


def test_only_normals_turn_with_the_points():
    unit = torch.nn.functional.normalize(clouds(16, 20), dim=2)
    points = torch.cat([unit, unit], 2)
    assert torch.equal(turned(points, "y", XYZ + COLOURS)[:, :, 3:], unit)
    with_normals = turned(points, "y", XYZ + NORMALS)
    torch.testing.assert_close(with_normals[:, :, 3:], with_normals[:, :, :3])
    assert not torch.allclose(with_normals, points)


def test_normals_stay_perpendicular_to_a_stretched_surface():
    normal = torch.nn.functional.normalize(torch.tensor([1.0, 2, 3]), dim=0).expand(1, 30, 3)
    plane = torch.linalg.cross(clouds(1, 30), normal)
    xyz, normals = stretched(torch.cat([plane, normal], 2), 2.0, 0.0, XYZ + NORMALS).split(3, 2)
    assert (xyz * normals).sum(2).abs().max() < 1e-5


def test_a_classifier_learns_from_intensity(tmp_path):
    labels = torch.arange(32) % 2
    points = torch.cat([clouds(32, 32), labels[:, None, None].expand(-1, 32, 1)], 2)
    data = pn.Dataset(points, labels, channels=(*XYZ, "intensity"))
    pn.train("pointnet-robust", data, tmp_path / "m.safetensors", epochs=4, batch=8, coarse=0, against={})
    assert torch.equal(pn.load_model(tmp_path / "m.safetensors").predict(points), labels)


@pytest.mark.parametrize("name", ["own.safetensors", "own.pt"])
def test_an_own_model_is_trained_as_a_copy_that_its_own_code_loads(name, tmp_path):
    model = Tiny(3)
    pn.train(model, DATA, tmp_path / name, epochs=20, batch=12, rate=0.02)
    assert all(map(torch.equal, model.state_dict().values(), Tiny(3).state_dict().values(), strict=True))
    model.load_state_dict(torch.load(tmp_path / name) if name.endswith(".pt") else load_file(tmp_path / name))
    assert (pn.Victim(model).predict(DATA.points) == DATA.labels).float().mean() > 0.9
    with pytest.raises(pn.PointnudgeError, match=r"file\.py:factory"):
        pn.load_model(tmp_path / name)


def test_watertight_meshes_give_exact_labels(tmp_path):
    for number in range(3):
        trimesh.creation.box([1, 1, 1]).export(tmp_path / f"box{number}.obj")
    solids = load_solids(tmp_path, None, None)
    inside = solids.points[:, SURFACE_POINTS:].abs().amax(2) < 3**-0.5
    assert ((solids.labels[:, SURFACE_POINTS:] == INSIDE) == inside).float().mean() > 0.999
    small = {"width": 32, "blocks": 1, "code": 32}
    pn.train("onet", tmp_path, tmp_path / "onet.safetensors", epochs=1, epoch_clouds=160, batch=2, network=small)
    surface = 0.78 * solids.points[:1, :300]  # with sides of 0.9, as the network takes it
    network = load_network(tmp_path / "onet.safetensors")
    logits = network(surface, 0.78 * solids.points[:1, SURFACE_POINTS:])
    assert logits[inside[:1]].mean() > logits[~inside[:1]].mean() + 0.5 and not network.shell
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
