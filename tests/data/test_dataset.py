import pytest
import torch

from pointnudge.data import Dataset
from pointnudge.errors import PointnudgeError


@pytest.fixture
def data():
    return Dataset(
        torch.arange(45.0).reshape(3, 5, 3),
        labels=torch.tensor([0, 1, 1]),
        classes=("night_stand", "TV Stand", "unused"),
        lengths=torch.tensor([5, 2, 2]),
        targets=torch.tensor([1, 0, 0]),
    )


@pytest.mark.parametrize("indices", [[1, 2], range(1, 3), slice(1, None), torch.tensor([False, True, True])])
def test_take_drops_padding_that_is_no_longer_needed(data, indices):
    part = data.take(indices)
    assert torch.equal(part.points, data.points[1:, :2])
    assert (part.lengths, part.names, part.targets.tolist(), len(part.frames)) == (
        None,
        ("1", "2"),
        [0, 0],
        2,
    )


def test_take_keeps_order_and_may_be_empty(data):
    assert data.take([2, 0]).lengths.tolist() == [2, 5]
    assert len(data.take([])) == 0


def test_labels_are_matched_by_name(data):
    matched = data.relabelled(["bed", "tv_stand", "Night Stand"])
    assert (matched.labels.tolist(), matched.targets.tolist()) == ([2, 1, 1], [1, 2, 2])
    with pytest.raises(PointnudgeError, match="the model lacks: 'TV Stand';"):
        data.relabelled(["nightstand"])


def test_padding_is_no_class():
    labels, lengths = torch.tensor([[1, 1], [1, 0]]), torch.tensor([2, 1])
    scene = Dataset(torch.zeros(2, 2, 3), labels, ("ceiling", "wall"), lengths)
    assert scene.relabelled(["a", "b", "wall"]).labels.tolist() == [[2, 2], [2, 0]]


def test_unnamed_labels_must_fit_the_model(data):
    unnamed = Dataset(data.points, data.labels)
    assert unnamed.relabelled(["a", "b"]).labels.tolist() == [0, 1, 1]
    with pytest.raises(PointnudgeError, match="label 1 does not fit"):
        unnamed.relabelled(["a"])


def test_repr_is_short(data):
    assert repr(data) == "Dataset(points=(3, 5, 3), labels=(3,), classes=3, up='y')"


def test_the_values_decide_a_frame_that_is_not_given():
    corners = torch.cat([torch.eye(3), -torch.eye(3)])[None]
    assert [Dataset(points).frame for points in (corners, 20 * corners, corners + 1)] == ["unit", "file", "file"]
