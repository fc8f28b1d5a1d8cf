"""The stand-ins for CUDA extensions, against values worked out from the originals' rules."""

import importlib
import sys

import pytest
import torch

from pointnudge.victims.stand_ins import knn_cuda, pointnet2_kernels, pointnet2_modules, pytorch3d_ops, standing_in
from pointnudge.victims.stand_ins import pointnet2_utils as utils

LINE = torch.tensor([[[x, 0.0, 0.0] for x in (4.0, 0.01, 1.0, 3.0, 3.5)]])


def test_they_can_be_imported_inside_the_block_only():
    used = set()
    with standing_in(used):
        assert importlib.import_module("knn_cuda").KNN is knn_cuda.KNN
        assert importlib.import_module("pytorch3d").ops.knn_points is pytorch3d_ops.knn_points
    assert used == {"knn_cuda", "pytorch3d"} and "pytorch3d.ops" not in sys.modules
    with pytest.raises(ImportError):
        importlib.import_module("knn_cuda")


def test_pointnet2_sampling_skips_the_origin_and_balls_are_open():
    assert utils.furthest_point_sample(LINE, 3).tolist() == [[0, 2, 3]]
    centres = torch.tensor([[[3.0, 0, 0], [9, 0, 0]]])
    index = utils.ball_query(1.0, 3, LINE, centres)
    assert index.tolist() == [[[3, 4, 3], [0, 0, 0]]] and index.dtype == torch.int32
    grouped = utils.QueryAndGroup(1.0, 3)(LINE, centres, 10 * LINE.mT[:, :1])
    assert grouped[0, [0, 3], 0].tolist() == [[0, 0.5, 0], [30, 35, 30]]


def test_pointnet2_interpolation_and_the_kernels_gradients():
    distance, index = utils.three_nn(torch.tensor([[[2.5, 0, 0]]]), LINE[:, 1:])
    assert distance.tolist() == [[[0.5, 1, 1.5]]] and index.tolist() == [[[2, 3, 1]]]
    features, weight = torch.arange(4.0).view(1, 1, 4).requires_grad_(), torch.tensor([[[0.5, 0.25, 0.25]]])
    result = utils.three_interpolate(features, index, weight)
    by_kernel = pointnet2_kernels.three_interpolate_grad(torch.ones_like(result), index, weight, 4)
    assert result.item() == 2 and torch.equal(by_kernel, torch.autograd.grad(result.sum(), features)[0])


def test_pointnet2_modules_have_the_originals_keys():
    level = pointnet2_modules.PointnetSAModule([0, 4, 6], npoint=2, radius=1.0, nsample=3)
    assert level.state_dict()["mlps.0.3.weight"].shape == (6, 4, 1, 1) and "mlps.0.4.running_var" in level.state_dict()
    centres, features = level(LINE, None)
    assert centres[0, :, 0].tolist() == [4, 1]
    assert pointnet2_modules.PointnetFPModule([6, 5])(LINE, centres, None, features).shape == (1, 5, 5)


def test_knn_cuda_gives_distances_in_both_layouts():
    distance, index = knn_cuda.KNN(2, transpose_mode=True)(LINE, LINE[:, :1])
    assert (distance.tolist(), index.tolist()) == ([[[0, 0.5]]], [[[0, 4]]])
    assert torch.equal(knn_cuda.KNN(2)(LINE.mT, LINE[:, :1].mT)[1], index.mT)


def test_pytorch3d_pads_as_the_original_does():
    near = pytorch3d_ops.knn_points(LINE[:, 3:4], LINE, lengths2=torch.tensor([1]), K=2, return_nn=True)
    assert (near.dists.tolist(), near.idx.tolist(), near.knn[0, 0, :, 0].tolist()) == ([[[1, 0]]], [[[0, 0]]], [4, 0])
    ball = pytorch3d_ops.ball_query(torch.tensor([[[3.0, 0, 0], [9, 0, 0]]]), LINE, K=3, radius=1.0)
    assert ball.idx.tolist() == [[[3, 4, -1], [-1] * 3]] and ball.dists[0, 0].tolist() == [0, 0.25, 0]
    for points in (LINE, LINE[:, :, :2]):
        assert pytorch3d_ops.sample_farthest_points(points, torch.tensor([3]), K=4)[1].tolist() == [[0, 1, 2, -1]]
