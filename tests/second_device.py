"""A stand-in for a GPU: tensors that compute on the CPU, but say `meta` and obey CUDA's rules of placement."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


class Away(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data):
        layout = {"strides": data.stride(), "storage_offset": data.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, data.shape, dtype=data.dtype, device="meta", **layout)
        tensor.values_ = data
        return tensor

    def __repr__(self):
        return f"Away({self.values_})"

    def tolist(self):
        return self.values_.tolist()

    def data_ptr(self):
        return self.values_.data_ptr()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


def _run(func, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    away = any(isinstance(each, Away) for each in tensors)
    if func in _INDEXING:  # indices may stay on the CPU
        tensors = tensors if not isinstance(args[0], Away) else [args[0], *args[2:3]]
    if away and func is not aten.copy_.default and any(not isinstance(t, Away) and t.ndim for t in tensors):
        raise RuntimeError(f"{func} was given tensors on two devices")
    if kwargs.get("device") is not None:
        away = kwargs["device"].type == "meta"
    if away and kwargs.get("generator") is not None:
        raise RuntimeError(f"{func} was given the CPU's generator")
    inner_args, inner_kwargs = tree_map_only(Away, lambda each: each.values_, (args, kwargs))
    out = func(*inner_args, **inner_kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))
    if func is aten.copy_.default:
        return args[0]
    if not away:
        return out
    if func._schema.is_mutable and not isinstance(args[0], Away | list):
        raise RuntimeError(f"{func} would write to the CPU")
    return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, Away, out))


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _run(func, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """Asked for `meta`, these would drop their data before any operator runs."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(args[0].device)
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") is not None:
            return func(*args, **kwargs | {"device": None}).to(kwargs["device"])
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(part, dtype=torch.long) if isinstance(part, list) else part for part in parts)
            rest = [each if torch.is_tensor(each) else torch.tensor(each, dtype=args[0].dtype) for each in args[2:]]
            args = (args[0], index, *rest)
        return func(*args, **kwargs)


@contextmanager
def second_device():
    with _Constructors(), _Operators():
        yield "meta"
