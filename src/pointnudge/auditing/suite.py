"""Which threats an audit runs: the standard ones for its task, those of a file, or those that are named."""

import tomllib
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pointnudge.attacks.base import Attack
from pointnudge.auditing.threats import ATTACK_LISTS, Threat, parsed
from pointnudge.data import Source
from pointnudge.data.dataset import Dataset
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.settings import as_list
from pointnudge.task import CLASSIFICATION, Task

CORRUPTIONS = "corruptions"  # asked for like a threat, but outside the worst case
_SUITES = Path(__file__).with_name("suites")


def _beside(spec: Any, folder: Path) -> Any:
    """A SPEC whose `file.py` is looked for in `folder`."""
    file, mark, rest = str(spec).partition(".py:")
    return f"{folder / Path(file).expanduser()}{mark}{rest}" if mark and "=" not in file else spec


def read_suite(path: str | Path) -> dict[str, Threat]:
    """The threats in a TOML file, which has a table `[threats.NAME]` for each."""
    path = Path(path)
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        tables = content.pop("threats", None)
        if content or not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
            raise PointnudgeError("a suite holds a table [threats.NAME] for each threat, and nothing else")
        for table, key in product(tables.values(), ATTACK_LISTS):
            table[key] = [_beside(spec, path.parent) for spec in as_list(table.get(key, []))]
        return {name: Threat(**{"name": name} | table) for name, table in tables.items()}
    except UnicodeDecodeError as error:
        raise PointnudgeError(f"{path}: it is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, PointnudgeError) as error:
        raise PointnudgeError(f"{path}: {error}") from error


@cache
def standard_threats(suite: str = "classification") -> dict[str, Threat]:
    """The shipped threats of that name. A task without a suite of its own has those of classification."""
    path = _SUITES / f"{suite}.toml"
    return read_suite(path if path.is_file() else _SUITES / "classification.toml")


def suite_for(task: Task, data: Dataset | Source) -> str:
    """The name of the standard threats for `task`. Scenes keep their units, so their budgets are in metres."""
    return "scenes" if task.per_point and data.frame == "file" else task.name


def why_unfit(threat: Threat, task: Task) -> str | None:
    """Why `threat` has no meaning for a model of this kind, if it has none."""
    if threat.transfer and task != CLASSIFICATION:
        return f"it is for classifiers, not for a {task.model}"
    specs = [spec for key in ATTACK_LISTS for spec in getattr(threat, key)]
    return next(filter(None, (_refusal(each, task) for each in parsed(specs, threat.budgets[threat.levels[0]]))), None)


def _refusal(method: Attack, task: Task) -> str | None:
    try:
        method.check_task(task)
    except PointnudgeError as error:
        return str(error)
    return None


def _for_task(threat: Threat, task: Task) -> Threat:
    """A standard `threat` without those of its attacks that cannot work on this kind of model."""
    budget = threat.budgets[threat.levels[0]]

    def fitting(specs: list[Any]) -> list[Any]:
        return [spec for spec, method in zip(specs, parsed(specs, budget), strict=True) if not _refusal(method, task)]

    kept = {key: fitting(getattr(threat, key)) for key in ATTACK_LISTS}
    return threat.model_copy(update=kept | {"attacks": kept["attacks"] or threat.attacks})


def chosen_threats(
    standard: dict[str, Threat], task: Task, asked: Sequence[str | Threat] | None, attacks: Sequence[str | Attack]
) -> list[Threat]:
    """The threats `asked` for, or else the `standard` ones, with `attacks` added where they suit."""
    for each in asked or ():
        if not isinstance(each, Threat) and each not in (*standard, CORRUPTIONS):
            raise unknown("threat", str(each), [*standard, CORRUPTIONS])
    names = asked or list(standard)
    threats: dict[str, Threat] = {}
    for threat in (
        each if isinstance(each, Threat) else _for_task(standard[each], task) for each in names if each != CORRUPTIONS
    ):
        if threats.setdefault(threat.name, threat) != threat:
            raise PointnudgeError(f"two different threats are called {threat.name!r}")
    methods = [Attack.parse(spec) for spec in attacks]
    for method in methods:
        method.check_task(task)
        if not any(threat.suits(method) for threat in threats.values()):
            raise PointnudgeError(f"{method.title()} suits none of the threats {', '.join(threats)}: define one for it")
    return [threat.with_attacks(methods) for threat in threats.values()]
