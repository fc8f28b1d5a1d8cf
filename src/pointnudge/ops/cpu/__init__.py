"""The ops tuned for the CPU: oneDNN for matrix products, numba for everything between them."""

from pointnudge.ops.cpu.density import density
from pointnudge.ops.cpu.edges import edge_max, edge_rows, gather_max
from pointnudge.ops.cpu.matrices import linear, weighted_sums
from pointnudge.ops.cpu.neighbours import ball_query, farthest_points, nearest
from pointnudge.ops.cpu.pooling import linear_max_mean, stack_max

__all__ = [
    "ball_query", "density", "edge_max", "edge_rows", "farthest_points", "gather_max", "linear",
    "linear_max_mean", "nearest", "stack_max", "weighted_sums",
]  # fmt: skip
