from dataclasses import replace

import pytest
import torch

import pointnudge as pn
from tests.toys import Altered, Extent, Sides, clouds, extent_data

DATA = extent_data(12, 40)


def accuracy(results, threat):
    return [row["accuracy"] for row in results.table() if row["threat"] == threat]


def test_the_audit_finds_the_known_optimum():
    results = pn.audit(pn.Victim(Extent()), DATA, threats=["dense"])
    gaps = 0.004 * 1.5 ** torch.arange(12)
    for row in results.table():
        if row["threat"] == "dense":  # two spikes close the gap, each by the radius
            assert row["accuracy"] == pytest.approx((gaps > 2 * row["radius"]).float().mean())
    assert results.robust_accuracy.count == (gaps > 2 * results.table()[3]["radius"]).sum()
    assert results.audit["trusted"] and not results.audit["warnings"] and results.audit["weak_classes"][0]["into"]


def test_radii_follow_the_size_of_the_clouds():
    small, large = (
        pn.audit(pn.Victim(Extent()), replace(DATA, points=DATA.points * s), threats=["dense"]) for s in (1, 100)
    )
    assert accuracy(small, "dense") == accuracy(large, "dense")


def test_the_standard_threats_all_run_and_the_weakest_is_named():
    audit = pn.audit(pn.Victim(Extent()), DATA, level="medium").audit
    threats = {each["name"]: each for each in audit["threats"]}
    assert list(threats) == ["few-point", "query", "dense", "transfer", "add", "remove", "rotate"]
    assert audit["trusted"] and audit["complete"] and "fitted" in threats["transfer"]["attacker"]
    counts = {name: each["levels"][-1]["accuracy"]["count"] for name, each in threats.items()}
    assert max(counts[name] for name in ("few-point", "add", "remove")) < 12 and counts["remove"] == 0
    assert audit["robust_accuracy"]["count"] == 0 and audit["weakest"] == "remove"
    assert threats["remove"]["half"]["relation"] == "below" and threats["rotate"]["half"]["relation"] == "above"


def test_the_budget_that_takes_half_the_accuracy_is_interpolated():
    """Six of the twelve leads are under 0.04, so a radius between 0.015 and 0.023 halves the accuracy."""
    budgets = {"small": pn.Budget(radius=0.005), "large": pn.Budget(radius=0.08)}
    threat = pn.Threat("wide", attacks=["gradient:steps=3,step=point,loss=margin,epsilon={radius}"], budgets=budgets)
    (found,) = pn.audit(pn.Victim(Extent()), DATA, threats=[threat]).audit["threats"]
    assert found["half"]["relation"] == "at" and 0.015 < found["half"]["size"] < 0.023


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Altered(after=lambda y: y * torch.nan), "NaN or infinite"),
        (Altered(after=lambda y: y.roll(1, 1)), "another order"),
    ],
)
def test_a_broken_evaluation_stops_with_its_cause(model, message):
    with pytest.raises(pn.PointnudgeError, match=message):
        pn.audit(pn.Victim(model), DATA)


def test_mismatched_data_is_diagnosed():
    victim, data = pn.load_model("pointnet"), pn.load_data(limit=17, points=256)
    lying = data.points[:, :, [0, 2, 1]] * torch.tensor([1, -1, 1])
    for points, message in [(lying, "--up z"), (data.points * 40 + 7, "scale or position")]:
        with pytest.raises(pn.PointnudgeError, match=message):
            pn.audit(victim, replace(data, points=points))


def test_a_defence_is_attacked_blind_and_through_and_a_voter_shows_its_floor():
    points = clouds(3, 200).abs() * torch.tensor([3.0, 1, 1])
    victim, data = (
        pn.Victim(Extent()).behind("vote:groups=12"),
        pn.Dataset(points, torch.zeros(3, dtype=torch.long)),
    )
    few = pn.Threat(
        "few", attacks=["sparse-search:rounds=1"], budgets={"small": pn.Budget(points=1, radius=1)}, kind="few"
    )
    results = pn.audit(victim, data, threats=[few])
    assert {"white-box, through the defence", "white-box, blind to the defence"} < {
        row["access"] for row in results.rows
    }
    (level,) = results.audit["levels"]
    assert 0 < level["certified"]["value"] <= level["worst_case"]["value"]


def test_a_segmenter_is_audited_per_point(tmp_path):
    points = clouds(3, 80)
    data = pn.Dataset(points, Sides()(points).argmax(2), ("left", "right"), torch.tensor([80, 80, 70]))
    results = pn.audit(pn.Victim(Sides()), data, out=tmp_path, level="medium")
    assert results.robust_accuracy.of == "points" and results.robust_accuracy.total == 230
    assert results.robust_accuracy.value < results.audit["clean_accuracy"]["value"]


def test_a_model_of_one_size_is_spared_the_threats_that_change_it():
    victim = pn.Victim(Altered(before=lambda x: x.view(len(x), 40, 3)), channels_first=False)
    audit = pn.audit(victim, DATA.take(slice(6)), level="small").audit
    assert audit["trusted"] and audit["complete"] and "add threat does not apply" in audit["warnings"][0]
    assert pn.audit(victim, DATA, threats=["dense", "remove"], level="small").audit["not_run"].keys() == {"remove"}
