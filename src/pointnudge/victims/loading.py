"""A name, a path or a factory, as a Victim."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pointnudge import plugins
from pointnudge.data.selection import class_names
from pointnudge.devices import choose_device
from pointnudge.errors import PointnudgeError
from pointnudge.networks import load_network, shipped_names
from pointnudge.networks.blocks.grouping import Grouping
from pointnudge.networks.checkpoints.reading import read_weights, weights_path
from pointnudge.victims.ensemble import ensemble
from pointnudge.victims.victim import Victim


def load_model(
    model: str | Path,
    *,
    weights: str | Path | None = None,
    classes: str | Sequence[str] | None = None,
    device: str | torch.device | None = None,
    random_start: bool = False,
    **settings: Any,
) -> Victim:
    """A victim from a shipped name, a checkpoint, or "file.py:factory".

    Args:
        model: shipped names joined by "+" give an ensemble. A factory is called without arguments, and returns
            a module, a function or a `Victim`.
        weights: a checkpoint to load into the factory's module.
        classes: "modelnet10", "modelnet40", "s3dis" or names. If the model's classes have names, it is
            restricted to these; if not, these name its outputs.
        device: by default CUDA where there is one.
        random_start: start farthest-point sampling at a random point, as the original code does, not at point 0.
        settings: for `Victim`, such as channels_first=True.

    Example:
        >>> len(load_model("pointnet", classes="modelnet10").classes)
        10
    """
    device, text = choose_device(device), str(model)
    if weights is not None and not plugins.is_reference(text):
        raise PointnudgeError("weights go with a model given as file.py:factory")
    if "+" in text and set(text.split("+")) <= set(shipped_names()):
        return ensemble(*(load_model(name, classes=classes, device=device) for name in text.split("+")))
    built = _from_factory(text, weights) if plugins.is_reference(text) else _from_file(model)
    for module in built.modules() if isinstance(built, nn.Module) and random_start else ():
        if isinstance(module, Grouping):
            module.random_start = True
    names = None if classes is None else class_names(classes)
    if not isinstance(built, Victim):
        own = getattr(built, "class_names", None)
        settings = {"name": Path(text).name, "classes": own or names} | settings
        built = Victim(built, **settings)
    elif settings:
        raise PointnudgeError(f"{text} returns a Victim, so give {', '.join(settings)} to that")
    return (built if names in (None, built.classes) else built.restricted(names or ())).on(device)


def _from_file(model: str | Path) -> nn.Module:
    path = weights_path(model)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise PointnudgeError(
                    f"{path} is TorchScript, which is code, and files are never run: if you trust it, pass "
                    "file.py:factory, where the factory returns torch.jit.load of it"
                )
    network = load_network(path)
    if "classes" not in network.settings:
        raise PointnudgeError(f"{model} is a {network.architecture} network, not a classifier or a segmenter")
    return network


def _from_factory(reference: str, weights: str | Path | None) -> Any:
    built = plugins.resolve(reference)
    if not isinstance(built, nn.Module | Victim):
        try:
            built = built()
        except PointnudgeError:
            raise
        except Exception as error:
            raise PointnudgeError(f"{reference}() failed: {plugins.summary(error)}") from error
    if weights is None:
        return built
    module = built.model if isinstance(built, Victim) else built
    if not isinstance(module, nn.Module):
        raise PointnudgeError(f"{reference} gives a {type(module).__name__}, which cannot take weights")
    state = read_weights(weights_path(Path(weights)))[0]
    try:
        (module.module if isinstance(module, nn.DataParallel) else module).load_state_dict(state)
    except RuntimeError as error:
        raise PointnudgeError(f"{weights} does not fit {reference}: {' '.join(str(error).split())[:300]}") from error
    return built
