"""Our weights format, and the weights that ship in the package."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from pointnudge.errors import PointnudgeError, unknown
from pointnudge.files import replacing
from pointnudge.networks.architectures import build
from pointnudge.networks.base import Network

FORMAT_VERSION = 1
_SHIPPED = Path(__file__).parents[1] / "weights"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.safetensors"))


def shipped_path(name: str) -> Path:
    if name not in shipped_names():
        raise unknown("shipped network", name, shipped_names())
    return _SHIPPED / f"{name}.safetensors"


def save(network: Network, path: str | Path, **provenance: object) -> None:
    """Write `network` as safetensors, with matrices in float16 and what rebuilds it in the metadata."""
    tensors = {
        key: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for key, value in network.state_dict().items()
    }
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": network.architecture,
        "settings": network.settings,
        "classes": network.class_names,
        "up": network.up,
        **provenance,
    }
    with replacing(path) as partial:
        save_file(tensors, partial, {"pointnudge": json.dumps(description)})


def read_safetensors(path: Path) -> tuple[dict[str, torch.Tensor], dict | None]:
    """A file's tensors, and our description of them if it has one."""
    try:
        with safe_open(path, "pt") as file:
            description = (file.metadata() or {}).get("pointnudge")
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise PointnudgeError(f"{path}: not a readable safetensors file ({error})") from error
    return tensors, None if description is None else json.loads(description)


def rebuild(path: Path, tensors: dict[str, torch.Tensor], description: dict) -> Network:
    if description["format_version"] > FORMAT_VERSION:
        raise PointnudgeError(
            f"{path} has weights format {description['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade pointnudge"
        )
    network = build(description["architecture"], **description["settings"])
    network.load_state_dict(tensors)
    network.class_names = tuple(description["classes"]) if description["classes"] else None
    network.up = description["up"]
    return network
