"""Checking what a user's `Network` declares, since a false shortcut would give wrong scores."""

import torch
from torch import Tensor, nn

from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network
from pointnudge.victims.behaviour import differ


def is_built_in(model: object) -> bool:
    """Whether `model` is one of our architectures with nothing added, and so behaves as it declares."""
    if not isinstance(model, nn.Module) or not type(model).__module__.startswith("pointnudge.networks."):
        return False
    return not any(
        not type(module).__module__.startswith(("pointnudge.networks.", "torch.nn."))
        or module._forward_hooks
        or module._forward_pre_hooks
        or "forward" in vars(module)
        for module in model.modules()
    )


def check_capabilities(network: Network, points: Tensor) -> None:
    """Raise unless each shortcut gives the scores of a plain pass on `points`."""
    scores, shortcuts = network(points), {}
    if network.ignores_repeats and scores.ndim == 2:
        shortcuts["ignores_repeats"] = network(torch.cat([points, points[:, :1].expand_as(points)], 1))
    if network.exposes_pooling:
        shortcuts["exposes_pooling"] = network.after_pooling(network.before_pooling(points).amax(1))
    earlier = torch.cat([points[:, :1] * 2, points[:, 1:]], 1)
    if points.shape[1] > 1 and (cache := network.pooling_cache(earlier, 1)) is not None:
        moved = points.new_zeros(len(points), 1, dtype=torch.long)
        shortcuts["scores_after_moving"] = network.scores_after_moving(points, cache, moved)
    for name, found in shortcuts.items():
        if differ(scores, found, 1e-3):
            raise PointnudgeError(
                f"{type(network).__name__} declares {name}, but that gives other scores than forward: remove or fix it"
            )
