"""How far an attack may change a cloud."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import torch
from pydantic_core import core_schema
from torch import Tensor

from pointnudge import ops
from pointnudge.clouds import as_tensor
from pointnudge.devices import sent
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.rotations import fitted_rotations, rotated, shortened


@dataclass(frozen=True, kw_only=True, repr=False)
class Budget:
    """Limits that all hold at once; None is no limit.

    Args:
        points: how many points may be moved, added or removed, in all.
        radius: each point's Euclidean shift. For an added point, its distance from the clean cloud.
        box: each coordinate's shift.
        l2: the Euclidean norm of all shifts together: a number, or one per cloud.
        angle: the cloud may only turn as a whole about its centroid, by this many degrees. It stands alone.
        sideways: each point's distance from the ray that leads from the origin, where a sensor stands, through
            its clean position. With `radius=0.1, sideways=0`, only the measured ranges change.
    """

    points: int | None = None
    radius: float | None = None
    box: float | None = None
    l2: Any = None
    angle: float | None = None
    sideways: float | None = None

    def __post_init__(self) -> None:
        if self.angle is not None and len(self.limits()) > 1:
            raise PointnudgeError("a budget with an angle allows a rotation only, so it takes no other limit")
        for name, value in self.limits().items():
            try:
                numbers = as_tensor(value).detach().cpu().double()
            except TypeError, ValueError:
                raise PointnudgeError(f"budget {name} must be a number, not {value!r}") from None
            single = numbers.ndim == 0
            if not (single or (name == "l2" and numbers.ndim == 1)):
                raise PointnudgeError(f"budget {name} must be a single number")
            if not (numbers.isfinite() & (numbers >= 0)).all():
                raise PointnudgeError(f"budget {name} must be finite and not negative, not {numbers.min():g}")
            if name == "points" and not isinstance(value, Integral):
                raise PointnudgeError(f"budget points must be a whole number, not {value}")
            clean = int(value) if name == "points" else numbers.item() if single else numbers.float()
            object.__setattr__(self, name, clean)

    @classmethod
    def parse(cls, given: Any) -> Budget:
        """A budget from a table of limits, as files and the command line write it."""
        if isinstance(given, Budget):
            return given
        if not isinstance(given, Mapping):
            raise PointnudgeError(f"a budget is a table of limits, such as {{ radius = 0.1 }}, not {given!r}")
        for name in given.keys() - set(LIMITS):
            raise unknown("budget setting", name, LIMITS)
        return cls(**{name: _number(value) for name, value in given.items()})

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        as_limits = core_schema.plain_serializer_function_ser_schema(cls.limits)
        return core_schema.no_info_plain_validator_function(cls.parse, serialization=as_limits)

    def limits(self) -> dict[str, Any]:
        """The limits that are set."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}

    def __str__(self) -> str:
        parts = [f"{k}=per cloud" if isinstance(v, Tensor) else f"{k}={v:g}" for k, v in self.limits().items()]
        return ", ".join(parts) or "unbounded"

    def __repr__(self) -> str:
        return f"Budget({self if self.limits() else ''})"

    def __getitem__(self, rows: Tensor) -> Budget:
        return replace(self, l2=self.l2[rows.cpu()]) if isinstance(self.l2, Tensor) else self

    @torch.no_grad()
    def project(self, xyz: Tensor, clean: Tensor) -> Tensor:
        """`xyz` (B, M, 3) brought within the budget around `clean` (B, N, 3). What fits is left bit for bit."""
        if self.angle is not None:
            return rotated(clean, shortened(fitted_rotations(xyz, clean), math.radians(self.angle) * (1 - 1e-5)))
        count = clean.shape[1]
        if self.points is not None:
            if count - xyz.shape[1] > self.points:
                raise PointnudgeError(f"the attack removed {count - xyz.shape[1]} points, over its {self.points}")
            xyz = xyz[:, : count + self.points]
        origin = origins(xyz, clean)
        xyz = torch.where((xyz - origin).sum(2, keepdim=True).isfinite(), xyz, origin)
        if self.points is not None and (spare := self.points - abs(xyz.shape[1] - count)) < count:
            lengths = _lengths(xyz - origin)[:, :count, 0]
            moves = torch.zeros_like(xyz[:, :, 0], dtype=torch.bool)
            moves[:, count:] = True
            moves.scatter_(1, lengths.topk(min(spare, lengths.shape[1])).indices, True)
            xyz = torch.where(moves[:, :, None], xyz, origin)
        # Stay inside each limit by the coordinates' rounding error, so that the stored cloud obeys it exactly.
        slack = clean.abs().amax((1, 2), keepdim=True) * 2**-22
        if self.sideways is not None:
            xyz = _near_rays(xyz, origin, self.sideways, slack)
        if self.box is not None and self.sideways is not None:  # clipping one coordinate would leave the ray
            xyz = _within(xyz, origin, (xyz - origin).abs().amax(2, keepdim=True), self.box, slack)
        elif self.box is not None:
            xyz = _within(xyz, origin, (xyz - origin).abs(), self.box, slack)
        if self.radius is not None:
            xyz = _within(xyz, origin, _lengths(xyz - origin), self.radius, slack)
        if self.l2 is not None:
            limit = sent(self.l2, xyz.device)[:, None, None] if isinstance(self.l2, Tensor) else self.l2
            xyz = _within(xyz, origin, (xyz - origin).norm(dim=(1, 2), keepdim=True), limit, slack)
        return xyz


LIMITS = tuple(each.name for each in fields(Budget))


def _number(value: Any) -> Any:
    """Text as the number that it spells. Anything else is left for `Budget` to judge."""
    try:
        return (int if value.isdecimal() else float)(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _lengths(shift: Tensor) -> Tensor:
    x, y, z = (shift * shift).split(1, 2)  # several times faster than a reduction over three elements
    return (x + y + z).sqrt()


def _within(xyz: Tensor, origin: Tensor, size: Tensor, limit: float | Tensor, slack: Tensor) -> Tensor:
    scale = (limit * (1 - 4e-6) - slack).clamp(min=0) / size
    return torch.where(size > limit * (1 - 1e-6), torch.addcmul(origin, xyz - origin, scale), xyz)


def _near_rays(xyz: Tensor, origin: Tensor, limit: float, slack: Tensor) -> Tensor:
    """`xyz` within `limit` of the rays through `origin`, as nearly as float32 can hold a point on a line."""
    rays = torch.nn.functional.normalize(origin, dim=2)
    along = ((xyz - origin) * rays).sum(2, keepdim=True).maximum(-_lengths(origin))  # never behind the sensor
    feet = torch.addcmul(origin, along, rays)
    gaps = _lengths(xyz - feet)
    return torch.where(gaps > 2 * slack, _within(xyz, feet, gaps, limit, slack), xyz)


def sources(xyz: Tensor, clean: Tensor) -> Tensor:
    """For each point of a changed cloud, the clean point that it counts as coming from: (B, M).

    Added points follow the clean ones and come from the nearest, as do the survivors of a removal.
    """
    own = clean.shape[1] if xyz.shape[1] >= clean.shape[1] else 0
    index = torch.arange(own, device=xyz.device).expand(len(xyz), -1)
    return torch.cat([index, ops.nearest(xyz[:, own:], clean, 1)[:, :, 0]], 1)


def origins(xyz: Tensor, clean: Tensor) -> Tensor:
    return clean if xyz.shape[1] == clean.shape[1] else ops.gather(clean, sources(xyz, clean))
