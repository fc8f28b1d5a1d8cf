import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pointnudge.cli import model_options, options, terminal
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from pointnudge.training import Epoch

Epochs = Annotated[int | None, Option(help="[default: the recipe's]")]
RecipeChanges = Annotated[str, Option(metavar="KEY=VALUE,…", help="Other changes, such as rate=1e-3,batch=32.")]


def print_epoch(epoch: Epoch) -> None:
    if sys.stderr.isatty():
        print(epoch, file=sys.stderr)


def train(
    model: Annotated[str, Argument(help="A recipe from `list`, such as pointnet, or your own file.py:factory.")],
    out: Annotated[Path, Option(help="The .safetensors or .pt file. Running again after an interruption resumes.")],
    data: Annotated[Path | None, Argument(help="The data set. [default: generated shapes]")] = None,
    epochs: Epochs = None,
    start: Annotated[str | None, Option(help="Weights for a recipe to fine-tune: a name or a checkpoint.")] = None,
    weights: model_options.Weights = None,
    call_settings: Annotated[
        str, Option("--model-options", metavar="KEY=VALUE,…", help="How to call your model, as for `audit`.")
    ] = "",
    adversary: Annotated[str | None, Option(metavar="SPEC", help="Also train on clouds attacked with this.")] = None,
    budget: Annotated[str, Option(metavar="KEY=VALUE,…", help="The adversary's, such as radius=0.02.")] = "",
    recipe: RecipeChanges = "",
    network: Annotated[str, Option(metavar="KEY=VALUE,…", help="Such as feature_transform=true.")] = "",
    split: Annotated[str, Option(help="train, val, test or all.")] = "train",
    limit: options.Limit = None,
    balanced: options.Balanced = False,
    classes: Annotated[str | None, Option(help="modelnet10, or a,b,c: train on these classes only.")] = None,
    cloud_points: options.CloudPoints = None,
    frame: options.Frame = None,
    up: options.Up = None,
    area: options.Area = None,
    seed: Annotated[int | None, Option(help="[default: the recipe's]")] = None,
    device: model_options.Device = None,
    json: options.Json = False,
) -> None:
    """Train one of the networks, or your own; resumable."""
    import torch

    from pointnudge import plugins, training
    from pointnudge.evaluation.frames import framed_for
    from pointnudge.networks.checkpoints.storage import SUFFIXES
    from pointnudge.specs import parse_settings

    options.check_output(out, SUFFIXES, [start, weights])
    changes: dict[str, Any] = {"epochs": epochs, "adversary": adversary, "seed": seed}
    changes |= {"budget": parse_settings(budget) or None, "network": parse_settings(network) or None}
    inputs = options.Inputs(
        weights=weights, classes=classes, model_options=call_settings, device=device, split=split, limit=limit,
        balanced=balanced, cloud_points=cloud_points, frame=frame, up=up, area=area,
    )  # fmt: skip
    is_own = plugins.is_reference(model)
    if not is_own and (weights or call_settings):
        raise PointnudgeError("--weights and --model-options go with file.py:factory; a recipe takes --start")
    with terminal.working():
        torch.manual_seed(seed or 0)  # resuming needs the factory to give the same first weights
        victim = inputs.victim(model) if is_own else None
        history = training.train(
            victim or model, framed_for(victim, inputs.data(data)) if victim and weights else data, out, start=start,
            split=split, limit=limit, balanced=balanced, classes=classes, points=cloud_points, frame=frame, up=up,
            area=area, device=device, on_epoch=print_epoch, on_note=lambda note: terminal.print_notes([note]),
            **changes | parse_settings(recipe),
        )  # fmt: skip
    if json:
        terminal.print_json({"out": str(out), "epochs": [asdict(epoch) for epoch in history]})
    else:
        print(f"{history[-1]}\nSaved {out}")
