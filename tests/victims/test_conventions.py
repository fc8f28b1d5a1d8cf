"""The ways in which published models take their input."""

import numpy as np
import pytest
import torch
from torch import nn

import pointnudge as pn
from pointnudge.victims import batches
from tests.toys import Tiny, clouds

POINTS = clouds(channels=7)
XYZ, NET, WIDE = POINTS[:, :, :3], Tiny().eval(), Tiny(channels=7).eval()
CATEGORIES = torch.tensor([0, 15, 4, 4])
WITH_CATEGORY = torch.cat([XYZ, CATEGORIES[:, None, None].expand(4, 64, 1)], 2)
OFFSETS = torch.arange(64.0).view(16, 4)

MODELS = {
    "dictionary": lambda batch: WIDE(batch["points"]),
    "dictionary of two layouts": lambda data: WIDE(torch.cat([data["pos"], data["x"].mT[:, :, 3:]], 2)),
    "features first": lambda features, xyz: WIDE(torch.cat([xyz, features], 2)),
    "xyz first, transposed": lambda xyz, points: WIDE(torch.cat([xyz, points], 1).mT),
    "optional features": lambda xyz, features=None: WIDE(torch.cat([xyz, features.mT], 2)),
    "flat": lambda x, pos, batch: WIDE(torch.cat([pos, x], 1).view(int(batch.max()) + 1, -1, 7)),
    "flat rows": lambda x, batch=None: WIDE(x.view(int(batch.max()) + 1, -1, 7)),
    "reshapes its input": lambda x: WIDE(x.view(len(x), 7, -1).mT),
    "an old NumPy name": lambda x: WIDE(x * np.float(1)),
    "hard-coded CUDA": lambda x: WIDE(x.cuda() + torch.zeros(7, device=torch.device("cuda:0")).to("cuda")),
    "typed CUDA tensors": lambda x: WIDE(x.type(torch.cuda.FloatTensor) + torch.cuda.FloatTensor(7).zero_()),
}


@pytest.mark.parametrize("name", MODELS)
def test_input_conventions(name):
    points = POINTS.clone().requires_grad_()
    scores = pn.Victim(MODELS[name])(points)
    torch.testing.assert_close(scores, WIDE(POINTS))
    assert torch.autograd.grad(scores.sum(), points)[0][:, :, :3].any()


@pytest.mark.parametrize("installed", [True, False])
def test_a_geometric_batch(monkeypatch, installed):
    library = batches._geometric() if installed else None
    assert (library is not None) == installed
    monkeypatch.setattr(batches, "_geometric", lambda: library)

    def model(data):
        assert not installed or len(data.to_data_list()) == data.num_graphs
        return NET(data.to("cpu").pos.view(len(data.ptr) - 1, -1, 3))

    torch.testing.assert_close(pn.Victim(model)(XYZ), NET(XYZ))


@pytest.mark.parametrize(
    "model",
    [
        lambda x, l: NET(x.mT) + l.view(len(x), 16) @ OFFSETS,  # noqa: E741
        lambda xyz, cls_label: NET(xyz) + cls_label.bmm(OFFSETS.expand(len(xyz), 16, 4))[:, 0],
        lambda points, kind: NET(points) + nn.functional.embedding(kind, OFFSETS),
        lambda points, category=None: NET(points) + (0 if category is None else category @ OFFSETS),
    ],
)
def test_a_category_is_passed_as_the_model_takes_it(model):
    victim = pn.Victim(model)
    torch.testing.assert_close(victim(WITH_CATEGORY), NET(XYZ) + OFFSETS[CATEGORIES])
    assert "the category" in victim.notes[0]


def test_a_category_is_dropped_for_a_model_without_one_and_asked_for_otherwise():
    torch.testing.assert_close(pn.Victim(NET)(WITH_CATEGORY), NET(XYZ))
    with pytest.raises(pn.PointnudgeError, match=r"takes \(x, cls_label\).*write a wrapper"):
        pn.Victim(lambda x, cls_label: x)(XYZ)


def test_the_error_is_that_of_the_attempt_that_got_furthest():
    def model(x):
        nn.functional.conv1d(x, torch.ones(8, 3, 1)).relu().amax(2)
        raise RuntimeError("no kernel image")

    with pytest.raises(pn.PointnudgeError, match=r"given points \(B, 3, N\): RuntimeError: no kernel image.*wrapper"):
        pn.Victim(model)(XYZ)


def test_three_points_do_not_settle_the_wrong_axis_order():
    victim = pn.Victim(lambda x: NET(x.mT))
    torch.testing.assert_close(victim(XYZ[:, :3]), NET(XYZ[:, :3]))


def test_boxes_are_not_read_as_scores():
    with pytest.raises(pn.PointnudgeError, match=r"pn\.Detector"):
        pn.Victim(lambda x: (torch.ones(2, 7), torch.ones(2)))(XYZ)


def test_clouds_with_other_channels_are_settled_afresh():
    victim = pn.Victim(lambda points: points.amax(1))
    assert [victim(points).shape[1] for points in (XYZ, POINTS, XYZ)] == [3, 7, 3]
