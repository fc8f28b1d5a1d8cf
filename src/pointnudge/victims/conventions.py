"""The ways in which models take their clouds, and which of them are worth trying on a given model."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

import torch
from torch import Tensor, nn

from pointnudge.victims.batches import as_dictionary, as_geometric_batch

Layout = Literal["channels_last", "channels_first", "flat", "data", "dict"]
Role = Literal["points", "xyz", "features", "batch", "category"]
CategoryForm = Literal["one-hot", "one-hot row", "number", "number column"]

SHAPENET_CATEGORIES = 16
_XYZ = ("xyz", "pos", "p", "coord", "coords", "coordinates", "positions")
_FEATURES = ("x", "f", "feat", "feats", "feature", "features", "points", "normal", "normals", "norm_plt", "colors")
_CATEGORY_FORMS: tuple[CategoryForm, ...] = ("one-hot", "one-hot row", "number", "number column")


@dataclass(frozen=True)
class Convention:
    """One way to call a model. `arguments` has the role of each, and its name if it is passed by keyword."""

    layout: Layout
    channels: int
    arguments: tuple[tuple[str | None, Role], ...] = ((None, "points"),)
    xyz_first: bool = False  # whether xyz is (B, 3, N), where it is apart from the features
    features_first: bool = False
    features_hold_xyz: bool = False
    category: CategoryForm = "one-hot"
    categories: int = SHAPENET_CATEGORIES

    def inputs(self, points: Tensor, dtype: torch.dtype) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments for `points` (B, N, C)."""
        values = [(name, self._value(role, points, dtype)) for name, role in self.arguments]
        return [value for name, value in values if not name], {name: value for name, value in values if name}

    def _value(self, role: Role, points: Tensor, dtype: torch.dtype) -> Any:
        def arranged(columns: Tensor, transposed: bool) -> Tensor:
            # Always a copy: models often normalise their input in place.
            copy = (columns.mT if transposed else columns).to(dtype, copy=True, memory_format=torch.contiguous_format)
            return copy.flatten(0, 1) if self.layout in ("flat", "data") else copy

        if role == "points" and self.layout in ("data", "dict"):
            xyz, features = self._value("xyz", points, dtype), self._value("features", points, dtype)
            category = self._value("category", points, dtype) if has_category(points) else None
            if self.layout == "data":
                return as_geometric_batch(xyz, features, len(points), category)
            return as_dictionary(arranged(points[:, :, : self.channels], self.xyz_first), xyz, features, category)
        if role == "points":
            return arranged(points[:, :, : self.channels], self.layout == "channels_first")
        if role == "xyz":
            return arranged(points[:, :, :3], self.xyz_first)
        if role == "features":
            columns = points[:, :, 0 if self.features_hold_xyz else 3 : self.channels]
            return arranged(columns, self.features_first) if columns.shape[2] else None
        if role == "batch":
            return torch.arange(len(points), device=points.device).repeat_interleave(points.shape[1])
        numbers = points.detach()[:, 0, -1].round().long()
        if self.category.startswith("number"):
            return numbers if self.category == "number" else numbers[:, None]
        one_hot = nn.functional.one_hot(numbers, self.categories).to(dtype)
        return one_hot if self.category == "one-hot" else one_hot[:, None]

    def __str__(self) -> str:
        def shape(width: int, transposed: bool) -> str:
            if self.layout in ("flat", "data"):
                return f"(B·N, {width})"
            return f"(B, {width}, N)" if transposed else f"(B, N, {width})"

        width = self.channels - 3 * (not self.features_hold_xyz)
        xyz = f"xyz {shape(3, self.xyz_first)}"
        features = f"features {shape(width, self.features_first)}" if width else "no features"
        points = {
            "data": f"a PyTorch Geometric batch of {xyz} and {features}",
            "dict": f"a dictionary of {xyz} and {features}",
        }
        words = {
            "points": points.get(self.layout, f"points {shape(self.channels, self.layout == 'channels_first')}"),
            "xyz": xyz,
            "features": features,
            "batch": "each point's cloud number",
            "category": "the category "
            + ("as a number" if "number" in self.category else f"one-hot of {self.categories}"),
        }
        return ", ".join(words[role] for _, role in self.arguments)


