"""Choosing where to compute."""

import torch

from pointnudge.errors import PointnudgeError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, checked; by default CUDA where there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise PointnudgeError(f"device {str(name)!r} is not available here") from error
