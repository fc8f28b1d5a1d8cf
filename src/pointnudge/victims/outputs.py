"""Finding logits in whatever a model returns."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pointnudge.errors import PointnudgeError

Output = Literal["logits", "probabilities", "labels"]

UNNAMED_CLASSES = 256  # how many classes a model that returns class numbers may have without naming them

_SCORE_KEYS = ("logits", "logit", "scores", "log_probs", "probs", "probabilities", "pred", "out", "output")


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


def _pick(output: Any, select: int | str | None, classes: int | None, clouds: int, count: int) -> Any:
    if select is not None:
        try:
            return output[select]
        except (LookupError, TypeError) as error:
            raise PointnudgeError(f"the model's output has no item select={select!r}") from error
    if isinstance(output, tuple | list) and any(isinstance(item, Tensor) for item in output):
        output = dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    if not isinstance(output, Mapping):
        return output
    if named := [key for key in _SCORE_KEYS if key in output]:
        return output[named[0]]
    fitting = {key: value for key, value in output.items() if _could_be_scores(value, clouds, count)}
    found = [key for key, value in fitting.items() if classes in (None, _width(value, count))]
    if len(found) > 1:
        normalised = [k for k in found if _is_distribution(fitting[k]) or _is_distribution(fitting[k].exp())]
        first = fitting[found[0]]
        rivals = [fitting[key] for key in found[1:] if fitting[key].ndim <= first.ndim]
        # By convention the scores come first, and features after them are wider.
        conventional = found[0] == 0 and all(_width(first, count) < _width(rival, count) for rival in rivals)
        found = normalised if len(normalised) == 1 else found[:1] if conventional else found
    if len(found) != 1:
        shapes = ", ".join(f"{key!r}: {tuple(getattr(value, 'shape', ()))}" for key, value in output.items())
        raise PointnudgeError(f"cannot tell which of the model's outputs are the scores ({shapes}): set select")
    return fitting[found[0]]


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


def logits(
    output: Any,
    *,
    clouds: int,
    count: int,
    kind: Output | None,
    select: int | str | None,
    classes: int | None,
    channels_first: bool,
) -> Tensor:
    """Float32 logits (B, K) or (B, N, K), from the output for `clouds` clouds of `count` points."""
    if kind == "labels":
        return _one_hot(
            output if select is None else _pick(output, select, classes, clouds, count), clouds, count, classes
        )
    scores = _pick(output, select, classes, clouds, count)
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
        if kind is None:
            raise PointnudgeError(
                "the model returns one number per cloud: set output to 'logits' or 'probabilities' for class 1"
            )
        one = scores.reshape(clouds, 1)
        scores = torch.cat([1 - one if kind == "probabilities" else torch.zeros_like(one), one], 1)
    if scores.ndim == 2 and len(scores) == clouds * count != clouds:
        scores = scores.view(clouds, count, -1)
    elif scores.ndim == 3 and 1 in scores.shape[1:] and count != 1:
        scores = scores.flatten(1)
    elif scores.ndim == 3 and scores.shape[2] == count and (channels_first or scores.shape[1] != count):
        scores = scores.mT
    if scores.ndim not in (2, 3) or scores.shape[:-1] not in ((clouds,), (clouds, count)):
        raise PointnudgeError(
            f"the model returned {tuple(scores.shape)} for {clouds} clouds of {count} points, which is neither "
            "scores per cloud nor per point; if it takes (batch, channels, points), set channels_first"
        )
    if classes not in (None, scores.shape[-1]):
        raise PointnudgeError(f"the model gives {scores.shape[-1]} scores, but {classes} classes are named")
    if kind == "probabilities" or (kind is None and _is_distribution(scores)):
        return scores.double().clamp(min=1e-36).log().float()
    return scores.float()
