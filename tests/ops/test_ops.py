"""The tuned ops against the plain ones: ties, repeated points, odd sizes and single clouds included."""

import time
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pointnudge import ops
from pointnudge.ops import Layer, plain
from pointnudge.ops.cpu import spatial

shapes = st.tuples(st.integers(1, 3), st.integers(1, 200), st.integers(0, 2**16), st.booleans())
slopes = st.sampled_from([0.0, 0.2, 1.0])
widths = st.integers(1, 70)


def cloud(shape, channels=3):
    """Random points or, on a coarse grid, ones full of exact ties and repeats."""
    clouds, count, seed, tied = shape
    torch.manual_seed(seed)
    points = torch.randn(clouds, count, channels)
    return (points * 2).round() / 4 if tied else points


def layer(inputs, outputs, slope, tied):
    weight, bias = torch.randn(outputs, inputs), torch.randn(outputs)
    if tied:  # small dyadic numbers add up exactly, in any order
        weight, bias = weight.round() / 2, (bias * 2).round() / 2 + 2**-6
    return Layer(weight.requires_grad_(), bias.requires_grad_(), slope)


def agree(name, arguments, variables, tolerance=1e-4):
    variables = [each.requires_grad_() for each in variables]
    ours, theirs = getattr(ops, name)(*arguments), getattr(plain, name)(*arguments)
    mix = torch.randn_like(theirs)
    found, expected = ([y, *torch.autograd.grad(y, variables, mix)] for y in (ours, theirs))
    for a, b in zip(found, expected, strict=True):
        assert (a.float() - b.float()).norm() <= tolerance * (1 + b.float().norm())


@given(shapes, st.integers(1, 220))
def test_farthest_points(shape, count):
    xyz = cloud(shape)
    for start in (None, torch.randint(xyz.shape[1], (len(xyz),))):
        assert torch.equal(ops.farthest_points(xyz, count, start), plain.farthest_points(xyz, count, start))


@given(shapes, st.sampled_from([0.0, 0.25, 0.5, 9.0]), st.integers(1, 80))
def test_ball_query(shape, radius, k):
    xyz = cloud(shape)
    centres = torch.cat([xyz[:, ::3], xyz[:, :1] + 50], 1)
    assert torch.equal(ops.ball_query(centres, xyz, radius, k), plain.ball_query(centres, xyz, radius, k))


@given(shapes, st.sampled_from([3, 3, 5, 64]), st.sampled_from([1, 2, 20, 33, 70]))
def test_nearest(shape, channels, k):
    points = cloud(shape, channels)
    queries = torch.cat([points[:, ::2], points[:, ::3] + 0.25], 1)
    distances = (queries[:, :, None] - points[:, None]).square().sum(3)
    ours, theirs = ops.nearest(queries, points, k), plain.nearest(queries, points, k)
    torch.testing.assert_close(distances.gather(2, ours), distances.gather(2, theirs), atol=1e-3, rtol=1e-4)
    if shape[3]:
        assert torch.equal(ours, distances.argsort(dim=2, stable=True)[:, :, :k])


@given(shapes, st.sampled_from([1, 3, 40]), st.sampled_from([0.0, 0.25, 1.0, 9.0]))
def test_the_spatial_index_finds_what_comparing_every_pair_does(shape, k, radius):
    xyz = cloud(shape)[:1]
    queries = torch.cat([xyz[:, ::2], xyz[:, ::3] + 0.25, xyz[:, :1] - 50], 1)
    balls = spatial.ball_query_by_grid(queries[0], xyz[0], radius, k)
    assert torch.equal(balls, plain.ball_query(queries, xyz, radius, k)[0])
    found = spatial.nearest_by_tree(queries[0], xyz[0], min(k, xyz.shape[1]))
    distances = (queries[0, :, None] - xyz[0]).square().sum(2)
    torch.testing.assert_close(distances.gather(1, found), distances.sort().values[:, :k])
    assert (found.sort().values.diff() > 0).all()


def test_large_clouds_go_to_the_index_even_if_mostly_padding():
    xyz = cloud((1, 200_000, 0, False))
    xyz[:, 20_000:] = 0
    began, few = time.process_time(), xyz[:, :50]
    assert torch.equal(ops.nearest(xyz, xyz, 3)[:, :50], plain.nearest(few, xyz, 3))
    assert torch.equal(ops.ball_query(xyz, xyz, 0.1, 4)[:, :50], plain.ball_query(few, xyz, 0.1, 4))
    assert time.process_time() - began < 10  # every pair would take minutes


