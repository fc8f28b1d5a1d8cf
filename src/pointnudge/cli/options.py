"""The arguments that several commands share, and what they load."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pointnudge.cli.model_options import ModelOptions
from pointnudge.errors import PointnudgeError

if TYPE_CHECKING:
    from pointnudge.data import Source
    from pointnudge.victims.victim import Victim

Model = Annotated[str, Argument(help="A shipped name, a checkpoint, or file.py:factory.")]
Data = Annotated[Path, Argument(help="A point-cloud file, a folder of them, or a data set.")]
Split = Annotated[str | None, Option(help="train, val, test or all. [default: test]")]
Limit = Annotated[int | None, Option(help="Draw this many clouds, each class in proportion.")]
Balanced = Annotated[bool, Option("--balanced", help="Make --limit draw equally many of each class.")]
Frame = Annotated[
    str | None,
    Option(help="file: the files' own coordinates; unit: y up, in the unit sphere. [default: the model's]"),
]
CloudPoints = Annotated[int | None, Option(help="The most points per cloud. [default: 1,024 for shapes]")]
Up = Annotated[str | None, Option(help="The data's up axis, x, y or z, where its format's convention is wrong.")]
Area = Annotated[int | None, Option(help="The S3DIS area that is the test split. [default: 5]")]
Columns = Annotated[
    str | None,
    Option(metavar="X,Y,Z,…", help="A table's columns for xyz and further channels: names, or numbers from 1."),
]
RowWidth = Annotated[int | None, Option(help="How many floats make a row of a .bin file.")]
Labels = Annotated[str | None, Option(help="The column or array that holds the labels.")]
IgnoreLabel = Annotated[str | None, Option(help="Points of these classes, by number or name, are not counted.")]
Seed = Annotated[int, Option(help="Decides every random draw.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the dask cluster with this scheduler.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]


@dataclass(frozen=True)
class Inputs(ModelOptions):
    """The options of every command that puts data through a model."""

    split: Split = None
    limit: Limit = None
    balanced: Balanced = False
    cloud_points: CloudPoints = None
    frame: Frame = None
    up: Up = None
    area: Area = None
    columns: Columns = None
    row_width: RowWidth = None
    labels: Labels = None
    ignore_label: IgnoreLabel = None
    seed: Seed = 0

    def data(self, path: Path | None) -> Source:
        """The clouds that the options choose, before they are fitted to a model."""
        from pointnudge.data import open_data
        from pointnudge.data.selection import class_names, drawn, of_classes

        generated: dict[str, Any] = {} if path else {"limit": self.limit, "classes": self.classes}
        source = open_data(
            path, split=self.split, seed=self.seed, points=self.cloud_points, frame=self.frame, up=self.up,
            area=self.area, columns=self.columns, row_width=self.row_width, labels=self.labels,
            ignore_label=self.ignore_label, **generated,
        )  # fmt: skip
        if self.classes and source.labels is not None:
            source = of_classes(source, class_names(self.classes))
        return source if self.limit is None else drawn(source, self.limit, self.seed, self.balanced)

    def load(self, model: str, path: Path | None) -> tuple[Victim, Source]:
        """The model, and the clouds in the frame that it expects."""
        from pointnudge.detection import DETECTION
        from pointnudge.evaluation.frames import framed_for
        from pointnudge.evaluation.objects import examples_for

        victim = self._unrestricted(model) or self.victim(model)
        if victim.task == DETECTION:  # the limit counts objects that it can find
            source = framed_for(victim, replace(self, limit=None).data(path))
            return victim, examples_for(victim, source, self.limit, self.seed)
        return victim, examples_for(victim, framed_for(victim, self.data(path)))

    def _unrestricted(self, model: str) -> Victim | None:
        """A classifier left with one class could not be wrong, so a single name chooses among the data alone."""
        from pointnudge.data.selection import class_names

        if not self.classes or len(class_names(self.classes)) > 1:
            return None
        victim = replace(self, classes=None).victim(model)
        return victim if victim.classes and victim.task is None else None


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's first parameter, an `Inputs`, into one option per field."""
    own, shared = list(signature(command).parameters.values())[1:], signature(Inputs).parameters

    @wraps(command)
    def expanded(**given: Any) -> None:
        command(Inputs(**{name: given.pop(name) for name in shared}), **given)

    parameters = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in (*own, *shared.values())]
    expanded.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded


def check_output(out: Path, suffixes: tuple[str, ...], inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work, an output that has the wrong kind of name or would replace an input."""
    if out.is_dir() or out.suffix.lower() not in suffixes:
        raise PointnudgeError(f"--out must be a file that ends in {' or '.join(suffixes)}, not {out}")
    for name in filter(None, inputs):
        path = Path(name).expanduser()
        if out.exists() and path.exists() and (out.samefile(path) or path.resolve() in out.resolve().parents):
            raise PointnudgeError(f"--out {out} would replace an input: choose another name")
    out.parent.mkdir(parents=True, exist_ok=True)
