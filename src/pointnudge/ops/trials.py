"""Trying each CUDA op on the card before it is used. One that disagrees with its plain op, or fails, is not used.

The inputs are small whole numbers. Those add up exactly in any order and precision, so the results must agree closely.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from pointnudge import progress
from pointnudge.ops import plain
from pointnudge.ops.plain import Layer
from pointnudge.ops.precision import is_low_precision

Op = Callable[..., Tensor]


class Trial:
    """A method per op, which returns what two versions of it must agree on. Sizes are odd, and span several blocks."""

    def __init__(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self._device, self._dtype = device, dtype
        self._generator = torch.Generator().manual_seed(0)  # a draw from the global one would mark the model as random

    def _whole(self, *shape: int, low: int = -1, high: int = 1) -> Tensor:
        return torch.randint(low, high + 1, shape, generator=self._generator, device="cpu").to(self._device)

    def _cloud(self, count: int) -> Tensor:
        return self._whole(2, count, 3, low=-9, high=9).float()

    def _layer(self, inputs: int, outputs: int) -> Layer:
        return Layer(self._whole(outputs, inputs).float(), self._whole(outputs).float(), 0.5)

    def _with_gradient(self, op: Op, x: Tensor, *arguments: Any) -> list[Tensor]:
        y = op(x := x.to(self._dtype).requires_grad_(), *arguments)
        return [y, *torch.autograd.grad(y, x, self._whole(*y.shape).to(y.dtype))]

    def farthest_points(self, op: Op) -> list[Tensor]:
        return [op(self._cloud(1100), 9, self._whole(2, low=0, high=1099))]

    def ball_query(self, op: Op) -> list[Tensor]:
        return [op(self._cloud(19) * 1.5, self._cloud(300), 4.0, 5)]

    def nearest(self, op: Op) -> list[Tensor]:
        found = []
        for channels in (3, 8):
            queries, points = (self._whole(2, count, channels, low=-9, high=9).float() for count in (19, 1100))
            index = op(queries, points, 5)
            distances = (plain.gather(points, index) - queries[:, :, None]).square().sum(3)  # ties may go either way
            found += [distances, index.sort().values.diff() > 0]
        return found

    def density(self, op: Op) -> list[Tensor]:
        return self._with_gradient(op, self._cloud(70), 4.0)

    def gather_max(self, op: Op) -> list[Tensor]:
        return self._with_gradient(op, self._whole(2, 30, 70, low=-9, high=9), self._whole(2, 11, 5, low=0, high=29))

    def stack_max(self, op: Op) -> list[Tensor]:
        x, layer = self._whole(2, 150, 140).to(self._dtype).requires_grad_(), self._layer(140, 130)
        x.data[:, :, 40:-9] = 0  # keeps the sums within bfloat16's whole numbers
        y = op(x, [layer._replace(weight=layer.weight.requires_grad_())])
        return [y, *torch.autograd.grad(y, (x, layer.weight), self._whole(*y.shape).to(y.dtype))]

    def edge_max(self, op: Op) -> list[Tensor]:
        centres, index = self._whole(2, 2, 40).to(self._dtype), self._whole(2, 2, 5, low=0, high=29)
        return self._with_gradient(op, self._whole(2, 30, 40), centres, index, 0.0, [self._layer(40, 9)])


def agrees(name: str, op: Op, *setting: Any) -> bool:
    """Whether `op` does what the plain op of that name does, in a `Trial(*setting)`."""
    with torch.inference_mode(False), torch.enable_grad():
        found, expected = (getattr(Trial(*setting), name)(each) for each in (op, getattr(plain, name)))
    return all(
        a.shape == b.shape and torch.allclose(a.float(), b.float(), rtol=1e-5, atol=1e-6)
        for a, b in zip(found, expected, strict=True)
    )


_passed: set[tuple[Any, ...]] = set()
refused: dict[str, str] = {}  # ops that this process no longer uses, with the reason


def on_card(op: Op, first: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The result of the plain `op`, from its CUDA version if it has one that works here."""
    name = op.__name__
    if hasattr(Trial, name) and name not in refused:
        setting = first.device, first.dtype
        try:
            tuned = getattr(import_module("pointnudge.ops.cuda"), name)
            with torch.cuda.device_of(first):
                if (key := (name, is_low_precision(), *setting)) in _passed or agrees(name, tuned, *setting):
                    _passed.add(key)
                    return tuned(first, *args, **kwargs)
            reason = "it disagrees with the plain version"
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # no Triton, no C compiler, or a card that is too old
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
        result = op(first, *args, **kwargs)  # if the input is at fault, this raises and the kernel stays in use
        refused[name] = reason
        progress.note(f"The GPU kernel for {name} is not used ({reason}); plain PyTorch does its work.")
        return result
    return op(first, *args, **kwargs)