def test_indices_stay_in_range_with_nan():
    xyz = cloud((2, 70, 0, False))
    xyz[0, ::3], xyz[1] = torch.inf, torch.nan
    wide = xyz.repeat(1, 1, 2)
    found = [ops.farthest_points(xyz, 9), ops.ball_query(xyz, xyz, 1.0, 9), ops.nearest(wide, wide, 69)]
    for index in [*found, ops.nearest(xyz, xyz, 1), ops.nearest(xyz, xyz, 69), ops.nearest(-xyz, xyz, 5)]:
        assert index.min() >= 0 and index.max() < 70


@given(shapes, st.sampled_from([0.1, 0.4]))
def test_density(shape, bandwidth):
    xyz = cloud(shape) / 2
    agree("density", (xyz, bandwidth), [xyz])


@pytest.mark.parametrize("name", ["linear", "linear_max_mean"])
@given(shapes, widths, widths, slopes)
def test_linear_layers(name, shape, inputs, outputs, slope):
    x, chosen = cloud(shape, inputs), layer(inputs, outputs, slope, shape[3])
    agree(name, (x, chosen), [x, *chosen[:2]])


@given(shapes, widths, widths, slopes)
def test_scaled_linear(shape, inputs, outputs, slope):
    x, (weight, bias, _) = cloud(shape, inputs)[0], layer(inputs, outputs, slope, shape[3])
    arguments = Layer(weight.detach(), bias.detach(), slope), torch.randint(-2, 3, (outputs,)) / 2
    agree("scaled_linear", (x, *arguments), [x])
    assert torch.equal(ops.scaled_linear(x[:1], *arguments), ops.scaled_linear(x, *arguments)[:1])


@given(shapes, st.lists(widths, min_size=2, max_size=4), slopes, st.booleans())
def test_stack_max(shape, sizes, slope, learning):
    x, layers = cloud(shape, sizes[0]), [layer(a, b, slope and 0.25, shape[3]) for a, b in pairwise(sizes)]
    weights = [tensor.requires_grad_(learning) for each in layers for tensor in each[:2]]
    agree("stack_max", (x, layers), [x, *weights] if learning else [x])


@given(shapes, st.sampled_from([7, 64, 128]), st.sampled_from([5, 8, 16]))
def test_weighted_sums(shape, channels, width):
    values, weights = cloud(shape, channels), cloud(shape, width)
    agree("weighted_sums", (values, weights), [values, weights])


@pytest.mark.skipif(not ops.has_bfloat16(torch.device("cpu")), reason="the processor never searches in 8 bits")
def test_winners_chosen_in_8_bits_are_near_the_true_maxima():
    x, chosen = cloud((3, 500, 0, False), 64).relu(), layer(64, 200, 1.0, False)
    x[1, 0] = torch.eye(64)[0] * 300  # a far outlier must not blur the other rows
    frozen = [Layer(chosen.weight.detach(), chosen.bias.detach(), 1.0)]
    with ops.low_precision():
        rounded, alone = ops.stack_max(x, frozen), ops.stack_max(x[:1], frozen)
    exact = plain.stack_max(x, frozen)
    lost = chosen.weight[:, 0] < 0  # the channels that the outlier does not win
    assert ((rounded - exact).abs() < 0.03 * exact.abs())[:, lost].all()
    assert torch.equal(rounded[:1], alone)


@given(shapes, widths, st.integers(1, 9))
def test_gather_max(shape, channels, k):
    values = cloud(shape, channels)
    agree("gather_max", (values, torch.randint(values.shape[1], (len(values), 7, k))), [values])


@given(shapes, widths, st.sampled_from([0.0, 0.25]), st.integers(1, 2))
def test_edge_layers(shape, width, slope, depth):
    points, xyz = cloud(shape, width), cloud(shape)
    centres, index = points[:, ::3] + 2**-7, plain.ball_query(xyz[:, ::3], xyz, 1.0, 12)
    layers = [layer(width, width, slope, shape[3]) for _ in range(depth)]
    agree("edge_rows", (points, centres, index, slope, layers[0]), [points, centres, *layers[0][:2]])
    weights = [tensor for each in layers for tensor in each[:2]]
    agree("edge_max", (points, centres, index, slope, layers), [points, centres, *weights])


def test_bfloat16_is_close():
    points, index = cloud((2, 90, 0, False), 64), torch.randint(90, (2, 90, 8))
    first, second = layer(64, 64, 0.0, False), layer(64, 48, 0.2, False)
    with ops.low_precision():
        assert ops.linear(points, first).dtype == torch.bfloat16
        agree("edge_max", (points, points, index, 0.0, [first, second]), [points, second.weight], 0.15)
        agree("linear_max_mean", (points, second), [points, second.weight], 0.15)
