"""Choosing between an op's plain and tuned versions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import torch

from pointnudge.ops.trials import on_card

_plain: ContextVar[bool] = ContextVar("plain", default=False)


@contextmanager
def plain_only() -> Iterator[None]:
    """Run every op inside the block on its plain version, for instance to take second derivatives."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def is_plain_only() -> bool:
    return _plain.get()


@cache
def _cpu_ops() -> ModuleType:
    return import_module("pointnudge.ops.cpu")  # imports numba, which other devices never need


def tuned[Op: Callable[..., Any]](op: Op) -> Op:
    """`op`, replaced by its CPU or CUDA version whenever its first argument suits one."""

    @wraps(op)
    def dispatch(first: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if first.dtype in (torch.float32, torch.bfloat16) and not _plain.get():
            if first.is_cpu:
                return getattr(_cpu_ops(), op.__name__)(first, *args, **kwargs)
            if first.is_cuda:
                return on_card(op, first, *args, **kwargs)
        return op(first, *args, **kwargs)

    return cast(Op, dispatch)
