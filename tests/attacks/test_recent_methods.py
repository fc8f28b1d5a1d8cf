"""What is particular to the attacks published since 2020, and to `minimal`."""

import pytest
import torch

import pointnudge as pn
from pointnudge.attacks.operator_sampling import _operators
from tests.attacks.contests import DIAGONALS, patch_clouds, patch_scores
from tests.toys import Extent, extent_clouds

PATCHES, (POINTS, LABELS) = pn.Victim(patch_scores), patch_clouds(2)  # the patches' normals are along x


def shifts(spec, budget=None):
    return pn.attack(PATCHES, POINTS, LABELS, spec, budget=budget).points - POINTS


def test_pgd_starts_anywhere_in_its_box_and_ends_in_the_downhill_corner():
    shift = shifts("pgd:steps=10")
    torch.testing.assert_close(shift[:, :40], torch.full((2, 40, 3), -0.05), atol=1e-5, rtol=0)
    idle = shifts("pgd")[:, 80:]  # the third patch's cross-entropy gradient pushes it outwards
    assert (idle @ DIAGONALS[2]).mean() > 0.05 and idle.std(1).min() > 0


def test_si_adv_steps_along_the_surface_and_stops_at_success():
    shift = shifts("si-adv:steps=1")
    assert shift[:, :, 0].abs().max() < 1e-5
    torch.testing.assert_close(shift.square().mean((1, 2)).sqrt(), torch.full((2,), 0.007))
    result = pn.attack(PATCHES, POINTS, LABELS, "si-adv")
    assert result.success.all() and result.gradients.tolist() == [4, 4]  # three steps of 0.024 close the gap of 0.05


def test_si_adv_uses_the_datas_normals():
    points = torch.cat([POINTS, torch.tensor([0.0, 1, 0]).expand_as(POINTS)], 2)
    shift = (pn.attack(pn.Victim(patch_scores, channels=3), points, LABELS, "si-adv:steps=1").points - points)[..., :3]
    assert shift.any((0, 1)).tolist() == [True, False, True]


def test_pf_attack_shifts_across_the_surface_and_shows_the_model_complementary_halves():
    seen = []
    victim = pn.Victim(lambda x: seen.append(x.detach()) or patch_scores(x))
    shift = pn.attack(victim, POINTS, LABELS, "pf-attack:steps=3").points - POINTS
    assert shift[:, :, 1:].abs().max() < 1e-5 < shift[:, :, 0].abs().max()
    whole, first, second = (each - POINTS for each in seen[-4:-1])
    torch.testing.assert_close(first + second, whole)
    assert not (first * second).any() and 0.3 < first.norm() ** 2 / whole.norm() ** 2 < 0.7


@pytest.mark.parametrize("name", ["simba", "si-adv-query"])
def test_greedy_attacks_keep_only_whole_steps_that_help(name):
    result = pn.attack(PATCHES, POINTS, LABELS, f"{name}:epsilon=0.1")
    shift = result.points - POINTS
    lengths = shift.abs() if name == "simba" else shift.norm(dim=2)
    assert result.success.all() and ((lengths - 0.1).abs() < 1e-5)[lengths > 0].all()
    assert (shift[:, :40] @ DIAGONALS[0] <= 0).all() and (shift[:, 40:80] @ DIAGONALS[1] >= 0).all()
    assert name == "simba" or shift[:, :, 0].abs().max() < 1e-5


def test_simba_spends_two_queries_on_a_coordinate_that_does_nothing():
    flat = pn.Victim(lambda x: x.sum(1) * 0 + torch.tensor([1.0, 0, 0]))
    result = pn.attack(flat, POINTS, LABELS, "simba:steps=7")
    assert result.queries.tolist() == [16, 16] and not result.changed.any()


def test_geoa3_doubles_its_weight_until_a_round_fails_and_then_bisects():
    weights = []

    class Watched(pn.attacks.GeoA3):
        def loss(self, problem, step):
            weights.append(step.weight[0].item())
            return super().loss(problem, step)

        def round_succeeded(self, problem, last, improved):
            return torch.tensor([weights[-1] < 35] * 2)

    shifts(Watched(steps=1, rounds=5))
    assert weights == [10, 20, 40, 30, 35]


def test_geoa3_bends_the_surface_less_than_without_its_curvature_term():
    points, labels = patch_clouds(2, gap=0.02)
    bent, kept = (
        pn.attack(PATCHES, points, labels, f"geoa3:steps=40,rounds=1,rate=0.002,keep=last,curvature_weight={weight}")
        for weight in (0, 10)
    )
    assert (kept.measure("curvature") < bent.measure("curvature") / 2).all()


def test_hit_adv_moves_neighbours_together():
    shift = shifts("hit-adv:steps=20,rounds=1,keep=last").unflatten(1, (3, 40))
    within, between = shift.std(2).norm(dim=2).mean(), shift.mean(2).std(1).norm(dim=1).mean()
    assert within < between / 2


def test_ops_takes_26_gradients_a_step_and_turns_about_x_then_y_then_z():
    result = pn.attack(PATCHES, POINTS, LABELS, "ops:steps=2", budget=pn.Budget(radius=0.01))
    assert result.gradients.tolist() == [52, 52] and (result.max_shift > 0.00999).all()
    angle = torch.tensor(0.5).deg2rad()  # operator 15 turns about z alone
    torch.testing.assert_close(_operators()[1][15][0], torch.stack([angle.cos(), angle.sin(), angle * 0]))


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize(("norm", "size", "least"), [("l2", "l2", 0.2 / 2**0.5), ("radius", "max_shift", 0.1)])
def test_minimal_finds_the_known_optimum_at_any_scale(norm, size, least, scale):
    """Both spikes must move by half the gap of 0.2."""
    points = scale * extent_clouds(2)[0]
    result = pn.attack(pn.Victim(Extent()), points, [0, 1], f"minimal:norm={norm},rounds=1")
    assert result.success.all() and result.changed[1] == 0
    assert 1 < result.measure(size)[0] / (least * scale) < 1.02


def test_minimal_reaches_a_target_and_does_not_stop_at_a_random_victims_luck():
    points, labels = extent_clouds(2)
    targeted = pn.attack(pn.Victim(Extent()), points, labels, "minimal:rounds=1", targets=2)
    assert targeted.success.all() and (targeted.l2 < 1.05 * 0.3 / 2**0.5).all()
    result = pn.attack(PATCHES.behind("srs"), POINTS, LABELS, "minimal:rounds=1")
    assert all((PATCHES.behind("srs").predict(result.points, seed=seed) != 0).all() for seed in range(3))
