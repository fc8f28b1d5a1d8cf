"""A name, a path or a factory, as a Victim."""

import sys
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pointnudge import plugins
from pointnudge.data.classes import MODELNET10, MODELNET40, S3DIS, positions
from pointnudge.data.selection import class_names
from pointnudge.devices import choose_device
from pointnudge.errors import PointnudgeError
from pointnudge.networks import Network, load_network, shipped_names
from pointnudge.networks.blocks.grouping import Grouping
from pointnudge.networks.checkpoints.fitting import load_into
from pointnudge.networks.checkpoints.reading import read_weights, weights_path
from pointnudge.victims.construction import construct, parse_arguments
from pointnudge.victims.detector import Detector
from pointnudge.victims.detector_loading import load_detector
from pointnudge.victims.ensemble import ensemble
from pointnudge.victims.generators import Generators
from pointnudge.victims.stand_ins.unused import without_unused
from pointnudge.victims.surroundings import Surroundings
from pointnudge.victims.victim import Victim

Names = tuple[str, ...] | None


@torch.inference_mode(False)
def load_model(
    model: str | Path,
    *,
    weights: str | Path | None = None,
    arguments: Mapping[str, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    device: str | torch.device | None = None,
    random_start: bool = False,
    batch: int | None = None,
    **settings: Any,
) -> Victim:
    """A victim from a shipped name, a checkpoint, an ONNX file, "file.py:name" or "package.module:name".

    Args:
        model: shipped names joined by "+" give an ensemble. A name in Python code is that of a module, or of a
            class or factory that returns a module, a function or a `Victim`. ":key=value,…" may follow.
        weights: a checkpoint to load into the factory's module.
        arguments: for the class or factory, or settings that a checkpoint does not record, such as neighbours=40.
        classes: "modelnet10", "modelnet40", "s3dis" or names. If the model's classes have names, it is
            restricted to these; if not, these name its outputs.
        device: by default CUDA where there is one.
        random_start: start farthest-point sampling at a random point, as the original code does, not at point 0.
        batch: as for `Victim`.
        settings: for `Victim`, such as channels_first=True.

    Example:
        >>> len(load_model("pointnet", classes="modelnet10").classes)
        10
    """
    device, (text, inline) = choose_device(device), plugins.split(str(model))
    if Path(model).is_file():
        text, inline = str(model), ""
    arguments, names = (
        parse_arguments(inline) | dict(arguments or {}),
        None if classes is None else class_names(classes),
    )
    if plugins.is_reference(text):
        victim = _from_code(text, weights, arguments, names, device, settings)
    elif weights is not None:
        raise PointnudgeError("weights go with a model given as file.py:factory")
    elif "+" in text and set(text.split("+")) <= set(shipped_names()):
        shared: dict[str, Any] = {
            "arguments": arguments,
            "classes": classes,
            "device": device,
            "random_start": random_start,
        }
        victim = ensemble(*(load_model(name, **shared | settings) for name in text.split("+")))
        victim = victim.judged_over(settings.get("passes", victim.passes))
    else:
        victim = _from_file(text if isinstance(model, str) else Path(text), arguments, names, settings)
    if batch is not None:
        victim = victim.in_batches_of(batch)
    if random_start:
        victim = _starting_at_random(victim)
    return (victim if names is None or names == victim.classes else victim.restricted(names)).on(device)


# By a file that only such an archive holds: what it is, and what to give in its place.
_PROGRAMS = {
    "constants.pkl": ("TorchScript", "pass the model's class as file.py:Class with --weights, or export it to ONNX"),
    "archive_format": (
        "a program from torch.export",
        "if you trust it, pass file.py:factory, where the factory returns torch.export.load(FILE).module()",
    ),
}


def _starting_at_random(victim: Victim) -> Victim:
    modules = victim.model.modules() if isinstance(victim.model, nn.Module) else ()
    groupings = [module for module in modules if isinstance(module, Grouping)]
    for module in groupings:
        module.random_start = True
    return victim.judged_over(victim.passes, random=bool(groupings))


def _wrapped(built: Any, text: str, names: Names, settings: dict[str, Any]) -> Victim:
    """`built` as a victim. If its classes have no names, `names` are they."""
    for name in settings.keys() & {"iou", "threshold", "origin", "context"}:
        raise PointnudgeError(f"{name} is a setting of detectors, and {text} does not give a pn.Detector")
    own = built.class_names if isinstance(built, Network) else getattr(built, "class_names", None)
    defaults: dict[str, Any] = {"name": Path(text).name, "classes": own or names}
    victim = Victim(built, **defaults | settings)
    victim.adapter.may_be_modelnet40 = victim.classes == MODELNET10
    return victim


def _from_file(model: str | Path, arguments: dict[str, Any], names: Names, settings: dict[str, Any]) -> Victim:
    path = weights_path(model)
    if path.suffix.lower() == ".onnx":
        from pointnudge.victims.onnx import OnnxModel

        if arguments:
            raise PointnudgeError(f"an ONNX file takes no model arguments, such as {next(iter(arguments))}")
        exported = OnnxModel(path)
        return _wrapped(exported, str(model), names, exported.declared() | settings)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for member in {name.rpartition("/")[2] for name in archive.namelist()} & _PROGRAMS.keys():
                kind, instead = _PROGRAMS[member]
                raise PointnudgeError(f"{path} is {kind}, which can hold code, and files are never run: {instead}")
    if (detector := load_detector(model, **settings)) is not None:
        return detector
    network = load_network(path, **arguments)
    if "classes" not in network.settings:
        raise PointnudgeError(f"{model} is a {network.architecture} network, not a classifier or a segmenter")
    notes = [*network.assumptions, *_name_classes(network, names)]
    victim = _wrapped(network, str(model), names, settings)
    victim.loading_notes = tuple(notes)
    return victim


def _name_classes(network: Network, names: Names) -> list[str]:
    """Published checkpoints name no classes. If `names` are some of a known set of the right size, it has that set."""
    outputs = network.settings["classes"]
    for title, known in {"ModelNet40": MODELNET40, "S3DIS": S3DIS}.items():
        is_subset = names and len(names) < len(known) == outputs and positions(names, known).min() >= 0
        if network.class_names is None and is_subset:
            network.class_names = known
            return [f"The checkpoint names no classes; took its {outputs} to be {title}'s, in the usual order."]
    return []


def _from_code(
    reference: str,
    weights: str | Path | None,
    arguments: dict[str, Any],
    names: Names,
    device: torch.device,
    settings: dict[str, Any],
) -> Victim:
    surroundings = Surroundings(plugins.repository_of(reference))
    state, description = ({}, None) if weights is None else read_weights(weights_path(Path(weights)))
    names_outputs = (description or {}).get("classes") or names
    # What the code prints must not end up in a command's JSON.
    with surroundings.entered(device), Generators().restored(device), redirect_stdout(sys.stderr):
        built = without_unused(
            partial(plugins.resolve, reference, stay_importable=False), surroundings.repository.absent
        )
        if not isinstance(built, nn.Module | Victim):
            built = construct(built, arguments, reference)
            built = built.to(device) if isinstance(built, nn.Module) else built  # it is ours, so no copy is needed
        elif arguments:
            raise PointnudgeError(f"{reference} is built already, so it takes no model arguments")
    victim: Victim
    if isinstance(built, Detector):
        victim, module = built.matching(**settings), built.detector
    elif isinstance(built, Victim):
        if settings:
            raise PointnudgeError(f"{reference} returns a Victim, so give {', '.join(settings)} to that")
        victim, module = built, built.model
    else:
        victim = _wrapped(built, reference, names_outputs and tuple(names_outputs), settings)
        module = victim.model
    victim.adapter.surroundings = surroundings
    if weights is not None:
        if not isinstance(module, nn.Module):
            raise PointnudgeError(f"{reference} gives a {type(module).__name__}, which cannot take weights")
        victim.loading_notes += load_into(module, state, f"{weights} does not fit {reference}")
    if description is not None:
        vars(module)["trained_on"] = description.get("trained_on")
        victim.frame, victim.up = description.get("frame") or victim.frame, description.get("up") or victim.up
    return victim
