"""The ops tuned for NVIDIA cards, in Triton. `ops.trials` checks each on the card before it is used."""

from pointnudge.ops.cuda.density import density
from pointnudge.ops.cuda.neighbours import ball_query, farthest_points, nearest
from pointnudge.ops.cuda.pooling import edge_max, gather_max, stack_max

__all__ = ["ball_query", "density", "edge_max", "farthest_points", "gather_max", "nearest", "stack_max"]
