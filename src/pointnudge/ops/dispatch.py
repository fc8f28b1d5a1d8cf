"""Choosing between an op's plain and tuned versions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Op = TypeVar("Op", bound=Callable[..., Any])

_plain: ContextVar[bool] = ContextVar("plain", default=False)


@contextmanager
def plain_only() -> Iterator[None]:
    """Run every op inside the block on its plain version, for instance to take second derivatives."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def tuned(op: Op) -> Op:
    """`op`, replaced by its CPU version whenever its first argument suits that."""

    @wraps(op)
    def dispatch(first: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if first.is_cpu and first.dtype in (torch.float32, torch.bfloat16) and not _plain.get():
            from pointnudge.ops import cpu  # imports numba, which other devices never need

            return getattr(cpu, op.__name__)(first, *args, **kwargs)
        return op(first, *args, **kwargs)

    return cast(Op, dispatch)
