"""Hashes that name stored work."""

import json
from hashlib import sha256
from typing import Any

import torch
from torch import Tensor


def fingerprint(*parts: Any) -> str:
    """A hash of tensors, bytes and JSON values."""
    digest = sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(f"{part.dtype}{tuple(part.shape)}".encode())
            part = part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes()
        digest.update(sha256(part if isinstance(part, bytes) else json.dumps(part).encode()).digest())
    return digest.hexdigest()[:32]
