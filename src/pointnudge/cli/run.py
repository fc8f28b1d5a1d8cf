from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pointnudge.cli import model_options, options, terminal
from pointnudge.errors import PointnudgeError

Out = Annotated[Path, Option(help="The run folder. Running again in it resumes.")]
Models = Annotated[
    list[str] | None,
    Option("--model", metavar="NAME=MODEL", help="Use MODEL where the experiment has NAME, or add it to a benchmark."),
]
Sources = Annotated[list[str] | None, Option("--source", help="Run only this model; may be repeated.")]
Schedule = Annotated[float | None, Option(help="The share of each attack's steps and rounds to run. [default: 1]")]
DryRun = Annotated[bool, Option("--dry-run", help="List the work and estimate its time, without doing it.")]
Seed = Annotated[int | None, Option(help="Decides every random draw. [default: the experiment's]")]


def _command(shipped: bool) -> Any:
    what = "A table, figure or benchmark from `list experiments`." if shipped else "A TOML file."
    threat_option = Option("--threat", hidden=not shipped, help="In the leaderboard, only this; may be repeated.")
    level_option = Option(hidden=not shipped, help="The leaderboard's budgets: small, medium or large (the default).")

    def command(
        experiment: Annotated[str, Argument(help=what)],
        out: Out,
        data: Annotated[Path | None, Option(help="The data set to run on.")] = None,
        models: Models = None,
        sources: Sources = None,
        threats: Annotated[list[str] | None, threat_option] = None,
        level: Annotated[str | None, level_option] = None,
        split: options.Split = None,
        limit: options.Limit = None,
        balanced: options.Balanced = False,
        cloud_points: options.CloudPoints = None,
        frame: options.Frame = None,
        up: options.Up = None,
        schedule: Schedule = None,
        seed: Seed = None,
        device: model_options.Device = None,
        scheduler: options.Scheduler = None,
        dry_run: DryRun = False,
        json: options.Json = False,
    ) -> None:
        from pointnudge.api import runs

        given: dict[str, Any] = {"models": _named(models or []), "sources": sources, "threats": threats, "level": level}
        given |= {"split": split, "limit": limit, "balanced": balanced or None, "points": cloud_points, "frame": frame}
        given |= {"up": up, "schedule": schedule, "seed": seed, "device": device}
        changes: dict[str, Any] = {"data": data} | {name: value for name, value in given.items() if value is not None}
        if dry_run:
            with terminal.working():
                steps = runs.dry_run(experiment, out, shipped=shipped, **changes)
            _print_work(steps, json)
        else:
            with terminal.working():
                results = (runs.reproduce if shipped else runs.run)(experiment, out=out, scheduler=scheduler, **changes)
            _print_results(results, out, json)

    return command


def _named(models: list[str]) -> dict[str, str]:
    """`NAME=MODEL` pairs. A MODEL alone is named after its file."""
    pairs = [each.split("=", 1) if "=" in each else [Path(each.partition(".py:")[0]).stem, each] for each in models]
    if len(dict(pairs)) < len(pairs):
        raise PointnudgeError("two models have the same name: give each its own, as --model NAME=MODEL")
    return dict(pairs)


def _print_work(steps: list[dict[str, Any]], json: bool) -> None:
    from pointnudge.report.tables import record_table

    seconds = sum(step["seconds"] for step in steps)
    if json:
        terminal.print_json({"steps": steps, "seconds": seconds})
    else:
        terminal.print_table(record_table("Work left", steps))
        print(f"\nAbout {timedelta(seconds=round(seconds))} on this machine; less where attacks stop early.")


def _print_results(results: Any, out: Path, json: bool) -> None:
    from pointnudge.report.tables import every_row, planned_tables

    terminal.print_notes(results.notes)
    if json:
        terminal.print_json(results.as_json())
        return
    print(results.title)
    for table in planned_tables(results) or [every_row(results, brief=True)]:
        terminal.print_table(table)
    print(f"\nReport: {out / 'report.html'}")


run, reproduce = _command(shipped=False), _command(shipped=True)
run.__name__, run.__doc__ = "run", "Run a grid of sources, attacks, budgets, defences and targets; resumable."
reproduce.__name__ = "reproduce"
reproduce.__doc__ = "Run a paper's table or figure, a corruption benchmark or the leaderboard."
