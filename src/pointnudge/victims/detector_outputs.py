"""Reading boxes, scores and labels from whatever a detector returns."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from pointnudge.boxes import Detections
from pointnudge.clouds import as_tensor
from pointnudge.errors import PointnudgeError

Origin = Literal["centre", "bottom"]


class _Convention(NamedTuple):
    keys: tuple[str, str, str]  # of the boxes, scores and labels
    origin: Origin = "centre"
    first_label: int = 0


_PLAIN = _Convention(("boxes", "scores", "labels"))
_CONVENTIONS = (
    _PLAIN,
    _Convention(("pred_boxes", "pred_scores", "pred_labels"), first_label=1),  # OpenPCDet
    _Convention(("bboxes_3d", "scores_3d", "labels_3d"), "bottom"),  # MMDetection3D
    _Convention(("boxes_3d", "scores_3d", "labels_3d"), "bottom"),  # its 1.0 release candidates
)
_WRAPPERS = ("pred_instances_3d", "pts_bbox")  # MMDetection3D's
_EXPECTED = "a detector must return boxes (M, 7), scores (M,) and labels (M,), as a tuple or under those keys"


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _parts(output: Any) -> tuple[_Convention, list[Any]] | None:
    """The convention that `output` follows, and its boxes, scores and labels, if it has any."""
    for convention in _CONVENTIONS:
        if _field(output, convention.keys[0]) is not None:
            return convention, [_field(output, key) for key in convention.keys]
    for wrapper in _WRAPPERS:
        if (inner := _field(output, wrapper)) is not None:
            return _parts(inner)
    if not isinstance(output, tuple | list) or not output:
        return None
    # A list holds a batch of one scan, and OpenPCDet returns its recall counts beside that list.
    if len(output) == 1 or (len(output) == 2 and isinstance(output[1], Mapping)):
        return _parts(output[0])
    return (_PLAIN, [*output, None][:3]) if len(output) <= 3 else None


def _described(output: Any) -> str:
    if isinstance(output, Mapping):
        return f"the keys {', '.join(map(str, list(output)[:6])) or '(none)'}"
    shape = getattr(output, "shape", None)
    return f"a {type(output).__name__}" + ("" if shape is None else f" of shape {tuple(shape)}")


def _numbers(values: Any, name: str, device: torch.device) -> Tensor:
    try:
        return as_tensor(values).to(device, torch.float32)
    except TypeError, ValueError, RuntimeError:
        raise PointnudgeError(f"{_EXPECTED}; its {name} are {_described(values)}, not numbers") from None


def read_detections(output: Any, origin: Origin | None, device: torch.device) -> Detections:
    """`output` in our conventions. `origin` says where its boxes' z is, if not where its keys imply."""
    if (found := _parts(output)) is None:
        raise PointnudgeError(f"{_EXPECTED}; this one returned {_described(output)}")
    convention, (boxes, scores, labels) = found
    if type(boxes).__name__ == "CameraInstance3DBoxes":
        raise PointnudgeError("the detector's boxes are in a camera's frame: convert them to the LiDAR's")
    boxes, scores = _numbers(getattr(boxes, "tensor", boxes), "boxes", device), _numbers(scores, "scores", device)
    if not boxes.numel() and not scores.numel():
        boxes = boxes.reshape(0, 7)
    boxes = boxes[0] if boxes.ndim == 3 and len(boxes) == 1 else boxes
    numbers = torch.zeros_like(scores) if labels is None else _numbers(labels, "labels", device)
    if boxes.ndim != 2 or boxes.shape[1] < 7 or not len(boxes) == scores.numel() == numbers.numel():
        shapes = ", ".join(str(tuple(each.shape)) for each in (boxes, scores, numbers))
        raise PointnudgeError(f"{_EXPECTED}; this one's have the shapes {shapes}")
    if ((scores < 0) | (scores > 1 + 1e-4)).any():
        raise PointnudgeError("the detector's scores must be from 0 to 1: if they are logits, return their sigmoid")
    if (numbers != numbers.round()).any():
        raise PointnudgeError(f"{_EXPECTED}; this one's labels are not whole numbers")
    centres, sizes = boxes[:, :3], boxes[:, 3:6].clamp(min=0)
    if (origin or convention.origin) == "bottom":
        centres = centres + sizes * sizes.new_tensor([0, 0, 0.5])
    numbers = numbers.flatten().long() - (0 if labels is None else convention.first_label)
    return Detections(torch.cat([centres, sizes, boxes[:, 6:7]], 1), scores.flatten(), numbers)
