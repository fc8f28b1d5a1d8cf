"""Calling numba kernels on tensors, bfloat16 included."""

import os
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload

Array = np.ndarray

# Without the flags that assume finite values: a NaN must never become an index out of bounds.
FUSED = {"contract", "reassoc", "nsz", "arcp"}

_forked: list[bool] = []  # OpenMP's threads do not survive a fork, and numba aborts a child that asks for them
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forked.append(True))


def _array(value: Any) -> Any:
    if not hasattr(value, "numpy"):  # several times quicker than `isinstance`, and a pass makes hundreds of these
        return np.float32(value) if isinstance(value, float) else value
    if value.dtype is torch.bfloat16:
        value = value.view(torch.uint16)
    return value.contiguous().numpy(force=True)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    try:
        return numba.njit(function, cache=True, **options)  # type: ignore[call-overload]
    except RuntimeError:  # neither the package's folder nor the home folder can be written, so compile in every run
        return numba.njit(function, **options)


def part(function: Callable[..., Any]) -> Any:
    """Compile a function that kernels call, once for their threaded and serial versions."""
    return _compiled(function, error_model="numpy", fastmath=FUSED, no_cfunc_wrapper=True, no_cpython_wrapper=True)


def _threaded_copy(function: Any) -> Callable[..., Any]:
    """`function` under another name, since numba's cache goes by name and not by options."""
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ += "_threaded"
    return copy


def _use_threads(threads: int) -> None:
    if numba.get_num_threads() != threads:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    if torch.get_num_threads() != threads:  # starting numba resets the OpenMP pool that both use
        torch.set_num_threads(threads)


def kernel(*, exact: bool = False, parallel: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function of arrays into one of tensors that runs on as many threads as torch does.

    Outputs are written into contiguous arguments. `exact` keeps the order of float operations.
    One thread gets a version of its own, which compiles several times faster and is safe after a fork.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        options = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": False if exact else FUSED,
            "no_cfunc_wrapper": True,
        }
        # Only `prange` is threaded; numba would otherwise start threads for every small array expression.
        only_prange = dict.fromkeys(("numpy", "setitem", "reduction", "inplace_binop", "comprehension"), False)
        serial = _compiled(function, **options)
        threaded = _compiled(_threaded_copy(function), parallel=only_prange, **options)

        @wraps(function)
        def call(*args: Any) -> Any:
            if not parallel or _forked or (threads := torch.get_num_threads()) == 1:
                return serial(*map(_array, args))
            _use_threads(threads)
            return threaded(*map(_array, args))

        return call

    return decorate


def wide(value: Any) -> Any:
    """In a kernel: an element as float32, whether stored so or as the bits of a bfloat16."""
    raise NotImplementedError


def stored(value: Any, array: Array) -> Any:
    """In a kernel: a float32 as an element of `array`."""
    raise NotImplementedError


@overload(wide)
def _wide(value):  # type: ignore[no-untyped-def]
    if value == numba.uint16:
        return lambda value: np.uint32(np.uint32(value) << 16).view(np.float32)
    return lambda value: value


@overload(stored)
def _stored(value, array):  # type: ignore[no-untyped-def]
    if array.dtype == numba.uint16:
        return lambda value, array: np.uint16(np.uint32(np.float32(value).view(np.uint32) + 0x8000) >> 16)
    return lambda value, array: np.float32(value)
