"""Neighbours, sampling and fused pooling.

Each op is defined and documented by its plain PyTorch version in `plain`, which runs on any device.
Float32 and bfloat16 tensors go to the version of the same name in `cpu` or, where there is one, in `cuda`.
"""

from pointnudge.ops import plain
from pointnudge.ops.dispatch import plain_only, tuned
from pointnudge.ops.plain import Layer, activate, gather
from pointnudge.ops.precision import has_bfloat16, low_precision

ball_query = tuned(plain.ball_query)
density = tuned(plain.density)
edge_max = tuned(plain.edge_max)
edge_residual_max = tuned(plain.edge_residual_max)
edge_rows = tuned(plain.edge_rows)
edge_spread = tuned(plain.edge_spread)
farthest_points = tuned(plain.farthest_points)
gather_max = tuned(plain.gather_max)
linear = tuned(plain.linear)
linear_max_mean = tuned(plain.linear_max_mean)
nearest = tuned(plain.nearest)
scaled_linear = tuned(plain.scaled_linear)
stack_max = tuned(plain.stack_max)
trimmed_max = tuned(plain.trimmed_max)
weighted_sums = tuned(plain.weighted_sums)

__all__ = [
    "Layer", "activate", "ball_query", "density", "edge_max", "edge_residual_max", "edge_rows", "edge_spread",
    "farthest_points", "gather",
    "gather_max", "has_bfloat16", "linear", "linear_max_mean", "low_precision", "nearest",
    "plain_only", "scaled_linear", "stack_max", "trimmed_max", "weighted_sums",
]  # fmt: skip
