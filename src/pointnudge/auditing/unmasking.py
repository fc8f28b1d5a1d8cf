"""Recovering the gradient of a model that rounds or detaches its values, without changing those values."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pointnudge.clouds import Clouds
from pointnudge.victims.defense import Defense, Scorer

_ROUNDING = {
    getattr(owner, name) for owner in (torch, Tensor) for name in ("round", "floor", "ceil", "trunc", "floor_divide")
} | {Tensor.__floordiv__}
_DIVIDING = {torch.floor_divide, Tensor.floor_divide, Tensor.__floordiv__}
_DETACHING = {torch.detach, Tensor.detach, Tensor.data.__get__}  # type: ignore[attr-defined]
_LEAVING = {Tensor.numpy, Tensor.__array__}


class _Transparent(TorchFunctionMode):
    """Inside it, `detach` keeps the gradient, and rounding passes it on as the identity would."""

    def __init__(self, ignores_no_grad: bool) -> None:
        super().__init__()
        self._ignores_no_grad = ignores_no_grad

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._ignores_no_grad and function is torch._C._set_grad_enabled:
            return None
        if not (args and isinstance(x := args[0], Tensor) and x.requires_grad and torch.is_grad_enabled()):
            return function(*args, **kwargs)
        if function in _DETACHING:
            return x.clone()
        if function in _LEAVING:
            return function(x.detach(), *args[1:], **kwargs)
        if function in _ROUNDING:
            smooth = x / args[1] if function in _DIVIDING else x
            return function(x.detach(), *args[1:], **kwargs).detach() + (smooth - smooth.detach())
        return function(*args, **kwargs)


class Unmasked(Defense):
    """Changes no score, but gives the model behind it the gradient that it would have without rounding or `detach`.

    This is the backward-pass approximation of Athalye et al. (2018), applied to each such operation.
    """

    ignores_no_grad: bool = False

    def scores(self, inner: Scorer, points: Tensor, seeds: Tensor) -> Tensor:
        with _Transparent(self.ignores_no_grad) if points.requires_grad else nullcontext():
            return inner(Clouds(points), seeds)
