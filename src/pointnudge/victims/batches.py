"""The containers in which some models take a batch of clouds."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from pointnudge.victims.old_names import old_names


class _PlainBatch(SimpleNamespace):
    """What a model can use of PyTorch Geometric's `Batch` without that library."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def to(self, *arguments: Any, **options: Any) -> _PlainBatch:
        items = vars(self).items()
        return _PlainBatch(
            **{key: each.to(*arguments, **options) if torch.is_tensor(each) else each for key, each in items}
        )


@cache
def _geometric() -> Any:
    try:
        with old_names():  # it calls `torch.jit.script` on import
            from torch_geometric import data
    except ImportError:
        return None
    return data


def as_geometric_batch(xyz: Tensor, features: Tensor | None, clouds: int, category: Tensor | None) -> Any:
    """A batch of `clouds` equal-sized clouds from the rows of all of them."""
    fields = {"pos": xyz, "x": features, "normal": None if features is None else features[:, :3]}
    count = len(xyz) // clouds
    if (library := _geometric()) is None:
        starts = torch.arange(clouds + 1, device=xyz.device)
        numbers = starts[:-1].repeat_interleave(count)
        sizes = {"num_graphs": clouds, "batch_size": clouds, "num_nodes": len(xyz)}
        return _PlainBatch(**fields, **sizes, batch=numbers, ptr=starts * count, category=category)
    parts = {name: rows.split(count) for name, rows in fields.items() if rows is not None}
    if category is not None:
        parts["category"] = category.split(1)
    each = [library.Data(**dict(zip(parts, values, strict=True))) for values in zip(*parts.values(), strict=True)]
    return library.Batch.from_data_list(each)


def as_dictionary(points: Tensor, xyz: Tensor, features: Tensor | None, category: Tensor | None) -> dict[str, Tensor]:
    """The clouds under each of the keys that models commonly read."""
    keys = {
        ("points", "point", "pts", "pc", "pcd", "cloud", "point_cloud", "point_clouds", "pointcloud"): points,
        ("pos", "xyz", "coord", "coords"): xyz,
        ("x", "feat", "feats", "features"): features,
        ("cls", "category"): category,
    }
    return {name: value for names, value in keys.items() if value is not None for name in names}
