import copy

import pytest
import torch
from safetensors.torch import save_file

import pointnudge as pn
from pointnudge.boxes import overlaps
from pointnudge.detection import object_of, scan_of
from pointnudge.networks.architectures.point_gnn import PointGNN
from pointnudge.networks.blocks.radius_graph import radius_max, voxel_representatives
from pointnudge.networks.checkpoints.point_gnn import variable_name
from pointnudge.ops import Layer
from tests.detection.streets import street

SCAN, BOX = torch.from_numpy(street(1)[0]), torch.tensor(street(1)[1][0]).float()


@pytest.fixture
def network():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = PointGNN(width=16).requires_grad_(False)
    for weight in network.parameters():
        weight *= 2  # or the far neighbours would hardly matter
    return network


def test_radius_max_is_the_maximum_over_all_within_the_radius():
    generator = torch.Generator().manual_seed(0)
    first, second = (Layer(torch.randn(8, n, generator=generator), torch.ones(8), 0.0) for n in (4, 8))
    xyz, origins = SCAN[:, :3], SCAN[:, :3] + 0.1
    edges = torch.cat([SCAN[None, :, 3:].expand(len(xyz), -1, -1), xyz[None] - origins[:, None]], 2)
    values = ((edges @ first.weight.T + 1).relu() @ second.weight.T + 1).relu()
    expected = (values * ((xyz[None] - xyz[:, None]).norm(dim=2) <= 4)[..., None]).amax(1)
    assert torch.allclose(radius_max(SCAN[:, 3:], xyz, xyz, origins, 4, [first, second]), expected, atol=1e-3)


def test_a_voxel_is_represented_by_its_most_central_point():
    xyz = torch.tensor([[0.1, 0, 0], [0.5, 0, 0], [0.9, 0, 0], [-0.1, 0, 0], [0.5, 70, 0]])
    assert sorted(voxel_representatives(xyz, 1).tolist()) == [1, 3, 4]


@pytest.mark.parametrize(
    "change",
    [
        lambda scan: scan + 0.3 * (torch.arange(len(scan)) < 2)[:, None],
        lambda scan: scan[3:],
        lambda scan: torch.cat([scan, scan[:2] + 0.5, scan[2:4]]),
        lambda scan: scan.flip(0),
    ],
    ids=["moved", "removed", "added", "reordered"],
)
def test_reusing_a_recent_scan_gives_the_outcome_of_a_whole_pass(network, change):
    scan = SCAN[(SCAN[:, :3] - BOX[:3]).norm(dim=1).argsort()]
    fresh = copy.deepcopy(network)
    network(scan)
    assert torch.allclose(network._whole(change(scan)).outputs, fresh._whole(change(scan)).outputs, atol=1e-4)
    ours, theirs = (each.detections_near(change(scan), BOX)[1] for each in (network, fresh))
    assert torch.allclose(ours.boxes, theirs.boxes, atol=1e-4) and torch.allclose(ours.scores, theirs.scores)


def test_changed_weights_are_noticed(network):
    before = network(SCAN)
    network.kinds[-1].bias.data[1] += 1
    assert network(SCAN).scores[0] > before.scores[0]


def test_the_authors_variables_load(network, tmp_path):
    variables = {variable_name(name): value.t().contiguous() for name, value in network.named_parameters()}
    save_file(variables, tmp_path / "gnn.safetensors")
    detector = pn.load_model(tmp_path / "gnn.safetensors", iou=0.7)
    assert isinstance(detector, pn.Detector) and detector.settings.iou == 0.7
    assert torch.equal(detector.detect(SCAN).boxes, network(SCAN).boxes)
    with pytest.raises(pn.PointnudgeError, match="reflectance"):
        detector.detect(SCAN[:, :3])
    save_file(variables | {"layer3/fully_connected/biases": torch.zeros(64)}, tmp_path / "deep.safetensors")
    with pytest.raises(pn.PointnudgeError, match="more than one graph layer"):
        pn.load_model(tmp_path / "deep.safetensors")


def test_the_published_weights_find_a_real_car_and_an_attack_hides_it(shared):
    detector = pn.load_model(shared / "checkpoints/published/pointgnn_car_T1.safetensors")
    source = pn.open_data(shared / "data/kitti", split="train")
    car = source.read([source.names.index("000016_2")]).points
    assert overlaps(detector.detect(scan_of(car[0])).boxes, object_of(car[0])[0]).max() > 0.75
    method = "gradient:loss=margin,step=point,momentum=0.8,stop=true,steps=20,epsilon=0.1"
    assert pn.attack(detector, car, None, method, budget=pn.Budget(radius=0.1)).success
