"""Running code that hard-codes CUDA on the device that was chosen."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_TYPED = ("FloatTensor", "DoubleTensor", "HalfTensor", "LongTensor", "IntTensor", "ByteTensor", "BoolTensor")


def _is_cuda(value: Any) -> bool:
    if isinstance(value, torch.device):
        return value.type == "cuda"
    return isinstance(value, str) and re.fullmatch(r"cuda(:\d+)?", value) is not None


class _Redirect(TorchFunctionMode):
    def __init__(self, device: torch.device, report: Callable[[], None]) -> None:
        super().__init__()
        self._device, self._report = device, report

    def _instead(self) -> torch.device:
        self._report()
        return self._device

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is Tensor.cuda:
            return args[0].to(self._instead())
        if function is Tensor.type and len(args) > 1 and (name := re.search(r"torch\.cuda\.(\w+Tensor)", str(args[1]))):
            return args[0].to(self._instead(), getattr(torch, name[1]).dtype)
        if function is Tensor.to or function is torch._C._nn._parse_to:
            # A bare number names a card. `tensor.to(other.get_device())` gives −1 on the CPU.
            args = [self._instead() if _is_cuda(each) or type(each) is int else each for each in args]
        if _is_cuda(kwargs.get("device")) or type(kwargs.get("device")) is int:
            kwargs = kwargs | {"device": self._instead()}
        return function(*args, **kwargs)


def _typed_constructor(name: str, device: torch.device) -> type:
    """A stand-in for `torch.cuda.FloatTensor` and its like, whose calls no torch mode sees."""

    def construct(cls: type, *args: Any, **kwargs: Any) -> Tensor:
        return getattr(torch, name)(*args).to(device)

    return type(name, (), {"__new__": construct, "__module__": "torch.cuda"})


def _patch(stack: ExitStack, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Replace a function until `stack` closes. A copy that was imported meanwhile then acts as the original."""
    original = getattr(owner, name)

    @wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return current[0](*args, **kwargs)

    current = [replacement]
    stack.callback(current.insert, 0, original)
    stack.callback(setattr, owner, name, original)
    setattr(owner, name, patched)


@contextmanager
def cuda_redirected(device: torch.device, used: set[str]) -> Iterator[None]:
    """Inside the block, whatever is sent to CUDA goes to `device`, whose name is then added to `used`."""
    load = torch.load

    def load_here(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return load(f, "cpu" if map_location is None or _is_cuda(map_location) else map_location, *args, **kwargs)

    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        else:
            _patch(stack, torch, "load", load_here)
            for name, answer in {"synchronize": None, "set_device": None, "current_device": 0}.items():
                _patch(stack, torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
            for name in _TYPED:
                stack.callback(setattr, torch.cuda, name, getattr(torch.cuda, name))
                setattr(torch.cuda, name, _typed_constructor(name, device))
        with _Redirect(device, lambda: used.add(str(device)) if device.type != "cuda" else None):
            yield
