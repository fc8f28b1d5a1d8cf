"""An experiment file with what the caller changes in it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from pointnudge.errors import PointnudgeError, unknown
from pointnudge.experiments.columns import check_columns
from pointnudge.experiments.grids import Expansion
from pointnudge.experiments.plan import read_plan, shipped_plan
from pointnudge.plugins import model_file


def _absolute(spec: str) -> str:
    """A model's SPEC with its file, if it has one, found from the working directory."""
    file = model_file(spec)
    return f"{Path(file).expanduser().absolute()}{spec.removeprefix(file)}" if file and Path(file).suffix else spec


def expansion_of(
    experiment: str | Path,
    *,
    shipped: bool = False,
    data: str | Path | None = None,
    models: Mapping[str, str] | None = None,
    sources: Sequence[str] = (),
    seed: int | None = None,
    schedule: float = 1.0,
    device: str | torch.device | None = None,
    **data_settings: Any,
) -> Expansion:
    """An experiment file, or a shipped one by name, with the caller's changes."""
    plan = shipped_plan(str(experiment)) if shipped else read_plan(experiment)
    check_columns(plan)
    changes = {key: value for key, value in data_settings.items() if value is not None}
    changes |= {} if data is None else {"path": str(Path(data).expanduser().absolute())}
    named = dict.fromkeys(name for grid in plan.grid for name in (*grid.sources, *grid.targets))
    for name in (models or {}).keys() - named.keys():
        raise unknown("model of this experiment", name, named)
    located = {name: _absolute(spec) for name, spec in (models or {}).items()}
    lacking = [name for name, path in (plan.models | located).items() if path == ""]
    if len(lacking) == len(named):
        raise PointnudgeError(f"{experiment} needs models that do not ship: give --model {'|'.join(lacking)}=FILE")
    offered = dict.fromkeys(name for grid in plan.grid for name in grid.sources if name not in lacking)
    for name in set(sources) - offered.keys():
        raise unknown("source of this experiment", name, offered)
    grids = [
        grid.model_copy(update={"sources": [name for name in grid.sources if name in (sources or offered)]})
        for grid in plan.grid
    ]
    plan = plan.model_copy(
        update={
            "grid": [grid for grid in grids if grid.sources],
            "data": type(plan.data)(**plan.data.model_dump() | changes),
            "models": plan.models | located,
            "seed": plan.seed if seed is None else seed,
        }
    )
    return Expansion(plan, Path() if shipped else Path(experiment).parent, schedule, device)
