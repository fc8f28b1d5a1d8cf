"""The file from which an interrupted training carries on."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pointnudge.errors import PointnudgeError
from pointnudge.files import replacing
from pointnudge.hashing import fingerprint


def resume_path(out: str | Path) -> Path:
    return Path(f"{out}.resume")


def _checksum(value: Any) -> str:
    """torch.load does not notice changed bytes inside a tensor."""
    if isinstance(value, dict):
        value = list(value.items())
    return fingerprint(*map(_checksum, value)) if isinstance(value, list | tuple) else fingerprint(value)


@dataclass(frozen=True)
class ResumeFile:
    """Holds the state after an epoch of one `job`, which is a hash of the recipe, the data and the first weights."""

    path: Path
    job: str

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        damaged = PointnudgeError(f"{self.path} is damaged: delete it to train from the beginning")
        try:
            content = torch.load(self.path, map_location="cpu", weights_only=True)
            if content["job"] != self.job:
                raise PointnudgeError(f"{self.path} is from other settings or data: delete it, or change --out")
            intact = content["checksum"] == _checksum(content["state"])
        except PointnudgeError:
            raise
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError, OSError) as error:
            raise damaged from error
        if not intact:
            raise damaged
        return content["state"]

    def write(self, state: dict[str, Any]) -> None:
        with replacing(self.path) as partial, partial.open("wb") as file:
            torch.save({"job": self.job, "state": state, "checksum": _checksum(state)}, file)
