import pytest
import torch

import pointnudge as pn
from pointnudge.distances import chamfer, neighbour_squared
from tests.toys import Extent, Sides, Tiny, clouds

RESTORING = ["dup-net", "convonet-opt:steps=30", "onet-opt:steps=30", "onet-remesh:refinements=1"]
ALL = ["remove-far", "srs", "sor", "deform", "vote:groups=8", *RESTORING]
CHAIR = pn.load_data(limit=1, classes=["chair"]).points


def test_every_defence_is_covered_here():
    assert {spec.partition(":")[0] for spec in ALL} == set(pn.Defense.registered())


def test_remove_far_keeps_the_rest_as_it_was():
    points = clouds(1, 30) + 5
    points[0, [4, 17]] += 9
    kept = pn.Defense.parse("remove-far:count=2")(points).points
    assert torch.equal(kept[0], points[0, [n for n in range(30) if n not in (4, 17)]])


def test_srs_draws_a_subset_per_cloud_and_seed():
    srs = pn.defenses.SRS()
    kept = srs(CHAIR).points
    assert kept.shape == (1, 524, 3) and len(kept[0].unique(dim=0)) == 524 and chamfer(kept, CHAIR) == 0
    assert torch.equal(srs(torch.cat([-CHAIR, CHAIR])).points[1], kept[0])
    assert not torch.equal(srs(CHAIR, seed=1).points, kept)


def test_sor_by_hand():
    points = clouds(3, 90)
    spacing = torch.cdist(points.double(), points.double()).square().sort().values[:, :, 1:3].mean(2)
    keep = spacing <= spacing.mean(1, True) + 1.1 * spacing.std(1, keepdim=True)
    kept, lengths = pn.defenses.SOR()(points)
    assert lengths.tolist() == keep.sum(1).tolist() and torch.equal(kept[0, : lengths[0]], points[0][keep[0]])


def test_chains_run_in_the_order_given():
    victim, points = pn.Victim(Tiny()), clouds(2, 90)
    by_hand = victim(*pn.defenses.RemoveFar()(*pn.defenses.SOR()(points)))
    for chained in (
        victim.behind("sor", "remove-far"),
        victim.behind("sor+remove-far"),
        victim.behind("remove-far").behind("sor"),
    ):
        torch.testing.assert_close(chained(points), by_hand)
    assert victim.defenses == ()


@pytest.mark.parametrize("spec", ALL)
def test_unequal_sizes_extra_channels_and_gradients(spec):
    victim = pn.Victim(Tiny(channels=6)).behind(spec.replace("=30", "=2"))
    points, lengths = CHAIR[:, :300].repeat(2, 1, 2).requires_grad_(), torch.tensor([300, 150])
    scores = victim(points, lengths)
    torch.testing.assert_close(scores[1:], victim(points[1:, :150]), atol=1e-3, rtol=0)
    (gradient,) = torch.autograd.grad(scores[:, 0].sum(), points)
    assert gradient[:, :150, :3].flatten(1).any(1).all() and not gradient[1, 150:].any()


def test_gradients_through_removal_are_exact():
    victim, points = pn.Victim(Tiny()), clouds(1, 90).requires_grad_()
    kept = pn.defenses.SOR()(points).points.detach().requires_grad_()
    (through,) = torch.autograd.grad(victim.behind("sor")(points)[0, 0], points)
    (direct,) = torch.autograd.grad(victim(kept)[0, 0], kept)
    torch.testing.assert_close(through[through.any(2)], direct[direct.any(2)])


@pytest.mark.parametrize("spec", RESTORING)
def test_restored_clouds_are_new_points_on_the_same_shape(spec):
    spoiled = CHAIR.clone()
    spoiled[0, :6] += 0.9 * clouds(1, 6)[0].sign()
    restored = pn.Defense.parse(spec)(spoiled).points
    assert restored.shape[1] == 1024 and neighbour_squared(restored, 1).median() > 0
    assert chamfer(restored, CHAIR) + chamfer(CHAIR, restored) < (0.007 if spec.startswith("onet") else 0.004)
    assert pn.load_model("pointnet").predict(restored) == pn.data.MODELNET40.index("chair")


@pytest.mark.parametrize("spec", RESTORING)
def test_restored_clouds_stay_in_the_frame_they_came_in(spec):
    defense, corner = pn.Defense.parse(spec.replace("=30", "=3")), torch.tensor([4096.0, 0, -2048])
    with torch.inference_mode():
        in_millimetres = defense(1024 * CHAIR + corner).points
    assert chamfer((in_millimetres - corner) / 1024, defense(CHAIR).points) < 1e-3


@pytest.mark.parametrize("spec", RESTORING[1:])
def test_a_thin_plate_is_not_thickened(spec):
    table = pn.load_data(limit=1, classes=["table"]).points
    plate = table * torch.tensor([1, 0, 1]) + 0.01 * clouds(1, 1024)
    assert pn.Defense.parse(spec)(plate).points[:, :, 1].abs().median() < 0.02


@pytest.mark.parametrize(
    ("spec", "given", "kept"),
    [("dup-net", 300, 1024), ("dup-net", 2048, 2048), ("dup-net", 5000, 4096), ("dup-net:count=4096", 1024, 4096)],
)
def test_dup_net_keeps_the_density_it_was_given(spec, given, kept):
    assert pn.Defense.parse(spec)(clouds(1, given)).points.shape[1] == kept


def test_dup_net_leaves_dgcnn_its_accuracy():
    victim, data = pn.load_model("dgcnn"), pn.load_data(limit=8)
    assert (victim.behind("dup-net").predict(data.points) == data.labels).sum() >= 7


@pytest.mark.parametrize("spec", ["sor", "remove-far:count=12"])
def test_attacking_through_a_defence_beats_attacking_blind(spec):
    points = 0.1 * clouds(8, 200).clamp(-0.4, 0.4) * torch.tensor([1.5, 1, 0.5])
    bare, budget = pn.Victim(Extent()), pn.Budget(points=12, radius=0.1)
    attack, guarded = "sparse-search:rounds=12", bare.behind(spec)
    blind = pn.attack(bare, points, [0] * 8, attack, budget=budget)
    through = pn.attack(guarded, points, [0] * 8, attack, budget=budget)
    assert through.success.sum() > (guarded.predict(blind.points) != 0).sum() and through.success.sum() >= 6
    assert torch.equal(guarded.predict(through.points), through.predictions)


def test_a_defended_segmenter_labels_every_point():
    points = clouds(2, 90)
    labels = pn.Victim(Sides()).behind("sor").predict(points)
    assert (labels == pn.Victim(Sides()).predict(points)).float().mean() > 0.85
