"""Recognising published checkpoints by their keys.

Each layout names the original's layers in the order of our network's `Dense` layers.
"""

from collections.abc import Callable, Iterable
from itertools import product

import torch

from pointnudge.networks.architectures.autoencoder import AutoEncoder
from pointnudge.networks.architectures.dgcnn import DGCNN, DGCNNSegmenter
from pointnudge.networks.architectures.pct import PCT
from pointnudge.networks.architectures.pointconv import PointConv
from pointnudge.networks.architectures.pointmlp import PointMLP
from pointnudge.networks.architectures.pointnet import PointNet, PointNetSegmenter
from pointnudge.networks.architectures.pointnet2 import PointNet2, PointNet2Segmenter
from pointnudge.networks.architectures.punet import PUNet
from pointnudge.networks.base import Network
from pointnudge.networks.blocks.layers import Dense
from pointnudge.networks.checkpoints.filling import Mismatch, Weights, fill, take

Source = tuple[str, str | None]  # key prefixes of a linear layer and of its BatchNorm
Match = tuple[Network, list[Source]]


def _layer(weights: Weights, name: str, norm: str | None = None) -> Source:
    """A layer stored either beside its BatchNorm or with it, as a two-element Sequential."""
    if f"{name}.0.weight" not in weights:
        return name, norm
    return f"{name}.0", norm if f"{norm}.weight" in weights else f"{name}.1"


def _numbered(weights: Weights, prefix: str, layer: str, numbers: Iterable[int], shift: int = 0) -> list[Source]:
    return [_layer(weights, f"{prefix}{layer}{n}", f"{prefix}bn{n + shift}") for n in numbers]


def _mlp(prefix: str, depth: int = 3) -> list[Source]:
    return [(f"{prefix}.mlp_convs.{n}", f"{prefix}.mlp_bns.{n}") for n in range(depth)]


def _head(weights: Weights) -> list[Source]:
    return [*_numbered(weights, "", "fc", (1, 2)), ("fc3", None)]


def _shape(weights: Weights, name: str) -> torch.Size:
    return weights[f"{_layer(weights, name)[0]}.weight"].shape


def _pointnet(weights: Weights) -> Match:
    def transform(prefix: str) -> list[Source]:
        hidden = _numbered(weights, prefix, "conv", (1, 2, 3)) + _numbered(weights, prefix, "fc", (1, 2), 3)
        return [*hidden, (f"{prefix}fc3", None)]

    second = "feat.fstn.fc3.weight" in weights
    first, *later = _numbered(weights, "feat.", "conv", (1, 2, 3))
    encoder = [*transform("feat.stn."), first, *(transform("feat.fstn.") if second else []), *later]
    channels = _shape(weights, "feat.conv1")[1]
    if "conv4.weight" in weights:
        decoder = [*_numbered(weights, "", "conv", (1, 2, 3)), ("conv4", None)]
        return PointNetSegmenter(_shape(weights, "conv4")[0], channels, second), encoder + decoder
    return PointNet(_shape(weights, "fc3")[0], channels, second), encoder + _head(weights)


def _pointnet2(weights: Weights) -> Match:
    channels = _shape(weights, "sa1.mlp_convs.0")[1]
    if "fp1.mlp_convs.0.weight" in weights:
        levels = [
            ("sa1", 3),
            ("sa2", 3),
            ("sa3", 3),
            ("sa4", 3),
            ("fp4", 2),
            ("fp3", 2),
            ("fp2", 2),
            ("fp1", 3),
        ]
        sources = [source for level in levels for source in _mlp(*level)]
        network = PointNet2Segmenter(_shape(weights, "conv2")[0], channels - 3)
        return network, [*sources, ("conv1", "bn1"), ("conv2", None)]
    return PointNet2(_shape(weights, "fc3")[0], channels), _mlp("sa1") + _mlp("sa2") + _mlp("sa3") + _head(weights)


def _pointnet2_multi_scale(weights: Weights) -> Match:
    sources: list[Source] = []
    for level in ("sa1", "sa2"):
        for ball in range(3):
            key = f"{level}.conv_blocks.{ball}.0.weight"
            weights[key] = weights[key].roll(3, 1)  # the original has xyz after the features
            sources += [(f"{level}.conv_blocks.{ball}.{n}", f"{level}.bn_blocks.{ball}.{n}") for n in range(3)]
    network = PointNet2(_shape(weights, "fc3")[0], _shape(weights, "sa1.conv_blocks.0.0")[1], multi_scale=True)
    return network, sources + _mlp("sa3") + _head(weights)


def _pointconv(weights: Weights) -> Match:
    sources: list[Source] = []
    for level in ("sa1", "sa2", "sa3"):
        sources += _mlp(level) + _mlp(f"{level}.weightnet") + _mlp(f"{level}.densitynet")
        sources.append((f"{level}.linear", f"{level}.bn_linear"))
    width, channels = _shape(weights, "sa1.mlp_convs.0")[:2]
    return PointConv(_shape(weights, "fc3")[0], channels, width), sources + _head(weights)


