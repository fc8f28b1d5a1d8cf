"""Every architecture by name."""

import inspect
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pointnudge.errors import PointnudgeError, unknown
from pointnudge.networks.autoencoder import AutoEncoder
from pointnudge.networks.base import Network
from pointnudge.networks.convonet import ConvONet
from pointnudge.networks.dgcnn import DGCNN, DGCNNSegmenter
from pointnudge.networks.onet import ONet
from pointnudge.networks.pointconv import PointConv
from pointnudge.networks.pointnet import PointNet, PointNetSegmenter, PointNetVoter
from pointnudge.networks.pointnet2 import PointNet2, PointNet2Segmenter
from pointnudge.networks.punet import PUNet

_CLASSES: list[type[Network]] = [
    PointNet,
    PointNet2,
    DGCNN,
    PointConv,
    PointNetSegmenter,
    PointNet2Segmenter,
    DGCNNSegmenter,
    PointNetVoter,
    AutoEncoder,
    PUNet,
    ConvONet,
    ONet,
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
    for name, value in settings.items():  # from the command line they come as text
        try:
            settings[name] = TypeAdapter(known[name].annotation).validate_python(value)
        except ValidationError:
            raise PointnudgeError(f"{architecture} setting {name} cannot be {value!r}") from None
    return cls(**settings)
