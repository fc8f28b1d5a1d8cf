"""Work that several steps of an experiment have in common, done once per shard."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

Kind = Literal["attacks", "defences"]


class Memo:
    """Values by a hash of all that they depend on, and the seconds that reusing them has saved."""

    def __init__(self) -> None:
        self.values: dict[str, tuple[Any, float]] = {}
        self.saved = 0.0

    @contextmanager
    def keeping(self, kind: Kind) -> Iterator[None]:
        """Share one kind of work inside the block. An attack's passes through a defence must not be kept."""
        token = _memo.set((self, kind))
        try:
            yield
        finally:
            _memo.reset(token)


_memo: ContextVar[tuple[Memo, Kind] | None] = ContextVar("memo", default=None)


def once[Value](kind: Kind, key: Callable[[], str], compute: Callable[[], Value]) -> Value:
    """`compute()`, or what it gave for the same `key()` under the memo in use. The caller must not change it."""
    memo, kept = _memo.get() or (None, None)
    if memo is None or kept != kind:
        return compute()
    if (name := key()) in memo.values:
        memo.saved += memo.values[name][1]
    else:
        began = time.perf_counter()
        memo.values[name] = compute(), time.perf_counter() - began
    return memo.values[name][0]
