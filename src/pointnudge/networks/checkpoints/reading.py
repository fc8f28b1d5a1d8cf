"""Opening any checkpoint file, without executing it."""

import pickle
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from pointnudge.errors import PointnudgeError
from pointnudge.networks.architectures import build
from pointnudge.networks.base import Network
from pointnudge.networks.checkpoints.fitting import is_layer, prefixes_by_fit
from pointnudge.networks.checkpoints.layouts import LAYOUTS, Mismatch, Weights, recognise
from pointnudge.networks.checkpoints.storage import (
    description_of,
    read_safetensors,
    rebuild,
    shipped_names,
    shipped_path,
)
from pointnudge.networks.checkpoints.unpickling import tensors_only

OWN_MODEL = "to use your own network, pass file.py:factory (with --weights for this file) or pn.Victim(module)"
CARRIED: dict[str | Path, Path] = {}  # on a cluster's worker: its own copies of the files that settings name
_WRAPPERS = ("model_state_dict", "state_dict", "model_state", "model", "net")
_DEEPEST = 6  # of nested dictionaries, which in a pickle may contain themselves
_Y_UP_CLASS_COUNTS = (10, 15, 16, 40)  # ModelNet10, ScanObjectNN, ShapeNetPart and ModelNet40


def _tensors(content: Any, depth: int = 0) -> Weights:
    """The tensors under the usual wrapper key, or else all but an optimiser's, with their paths as keys."""
    if isinstance(content, list | tuple) and not depth:
        content = dict(enumerate(content))
    if not isinstance(content, Mapping) or "param_groups" in content or depth > _DEEPEST:
        return {}
    for wrapper in _WRAPPERS:
        if found := _tensors(content.get(wrapper), depth + 1):
            return found
    found = {}
    for key, value in content.items():
        inner = {f"{key}.{name}": each for name, each in _tensors(value, depth + 1).items()}
        found |= {str(key): value} if isinstance(value, torch.Tensor) else inner
    return found


def _unwrapped(content: Any, path: Path) -> Weights:
    if not (weights := _tensors(content)):
        found = f"keys {list(content)[:6]}" if isinstance(content, Mapping) else f"a {type(content).__name__}"
        raise PointnudgeError(f"{path}: no weights, only {found}; {OWN_MODEL}")
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", key): value for key, value in weights.items()}


def _content(path: Path) -> Any:
    """What a torch file holds. Trainers save options, arrays and paths beside the weights; those are left out."""
    types: list[str] = []
    try:
        try:
            with warnings.catch_warnings(action="ignore"):  # of pickle protocols that the next way reads
                return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            content = tensors_only(path, types)
    except Exception as error:  # a damaged pickle can fail in any way
        if not types or not isinstance(error, pickle.UnpicklingError | AttributeError):
            raise PointnudgeError(f"{path}: it is damaged or not a PyTorch checkpoint") from error
        content = None
    if types and not _tensors(content):
        raise PointnudgeError(
            f"{path}: it holds a pickled {types[0]}, and loading that could run code: save the state_dict instead"
        )
    return content


def read_weights(path: Path) -> tuple[Weights, dict | None]:
    """A checkpoint's tensors without wrappers or parallel-training prefixes, and our metadata if it has it."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    if is_safetensors:
        tensors, description = read_safetensors(path)
        return _unwrapped(tensors, path), description
    content = _content(path)
    return _unwrapped(content, path), description_of(content)


def weights_path(source: str | Path) -> Path:
    """The file behind a shipped name or a path."""
    if source in CARRIED:
        return CARRIED[source]
    if (
        isinstance(source, str)
        and not Path(source).suffix
        and (source in shipped_names() or not Path(source).is_file())
    ):
        return shipped_path(source)
    if not Path(source).expanduser().is_file():
        raise PointnudgeError(f"{source}: no such file")
    return Path(source).expanduser()


def load_network(source: str | Path, **settings: Any) -> Network:
    """A frozen network from a shipped name, one of our files, or a checkpoint in a published layout.

    `settings` replace those of its own that leave the weights' shapes alone, such as DGCNN's `neighbours`.
    """
    path = weights_path(source)
    weights, description = read_weights(path)
    with torch.random.fork_rng(devices=[]):  # initialising the layers must not use up the caller's draws
        network = _imported(path, weights) if description is None else rebuild(path, weights, description)
        if settings:
            network = _with_settings(network, settings)
    if network.frame is None and path.stem in shipped_names() and path == shipped_path(path.stem):
        _declare_frame(network)
    if description is None and "neighbours" in network.settings.keys() - settings.keys():
        count = network.settings["neighbours"]
        network.assumptions = (
            f"The checkpoint does not record its neighbour count; took {count} (--model-args neighbours=…).",
        )
    return network.eval().requires_grad_(False)


def _with_settings(network: Network, settings: dict[str, Any]) -> Network:
    changed = build(network.architecture, **network.settings | settings)
    try:
        changed.load_state_dict(network.state_dict())
    except RuntimeError as error:
        raise PointnudgeError(
            f"the weights do not fit a {network.architecture} with that {', '.join(settings)}"
        ) from error
    for name in ("class_names", "up", "frame", "trained_on"):
        setattr(changed, name, getattr(network, name))
    return changed


def _declare_frame(network: Network) -> None:
    """The frame in which the published training code of each known layout, and ours, feeds the network."""
    if network.architecture.endswith("segmenter"):
        network.frame, network.up = "file", network.up or "z"
    else:
        network.frame = "unit"
        network.up = network.up or ("y" if network.settings.get("classes") in _Y_UP_CLASS_COUNTS else None)


def _imported(path: Path, weights: Weights) -> Network:
    weights = {key.replace("_orig_mod.", ""): value for key, value in weights.items()}
    # The network may lie inside a training wrapper. A layout's key can also end another of the same network.
    prefixes = sorted(
        (prefix for prefix, _ in prefixes_by_fit(list(weights), set(LAYOUTS))), key=lambda each: each.count(".")
    )
    prefix = next(iter(prefixes), "")
    try:
        network = recognise({key.removeprefix(prefix): each for key, each in weights.items() if key.startswith(prefix)})
    except Mismatch as error:
        raise PointnudgeError(f"{path}: close to a known layout, but {error}; {OWN_MODEL}") from error
    if network is None:
        found = ", ".join(f"{key} {tuple(value.shape)}" for key, value in list(weights.items())[:3])
        raise PointnudgeError(f"{path}: unknown architecture, with {len(weights)} tensors ({found}…); {OWN_MODEL}")
    layers = [key for key, each in weights.items() if each.ndim > 1 and is_layer(key)]
    if others := [key for key in layers if not key.startswith(tuple(prefixes))]:
        raise PointnudgeError(f"{path}: close to a known layout, but it has an extra layer {others[0]!r}; {OWN_MODEL}")
    _declare_frame(network)
    return network


@lru_cache(maxsize=8)
def _cached(path: Path, changed: int, device: torch.device) -> Network:
    return load_network(path).to(device)


def auxiliary[Kind: Network](source: str, kind: type[Kind], device: torch.device) -> Kind:
    """A network that an attack or defence uses, loaded once and not to be changed."""
    path = weights_path(source)
    with torch.inference_mode(False):
        network = _cached(path.resolve(), path.stat().st_mtime_ns, device)
    if not isinstance(network, kind):
        raise PointnudgeError(f"weights {source} are those of a {network.architecture}, not a {kind.architecture}")
    return network
