"""The models that a benchmark ranks, and keeping each one's figures in the run folder."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pointnudge import __version__
from pointnudge.archives import Arrays
from pointnudge.clouds import Clouds
from pointnudge.data import MODELNET40, Dataset, Source, open_data
from pointnudge.errors import PointnudgeError, unknown
from pointnudge.evaluation.frames import framed_for
from pointnudge.experiments.plan import Data
from pointnudge.experiments.responses import response, same_response
from pointnudge.experiments.store import Store
from pointnudge.hashing import fingerprint
from pointnudge.networks import load_network, shipped_names
from pointnudge.victims.defense import Defense
from pointnudge.victims.loading import load_model
from pointnudge.victims.victim import Victim

_DEFENDED = "pointnet"  # the model that each shipped defence is put in front of


class Entrant(NamedTuple):
    name: str  # a model's name, and after each "+" the SPEC of a defence in front of it
    victim: Victim
    data: Source  # in the frame that the victim expects


class Field(NamedTuple):
    """Everything that one run of a benchmark compares."""

    entrants: list[Entrant]
    data_name: str
    seed: int

    @property
    def data(self) -> Source:
        return self.entrants[0].data


def _shipped(defenses: bool) -> list[str]:
    networks = {name: load_network(name) for name in shipped_names()}
    classifiers = [name for name, network in networks.items() if network.class_names == MODELNET40]
    built_in = {networks[name].defense.partition(":")[0] for name in classifiers}
    return classifiers + [f"{_DEFENDED}+{name}" for name in Defense.registered() if defenses and name not in built_in]


def field_of(
    *,
    defenses: bool,
    data: str | Path | None = None,
    models: Mapping[str, str | Path | Victim] | None = None,
    sources: Sequence[str] = (),
    seed: int | None = None,
    device: str | torch.device | None = None,
    **data_settings: Any,
) -> Field:
    """The caller's `models`, then the `sources` or else all shipped classifiers and, if asked for, `defenses`."""
    own, shipped = dict(models or {}), _shipped(defenses)
    for name in own:
        if not name or "+" in name:
            raise PointnudgeError(f"a model's name must be a word without +, not {name!r}")
    settings = {key: value for key, value in data_settings.items() if value is not None}
    Data(**settings)  # refuses what an experiment file's [data] would
    source = open_data(data, seed=seed or 0, **settings)
    entrants = []
    for name in dict.fromkeys([*own, *(sources or shipped)]):
        model, *specs = name.split("+")
        if model not in (*own, *shipped):
            raise unknown("model of this benchmark", model, [*own, *shipped])
        given = own.get(model, model)
        victim = given if isinstance(given, Victim) else load_model(given, device=device)
        if settings.get("classes") and victim.classes:
            victim = victim.restricted(settings["classes"])
        entrants.append(Entrant(name, victim.behind(*specs), framed_for(victim, source)))
    return Field(entrants, Path(data).name if data else "generated shapes", seed or 0)


def work_key(entrant: Entrant, *settings: Any) -> str:
    return fingerprint(__version__, entrant.victim.fingerprint(), *settings)


def remembered(store: Store, shard: str, key: str, victim: Victim, some: Dataset, work: Callable[[], Arrays]) -> Arrays:
    """What `work` returns. An earlier run's is reused if `victim` still answers on `some` clouds as it did then."""
    answers = response(victim, Clouds(some.points, some.lengths), 0, gradient=True)
    try:
        if same_response(stored := store.read(shard, key), answers):
            store.checked.add(store.path(shard, key))
            return stored
    except PointnudgeError, KeyError:  # missing or damaged
        pass
    store.write(shard, key, arrays := work() | answers)
    return arrays
