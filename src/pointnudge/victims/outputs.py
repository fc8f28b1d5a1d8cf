"""Finding logits in whatever a model returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pointnudge.errors import PointnudgeError

Output = Literal["logits", "probabilities", "labels"]

UNNAMED_CLASSES = 256  # how many classes a model that returns class numbers may have without naming them

_SCORE_KEYS = ("logits", "logit", "scores", "log_probs", "probs", "probabilities", "pred", "out", "output")
_BOX_KEYS = {"boxes", "pred_boxes", "bboxes_3d", "boxes_3d"}


def _could_be_scores(value: Any, clouds: int, count: int) -> bool:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        return False
    if value.ndim == 2:
        return len(value) in (clouds, clouds * count)
    return value.ndim == 3 and len(value) == clouds and count in value.shape[1:]


def _width(value: Tensor, count: int) -> int:
    return value.shape[1] if value.ndim == 2 or value.shape[1] != count else value.shape[2]


def _is_distribution(values: Tensor) -> bool:
    """Whether the rows that are numbers all are probabilities, to the precision of their type."""
    tolerance = max(1e-4, 4 * torch.finfo(values.dtype).eps)
    values = values.detach().float()
    return not bool((values < 0).any() or ((values.sum(-1) - 1).abs() > tolerance).any())


def _parts(output: Any) -> Mapping[Any, Any] | None:
    """The things that the model returned, if they are several."""
    if isinstance(output, Mapping):
        return output
    if isinstance(output, tuple | list):
        is_several = any(isinstance(item, Tensor | Mapping) for item in output) or isinstance(output, tuple)
        return dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True)) if is_several else None
    return None if isinstance(output, Tensor) else getattr(output, "__dict__", None)


def _are_boxes(parts: Mapping[Any, Any]) -> bool:
    first, second = parts.get(0), parts.get(1)
    if isinstance(first, Mapping):
        return _are_boxes(first)
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return first.shape[1:] == (7,) and second.shape == first.shape[:1]
    return bool(_BOX_KEYS & parts.keys())


def _key_of_scores(parts: Mapping[Any, Any], classes: int | None, clouds: int, count: int) -> Any:
    if _are_boxes(parts):
        raise PointnudgeError("the model returns boxes: wrap it in pn.Detector(model), or set select to its scores")
    if named := [key for key in _SCORE_KEYS if key in parts] or list(parts)[: len(parts) == 1]:
        return named[0]
    parts = {key: torch.tensor(value) if isinstance(value, np.ndarray) else value for key, value in parts.items()}
    fitting = {key: value for key, value in parts.items() if _could_be_scores(value, clouds, count)}
    found = [key for key, value in fitting.items() if classes in (None, _width(value, count))] or list(fitting)
    if len(found) > 1:
        normalised = [k for k in found if _is_distribution(fitting[k]) or _is_distribution(fitting[k].exp())]
        first = fitting[found[0]]
        rivals = [fitting[key] for key in found[1:] if fitting[key].ndim <= first.ndim]
        # By convention the scores come first, and features after them are wider.
        conventional = found[0] == 0 and all(_width(first, count) < _width(rival, count) for rival in rivals)
        found = normalised if len(normalised) == 1 else found[:1] if conventional else found
    if len(found) != 1:
        shapes = ", ".join(f"{key!r}: {tuple(getattr(value, 'shape', ()))}" for key, value in parts.items())
        raise PointnudgeError(f"cannot tell which of the model's outputs are the scores ({shapes}): set select")
    return found[0]


def _one_hot(output: Any, clouds: int, count: int, classes: int | None) -> Tensor:
    """Scores of 1 for the class that the model named and 0 for the others; NaN where it named a negative one."""
    try:
        numbers = output.detach() if isinstance(output, Tensor) else torch.tensor(np.array(output))
    except (TypeError, ValueError, RuntimeError) as error:
        raise PointnudgeError(f"with output=labels the model must return class numbers, not {output!r:.60}") from error
    if numbers.numel() not in (clouds, clouds * count) or (numbers != numbers.long()).any():
        raise PointnudgeError(
            f"with output=labels the model must return a whole number per cloud or per point, "
            f"not {numbers.dtype} {tuple(numbers.shape)} for {clouds} clouds of {count} points"
        )
    numbers = numbers.long().reshape((clouds, 1) if numbers.numel() == clouds else (clouds, count, 1))
    if (highest := int(numbers.max())) >= (classes or UNNAMED_CLASSES):
        problem = f"only {classes} classes are named" if classes else "its classes are not named: pass classes"
        raise PointnudgeError(f"the model returned class {highest}, but {problem}")
    chosen = numbers == torch.arange(classes or UNNAMED_CLASSES, device=numbers.device)
    return torch.where(numbers < 0, torch.nan, chosen.float())


@dataclass(frozen=True)
class Reading:
    """How to get logits from a model's output. `settled` works out what is left as None."""

    kind: Output | None = None
    select: int | str | None = None
    classes: int | None = None
    channels_first: bool = False

    def settled(self, output: Any, clouds: int, count: int) -> Reading:
        """This reading, completed from the `output` for `clouds` clouds of `count` points."""
        if self.kind == "labels":
            return self
        reading = self
        if self.select is None and (parts := _parts(output)) is not None:
            reading = replace(self, select=_key_of_scores(parts, self.classes, clouds, count))
        scores = reading._shaped(reading._selected(output), clouds, count)
        if self.kind is None and not scores.isnan().any(-1).all():
            return replace(reading, kind="probabilities" if _is_distribution(scores) else "logits")
        return reading

    def logits(self, output: Any, clouds: int, count: int) -> Tensor:
        """Float32 logits (B, K) or (B, N, K)."""
        if self.kind == "labels":
            return _one_hot(self._selected(output), clouds, count, self.classes)
        scores = self._shaped(self._selected(output), clouds, count)
        if self.kind == "probabilities" or (self.kind is None and _is_distribution(scores)):
            return scores.to(torch.promote_types(scores.dtype, torch.float32)).clamp(min=1e-36).log().float()
        return scores.float()

    def _selected(self, output: Any) -> Any:
        if self.select is None:
            return output
        try:
            by_name = isinstance(self.select, str) and not isinstance(output, Mapping)
            return getattr(output, str(self.select)) if by_name else output[self.select]
        except (LookupError, TypeError, AttributeError) as error:
            raise PointnudgeError(f"the model's output has no item select={self.select!r}") from error

    def _shaped(self, scores: Any, clouds: int, count: int) -> Tensor:
        if isinstance(scores, np.ndarray | list):
            scores = torch.from_numpy(np.array(scores))
        if not isinstance(scores, Tensor) or not scores.is_floating_point():
            found = scores.dtype if isinstance(scores, Tensor) else type(scores).__name__
            raise PointnudgeError(
                f"the model must return a score per class, as floats, not {found}; for class numbers, set output=labels"
            )
        if scores.ndim == 1 and clouds == 1:  # the model squeezed its batch axis away
            scores = scores[None]
        if scores.numel() == clouds:
            if self.kind is None:
                raise PointnudgeError(
                    "the model returns one number per cloud: set output to 'logits' or 'probabilities' for class 1"
                )
            one = scores.reshape(clouds, 1)
            scores = torch.cat([1 - one if self.kind == "probabilities" else torch.zeros_like(one), one], 1)
        if scores.ndim == 2 and len(scores) == clouds * count != clouds:
            scores = scores.view(clouds, count, -1)
        elif scores.ndim == 3 and 1 in scores.shape[1:] and count != 1:
            scores = scores.flatten(1)
        elif scores.ndim == 3 and scores.shape[2] == count and (self.channels_first or scores.shape[1] != count):
            scores = scores.mT
        if scores.ndim not in (2, 3) or scores.shape[:-1] not in ((clouds,), (clouds, count)):
            raise PointnudgeError(
                f"the model returned {tuple(scores.shape)} for {clouds} clouds of {count} points, which is neither "
                "scores per cloud nor per point; if it takes (batch, channels, points), set channels_first"
            )
        if self.classes not in (None, scores.shape[-1]):
            raise PointnudgeError(f"the model gives {scores.shape[-1]} scores, but {self.classes} classes are named")
        return scores
