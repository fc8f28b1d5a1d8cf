"""The random generators that someone else's code may draw from: watching, seeding and restoring them."""

import functools
import gc
import inspect
import pickle
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CellType, MappingProxyType
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

_KINDS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
_LIBRARIES = ("builtins", "abc", "torch", "numpy", "pydantic", "pointnudge")  # whose code keeps no generator
_MOST_OBJECTS = 20_000  # to look through, since a model may hold a whole data set


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, torch.Tensor | np.ndarray | str | type) or inspect.ismodule(value):
        return ()
    if isinstance(value, dict | MappingProxyType):
        return value.values() if len(value) <= 1000 else ()
    if isinstance(value, list | tuple):
        return value if len(value) <= 1000 else ()
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.isfunction(value):
        if str(value.__module__).partition(".")[0] in _LIBRARIES:
            return (getattr(value, "__wrapped__", None),)
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        return *named, *(value.__closure__ or ()), value.__defaults__
    if inspect.isroutine(value):
        return getattr(value, "__self__", None), getattr(value, "__func__", None)
    if isinstance(value, CellType):
        return gc.get_referents(value)
    classes = [vars(cls) for cls in type(value).__mro__ if cls.__module__.partition(".")[0] not in _LIBRARIES]
    private = value.__pydantic_private__ if isinstance(value, BaseModel) else None
    return getattr(value, "__dict__", None), private, *classes


def _found_in(owner: Any) -> list[Any]:
    """The generators among `owner`'s attributes, closures and the global names that its code uses."""
    queue, seen = [owner], {id(owner)}
    for value in queue:
        if len(queue) < _MOST_OBJECTS and not isinstance(value, _KINDS):
            fresh = {id(each): each for each in _held_by(value) if id(each) not in seen}
            seen |= fresh.keys()
            queue += fresh.values()
    return [each for each in queue if isinstance(each, _KINDS) and not isinstance(each, random.SystemRandom)]


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(seed)
    else:
        generator.seed(seed % 2**32)


class _OnDevice:
    """An accelerator's default generator."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._backend = device, torch.get_device_module(device)

    def get_state(self) -> torch.Tensor:
        return self._backend.get_rng_state(self._device)

    def set_state(self, state: torch.Tensor) -> None:
        self._backend.set_rng_state(state, self._device)

    def manual_seed(self, seed: int) -> None:
        self.set_state(torch.Generator(self._device).manual_seed(seed).get_state())


class Generators:
    """The global generators of torch, NumPy and Python, and those that `owner` keeps for itself."""

    def __init__(self, owner: Any = None) -> None:
        self._own = [] if owner is None else _found_in(owner)

    def _all(self, device: torch.device) -> list[Any]:
        on_device = [_OnDevice(device)] if device.type in ("cuda", "mps", "xpu") else []
        return [torch.default_generator, np.random, random, *on_device, *self._own]

    def position(self, device: torch.device) -> bytes:
        """Something that changes with any draw."""
        states = map(_state, self._all(device))
        return b"".join(each.numpy().tobytes() if torch.is_tensor(each) else pickle.dumps(each) for each in states)

    def seed(self, seed: int, device: torch.device) -> None:
        for number, generator in enumerate(self._all(device)):
            _seed(generator, seed + number)

    @contextmanager
    def restored(self, device: torch.device) -> Iterator[None]:
        saved = [(generator, _state(generator)) for generator in self._all(device)]
        try:
            yield
        finally:
            for generator, state in saved:
                _restore(generator, state)
