"""Sizing batches on a card by the memory that a pass is measured to take."""

from collections.abc import Callable

import torch
from torch import Tensor

from pointnudge.errors import PointnudgeError

# An attack may hold several passes at once: four of a random victim, or one for a companion cloud.
_SHARE = 0.2


def points_that_fit(scores: Callable[[Tensor], Tensor], clouds: Tensor) -> int:
    """How many points may go through `scores` and back at once, judging by one such pass of `clouds` on their card."""
    device = clouds.device
    torch.cuda.reset_peak_memory_stats(device)
    held = torch.cuda.memory_allocated(device)
    with torch.inference_mode(False), torch.enable_grad():
        points = clouds.detach().clone().requires_grad_()
        try:
            torch.autograd.grad(scores(points).sum(), points)
        except RuntimeError, PointnudgeError:  # it has no gradient; any other fault recurs in the pass itself
            scores(clouds.detach())
    per_point = max(torch.cuda.max_memory_allocated(device) - held, 1) / clouds.shape[:2].numel()
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - held
    return max(int(_SHARE * free / per_point), clouds.shape[1])
