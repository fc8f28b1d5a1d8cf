"""What is particular to each attack, against values worked out apart from it."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import pointnudge as pn
from pointnudge.attacks import matched_noise
from pointnudge.attacks.aof import low_frequencies
from pointnudge.attacks.entry import problem_for
from pointnudge.attacks.knn import KNN
from pointnudge.attacks.loops.adam import Iterate
from pointnudge.attacks.loops.forward import Forward
from pointnudge.attacks.nudge import Nudge
from pointnudge.attacks.nudge_de import decoded
from pointnudge.channels import XYZ, named
from pointnudge.deformation import Deformation
from pointnudge.goal import Goal
from pointnudge.networks import load_network
from pointnudge.randomness import Draws
from tests.toys import Extent, Sides, Tiny, clouds, extent_clouds

MODEL, POINTS = Tiny().eval(), clouds(3, 128)
VICTIM, LABELS = pn.Victim(MODEL), MODEL(POINTS).argmax(1)


def toy_problem(points, budget=None):
    labels = torch.zeros(len(points), dtype=torch.long)
    return problem_for(VICTIM, points, named(points), Goal(labels), budget or pn.Budget(), labels)


def entropy_gradient(points, labels):
    points = points.detach().requires_grad_()
    return torch.autograd.grad(functional.cross_entropy(MODEL(points), labels, reduction="sum"), points)[0]


def margin(points, kappa=30):
    scores = MODEL(points)
    own = scores.gather(1, LABELS[:, None])[:, 0]
    return (own - scores.scatter(1, LABELS[:, None], -1e9).amax(1) + kappa).clamp(min=0).sum()


@pytest.mark.parametrize("targeted", [False, True])
def test_nudge_is_algorithm_1(targeted):
    classes, sign = ((LABELS + 1) % 4, -1) if targeted else (LABELS, 1)
    drifted = moved = POINTS
    for _ in range(9):
        drifted = drifted + sign * entropy_gradient(drifted, classes)
    mask = torch.zeros(3, 128).scatter(1, (drifted - POINTS).norm(dim=2).topk(4).indices, 1)[:, :, None]
    for _ in range(9):
        moved = moved + sign * 0.05 * entropy_gradient(moved, classes).sign() * mask
    targets = classes if targeted else None
    result = pn.attack(
        VICTIM, POINTS, LABELS, "nudge:steps=9,epsilon=0.05", budget=pn.Budget(points=4), targets=targets
    )
    torch.testing.assert_close(result.points, moved)


def test_nudge_skips_cycles_without_changing_its_result():
    budget, moved = pn.Budget(box=0.125), POINTS[:1, :6].mul(64).round() / 64
    clean = moved
    for _ in range(201):
        moved = budget.project(moved + 0.0625 * entropy_gradient(moved, LABELS[:1]).sign(), clean)
    result = pn.attack(VICTIM, clean, LABELS[:1], "nudge:steps=201,epsilon=0.0625", budget=budget)
    assert torch.equal(result.points, moved) and result.queries < 150


def test_nudge_presets():
    def settings(points, targeted=False, **given):
        resolved = Nudge(**given).resolved(pn.Budget(points=points), targeted)
        return resolved.epsilon, resolved.steps

    assert [settings(1), settings(10), settings(200)] == [(0.5, 500), (0.1, 1000), (0.05, 1000)]
    assert [settings(1, True), settings(10, preset="weak"), settings(1, steps=7)] == [
        (0.02, 500),
        (0.05, 10),
        (0.5, 7),
    ]


def test_nudge_de_genes_and_queries():
    genes = torch.tensor([[[5.9, 1, 0, 0], [-2.5, 0, 1, 0], [0.2, 0, 0, 1]]])  # indices 0, 2 and 0 again
    expected = torch.zeros(1, 5, 3)
    expected[0, 0, 2] = expected[0, 2, 1] = 1
    assert torch.equal(decoded(toy_problem(torch.zeros(1, 5, 3)), genes), expected)
    first, tenth = (pn.attack(VICTIM, POINTS, LABELS, f"nudge-de:steps={steps}") for steps in (1, 10))
    assert tenth.queries.tolist() == [1101] * 3 and not tenth.gradients.any() and tenth.max_coordinate.max() <= 1.0001
    assert functional.cross_entropy(MODEL(tenth.points), LABELS) > functional.cross_entropy(MODEL(first.points), LABELS)


def test_noise_fills_its_budget():
    sizes = torch.tensor([0.1, 0.5, 1.2])
    result = pn.attack(VICTIM, POINTS, LABELS, "noise", budget=pn.Budget(points=9, l2=sizes, radius=0.45))
    torch.testing.assert_close(result.l2, sizes, rtol=1e-3, atol=0)
    assert result.changed.tolist() == [9] * 3
    filled = pn.attack(VICTIM, POINTS, LABELS, "noise", budget=pn.Budget(radius=0.18)).points - POINTS
    assert filled.norm(dim=2).min() > 0.1799


def test_matched_noise_keeps_each_shifts_length():
    result = pn.attack(VICTIM, POINTS, LABELS, "nudge:steps=3")
    ours, theirs = ((points - POINTS).norm(dim=2) for points in (matched_noise(result).points, result.points))
    torch.testing.assert_close(ours.sort().values, theirs.sort().values)
    assert not torch.equal(ours > 0, theirs > 0)


def test_gradient_steps():
    gradient = entropy_gradient(POINTS, LABELS)
    for step, expected in [("sign", gradient.sign()), ("point", functional.normalize(gradient, dim=2))]:
        result = pn.attack(VICTIM, POINTS, LABELS, f"gradient:steps=1,epsilon=0.1,step={step}")
        torch.testing.assert_close(result.points, POINTS + 0.1 * expected)


def test_attach_moves_only_new_points():
    points, labels = extent_clouds(1)
    result = pn.attack(pn.Victim(Extent()), points, labels, "attach:steps=30,jitter=0.002", budget=pn.Budget(points=20))
    assert torch.equal(result.points[:, :160], points) and result.points.shape[1] == 180


def test_detach_by_saliency_takes_the_spike_and_keeps_the_order():
    points, labels = extent_clouds(1)
    result = pn.attack(pn.Victim(Extent()), points, labels, "detach", budget=pn.Budget(points=1))
    assert torch.equal(result.points, points[:, torch.arange(160) != 3]) and "saliency" in result.notes[0]


def test_detach_by_pooling_takes_the_point_worth_most():
    victim, data = pn.load_model("pointnet"), pn.load_data(limit=1, points=48)
    features = victim.model.before_pooling(data.points)[0]
    pooled = features.amax(0).requires_grad_()
    (slope,) = torch.autograd.grad(victim.model.head(pooled[None])[0, data.labels[0]], pooled)
    worth = [((pooled - features[torch.arange(48) != n].amax(0)) * slope).sum().item() for n in range(48)]
    result = pn.attack(victim, data.points, data.labels, "detach", budget=pn.Budget(points=1))
    assert torch.equal(result.points, data.points[:, torch.arange(48) != np.argmax(worth)])
    assert "pooling" in result.notes[0]


def test_clusters_stay_tight_and_objects_keep_their_shape():
    points, labels = extent_clouds(1, gap=0.02)
    victim = pn.Victim(Extent())
    added = pn.attack(victim, points, labels, "clusters:steps=150,rounds=1").points[0, 160:].view(3, 32, 3)
    assert torch.cdist(added, added).amax((1, 2)).median() < 0.05
    placed = pn.attack(victim, points, labels, "objects:steps=1,rounds=1,rate=1e-6").points[0, 160:].view(3, 64, 3)
    template = 0.3 * pn.data.generate_solid("airplane", random := np.random.default_rng(0)).sample(192, random)
    template = torch.tensor(template).float().view(3, 64, 3)
    torch.testing.assert_close(torch.cdist(placed, placed), torch.cdist(template, template), atol=2e-3, rtol=0)


def test_3d_adv_finds_the_smallest_change():
    result = pn.attack(pn.Victim(Extent()), *extent_clouds(2, gap=0.2), "3d-adv:steps=200,rounds=2,rate=0.002")
    assert result.success.all()
    assert (result.l2 < 1.25 * 0.2 / 2**0.5).all()  # both spikes move by half the gap


def adam_by_hand(loss, steps, rate):
    xyz = POINTS.clone().requires_grad_()
    optimiser = torch.optim.Adam([xyz], rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(xyz).backward(inputs=[xyz])
        optimiser.step()
    return xyz.detach()


def mostly_close(ours, theirs):
    """Adam turns a gradient that is zero but for rounding into a full step, so a few entries may differ."""
    assert ((ours - theirs).abs() < 2e-4).float().mean() > 0.97
    assert (theirs != POINTS).any()


def test_knn_penalty_and_tangent_plane():
    xyz = POINTS + 0.02 * clouds(3, 128, seed=5)
    spacing = torch.cdist(xyz, xyz).square().sort().values[:, :, 1:6].mean(2)
    outliers = (spacing * (spacing > spacing.mean(1, True) + 1.05 * spacing.std(1, keepdim=True))).mean(1)
    expected = 128 * (5 * torch.cdist(xyz, POINTS).square().amin(2).mean(1) + 3 * outliers)
    fooled = torch.tensor([[0.0, 99.0]] * len(xyz))  # the margin is then 0
    loss = KNN().loss(toy_problem(POINTS), Iterate(xyz, fooled, *[None] * 5))
    torch.testing.assert_close(loss, expected, rtol=1e-3, atol=0)
    flat = toy_problem(torch.tensor([[[0.0, 0, 0, 0, 0, 1]] * 2]))
    shifts = torch.tensor([[[-0.03, 0.04, -0.1], [-0.03, 0.04, 0.1]]])
    assert KNN().variables(flat).clipped(shifts)[0, :, 2].tolist() == pytest.approx([0, 0.1])


def test_advpc_descends_through_the_autoencoder():
    rebuild = load_network("autoencoder")
    expected = adam_by_hand(lambda xyz: 0.75 * margin(xyz) + 0.25 * margin(rebuild(xyz)), 4, 0.01)
    mostly_close(pn.attack(VICTIM, POINTS, LABELS, "advpc:steps=4,rounds=1,keep=last").points, expected)


def reference_basis(cloud, modes):
    squared = torch.cdist(cloud.double(), cloud.double()).square()
    linked = torch.zeros_like(squared).scatter(1, squared.topk(30, largest=False).indices, 1)
    weights = linked.maximum(linked.T) * torch.exp(-squared)
    return torch.linalg.eigh(weights.sum(1).diag() - weights)[1][:, :modes].float()


def test_aof_steps_on_the_low_frequencies_and_splits_again():
    project = torch.stack([(basis := reference_basis(cloud, 20)) @ basis.T for cloud in POINTS])
    low = (project @ POINTS).requires_grad_()
    high, optimiser = POINTS - low.detach(), torch.optim.Adam([low], 0.01)
    for _ in range(4):
        optimiser.zero_grad()
        (0.75 * margin(low + high) + 0.25 * margin(low)).backward(inputs=[low])
        optimiser.step()
        xyz = low.detach() + high
        low.data, high = project @ xyz, xyz - project @ xyz
    mostly_close(pn.attack(VICTIM, POINTS, LABELS, "aof:steps=4,rounds=1,keep=last,modes=20").points, xyz)


def test_aof_sparse_eigenvectors_span_the_same_space():
    cloud = clouds(1, 2100)[0]
    overlap = low_frequencies(cloud, 30, 6).T @ reference_basis(cloud, 6)
    torch.testing.assert_close(overlap @ overlap.T, torch.eye(6), atol=1e-2, rtol=0)


@pytest.mark.parametrize("base", ["3d-adv", "knn", "advpc", "aof"])
def test_ss_attacks_are_their_base_plus_the_view(base):
    def run(spec):
        return pn.attack(VICTIM, POINTS, LABELS, f"{spec}steps=5,rounds=1,keep=last,min_span=30").points

    assert torch.equal(run(f"ss-{base}:p_a=0,"), run(f"{base}:"))
    assert not torch.equal(run(f"ss-{base}:"), run(f"{base}:"))
    assert pn.Attack.parse(f"ss-{base}").view.p_a == (0.5 if base == "3d-adv" else 0.7)


def test_view_matrices_follow_the_paper():
    draws = Draws.seeded(torch.arange(3000), torch.device("cpu"))
    matrices, deformed = Deformation(p_a=0.7, p_s=0.7).matrices(draws)
    sheared = matrices[:, 0, 2] != 0
    assert [deformed.float().mean(), sheared.float().mean()] == pytest.approx([0.7, 0.49], abs=0.03)
    scales = matrices[deformed & ~sheared].diagonal(dim1=1, dim2=2)
    assert 0.5 <= scales.min() < 0.51 and 1.49 < scales.max() <= 1.5 and (scales[:, 0] != scales[:, 1]).all()
    offsets = matrices[sheared] - torch.eye(3)
    assert offsets.any(0).tolist() == [[False, False, True], [True, False, True], [True, False, False]]
    assert -0.15 <= offsets.min() < -0.14 and 0.14 < offsets.max() <= 0.15
    assert not (Deformation(p_a=1, p_s=1, up="z").matrices(draws)[0][:, :2, 2]).any()


@pytest.mark.parametrize("p_s", [0, 1])
def test_gradients_flow_through_scale_and_shear_to_every_point(p_s):
    problem = problem_for(pn.Victim(lambda x: x.sum(1)), POINTS, XYZ, Goal(LABELS % 3), pn.Budget(), torch.arange(3))
    xyz = POINTS.clone().requires_grad_()
    scores = Forward(view=pn.attacks.Gradient(p_a=1, p_s=p_s).view)(problem, xyz).scores
    matrices = Deformation(p_a=1, p_s=p_s).matrices(Draws.seeded(torch.arange(3), xyz.device))[0]
    torch.testing.assert_close(problem.gradient(scores[:, 0], xyz), matrices[:, None, :, 0].expand(-1, 128, -1))


def test_room_coordinates_follow_xyz():
    xyz = clouds(2, 50)
    blocks = torch.cat([xyz, torch.rand(2, 50, 3), xyz / torch.tensor([4.0, 5, 3]) + 0.5], 2)
    moved = pn.attack(pn.Victim(Sides()), blocks, None, "nudge:steps=3").points
    torch.testing.assert_close(moved[:, :, 6:], moved[:, :, :3] / torch.tensor([4.0, 5, 3]) + 0.5)
    assert torch.equal(moved[:, :, 3:6], blocks[:, :, 3:6]) and not torch.equal(moved, blocks)


@pytest.mark.parametrize("name", ["sparse-search", "query-search"])
def test_searches_find_a_point_without_gradient_and_leave_wrong_clouds_alone(name):
    """Class 1 needs a point below y = −0.2. No clean point is near that, so no gradient leads there."""
    victim = pn.Victim(lambda x: torch.stack([x.sum((1, 2)) * 0 + 0.01, (-0.2 - x[:, :, 1]).relu().amax(1)], 1))
    points, budget = extent_clouds(3)[0], pn.Budget(points=1, radius=0.25)
    result = pn.attack(victim, points, [0, 0, 1], name, budget=budget)
    assert result.success.all() and result.changed.tolist() == [1, 1, 0] and result.queries[2] == 2
    with pytest.raises(pn.PointnudgeError, match="gradient is zero"):
        pn.attack(victim, points, [0] * 3, "nudge:steps=20", budget=budget)


def test_query_cap_and_fewest_points():
    points, labels = extent_clouds(2)
    capped = pn.attack(
        pn.Victim(Extent()),
        points,
        labels,
        "query-search:queries=17",
        budget=pn.Budget(points=2, radius=0.01),
    )
    assert capped.queries.tolist() == [17, 17] and not capped.gradients.any()
    needs_four = pn.Victim(lambda x: torch.stack([x.sum((1, 2)) * 0, x[:, :, 0].sum(1) - 3.5], 1))
    centred = 0.01 * (points - points.mean(1, keepdim=True))
    fewest = pn.attack(needs_four, centred, labels, "sparse-search:fewest=true", budget=pn.Budget(points=20, radius=1))
    assert fewest.success.all() and fewest.changed.tolist() == [4, 4]


def test_multiview_shows_the_model_halves():
    sizes = []
    victim = pn.Victim(lambda x: sizes.append(tuple(x.shape[:2])) or MODEL(x)).settled(clouds(1, 400))
    sizes.clear()
    pn.attack(victim, clouds(1, 400), [0], "multiview:steps=2")
    assert sizes == [(1, 400)] * 4 + [(2, 200), (2, 200), (1, 400)]  # its turns, its steps and the verdict


def test_multiview_uses_only_the_turns_that_the_model_knows():
    seen, points = [], clouds(1, 64) * torch.tensor([9.0, 0.1, 1.0])
    victim = pn.Victim(lambda x: seen.append(x.detach()) or x.abs().amax(1))  # a quarter turn changes its mind
    victim = victim.settled(points)
    seen.clear()
    pn.attack(victim, points + torch.tensor([1.0, 0, 0]), [0], "multiview:steps=9,p_a=0", budget=pn.Budget(radius=0.01))
    views = torch.cat(seen[4:-1])
    assert (views.abs().amax(1).argmax(1) == 0).all()
    assert views[:, :, 0].mean(1).sign().unique().tolist() == [-1, 1]  # half turns are used


@pytest.mark.parametrize("spec", ["3d-adv:steps=25,rounds=1", "ss-aof:steps=20", "sparse-search"])
def test_verdicts_on_a_real_network_survive_other_batches(spec):
    victim, data = pn.load_model("pointnet"), pn.load_data(limit=4, points=256)
    result = pn.attack(victim, data.points, data.labels, spec)
    assert result.success.any()
    assert torch.equal(torch.cat([victim.predict(cloud[None]) for cloud in result.points]), result.predictions)
