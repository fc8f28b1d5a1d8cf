"""Every architecture by name."""

import inspect
from typing import Any

from pointnudge.errors import unknown
from pointnudge.networks.autoencoder import AutoEncoder
from pointnudge.networks.base import Network
from pointnudge.networks.dgcnn import DGCNN, DGCNNSegmenter
from pointnudge.networks.pointconv import PointConv
from pointnudge.networks.pointnet import PointNet, PointNetSegmenter
from pointnudge.networks.pointnet2 import PointNet2, PointNet2Segmenter

_CLASSES: list[type[Network]] = [
    PointNet,
    PointNet2,
    DGCNN,
    PointConv,
    PointNetSegmenter,
    PointNet2Segmenter,
    DGCNNSegmenter,
    AutoEncoder,
]
ARCHITECTURES = {cls.architecture: cls for cls in _CLASSES}


def build(architecture: str, **settings: Any) -> Network:
    """A freshly initialised network."""
    if architecture not in ARCHITECTURES:
        raise unknown("architecture", architecture, ARCHITECTURES)
    cls = ARCHITECTURES[architecture]
    known = inspect.signature(cls).parameters
    for name in settings.keys() - known.keys():
        raise unknown(f"{architecture} setting", name, known)
    return cls(**settings)
