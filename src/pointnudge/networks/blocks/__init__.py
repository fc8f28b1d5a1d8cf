"""The parts that networks on the fast ops are built from. Public as `pn.blocks`."""

from pointnudge.networks.blocks.grouping import Ball, EdgeConv, SetAbstraction, interpolate
from pointnudge.networks.blocks.layers import MLP, Dense, head
from pointnudge.networks.blocks.pooling_cache import PoolingCache
from pointnudge.networks.blocks.trimmed import TrimmedPooling

__all__ = [
    "MLP",
    "Ball",
    "Dense",
    "EdgeConv",
    "PoolingCache",
    "SetAbstraction",
    "TrimmedPooling",
    "head",
    "interpolate",
]
