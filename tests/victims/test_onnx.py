import pickle

import pytest
import torch
from torch import nn

import pointnudge as pn
from tests.toys import Sides, Tiny, clouds

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("ignore")

POINTS = clouds(5, 32)


class Edges(nn.Module):
    """A small DGCNN, on (B, 3, N)."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.edge = nn.Sequential(nn.Conv2d(6, 8, 1), nn.BatchNorm2d(8), nn.LeakyReLU(0.2))
        self.head = nn.Sequential(nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 4))

    def forward(self, x):
        rows = x.transpose(1, 2)
        near = (rows[:, :, None] - rows[:, None]).pow(2).sum(3).topk(4, largest=False).indices
        others = rows[torch.arange(x.shape[0])[:, None, None], near]
        edges = torch.cat([others - rows[:, :, None], rows[:, :, None].repeat(1, 1, 4, 1)], 3)
        local = self.edge(edges.permute(0, 3, 1, 2)).max(3)[0]
        return self.head(torch.cat([local.max(2)[0], local.mean(2)], 1)).log_softmax(1), local


def exported(folder, model, example, axes=None, opset=17):
    path = folder / "model.onnx"
    options = {"input_names": ["input.1"], "dynamic_axes": axes and {"input.1": axes}, "opset_version": opset}
    torch.onnx.export(model.eval(), (example,), path, dynamo=False, **options)
    return path


def scores_and_gradient(victim, points):
    scores = victim(points := points.clone().requires_grad_())
    return scores, torch.autograd.grad(scores[..., 0].sum(), points)[0]


@pytest.mark.parametrize(
    ("model", "example", "axes", "opset"),
    [
        (Tiny, POINTS, {0: "batch", 1: "points"}, 18),
        (Tiny, POINTS[:2], None, 11),
        (Edges, POINTS.mT, {0: "batch"}, 17),
        (Edges, POINTS[:1].mT, None, 12),
        (Sides, POINTS[:3], None, 17),
    ],
)
def test_scores_and_gradients_are_the_modules(tmp_path, model, example, axes, opset):
    victim = pn.load_model(exported(tmp_path, model(), example, axes, opset))
    expected = scores_and_gradient(pn.Victim(model()), POINTS)
    for each in (victim, pickle.loads(pickle.dumps(victim))):
        torch.testing.assert_close(scores_and_gradient(each, POINTS), expected, atol=1e-4, rtol=1e-4)
    assert any("agrees" in note for note in victim.notes)


def test_a_fixed_point_count_takes_fewer_points_and_refuses_more(tmp_path):
    victim = pn.load_model(exported(tmp_path, Tiny(), POINTS[:1]))
    assert victim.cloud_points == 32
    torch.testing.assert_close(victim(POINTS[:, :20]), Tiny().eval()(POINTS[:, :20]))
    with pytest.raises(pn.PointnudgeError, match="--cloud-points 32"):
        victim(clouds(1, 33))


@pytest.mark.parametrize("conversion", [None, lambda node, x: -x])
def test_without_a_faithful_conversion_only_queries_run(tmp_path, monkeypatch, conversion):
    from pointnudge.victims.onnx.graph import _KNOWN

    monkeypatch.delitem(_KNOWN, "Relu") if conversion is None else monkeypatch.setitem(_KNOWN, "Relu", conversion)
    victim = pn.load_model(exported(tmp_path, Tiny(), POINTS, {0: "batch"}))
    torch.testing.assert_close(victim(POINTS), Tiny().eval()(POINTS))
    assert any("only query attacks" in note for note in victim.notes)
    with pytest.raises(pn.PointnudgeError, match="no gradient"):
        pn.attack(victim, POINTS, None, "nudge:steps=1")


def test_a_damaged_file(tmp_path):
    (tmp_path / "model.onnx").write_text("not a graph")
    with pytest.raises(pn.PointnudgeError, match="not an ONNX file"):
        pn.load_model(tmp_path / "model.onnx")
