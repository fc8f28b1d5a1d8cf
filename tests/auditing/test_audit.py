from dataclasses import replace

import pytest
import torch

import pointnudge as pn
from tests.toys import Extent, Sides, clouds, extent_data

DATA = extent_data(12, 40)


class Altered(Extent):
    def __init__(self, before=lambda x: x, after=lambda y: y):
        super().__init__()
        self.before, self.after = before, after

    def forward(self, points):
        return self.after(super().forward(self.before(points)))


def accuracy(results, threat):
    return [row["accuracy"] for row in results.table() if row["threat"] == threat]


def test_the_audit_finds_the_known_optimum():
    results = pn.audit(pn.Victim(Extent()), DATA)
    gaps = 0.004 * 1.5 ** torch.arange(12)
    for row in results.table():
        if row["threat"] == "dense":  # two spikes close the gap, each by the radius
            assert row["accuracy"] == pytest.approx((gaps > 2 * row["radius"]).float().mean())
    lowest = min(row["accuracy"] for row in results.table())
    assert results.robust_accuracy.value <= lowest and not results.audit["warnings"]
    assert "transfer" in results.audit["not_run"] and results.audit["weak_classes"][0]["into"]


def test_radii_follow_the_size_of_the_clouds():
    small, large = (
        pn.audit(pn.Victim(Extent()), replace(DATA, points=DATA.points * s), threats=["dense"]) for s in (1, 100)
    )
    assert accuracy(small, "dense") == accuracy(large, "dense")


def test_masked_gradients_are_reported_and_counted():
    misleading = Altered(before=lambda x: 2 * x.detach() - x)
    near = pn.Dataset(
        torch.cat([extent_data(4, size).points[:, :40] for size in (40, 41, 42, 43)]),
        DATA.labels[:4].repeat(4),
    )
    results = pn.audit(pn.Victim(misleading), near, threats=["dense", "transfer"], surrogate=pn.Victim(Extent()))
    assert "Masked gradients" in results.audit["warnings"][0]
    assert results.robust_accuracy.value <= accuracy(results, "transfer")[-1] < accuracy(results, "dense")[-1]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Altered(before=torch.Tensor.detach), "no gradient"),
        (Altered(before=lambda x: (x * 1e4).round() / 1e4), "gradient is zero"),
        (Altered(after=lambda y: (1e4 * y).softmax(1)), "saturated probabilities"),
        (Altered(before=lambda x: x + (0 * x).sqrt()), "NaN or infinite"),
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


def test_a_function_without_gradients_gets_the_query_threat():
    results = pn.audit(pn.Victim(lambda x: x.detach().amax(1).numpy()), replace(DATA, labels=None), level="small")
    assert {"few-point", "dense"} <= results.audit["not_run"].keys() and accuracy(results, "query")[0] < 0.7
    assert any("own prediction" in note for note in results.notes)


def test_a_defence_is_attacked_blind_and_through_and_a_voter_shows_its_floor():
    points = clouds(3, 200).abs() * torch.tensor([3.0, 1, 1])
    victim, data = (
        pn.Victim(Extent()).behind("vote:groups=12"),
        pn.Dataset(points, torch.zeros(3, dtype=torch.long)),
    )
    results = pn.audit(victim, data, threats=["few-point"], level="small")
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
    (example, *_) = next(row["examples"] for row in results.rows if row["examples"])
    assert example["before"]["labels"] != example["after"]["labels"] and example["legend"] == [
        [0, "left"],
        [1, "right"],
    ]
