"""Calling numba kernels on tensors, bfloat16 included."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload

Array = np.ndarray

# Without the flags that assume finite values: a NaN must never become an index out of bounds.
FUSED = {"contract", "reassoc", "nsz", "arcp"}


def _array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return np.float32(value) if isinstance(value, float) else value
    value = value.detach().contiguous()
    return (value.view(torch.uint16) if value.dtype == torch.bfloat16 else value).numpy()


def kernel(*, exact: bool = False, parallel: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function of arrays into one of tensors that runs on as many threads as torch does.

    Outputs are written into contiguous arguments. `exact` keeps the order of float operations.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        # Only `prange` is threaded; numba would otherwise start threads for every small array expression.
        only_prange = dict.fromkeys(("numpy", "setitem", "reduction", "inplace_binop", "comprehension"), False)
        compiled = numba.njit(  # type: ignore[call-overload]
            function,
            cache=True,
            nogil=True,
            error_model="numpy",
            fastmath=False if exact else FUSED,
            parallel=parallel and only_prange,
        )

        @wraps(function)
        def call(*args: Any) -> Any:
            threads = torch.get_num_threads()
            if numba.get_num_threads() != threads:
                numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            if torch.get_num_threads() != threads:  # starting numba resets the OpenMP pool that both use
                torch.set_num_threads(threads)
            return compiled(*map(_array, args))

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
