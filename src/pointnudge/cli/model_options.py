"""The options that say how to load and call a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pointnudge.errors import PointnudgeError, unknown

if TYPE_CHECKING:
    from pointnudge.victims.victim import Victim

Weights = Annotated[Path | None, Option(help="A checkpoint for the factory's module.")]
CallSettings = Annotated[
    str, Option(metavar="KEY=VALUE,…", help="How to call the model, such as channels_first=true or select=0.")
]
Arguments = Annotated[
    str,
    Option(
        "--model-args",
        metavar="KEY=VALUE,…",
        help="Arguments of the model's class, or of its args namespace, such as k=20; for DGCNN files, neighbours=40.",
    ),
]
Batch = Annotated[int | None, Option(min=1, help="Clouds per pass of the model. [default: what suits the memory]")]
Iou = Annotated[
    float | None, Option(help="For a detector: the 3-D overlap at which an object counts as found. [default: 0.5]")
]
Threshold = Annotated[float | None, Option(help="For a detector: the least score of a detection. [default: 0.25]")]
Defenses = Annotated[
    list[str] | None,
    Option("--defense", metavar="SPEC", help="A defence; repeat it for a chain, outermost first."),
]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1… [default: cuda if there is one]")]
Classes = Annotated[
    str | None,
    Option(help="modelnet10, modelnet40, s3dis or a,b,c: keeps these classes, or names the model's outputs."),
]

# Each model option, and the types that its value may have.
_MODEL_OPTIONS: dict[str, tuple[type, ...]] = {
    "channels_first": (bool,),
    "layout": (str,),
    "channels": (int,),
    "categories": (int,),
    "output": (str,),
    "select": (int, str),
    "random": (bool,),
    "passes": (int,),
    "random_start": (bool,),
    "origin": (str,),
    "context": (int, float),
}


def _model_settings(text: str) -> dict[str, Any]:
    from pointnudge.victims.construction import parse_arguments

    settings = parse_arguments(text)
    for key, value in settings.items():
        if key not in _MODEL_OPTIONS:
            raise PointnudgeError(
                f"{unknown('model option', key, _MODEL_OPTIONS)} (--model-args has the network's own)"
            )
        is_switch = _MODEL_OPTIONS[key] == (bool,) and value in (0, 1)
        if type(value) not in _MODEL_OPTIONS[key] and not is_switch and value is not None:
            raise PointnudgeError(f"model option {key} cannot be {value!r}")
    return {key: value for key, value in settings.items() if value is not None}


@dataclass(frozen=True)
class ModelOptions:
    weights: Weights = None
    classes: Classes = None
    model_args: Arguments = ""
    model_options: CallSettings = ""
    defenses: Defenses = None
    device: Device = None
    batch: Batch = None
    iou: Iou = None
    threshold: Threshold = None

    def victim(self, model: str) -> Victim:
        from pointnudge.victims.construction import parse_arguments
        from pointnudge.victims.loading import load_model

        given: dict[str, Any] = {"batch": self.batch, "iou": self.iou, "threshold": self.threshold}
        settings = _model_settings(self.model_options) | {
            key: value for key, value in given.items() if value is not None
        }
        arguments = parse_arguments(self.model_args)
        victim = load_model(
            model, weights=self.weights, arguments=arguments, classes=self.classes, device=self.device, **settings
        )
        return victim.behind(*self.defenses or ())
