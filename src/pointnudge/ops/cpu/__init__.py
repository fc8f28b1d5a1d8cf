"""The ops tuned for the CPU: oneDNN for matrix products, numba for everything between them."""

from pointnudge.ops.cpu.density import density
from pointnudge.ops.cpu.edges import edge_max, edge_rows, gather_max
from pointnudge.ops.cpu.heads import scaled_linear
from pointnudge.ops.cpu.matrices import linear
from pointnudge.ops.cpu.neighbours import ball_query, farthest_points, nearest
from pointnudge.ops.cpu.pooling import linear_max_mean, stack_max
from pointnudge.ops.cpu.ranks import trimmed_max
from pointnudge.ops.cpu.residual import edge_residual_max
from pointnudge.ops.cpu.spread import edge_spread
from pointnudge.ops.cpu.sums import weighted_sums

__all__ = [
    "ball_query", "density", "edge_max", "edge_residual_max", "edge_rows", "edge_spread", "farthest_points",
    "gather_max", "linear", "linear_max_mean", "nearest", "scaled_linear", "stack_max", "trimmed_max", "weighted_sums",
]  # fmt: skip
