"""Putting the caller's module in evaluation mode, and giving it back as it was."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from pointnudge.errors import PointnudgeError
from pointnudge.plugins import summary


def copied(module: nn.Module, device: torch.device | None = None) -> nn.Module:
    try:
        with torch.inference_mode(False):
            return copy.deepcopy(module).to(device)
    except (RuntimeError, TypeError) as error:
        raise PointnudgeError(f"the model cannot be copied ({summary(error)}): move it to the device first") from error


def differentiable(model: Callable[..., Any]) -> Callable[..., Any]:
    """`model`, or a copy if it was built in inference mode, whose tensors no backward pass may use."""
    if isinstance(model, nn.Module) and any(each.is_inference() for each in (*model.parameters(), *model.buffers())):
        return copied(model)
    return model


def _overrides_mode(module: nn.Module) -> bool:
    methods = (type(module).train, type(module).eval)
    return any(not getattr(method, "__module__", "").startswith("torch.") for method in methods)


class Frozen:
    """A context, which may be nested, in which `module` is in evaluation mode and its weights take no gradient."""

    def __init__(self, module: nn.Module) -> None:
        self._module, self._modules, self._weights = module, list(module.modules()), list(module.parameters())
        self._has_own_mode = any(map(_overrides_mode, self._modules))
        self._depth = 0
        self._undo = ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self._module,)

    def __enter__(self) -> None:
        if not self._depth:
            with ExitStack() as undo:
                self._freeze(undo)
                self._undo = undo.pop_all()
        self._depth += 1

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._undo.close()

    def _freeze(self, undo: ExitStack) -> None:
        training = [module for module in self._modules if module.training]
        learning = [weight for weight in self._weights if weight.requires_grad]
        if training and self._has_own_mode:
            self._call_eval(undo)
        elif training:
            undo.callback(_set, training, "training", True)
            _set(training, "training", False)
        undo.callback(_set, learning, "requires_grad", True)
        _set(learning, "requires_grad", False)

    def _call_eval(self, undo: ExitStack) -> None:
        """The module's own `eval` may change attributes or weights, and its `train` need not undo that exactly."""
        module, was_training = self._module, self._module.training
        tensors = [(each, each.detach().clone(), each.requires_grad) for each in (*self._weights, *module.buffers())]

        def switch(change: Any) -> list[tuple[nn.Module, dict[str, Any], set[str]]]:
            """Make the `change`, and list each module with its earlier attributes and the names that changed."""
            before = [dict(vars(each)) for each in self._modules]
            change()
            return [
                (each, old, {name for name, value in vars(each).items() if name not in old or old[name] is not value})
                for each, old in zip(self._modules, before, strict=True)
            ]

        def restore() -> None:
            for each, old, names in (*switch(lambda: module.train(was_training)), *changes):
                for name in names:
                    vars(each).pop(name, None)
                vars(each).update({name: old[name] for name in names if name in old})
            for tensor, values, learns in tensors:
                if not tensor.equal(values):
                    tensor.data.copy_(values)
                tensor.requires_grad = learns

        changes: list[tuple[nn.Module, dict[str, Any], set[str]]] = []
        undo.callback(restore)
        changes += switch(module.eval)


def _set(objects: list[Any], name: str, value: bool) -> None:
    for each in objects:
        setattr(each, name, value)
