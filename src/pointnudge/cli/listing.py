from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from pointnudge.cli import options, terminal
from pointnudge.errors import unknown


def _methods(kind: Any) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "about": (method.__doc__ or "").partition("\n")[0],
            **({"budget": str(method.default_budget)} if hasattr(method, "default_budget") else {}),
            "settings": method.defaults(),
            "help": {key: method.described(key) for key in method.defaults()},
        }
        for name, method in kind.registered().items()
    ]


def _threats() -> list[dict[str, Any]]:
    from pointnudge.auditing.suite import CORRUPTIONS, standard_threats

    attacks = [
        {
            "name": name,
            "for": suite,
            "about": threat.heading,
            "largest budget": f"{threat.budgets[threat.levels[-1]]}{' (lengths in cloud radii)' * threat.relative}",
        }
        for suite in sorted(Path(each.name).stem for each in files("pointnudge.auditing").joinpath("suites").iterdir())
        for name, threat in standard_threats(suite).items()
    ]
    about = "Natural corruptions, outside the worst case"
    return [*attacks, {"name": CORRUPTIONS, "for": "all", "about": about, "largest budget": "severity 5"}]


def _described(network: Any) -> str:
    from pointnudge.data import MODELNET40

    kind = "ModelNet classes" if network.class_names == MODELNET40 else "classes"
    return f"{type(network).__name__}, {len(network.class_names)} {kind}"


def _catalogue() -> dict[str, list[dict[str, Any]]]:
    from pointnudge.api.runs import reproducible
    from pointnudge.attacks.base import Attack
    from pointnudge.corruptions import Corruption
    from pointnudge.networks import load_network, shipped_names
    from pointnudge.training import recipes
    from pointnudge.victims.defense import Defense

    networks = {name: load_network(name) for name in shipped_names()}
    return {
        "models": [{"name": name, "about": _described(each)} for name, each in networks.items() if each.class_names],
        "threats": _threats(),
        "attacks": _methods(Attack),
        "defenses": _methods(Defense),
        "corruptions": [
            {"name": name, "about": each.about() + " An approximation." * each.approximate}
            for name, each in Corruption.registered().items()
        ],
        "recipes": [{"name": name, "about": f"{each['epochs']} epochs"} for name, each in recipes().items()],
        "experiments": [{"name": name, "about": title} for name, title in reproducible().items()],
    }


def listing(
    name: Annotated[str | None, Argument(help="A kind, such as attacks; or one attack or defence.")] = None,
    json: options.Json = False,
) -> None:
    """List the models, threats, attacks, defences, corruptions, recipes and experiments, with their settings."""
    from pointnudge.deformation import Deformation
    from pointnudge.report.tables import record_table

    catalogue = _catalogue()
    methods = {each["name"]: each for each in catalogue["attacks"] + catalogue["defenses"]}
    if name is not None and name not in catalogue | methods:
        raise unknown("kind or name", name, catalogue | methods)
    if name in methods:
        method = methods[name]
        if json:
            return terminal.print_json(method)
        rows = [{"setting": k, "default": str(v), "meaning": method["help"][k]} for k, v in method["settings"].items()]
        caption = f"{name}: {method['about']}" + (f" Default budget: {method['budget']}." if "budget" in method else "")
        return terminal.print_table(record_table(caption, rows)) if rows else print(caption)
    catalogue = catalogue if name is None else {name: catalogue[name]}
    if json:
        return terminal.print_json(catalogue)
    for kind, entries in catalogue.items():
        for entry in entries:
            if entry.pop("help", None) is not None:
                view = Deformation.model_fields.keys() - ({"p_a", "p_s"} if entry["settings"].get("p_a") else set())
                entry["settings"] = ", ".join(f"{k}={v}" for k, v in entry["settings"].items() if k not in view)
        terminal.print_table(record_table(kind.capitalize(), entries))
    print("\n`pointnudge list NAME` explains all the settings of an attack or defence.")
