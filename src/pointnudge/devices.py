"""Choosing where to compute, and in which precision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

import torch

from pointnudge.errors import PointnudgeError

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "failed to allocate", "_alloc_failed")
_exact: ContextVar[bool] = ContextVar("exact", default=False)


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, checked; by default CUDA where there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise PointnudgeError(f"device {str(name)!r} is not available here") from error


def sent(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """`values` on `device`, without waiting for a card to finish its queue."""
    return values.to(device, non_blocking=device.type == "cuda")


def widest_float(device: torch.device) -> torch.dtype:
    """Float64, or float32 on Apple's MPS, which has no float64."""
    return torch.float32 if device.type == "mps" else torch.float64


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. Only CUDA's allocator has an exception of its own for that."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        words in str(error).lower() for words in _OUT_OF_MEMORY
    )


@contextmanager
def float32(device: torch.device) -> Iterator[None]:
    """Inside the block float32 means float32: no TF32, no bfloat16 products, and no autocast from outside."""
    with ExitStack() as stack:
        if not _exact.get():
            stack.callback(_exact.reset, _exact.set(True))
            _turn_off_tf32(stack)
        if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        yield


def _turn_off_tf32(stack: ExitStack) -> None:
    """Torch has a switch per operation, and older general ones, which it refuses to read while the two disagree."""
    backends = torch.backends
    operations = {backends.cuda: ["matmul"], backends.cudnn: ["conv", "rnn"], backends.mkldnn: ["matmul", "conv"]}
    switches = [getattr(backend, name) for backend, names in operations.items() for name in names]
    for switch in switches:
        stack.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
    with suppress(RuntimeError):
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    with suppress(RuntimeError):
        stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        backends.cudnn.allow_tf32 = False
    for switch in switches:
        switch.fp32_precision = "ieee"
