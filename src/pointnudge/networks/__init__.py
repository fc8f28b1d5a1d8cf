"""Architectures, checkpoint import and shipped weights."""

from pointnudge.networks.architectures import ARCHITECTURES, build
from pointnudge.networks.base import Network
from pointnudge.networks.checkpoints.reading import load_network
from pointnudge.networks.checkpoints.storage import save, shipped_names

__all__ = ["ARCHITECTURES", "Network", "build", "load_network", "save", "shipped_names"]
