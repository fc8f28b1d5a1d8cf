"""The calibration and label files of KITTI's object benchmark (Geiger et al., 2012)."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from pointnudge.data.errors import reading
from pointnudge.data.layouts.listing import read_list
from pointnudge.errors import PointnudgeError

CLASSES = ("Car", "Van", "Truck", "Pedestrian", "Person_sitting", "Cyclist", "Tram", "Misc")
IGNORED = "DontCare"  # marks a part of the image that nobody labelled; it has no box
_IMAGE = (1242, 375)  # the commonest size; the others differ by 18 pixels at most
_MATRICES = {"P2": (3, 4), "R0_rect": (3, 3), "Tr_velo_to_cam": (3, 4)}


class Labelled(NamedTuple):
    """One object: its class, and its box in the scan's frame."""

    name: str
    box: tuple[float, ...]


@dataclass(frozen=True)
class Calibration:
    to_camera: np.ndarray  # (4, 4), from the LiDAR's frame to the rectified camera's
    to_image: np.ndarray  # (3, 4), from there to the left colour image

    @classmethod
    def read(cls, path: Path) -> Calibration:
        if not path.is_file():
            raise PointnudgeError(f"{path}: no such calibration file; a scan needs one, for its labels and its view")
        fields = {key: text.split() for key, _, text in (line.partition(":") for line in read_list(path))}
        matrices = {name: np.eye(4) for name in _MATRICES}
        with reading(path):
            for name, (rows, columns) in _MATRICES.items():
                values = np.array(fields.get(name, ()), np.float64)
                if len(values) != rows * columns or not np.isfinite(values).all():
                    raise PointnudgeError(f"is not a KITTI calibration: it needs {rows * columns} numbers for {name}")
                matrices[name][:rows, :columns] = values.reshape(rows, columns)
            to_camera = matrices["R0_rect"] @ matrices["Tr_velo_to_cam"]
            if abs(np.linalg.det(to_camera) - 1) > 0.05:
                raise PointnudgeError("its R0_rect and Tr_velo_to_cam are not rotations")
        return cls(to_camera, matrices["P2"][:3])

    def in_view(self, xyz: np.ndarray, image: Path) -> np.ndarray:
        """Which points the camera sees. Nothing else is labelled."""
        width, height = _IMAGE
        if image.is_file():
            with reading(image), Image.open(image) as opened:
                width, height = opened.size
        projection = self.to_image @ self.to_camera
        u, v, depth = (xyz @ projection[:, :3].T + projection[:, 3]).T
        return (depth > 0) & (u >= 0) & (u < width * depth) & (v >= 0) & (v < height * depth)

    def labelled(self, fields: list[str]) -> Labelled:
        """The object on one line of a label file, where it stands on its floor in the camera's frame."""
        if len(fields) not in (15, 16):
            raise PointnudgeError(f"a KITTI label has 15 fields, not {len(fields)}")
        height, width, length, x, y, z, heading = map(float, fields[8:15])
        centre = np.linalg.solve(self.to_camera, [x, y - height / 2, z, 1])[:3]
        return Labelled(fields[0], (*centre.tolist(), length, width, height, -heading - math.pi / 2))
