import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pointnudge.cli import model_options, options, terminal


def train(
    arch: Annotated[str, Argument(help="A recipe from `list`, such as pointnet.")],
    out: Annotated[Path, Option(help="The .safetensors file. Running again after an interruption resumes.")],
    data: Annotated[Path | None, Argument(help="The data set. [default: generated shapes]")] = None,
    epochs: Annotated[int | None, Option(help="[default: the recipe's]")] = None,
    start: Annotated[str | None, Option(help="Weights to fine-tune: a shipped name or a checkpoint.")] = None,
    adversary: Annotated[str | None, Option(metavar="SPEC", help="Attack half of each batch with this.")] = None,
    budget: Annotated[str, Option(metavar="KEY=VALUE,…", help="The adversary's, such as radius=0.02.")] = "",
    recipe: Annotated[str, Option(metavar="KEY=VALUE,…", help="Other changes, such as rate=1e-3,batch=32.")] = "",
    network: Annotated[str, Option(metavar="KEY=VALUE,…", help="Such as feature_transform=true.")] = "",
    split: Annotated[str, Option(help="train, val, test or all.")] = "train",
    limit: options.Limit = None,
    classes: Annotated[str | None, Option(help="modelnet10, or a,b,c: train on these classes only.")] = None,
    up: options.Up = None,
    seed: Annotated[int | None, Option(help="[default: the recipe's]")] = None,
    device: model_options.Device = None,
    json: options.Json = False,
) -> None:
    """Train any of the networks; resumable."""
    from pointnudge import training
    from pointnudge.specs import parse_settings

    def report(epoch: training.Epoch) -> None:
        if sys.stderr.isatty():
            print(
                epoch,
                file=sys.stderr,
            )

    options.check_output(out, (".safetensors",), [start])
    changes: dict[str, Any] = {"epochs": epochs, "adversary": adversary, "seed": seed}
    changes |= {"budget": parse_settings(budget) or None, "network": parse_settings(network) or None}
    history = training.train(
        arch, data, out, start=start, split=split, limit=limit, classes=classes, up=up, device=device,
        on_epoch=report, **changes | parse_settings(recipe),
    )  # fmt: skip
    if json:
        terminal.print_json({"out": str(out), "epochs": [asdict(epoch) for epoch in history]})
    else:
        print(f"{history[-1]}\nSaved {out}")
