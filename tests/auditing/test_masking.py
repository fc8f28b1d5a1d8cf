"""A model or defence that hides its gradient must not look robust, or not be trusted if it does."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import pointnudge as pn
from tests.toys import Altered, Extent, extent_data

DATA = extent_data(9, 40)
DENSE = pn.Threat(
    "dense",
    attacks=["gradient:steps=4,step=point,loss=margin,stop=true,epsilon={radius}"],
    fallback=["patch-search:steps=60"],
    label_attacks=["label-search:queries=60"],
    budgets={"small": pn.Budget(radius=0.012)},
)
TRUE_COUNT = 4  # the leads over 0.024, twice the radius


def audit_of(victim, threats=(DENSE,)):
    return pn.audit(victim, DATA, threats=threats).audit


def through_numpy(x):
    return torch.from_numpy(x.detach().numpy().copy())


class NoGrad(Extent):
    @torch.no_grad()
    def forward(self, points):
        return super().forward(points)


class Branches(Extent):
    """Only a side branch has a gradient."""

    def __init__(self, hide, weight):
        super().__init__()
        self.hide, self.weight = hide, weight

    def forward(self, points):
        return super().forward(self.hide(points)) + self.weight * points[:, 10:20].mean(1)


@pytest.mark.parametrize(
    "model",
    [
        Altered(before=lambda x: x.detach()),
        Altered(before=lambda x: (x * 1e4).round() / 1e4),
        Altered(before=lambda x: x.data // 1e-4 * 1e-4),
        NoGrad(),
        Branches(lambda x: (x.detach() * 1e3).round() / 1e3, 0.01),
    ],
    ids=["detach", "round", "floor", "no_grad", "minor branch"],
)
def test_a_gradient_lost_inside_torch_is_recovered(model):
    audit = audit_of(pn.Victim(model))
    assert audit["robust_accuracy"]["count"] == TRUE_COUNT and audit["trusted"] and "rounding" in audit["warnings"][0]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda x: 100 * x.detach().amax(1).numpy(), "missing"),
        (Altered(after=lambda y: (1e4 * y).softmax(1)), "missing"),
        (Altered(before=lambda x: x + (0 * x).sqrt()), "NaN"),
        (Altered(before=lambda x: 2 * through_numpy(x) - x), "points nowhere"),
        (Branches(through_numpy, 0.01), "points nowhere"),
        (Branches(through_numpy, 30.0), "points nowhere|leaves out"),
    ],
    ids=["numpy", "saturated", "NaN", "reversed", "minor branch", "sizeable branch"],
)
def test_any_other_bad_gradient_is_replaced_and_the_figure_doubted(model, cause):
    audit = audit_of(pn.Victim(model))
    assert not audit["trusted"] and any(word in audit["doubts"][0] for word in cause.split("|"))
    assert audit["robust_accuracy"]["count"] <= TRUE_COUNT + 2 and "fitted" in audit["warnings"][-1]


class Snap(pn.Defense):
    def apply(self, points, draws):
        return pn.Clouds((points * 1000).round() / 1000)


class Misleading(pn.Defense):
    """Changes nothing, but reverses the gradient."""

    def apply(self, points, draws):
        return pn.Clouds(2 * through_numpy(points) - points)


class SciPyDeduplicate(pn.Defense):
    def apply(self, points, draws):
        kept = [np.argsort(KDTree(cloud).query(cloud, 2)[0][:, 1])[2:] for cloud in points.numpy()]
        return pn.Clouds(torch.from_numpy(np.take_along_axis(points.numpy(), np.stack(kept)[:, :, None], 1)))


@pytest.mark.parametrize("defense", [Snap(), Misleading(), SciPyDeduplicate()], ids=str)
def test_a_defence_without_a_useful_gradient_is_attacked_straight_through(defense):
    results = pn.audit(pn.Victim(Extent()).behind(defense), DATA, threats=[DENSE])
    (through,) = [row for row in results.rows if row["knowledge"] == "through"]
    assert through["rates"]["accuracy"]["count"] == TRUE_COUNT and results.audit["trusted"]


def test_one_hot_scores_are_attacked_by_label_and_trusted_only_if_declared():
    query = pn.Threat(
        "query", attacks=["query-search:steps=1"], label_attacks=["label-search:queries=40"],
        budgets={"small": pn.Budget(points=3, radius=0.4)},
    )  # fmt: skip
    dressed = audit_of(pn.Victim(lambda x: torch.eye(3)[x.amax(1).argmax(1)]), [query])
    declared = audit_of(pn.Victim(lambda x: x.amax(1).argmax(1), output="labels"), [query])
    assert not dressed["trusted"] and "one-hot" in dressed["doubts"][0] and declared["trusted"]
    assert dressed["robust_accuracy"]["count"] == declared["robust_accuracy"]["count"] == 0


def test_an_attack_that_knows_less_and_does_better_casts_doubt():
    class Idle(pn.Attack):
        def run(self, problem):
            return problem.clean

    budgets = {"small": pn.Budget(radius=0.1)}
    weak = pn.Threat("weak", attacks=[Idle()], budgets=budgets, kind="all")
    transfer = pn.Threat("other", attacks=["gradient:steps=12"], budgets=budgets, kind="all", transfer=True)
    audit = pn.audit(pn.Victim(Extent()), DATA, threats=[weak, transfer], surrogate=pn.Victim(Extent())).audit
    assert not audit["trusted"] and "Masked gradients" in audit["doubts"][0] and audit["robust_accuracy"]["count"] == 0


def test_the_audit_works_under_inference_mode():
    victim = pn.Victim(Extent())
    with torch.inference_mode():
        assert audit_of(victim)["robust_accuracy"]["count"] == TRUE_COUNT
