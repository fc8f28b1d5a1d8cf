"""Opening any checkpoint file, without executing it."""

import argparse
import pickle
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from pointnudge.errors import PointnudgeError
from pointnudge.networks.base import Network
from pointnudge.networks.checkpoints.layouts import Mismatch, Weights, recognise
from pointnudge.networks.checkpoints.storage import read_safetensors, rebuild, shipped_names, shipped_path

Kind = TypeVar("Kind", bound=Network)

OWN_MODEL = "to use your own network, pass file.py:factory (with --weights for this file) or pn.Victim(module)"
CARRIED: dict[str | Path, Path] = {}  # on a cluster's worker: its own copies of the files that settings name
_WRAPPERS = ("model_state_dict", "state_dict", "model_state", "model", "net")

# Training scripts store accuracies and options beside the weights. These types only hold data.
_scalar = np.float64(0).__reduce__()[0]
_HARMLESS: list[Any] = [
    _scalar,
    (_scalar, "numpy.core.multiarray.scalar"),  # its name before NumPy 2
    np.dtype,
    *{type(np.dtype(code)) for code in "?bhilqBHILQefd"},
    argparse.Namespace,
]


def _unwrapped(content: Any, path: Path) -> Weights:
    while isinstance(content, Mapping):
        wrapper = next((key for key in _WRAPPERS if isinstance(content.get(key), Mapping)), None)
        if wrapper is None:
            break
        content = content[wrapper]
    items = content.items() if isinstance(content, Mapping) else ()
    weights = {str(key): value for key, value in items if isinstance(value, torch.Tensor)}
    if not weights:
        found = f"keys {list(content)[:6]}" if isinstance(content, Mapping) else f"a {type(content).__name__}"
        raise PointnudgeError(f"{path}: no weights, only {found}; {OWN_MODEL}")
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", key): value for key, value in weights.items()}


def read_weights(path: Path) -> tuple[Weights, dict | None]:
    """A checkpoint's tensors without wrappers or parallel-training prefixes, and our metadata if it has it."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    if is_safetensors:
        tensors, description = read_safetensors(path)
        return _unwrapped(tensors, path), description
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError, OSError) as error:
        code = re.search(r"GLOBAL (\S+)", str(error))
        cause = (
            f"it holds a pickled {code[1]}, and loading that could run code: save the state_dict instead"
            if code
            else "it is damaged or not a PyTorch checkpoint"
        )
        raise PointnudgeError(f"{path}: {cause}") from error
    return _unwrapped(content, path), None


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


def load_network(source: str | Path) -> Network:
    """A frozen network from a shipped name, one of our files, or a checkpoint in a published layout."""
    path = weights_path(source)
    weights, description = read_weights(path)
    with torch.random.fork_rng(devices=[]):  # initialising the layers must not use up the caller's draws
        network = _imported(path, weights) if description is None else rebuild(path, weights, description)
    return network.eval().requires_grad_(False)


def _imported(path: Path, weights: Weights) -> Network:
    first = next(iter(weights)).split(".")[0] + "."
    try:
        network = recognise(weights)
        if network is None and all(key.startswith(first) for key in weights):  # inside a training wrapper
            network = recognise({key.removeprefix(first): value for key, value in weights.items()})
    except Mismatch as error:
        raise PointnudgeError(f"{path}: close to a known layout, but {error}; {OWN_MODEL}") from error
    if network is None:
        found = ", ".join(f"{key} {tuple(value.shape)}" for key, value in list(weights.items())[:3])
        raise PointnudgeError(f"{path}: unknown architecture, with {len(weights)} tensors ({found}…); {OWN_MODEL}")
    return network


@lru_cache(maxsize=8)
def _cached(path: Path, changed: int, device: torch.device) -> Network:
    return load_network(path).to(device)


def auxiliary(source: str, kind: type[Kind], device: torch.device) -> Kind:
    """A network that an attack or defence uses, loaded once and not to be changed."""
    path = weights_path(source)
    with torch.inference_mode(False):
        network = _cached(path.resolve(), path.stat().st_mtime_ns, device)
    if not isinstance(network, kind):
        raise PointnudgeError(f"weights {source} are those of a {network.architecture}, not a {kind.architecture}")
    return network
