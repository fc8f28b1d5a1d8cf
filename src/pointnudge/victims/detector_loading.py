"""A checkpoint of a known detector, as a Detector."""

from pathlib import Path
from typing import Any

from pointnudge.networks.checkpoints.point_gnn import point_gnn_from
from pointnudge.networks.checkpoints.reading import read_weights
from pointnudge.victims.detector import Detector


def load_detector(model: str | Path, **settings: Any) -> Detector | None:
    """The detector in the file `model`, or None if that is no file of a known one."""
    path = Path(model).expanduser()
    if path.suffix.lower() != ".safetensors" or not path.is_file():
        return None
    network = point_gnn_from(read_weights(path)[0], path)
    return None if network is None else Detector(network, name=settings.pop("name", path.name)).matching(**settings)
