import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pointnudge
from pointnudge.data import GENERATED, MODELNET10, MODELNET40, Solid, generate_solid, load_data, open_data
from pointnudge.data.shapes.parts import box, prism, rod, spun, vessel
from pointnudge.errors import PointnudgeError


def test_the_default_set_is_balanced_and_normalised():
    data = load_data()
    assert (data.points.shape, data.classes, data.up) == ((128, 1024, 3), MODELNET40, "y")
    assert {MODELNET40[label] for label in data.labels} == set(GENERATED)
    assert data.points.mean(dim=1).abs().max() < 1e-6
    assert torch.allclose(data.points.norm(dim=2).amax(dim=1), torch.tensor(1.0))
    assert len(data.points.std(dim=1).unique(dim=0)) == 128


def test_a_network_trained_on_modelnet_recognises_every_class():
    data = load_data()
    with torch.no_grad():
        right = pointnudge.load_model("pointnet")(data.points).argmax(dim=1) == data.labels
    assert right.float().mean() >= 0.85
    assert len(data.labels[right].unique()) == len(GENERATED)


def test_a_shape_depends_on_seed_and_split_alone():
    first = load_data(limit=4, points=32).points[3]
    assert torch.equal(open_data(limit=900, points=32).read([3]).points[0], first)
    assert not torch.equal(load_data(limit=4, points=32, seed=1).points[3], first)
    assert not torch.equal(load_data(limit=4, points=32, split="train").points[3], first)


def test_a_subset_of_classes_keeps_the_count():
    data = load_data(classes="modelnet10", limit=12, points=8)
    assert (len(data), data.classes) == (12, MODELNET10)
    assert all(name.startswith(MODELNET10[label]) for name, label in zip(data.names, data.labels, strict=True))
    with pytest.raises(PointnudgeError, match="cannot generate 'piano'"):
        open_data(classes=["piano"])


@pytest.mark.parametrize("name", GENERATED)
def test_samples_lie_between_inside_and_outside(name):
    rng = np.random.default_rng(3)
    solid = generate_solid(name, rng)
    points = solid.sample(300, rng)
    inside = solid.contains(points[:, None] + 1e-6 * np.concatenate([np.eye(3), -np.eye(3)]))
    assert inside.any(axis=1).all()
    assert not inside.all(axis=1).any()
    assert 0.85 < np.linalg.norm(points, axis=1).max() <= 1


@pytest.mark.parametrize(
    ("part", "volume"),
    [
        (box(1, 0.5, 0.8).turned("x", 30), 0.4),
        (prism([(0, 0), (0, 1), (0.5, 0.5), (1, 1), (1, 0)], 1), 0.75),
        (rod((-0.3, 0, -0.4), (0.3, 0, 0.4), 0.5), np.pi / 4),
        (spun([(1, 0), (0, 1)]), np.pi / 3),
        (vessel([(1, 0), (1, 1)], 0.25), np.pi * (1 - 0.75**3)),
    ],
)
def test_inside_and_surface_both_give_the_known_volume(part, volume):
    rng = np.random.default_rng(0)
    assert 8 * part.contains(rng.uniform(-1, 1, (100_000, 3))).mean() == pytest.approx(volume, rel=0.04)
    points, normals = part.sample(50_000, rng)
    # By the divergence theorem, this holds only for even sampling and outward normals.
    assert part.area * (points * normals).sum(axis=1).mean() / 3 == pytest.approx(volume, rel=0.04)


@given(st.floats(0, 1))
def test_touching_and_overlapping_parts_sample_as_one(shift):
    points = Solid((box(1, 1, 1), box(1, 1, 1, x=shift))).sample(4000, np.random.default_rng(0))
    x, y, z = points.T
    on_side = np.isclose(abs(y - 0.5), 0.5) | np.isclose(abs(z), 0.5)
    assert np.allclose(abs(x[~on_side] - shift / 2), (1 + shift) / 2, atol=1e-6)
    assert on_side.mean() == pytest.approx((4 + 4 * shift) / (6 + 4 * shift), abs=0.03)
