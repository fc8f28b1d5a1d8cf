"""What a victim answers on a few clouds. A hash of code cannot show that two victims are the same; this can."""

from contextlib import suppress

import numpy as np
import torch

from pointnudge.archives import Arrays
from pointnudge.clouds import Clouds
from pointnudge.victims.adapter import NoGradient
from pointnudge.victims.victim import Victim

FEW = 2  # clouds
_MOST_VALUES = 4096  # kept of one cloud's scores or gradient

# The relative error allowed on the same kind of processor, and on another, where rounding picks other neighbours.
_TOLERANCES = {"response_scores": (1e-5, 2e-2), "response_gradient": (1e-3, 0.3)}


def response(victim: Victim, clouds: Clouds, seed: int, *, count: int = FEW, gradient: bool = False) -> Arrays:
    """The scores of the first `count` clouds and, if asked for, the gradient of their largest ones."""
    lengths = None if clouds.lengths is None else clouds.lengths[:count]
    found = {}
    with torch.inference_mode(False), torch.set_grad_enabled(gradient), suppress(NoGradient):
        points = clouds.points[:count].clone().requires_grad_(gradient)
        found["response_scores"] = scores = victim(points, lengths, seed=seed)
        if scores.requires_grad:
            (found["response_gradient"],) = torch.autograd.grad(scores.amax(-1).sum(), points, materialize_grads=True)
    arrays = {name: values.detach().flatten(1)[:, :_MOST_VALUES].cpu().numpy() for name, values in found.items()}
    return arrays | {"response_processor": np.array(_processor(victim.device))}


def _processor(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return torch.backends.cpu.get_cpu_capability() if device.type == "cpu" else device.type


def same_processor(first: Arrays, second: Arrays) -> bool:
    return bool(first["response_processor"] == second["response_processor"])


def same_response(first: Arrays, second: Arrays) -> bool:
    return all(
        (name in first) == (name in second)
        and (name not in first or close(first[name], second[name], tight if same_processor(first, second) else loose))
        for name, (tight, loose) in _TOLERANCES.items()
    )


def close(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    """Whether floats agree to a relative error of `tolerance` in the L2 norm, and anything else exactly."""
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    ordinary = np.abs(first) < 1e4  # the others are NaN, or mask a class; they would swamp the norm
    error = np.linalg.norm(first[ordinary] - second[ordinary])
    others = np.allclose(first[~ordinary], second[~ordinary], rtol=tolerance, equal_nan=True)
    return bool(others and error <= tolerance * np.linalg.norm(first[ordinary]))