def _dgcnn(weights: Weights) -> Match:
    channels = _shape(weights, "conv1")[1] // 2
    if "conv9.weight" in weights:
        sources = [*_numbered(weights, "", "conv", range(1, 9)), ("conv9", None)]
        return DGCNNSegmenter(_shape(weights, "conv9")[0], channels), sources
    sources = _numbered(weights, "", "conv", range(1, 6)) + _numbered(weights, "", "linear", (1, 2), 5)
    network = DGCNN(_shape(weights, "linear3")[0], channels, width=_shape(weights, "conv5")[0])
    return network, [*sources, ("linear3", None)]


def _pointmlp(weights: Weights) -> Match:
    width, channels = _shape(weights, "embedding.net")[:2]
    network = PointMLP(_shape(weights, "classifier.8")[0], channels, elite=width == 32)
    names = ["embedding.net"]
    for n, stage in enumerate(network.stages):
        for name in ("alpha", "beta"):
            take(stage.get_parameter(name), weights, f"local_grouper_list.{n}.affine_{name}")
        blocks = range(len(list(stage.get_submodule("on_edges").children())))
        names.append(f"pre_blocks_list.{n}.transfer.net")
        for side, block, layer in product(("pre", "pos"), blocks, (1, 2)):
            names.append(f"{side}_blocks_list.{n}.operation.{block}.net{layer}")
    head: list[Source] = [("classifier.0", "classifier.1"), ("classifier.4", "classifier.5"), ("classifier.8", None)]
    return network, [_layer(weights, name) for name in names] + head


def _pct(weights: Weights) -> Match:
    network = PCT(_shape(weights, "linear3")[0], _shape(weights, "conv1")[1])
    prefixes = ("", "gather_local_0.", "gather_local_1.", "pt_last.")
    sources = [source for prefix in prefixes for source in _numbered(weights, prefix, "conv", (1, 2))]
    for n, block in enumerate(network.attention, 1):
        name = f"pt_last.sa{n}"
        if not torch.equal(weights.pop(f"{name}.q_conv.weight"), weights[f"{name}.k_conv.weight"]):
            raise Mismatch(f"the queries and keys of {name!r} do not share their weights")
        take(block.get_parameter("keys"), weights, f"{name}.k_conv.weight")
        sources += [(f"{name}.v_conv", None), (f"{name}.trans_conv", f"{name}.after_norm")]
    head = [*_numbered(weights, "", "linear", (1, 2), 5), ("linear3", None)]
    return network, [*sources, _layer(weights, "conv_fuse"), *head]


def _autoencoder(weights: Weights) -> Match:
    sources = [_layer(weights, f"encoder.conv_layers.{n}") for n in range(5)]
    sources += [(f"decoder.fc_layers.{n}", None) for n in range(3)]
    return AutoEncoder(_shape(weights, "decoder.fc_layers.2")[0] // 3), sources


def _punet(weights: Weights) -> Match:
    names = [f"SA_modules.{level}.mlps.0.layer{n}" for level in range(4) for n in range(3)]
    names += [f"FP_Modules.{level}.mlp.layer0" for level in range(3)]
    names += [f"FC_Modules.{branch}.layer{n}" for branch in range(4) for n in range(2)]
    names += [f"pcd_layer.{n}.layer0" for n in range(2)]
    return PUNet(), [(f"{name}.conv", None) for name in names]


# A key that gives each layout away; the first that is present decides.
LAYOUTS: dict[str, Callable[[Weights], Match]] = {
    "feat.stn.fc3.weight": _pointnet,
    "sa1.weightnet.mlp_convs.0.weight": _pointconv,
    "sa1.conv_blocks.0.0.weight": _pointnet2_multi_scale,
    "sa1.mlp_convs.0.weight": _pointnet2,
    "local_grouper_list.0.affine_alpha": _pointmlp,
    "pt_last.sa1.k_conv.weight": _pct,
    "conv5.0.weight": _dgcnn,
    "encoder.conv_layers.0.0.weight": _autoencoder,
    "SA_modules.0.mlps.0.layer0.conv.weight": _punet,
}


def recognise(weights: Weights) -> Network | None:
    """Our network with the weights of a published layout, or None if no layout is like them."""
    layout = next((layout for key, layout in LAYOUTS.items() if key in weights), None)
    if layout is None:
        return None
    weights = {key: value.float() for key, value in weights.items()}
    try:
        network, sources = layout(weights)
        layers = [module for module in network.modules() if isinstance(module, Dense)]
        for dense, source in zip(layers, sources, strict=True):
            fill(dense, weights, *source)
    except KeyError as error:
        raise Mismatch(f"it lacks {error}") from error
    used = {f"{name}.weight" for name, _ in sources}
    for key, value in weights.items():
        if value.ndim > 1 and key not in used:
            raise Mismatch(f"it has an extra layer {key!r}")
    return network
