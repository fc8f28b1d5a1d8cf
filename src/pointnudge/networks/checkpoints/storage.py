"""Our weights format, and the weights that ship in the package."""

import json
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as safetensors_bytes
from torch import nn

from pointnudge.errors import PointnudgeError, unknown
from pointnudge.files import replacing
from pointnudge.networks.architectures import ARCHITECTURES, build
from pointnudge.networks.base import Network

FORMAT_VERSION = 1
SUFFIXES = (".safetensors", ".pt", ".pth")
_SHIPPED = Path(__file__).parents[1] / "weights"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.safetensors"))


def shipped_path(name: str) -> Path:
    if name not in shipped_names():
        raise unknown("shipped network", name, shipped_names())
    return _SHIPPED / f"{name}.safetensors"


def can_be_rebuilt(network: Network) -> bool:
    """Whether a weights file alone is enough to make `network` again, without its owner's code."""
    return ARCHITECTURES.get(network.architecture) is type(network)


def stored_tensors(network: Network) -> dict[str, torch.Tensor]:
    """The weights as `save` writes them: matrices in float16."""
    return {key: value.half() if value.ndim > 1 else value for key, value in network.state_dict().items()}


def save(network: Network, path: str | Path, **provenance: object) -> None:
    """Write `network` with what rebuilds it, and what it was trained on, in the metadata."""
    description = {
        "architecture": network.architecture,
        "settings": network.settings,
        "classes": network.class_names,
        "up": network.up,
        "frame": network.frame,
        "trained_on": network.trained_on,
    }
    _write(stored_tensors(network), path, description | provenance)


def save_module(module: nn.Module, path: str | Path, **provenance: object) -> None:
    """Write the `state_dict` of someone's own module, with its keys and types, for their code to load."""
    inner = module.module if isinstance(module, nn.DataParallel) else getattr(module, "_orig_mod", module)
    _write(inner.state_dict(), path, {"architecture": None} | provenance)


def _write(state: dict[str, Any], path: str | Path, description: dict[str, Any]) -> None:
    """As safetensors or, if `path` ends in .pt or .pth, as `torch.save` writes a `state_dict`."""
    metadata = {"pointnudge": json.dumps({"format_version": FORMAT_VERSION} | description)}
    # Copies, as safetensors refuses tied weights.
    tensors = OrderedDict((key, value.detach().cpu().contiguous().clone()) for key, value in state.items())
    with replacing(path) as partial:
        if partial.suffix.lower() in SUFFIXES[1:]:
            tensors._metadata = getattr(state, "_metadata", {}) | {"pointnudge": metadata}  # type: ignore[attr-defined]
            with partial.open("wb") as file:
                torch.save(tensors, file)
        else:
            partial.write_bytes(safetensors_bytes(tensors, metadata))


def description_of(content: object) -> dict | None:
    """Our description in what `torch.load` read, if we wrote it. `load_state_dict` passes over it."""
    description = (getattr(content, "_metadata", None) or {}).get("pointnudge", {}).get("pointnudge")
    return None if description is None else json.loads(description)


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
    if description["architecture"] is None:
        raise PointnudgeError(
            f"{path} holds the weights of your own model: pass file.py:factory, with --weights for it"
        )
    network = build(description["architecture"], **description["settings"])
    network.load_state_dict(tensors)
    network.class_names = tuple(description["classes"]) if description["classes"] else None
    network.up = description["up"]
    network.frame, network.trained_on = description.get("frame"), description.get("trained_on")
    return network