def has_category(points: Tensor) -> bool:
    """Whether the last column could be a category: one whole number for each cloud."""
    last = points.detach()[:, :, -1]
    return points.shape[2] > 3 and bool(((last == last[:, :1].round()) & (last >= 0)).all())


def parameters_of(model: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The names of the model's required and optional parameters."""
    while isinstance(model, nn.DataParallel) or hasattr(model, "_orig_mod"):
        model = model.module if isinstance(model, nn.DataParallel) else model._orig_mod
    if isinstance(model, torch.jit.ScriptModule):
        schema = model.forward.schema  # type: ignore[attr-defined]
        optional = {each.name: each.has_default_value() for each in schema.arguments[1:]}
    else:
        try:
            found = inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters.values()
        except ValueError:  # a built-in function
            return [], []
        optional = {p.name: p.default is not p.empty for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    return [name for name in optional if not optional[name]], [name for name in optional if optional[name]]


def _names_category(name: str) -> bool:
    return name == "l" or any(word in name for word in ("cat", "cls", "class", "label", "hot"))


def _roles(names: list[str]) -> list[list[Role]]:
    """The roles that the parameters `names` could have."""
    xyz = next((name for name in names if name in _XYZ), None)
    apart = xyz is not None and any(name in _FEATURES for name in names)
    choices: list[tuple[Role, ...]] = []
    for place, name in enumerate(names):
        if name == xyz:
            choices.append(("xyz",) if apart or place or "batch" in names else ("points", "xyz"))
        elif place and name == "batch":
            choices.append(("batch",))
        elif place and _names_category(name):
            choices.append(("category",))
        elif xyz is not None and (name in _FEATURES or not place):
            choices.append(("features",))
        elif not place:
            choices.append(("points", "xyz"))
        else:
            choices.append(("features",) if name in _FEATURES else ("category", "features", "batch"))
    return [
        list(roles)
        for roles in product(*choices)
        if len(set(roles)) == len(roles) and ("xyz" in roles) >= ("features" in roles)
        and ("points" in roles or "features" in roles or (names[0] == xyz and "batch" in roles))
    ]  # fmt: skip


def _variants(base: Convention, layout: Layout | None) -> Iterator[Convention]:
    roles = {role for _, role in base.arguments}
    layouts: list[Layout] = ["flat"] if "batch" in roles else ["channels_last", "channels_first"]
    if roles == {"points"}:
        layouts += ["dict", "data"]
    for each in layouts if layout is None else [layout] * (layout in layouts):
        apart = "xyz" in roles or each == "dict"
        xyz_orders = (False, True) if each == "dict" else (apart and each == "channels_first",)
        both = (False, True) if apart or each == "data" else (False,)
        forms = _CATEGORY_FORMS if "category" in roles else ("number" if each == "data" else "one-hot",)
        for xyz_first, hold_xyz, other_order, form in product(
            xyz_orders, both, both[: 1 + (apart and each != "flat")], forms
        ):
            yield replace(
                base,
                layout=each,
                xyz_first=xyz_first,
                features_first=xyz_first != other_order,
                features_hold_xyz=hold_xyz,
                category=form,
            )


def candidates(
    model: Callable[..., Any], points: Tensor, layout: Layout | None, channels: int | None, categories: int
) -> Iterator[Convention]:
    """The conventions that suit the model's signature and the settings, the likeliest first."""
    required, optional = parameters_of(model)
    required, optional = required or optional[:1] or ["points"], optional[not required :]
    known = [name for name in optional if name in (*_XYZ, *_FEATURES, "batch") or _names_category(name)]
    extras = [name for name in known if has_category(points) or not _names_category(name)]
    signatures = (
        [required + extras, required] if "batch" in extras or has_category(points) else [required, required + extras]
    )
    width = points.shape[2]
    widths = [width - 1, width, 3] if len(required + extras) > 1 else [width, width - 1, 3]
    widths = widths if has_category(points) else [width, 3]
    for used, names in product(
        dict.fromkeys([channels] if channels else widths), dict.fromkeys(map(tuple, signatures))
    ):
        for roles in _roles(list(names)):
            if "category" not in roles or (has_category(points) and used < width):
                arguments = tuple(
                    (None if name in required else name, role) for name, role in zip(names, roles, strict=True)
                )
                yield from _variants(Convention("channels_last", used, arguments, categories=categories), layout)
