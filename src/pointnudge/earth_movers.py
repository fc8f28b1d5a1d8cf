"""The earth mover's distance between two clouds, each of total mass 1."""

import numpy as np

_EXACT = 2048  # points; the solver's time grows faster than the square of their number
_BLOCK = 512


def _transport(first: np.ndarray, second: np.ndarray, first_mass: np.ndarray, second_mass: np.ndarray) -> float:
    import ot
    from scipy.spatial.distance import cdist

    return float(
        ot.emd2(first_mass / first_mass.sum(), second_mass / second_mass.sum(), cdist(first, second), numItermax=10**8)
    )


def _share(points: np.ndarray, block: int, blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """The points in one of `blocks` runs of equal mass, and the mass of each. Two runs may share a point."""
    start, end = block * len(points), (block + 1) * len(points)  # in units of 1 / blocks of a point
    rows = np.arange(start // blocks, -(-end // blocks))
    return points[rows], np.minimum((rows + 1) * blocks, end) - np.maximum(rows * blocks, start)


def earth_movers(xyz: np.ndarray, clean: np.ndarray, sources: np.ndarray) -> float:
    """The mean distance that mass travels from `clean` (N, 3) to `xyz` (M, 3), under the cheapest plan.

    Large clouds are solved in compact blocks, in which each changed point stays with its clean point in `sources`
    (M,). That plan is feasible, so it bounds the exact figure from above.
    """
    from scipy.spatial import KDTree

    most = max(len(xyz), len(clean))
    blocks = 1 if most <= _EXACT else 2 ** int(np.ceil(np.log2(most / _BLOCK)))
    order = KDTree(clean).indices  # the tree splits at medians, so each half, quarter… of this order is compact
    xyz, clean = xyz[order.argsort()[sources].argsort(kind="stable")], clean[order]
    costs = []
    for block in range(blocks):
        (first, first_mass), (second, second_mass) = (_share(each, block, blocks) for each in (xyz, clean))
        costs.append(_transport(first, second, first_mass, second_mass))
    return float(np.mean(costs))
