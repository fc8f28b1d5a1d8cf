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
Defenses = Annotated[
    list[str] | None,
    Option("--defense", metavar="SPEC", help="A defence; repeat it for a chain, outermost first."),
]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1… [default: cuda if there is one]")]
Classes = Annotated[
    str | None,
    Option(help="modelnet10, modelnet40, s3dis or a,b,c: keeps these classes, or names the model's outputs."),
]

_MODEL_OPTIONS = (
    "channels_first",
    "layout",
    "channels",
    "output",
    "select",
    "random",
    "passes",
    "random_start",
)


def _model_settings(text: str) -> dict[str, Any]:
    from pointnudge.specs import parse_settings

    settings: dict[str, Any] = {}
    for key, value in parse_settings(text).items():
        if key not in _MODEL_OPTIONS:
            raise unknown("model option", key, _MODEL_OPTIONS)
        word = str(value).lower()
        settings[key] = int(word) if word.isdecimal() else {"true": True, "false": False}.get(word, value)
        if key in ("channels", "passes", "channels_first", "random", "random_start") and isinstance(settings[key], str):
            raise PointnudgeError(f"model option {key} cannot be {value!r}")
    return settings


@dataclass(frozen=True)
class ModelOptions:
    weights: Weights = None
    classes: Classes = None
    model_options: CallSettings = ""
    defenses: Defenses = None
    device: Device = None

    def victim(self, model: str) -> "Victim":
        from pointnudge.victims.loading import load_model

        settings = _model_settings(self.model_options)
        victim = load_model(model, weights=self.weights, classes=self.classes, device=self.device, **settings)
        return victim.behind(*self.defenses or ())
