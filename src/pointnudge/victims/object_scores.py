"""A detector as a classifier of one object: its class if a detection matches it, and "missed" if none does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional

from pointnudge import ops
from pointnudge.boxes import Detections, distance_to, overlaps
from pointnudge.detection import object_of, place_of, scan_of
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.networks import Network
from pointnudge.plugins import summary
from pointnudge.victims.adapter import NoGradient
from pointnudge.victims.detector_outputs import Origin, read_detections

Aim = Literal["box", "score"]  # the two ways to lose an object: its box slides off it, or its score falls

_SOFTNESS = 0.05  # of IoU: how gradually a box stops counting as it slides off the object
_SAFETY = 1e-3  # a search stops only this far past the limits, so that rounding cannot undo its success
_UNNAMED = "Car"


@dataclass(frozen=True)
class Matching:
    """How to read a detector, and what counts as found. See `Detector`."""

    names: tuple[str, ...] | None
    iou: float
    threshold: float
    channels: int | None
    origin: Origin | None
    context: float | None

    def __post_init__(self) -> None:
        if not 0 < self.iou <= 1:
            raise PointnudgeError(f"iou must be above 0 and at most 1, not {self.iou}")
        if not 0 <= self.threshold < 1:
            raise PointnudgeError(f"threshold must be at least 0 and below 1, not {self.threshold}")
        if self.context is not None and not self.context > 0:
            raise PointnudgeError(f"context must be a distance above 0, not {self.context}")
        if self.channels is not None and self.channels < 3:
            raise PointnudgeError(f"channels must be at least 3, not {self.channels}")
        if self.origin not in (None, *get_args(Origin)):
            raise unknown("origin", str(self.origin), get_args(Origin))

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each of the detector's labels."""
        return self.names or (_UNNAMED,)


class ObjectScores(Network):
    """Examples (B, N, C) to logits (B, K + 1) for the K `classes` and "missed".

    Which logit is largest says exactly whether the object is found. By how much says how firmly, which guides a
    search. While a search has an `aim`, only the object's surroundings are computed, until the object seems hidden.
    """

    def __init__(
        self, detector: Callable[..., Any], matching: Matching, classes: tuple[str, ...], device: torch.device | None
    ) -> None:
        super().__init__(channels=None)
        self.detector, self.matching, self.classes = detector, matching, classes
        self.aim: Aim | None = None
        # A plain function has no weights to say which device it is on.
        self.register_buffer("anchor", torch.zeros((), device=device), persistent=False)

    def forward(self, examples: Tensor) -> Tensor:
        return torch.stack([self._logits(example.float()) for example in examples])

    def detect(self, scan: Tensor) -> Detections:
        """All that the detector returns for a scan (N, C), whatever its score."""
        weight = next(iter(getattr(self.detector, "parameters", list)()), scan)
        try:
            output = self.detector(self._input(scan).to(weight.dtype, copy=True))  # it may work in place
        except PointnudgeError:
            raise
        except Exception as error:
            if "requires grad" in str(error):
                raise NoGradient from error
            raise PointnudgeError(
                f"the detector failed on a scan of shape {tuple(self._input(scan).shape)} ({summary(error)}); set "
                "channels if it takes fewer, or wrap it in a function if it takes a batch or a dictionary"
            ) from error
        return self._numbered(read_detections(output, self.matching.origin, scan.device))

    def _input(self, scan: Tensor) -> Tensor:
        channels = self.matching.channels
        if channels is not None and scan.shape[1] < channels:
            raise PointnudgeError(f"the detector takes {channels} channels per point, but the scan has {scan.shape[1]}")
        return scan[:, :channels]

    def _numbered(self, found: Detections) -> Detections:
        labels, names = found.labels.unique().tolist(), self.matching.names
        if names is None and len(labels) > 1:
            raise PointnudgeError('the detector gives several labels, so name them in order: classes=["Car", ...]')
        if names is not None and (beyond := [label for label in labels if not 0 <= label < len(names)]):
            raise PointnudgeError(
                f"the detector gives label {beyond[0]}, but its {len(names)} classes are numbered from 0 "
                "(under OpenPCDet's keys, after taking 1 off)"
            )
        return found if names else found._replace(labels=torch.zeros_like(found.labels))

    def _logits(self, example: Tensor) -> Tensor:
        (box, code), scan = object_of(example), scan_of(example)
        place, label = (place_of(code, names) for names in (self.classes, self.matching.classes))
        cropped = self._near(scan, box) if self.aim or scan.requires_grad else None
        found, votes = cropped or (self.detect(scan),) * 2
        is_found = self._matches(found, box, label)
        if cropped and not is_found:
            with torch.no_grad(), ops.low_precision(False):
                is_found = self._matches(self.detect(scan.detach()), box, label)
        strength = self._strength(votes.chosen(votes.labels == label), box)
        if self.aim == "box" and is_found:
            strength = 10 * self._fit(found, box, label) + strength / 1000  # scores still guide where boxes are fixed
        lead = 0.01 + functional.softplus(strength if is_found else -strength)
        if not is_found:  # no box may be left to carry a gradient
            lead = -lead + 0 * scan[0, 0]
        if found.scores.isnan().any() or not found.boxes[found.scores >= self.matching.threshold].isfinite().all():
            lead = lead * torch.nan
        others = (-lead.detach().abs() - 1).expand(len(self.classes) + 1)
        return others.index_put((torch.tensor([place, -1]),), torch.stack([lead / 2, -lead / 2]))

    def _near(self, scan: Tensor, box: Tensor) -> tuple[Detections, Detections] | None:
        """Detections from the surroundings of `box` alone, and the votes behind them; None if there is no way."""
        if (shortcut := getattr(self.detector, "detections_near", None)) is not None:
            return shortcut(self._input(scan), box)
        if self.matching.context is None:
            return None
        gaps = distance_to(scan[:, :3].detach(), box)
        found = self.detect(scan[gaps <= gaps.min() + self.matching.context])
        return found, found

    @torch.no_grad()
    def _matches(self, found: Detections, box: Tensor, label: int) -> bool:
        share = 1 - _SAFETY if self.aim else 1
        return bool((self._overlaps(found, box, label, share) >= self.matching.iou * share).any())

    def _overlaps(self, found: Detections, box: Tensor, label: int, share: float = 1) -> Tensor:
        return overlaps(found.boxes[(found.labels == label) & (found.scores >= self.matching.threshold * share)], box)

    def _fit(self, found: Detections, box: Tensor, label: int) -> Tensor:
        """A soft maximum of the overlaps of the detections that count."""
        return (functional.pad(self._overlaps(found, box, label), (0, 1)) / _SOFTNESS).logsumexp(0) * _SOFTNESS

    def _strength(self, votes: Detections, box: Tensor) -> Tensor:
        """A soft maximum of the log-odds of the boxes on the object. Lower scores and worse boxes both lower it."""
        reach = (votes.boxes[:, 3:5].norm(dim=1) + box[3:5].norm()) / 2
        votes = votes.chosen((votes.boxes[:, :2] - box[:2]).norm(dim=1) <= reach)
        fit = functional.logsigmoid((overlaps(votes.boxes, box) - self.matching.iou) / _SOFTNESS)
        odds = (votes.scores * (1 - 2e-6) + 1e-6).clamp(max=1 - 1e-7).logit()  # a sure score keeps its gradient
        return torch.cat([odds + fit, box.new_tensor([-30.0])]).logsumexp(0)
