"""Everything away from the CPU: on a stand-in that catches misplaced tensors, and on CUDA where there is one."""

import pytest
import torch

import pointnudge as pn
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
        pn.load_model("pointnet", device=device), pn.load_data(limit=2), level="small", threats=["dense"]
    )
    assert results.robust_accuracy.total == 2
    found, expected = (pn.certify(pn.load_model("pointnet-voter", device=on), DATA, points=1) for on in (device, "cpu"))
    assert found.certified == expected.certified
