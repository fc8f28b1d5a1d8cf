"""bfloat16 matrix products, for training and search. Verdicts never use them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

# Narrower layers read coordinates, which 8 bits would blur, and cost little anyway.
_NARROWEST = 32

_low: ContextVar[bool] = ContextVar("low", default=False)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether `device` multiplies bfloat16 natively, and so faster than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def low_precision(enabled: bool = True) -> Iterator[None]:
    """Inside the block, wide layers multiply in bfloat16 and return it."""
    token = _low.set(enabled)
    try:
        yield
    finally:
        _low.reset(token)


def is_low_precision() -> bool:
    return _low.get()


def product_dtype(weight: Tensor) -> torch.dtype:
    """The type in which to multiply by `weight` (out, in)."""
    return torch.bfloat16 if _low.get() and weight.shape[1] >= _NARROWEST else weight.dtype
