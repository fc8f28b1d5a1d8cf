"""Everything away from the CPU: on a stand-in that catches misplaced tensors, and on CUDA where there is one."""

import warnings

import pytest
import torch

import pointnudge as pn
from pointnudge.attacks.loops import best, steps
from pointnudge.networks import build
from pointnudge.networks.checkpoints import reading
from tests.attacks.contests import ATTACKS, fitting, short
from tests.second_device import second_device
from tests.toys import Tiny

DATA = pn.load_data(limit=2, points=160)


@pytest.fixture(params=["stand-in", "cuda"])
def device(request):
    if request.param == "stand-in":
        with second_device() as name:
            yield name
        reading._cached.cache_clear()
    elif torch.cuda.is_available():
        yield "cuda"
    else:
        pytest.skip("no GPU")


def test_the_stand_in_computes_and_refuses_mixed_tensors():
    with second_device() as device:
        away = torch.arange(3.0, device=device)
        assert not away.is_cpu and (away + 1).cpu().tolist() == [1, 2, 3]
        for mistake in (lambda: away + torch.ones(3), lambda: torch.ones(3)[away > 0], away.numpy):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize("name", ["pointnet", "pointnet2", "dgcnn", "pointconv", "pointnet-voter", "pointnet+dgcnn"])
def test_verdicts_are_the_cpus(device, name):
    expected = pn.load_model(name, device="cpu").predict(DATA.points, [160, 120])
    assert torch.equal(pn.load_model(name, device=device).predict(DATA.points, [160, 120]), expected)


@pytest.mark.parametrize("name", ATTACKS)
def test_attacks(device, name):
    victim, method = pn.load_model("pointnet", device=device), short(name, 2)
    budget = fitting(name, pn.Budget(points=6, radius=0.1, l2=[0.2, 0.1]))
    result = pn.attack(victim, DATA.points, DATA.labels, method, budget=budget, targets="random")
    assert result.points.is_cpu and (budget.l2 is None or (result.l2 <= budget.l2).all())
    assert torch.equal(result.predictions, pn.load_model("pointnet", device="cpu").predict(result.points))


@pytest.mark.parametrize("method", ["sparse-search:fewest=true,rounds=1,steps=2,probes=2", "query-search:queries=30"])
def test_searches_on_a_random_module_with_data_on_the_device(device, method):
    victim, points = pn.Victim(Tiny(), device=device).behind("srs"), DATA.points.to(device)
    result = pn.attack(victim, points, None, method, budget=pn.Budget(points=3, radius=0.5), lengths=[160, 120])
    assert result.points.device == points.device and result.changed.max() <= 3
    assert torch.equal(result.predictions, victim.predict(result.points, result.lengths))


@pytest.mark.parametrize(
    "defense",
    ["remove-far", "srs", "sor", "deform", "vote:groups=4", "dup-net", "convonet-opt:steps=2", "onet-opt:steps=2",
     "onet-remesh:refinements=0"],
)  # fmt: skip
def test_attacks_through_defences(device, defense):
    victim = pn.Victim(Tiny(), device=device, passes=1).behind(defense)
    result = pn.attack(victim, DATA.points[:1], None, "gradient:steps=1")
    assert result.l2 > 0 and torch.equal(result.predictions, victim.predict(result.points))


@pytest.mark.parametrize("name", ["pointnet-segmenter", "dgcnn-segmenter"])
def test_segmenters(device, name):
    victim = pn.Victim(build(name), device=device)
    result = pn.attack(victim, torch.rand(2, 60, 9), None, "nudge:steps=2", targets=3)
    assert result.success.shape == (2, 60) and (result.changed > 0).all()


def test_audit_and_certificate(device):
    results = pn.audit(
        pn.load_model("pointnet", device=device), pn.load_data(limit=2, points=256), level="small", threats=["dense"]
    )
    assert results.robust_accuracy.total == 2
    found, expected = (pn.certify(pn.load_model("pointnet-voter", device=on), DATA, points=1) for on in (device, "cpu"))
    assert found.certified == expected.certified


def searched(method, device, **settings):
    victim = pn.Victim(Tiny(), device=device)
    return pn.attack(victim, DATA.points, None, method, **settings)


@pytest.mark.parametrize("method", ["ss-3d-adv:steps=40,rounds=2,rate=0.05", "nudge:steps=45,epsilon=0.2"])
def test_checking_seldom_finds_the_same_clouds(monkeypatch, method):
    torch.manual_seed(0)
    expected = searched(method, "cpu", budget=pn.Budget(radius=0.6))
    for module in (best, steps):
        monkeypatch.setattr(module, "steps_between_checks", lambda problem: 16)
    torch.manual_seed(0)
    found = searched(method, "cpu", budget=pn.Budget(radius=0.6))
    assert expected.success.any() and torch.equal(found.points, expected.points)


on_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@on_a_card
@pytest.mark.parametrize("name", ["pointnet", "pointnet2", "dgcnn", "pointconv", "pct", "pointmlp-elite"])
def test_replayed_passes_on_cuda_are_the_plain_ones(name, caplog):
    victim, points = pn.load_model(name, device="cuda"), pn.load_data(limit=7).points.cuda()

    def two_passes(first, second):
        first, second = first.clone().requires_grad_(), second.clone().requires_grad_()
        scores = torch.cat([victim(first), victim(second)])
        return scores, torch.cat(torch.autograd.grad(scores.square().sum(), (first, second)))

    expected = two_passes(points[:3], points[3:])
    with victim.running():
        for _ in range(5):
            two_passes(points[5:], points[:5])
        assert victim.adapter._replays._recordings
        found = two_passes(points[:3], points[3:])
    assert all((a - b).norm() < 0.02 * b.norm() for a, b in zip(found, expected, strict=True))
    assert "not used" not in caplog.text


@on_a_card
@pytest.mark.parametrize("method", ["ss-3d-adv", "knn", "advpc:rounds=1", "nudge", "gradient"])
def test_loops_on_cuda_wait_only_at_checks(method):
    victim, points, waits = pn.load_model("pointnet", device="cuda"), pn.load_data(limit=4).points, []
    for count in (32, 32, 160):
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                pn.attack(victim, points, None, pn.Attack.parse(method).changed(steps=count))
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits.append(len(caught))
    assert waits[2] - waits[1] < 128
