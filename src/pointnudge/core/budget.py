"""How far an attack may change a cloud."""

from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from pointnudge import ops
from pointnudge.core.clouds import as_tensor
from pointnudge.core.settings import Settings
from pointnudge.errors import PointnudgeError


@dataclass(frozen=True, kw_only=True, repr=False)
class Budget:
    """Limits that all hold at once; None is no limit.

    Args:
        points: how many points may be moved, added or removed, in all.
        radius: each point's Euclidean shift. For an added point, its distance from the clean cloud.
        box: each coordinate's shift.
        l2: the Euclidean norm of all shifts together: a number, or one per cloud.
    """

    points: int | None = None
    radius: float | None = None
    box: float | None = None
    l2: Any = None

    def __post_init__(self) -> None:
        for name, value in self.limits().items():
            try:
                numbers = as_tensor(value).detach().double().cpu()
            except (TypeError, ValueError):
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

    def limits(self) -> dict[str, Any]:
        """The limits that are set."""
        return {each.name: value for each in fields(self) if (value := getattr(self, each.name)) is not None}

    def __str__(self) -> str:
        parts = [f"{k}=per cloud" if isinstance(v, Tensor) else f"{k}={v:g}" for k, v in self.limits().items()]
        return ", ".join(parts) or "unbounded"

    def __repr__(self) -> str:
        return f"Budget({self if self.limits() else ''})"

    def __getitem__(self, rows: Tensor) -> "Budget":
        return replace(self, l2=self.l2[rows.cpu()]) if isinstance(self.l2, Tensor) else self

    @torch.no_grad()
    def project(self, xyz: Tensor, clean: Tensor) -> Tensor:
        """`xyz` (B, M, 3) brought within the budget around `clean` (B, N, 3). What fits is left bit for bit."""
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
        # Aim inside each limit by the coordinates' rounding error, so that the stored cloud obeys it exactly.
        slack = clean.abs().amax((1, 2), keepdim=True) * 2**-22
        if self.box is not None:
            xyz = _within(xyz, origin, (xyz - origin).abs(), self.box, slack)
        if self.radius is not None:
            xyz = _within(xyz, origin, _lengths(xyz - origin), self.radius, slack)
        if self.l2 is not None:
            limit = self.l2.to(xyz.device)[:, None, None] if isinstance(self.l2, Tensor) else self.l2
            xyz = _within(xyz, origin, (xyz - origin).norm(dim=(1, 2), keepdim=True), limit, slack)
        return xyz


class Limits(Settings):
    """A budget as files and the command line write it."""

    points: int | None = None
    radius: float | None = None
    box: float | None = None
    l2: float | None = None

    @classmethod
    def title(cls) -> str:
        return "budget"

    def budget(self) -> Budget:
        return Budget(**self.model_dump())


def _lengths(shift: Tensor) -> Tensor:
    x, y, z = (shift * shift).split(1, 2)  # several times faster than a reduction over three elements
    return (x + y + z).sqrt()


def _within(xyz: Tensor, origin: Tensor, size: Tensor, limit: float | Tensor, slack: Tensor) -> Tensor:
    scale = (limit * (1 - 4e-6) - slack).clamp(min=0) / size
    return torch.where(size > limit * (1 - 1e-6), torch.addcmul(origin, xyz - origin, scale), xyz)


def sources(xyz: Tensor, clean: Tensor) -> Tensor:
    """For each point of a changed cloud, the clean point that it counts as coming from: (B, M).

    Added points follow the clean ones and come from the nearest, as do the survivors of a removal.
    """
    own = clean.shape[1] if xyz.shape[1] >= clean.shape[1] else 0
    index = torch.arange(own, device=xyz.device).expand(len(xyz), -1)
    return torch.cat([index, ops.nearest(xyz[:, own:], clean, 1)[:, :, 0]], 1)


def origins(xyz: Tensor, clean: Tensor) -> Tensor:
    return clean if xyz.shape[1] == clean.shape[1] else ops.gather(clean, sources(xyz, clean))
