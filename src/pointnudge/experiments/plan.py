"""The experiment file. See docs/experiments.md."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from pointnudge.budget import Budget
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.result import optional_metrics
from pointnudge.settings import Settings, as_list

_SHIPPED = Path(__file__).with_name("plans")

_listed = BeforeValidator(as_list)
Names = Annotated[list[str], _listed]

SWEPT = ("attack", "budget", "defense")


class Data(Settings):
    path: str | None = None
    split: str | None = None
    limit: int | None = Field(None, gt=0)
    balanced: bool = False
    frame: str | None = None
    points: int | None = Field(None, gt=0)
    up: str | None = None
    classes: str | list[str] | None = None
    area: int | None = None
    by_room: bool = False
    columns: str | list[str | int] | None = None
    row_width: int | None = None
    labels: str | int | None = None
    ignore_label: str | int | list[str | int] | None = None


class Grid(Settings):
    """Every combination of these is a row."""

    name: str = ""
    sources: Names = Field(min_length=1)
    attacks: Names = Field(["none"], min_length=1)
    budgets: Annotated[list[Budget], _listed] = []
    goals: Annotated[list[Literal["untargeted", "targeted"]], _listed] = Field(["untargeted"], min_length=1)
    defenses: Names = Field(["none"], min_length=1)
    knowledge: Annotated[list[Literal["blind", "through"]], _listed] = Field(["blind"], min_length=1)
    targets: Names = []
    match: str | None = None
    sweep: dict[str, Any] = {}
    classes: str | None = None
    examples: int = Field(0, ge=0)

    @field_validator("sweep")
    @classmethod
    def _dotted(cls, sweep: dict[str, Any]) -> dict[str, list[Any]]:
        """Lists by keys such as `attack.steps`, which TOML nests unless they are quoted."""
        flat: dict[str, Any] = {}
        for key, given in sweep.items():
            flat |= {f"{key}.{name}": each for name, each in given.items()} if isinstance(given, dict) else {key: given}
        for key, values in flat.items():
            if key.partition(".")[0] not in SWEPT:
                raise unknown("sweep key", key, [f"{part}.{key.rpartition('.')[2]}" for part in SWEPT])
            if not isinstance(values, list) or not values:
                raise PointnudgeError(f"sweep {key} must be a list of values")
        return flat


class Model(Settings):
    """A model with settings for `load_model`."""

    path: str
    weights: str | None = None
    random_start: bool = False
    settings: dict[str, Any] = {}


class TableSpec(Settings):
    caption: str
    where: dict[str, Any] = {}
    rows: Names
    columns: Names = []
    measures: Names
    heat: bool = False


class ChartSpec(Settings):
    caption: str
    where: dict[str, Any] = {}
    x: str | None = Field(None, description="without it, the chart draws the rows' example clouds")
    measures: Names = []
    series: Names = []
    panels: Names = []
    log: bool = False


class Paper(Settings):
    """Published figures: each entry of `values` is the `keys` of some rows, then their `measures`."""

    keys: Names
    measures: Names
    values: list[list[Any]]


class BestRowSpec(Settings):
    """Marks the row with the highest `measure` among those that agree in the columns `per`.

    Rates often tie at 100%, so the smaller L2 size decides between equals.
    """

    measure: str
    per: Names


class Plan(Settings):
    heading: str = Field("Experiment", alias="title")
    seed: int = Field(0, ge=0)
    passes: int = Field(5, gt=0)
    metrics: Names = []
    data: Data = Data()
    models: dict[str, str | Model] = {}
    grid: Annotated[list[Grid], _listed] = Field(min_length=1)
    best: BestRowSpec | None = None
    tables: list[TableSpec] = []
    charts: list[ChartSpec] = []
    labels: dict[str, str] = {}
    paper: Paper | None = None
    claims: list[str] = []
    differences: list[str] = []

    @field_validator("metrics")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        return list(optional_metrics(names))

    @classmethod
    def title(cls) -> str:
        return "experiment"


def read_plan(path: str | Path) -> Plan:
    """The plan in a TOML file."""
    path = Path(path)
    try:
        return Plan(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise PointnudgeError(f"{path}: is not UTF-8, which TOML requires: save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, PointnudgeError) as error:
        raise PointnudgeError(f"{path}: {error}") from error


def shipped_plans() -> dict[str, Path]:
    paths = sorted(_SHIPPED.glob("*.toml"), key=lambda path: [part.zfill(2) for part in path.stem.split("-")])
    return {path.stem: path for path in paths}


def shipped_plan(name: str) -> Plan:
    if name not in shipped_plans():
        raise unknown("table or figure", name, shipped_plans())
    return read_plan(shipped_plans()[name])
