"""Running code that hard-codes CUDA on the device that was chosen."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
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


@contextmanager
def cuda_redirected(device: torch.device, used: set[str]) -> Iterator[None]:
    """Inside the block, whatever is sent to CUDA goes to `device`, whose name is then added to `used`."""
    load = torch.load

    def load_here(file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return load(file, device if map_location is None or _is_cuda(map_location) else map_location, *args, **kwargs)

    replaced: dict[str, Any] = {}
    if device.type != "cuda":
        replaced = {name: _typed_constructor(name, device) for name in _TYPED}
        replaced |= dict.fromkeys(("synchronize", "set_device"), lambda *args, **kwargs: None)
        replaced |= {"current_device": lambda: 0}
    with ExitStack() as stack:
        for owner, name, value in [(torch, "load", load_here), *((torch.cuda, *item) for item in replaced.items())]:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        stack.enter_context(torch.cuda.device(device) if device.type == "cuda" else nullcontext())
        with _Redirect(device, lambda: used.add(str(device)) if device.type != "cuda" else None):
            yield
