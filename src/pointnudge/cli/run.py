from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pointnudge.cli import model_options, options, terminal
from pointnudge.errors import PointnudgeError

Out = Annotated[Path, Option(help="The run folder. Running again in it resumes.")]
Models = Annotated[
    list[str] | None, Option("--model", metavar="NAME=MODEL", help="Use MODEL where the experiment has NAME.")
]
Sources = Annotated[list[str] | None, Option("--source", help="Attack only this model; may be repeated.")]
Schedule = Annotated[float, Option(help="The share of each attack's steps and rounds to run.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the work and estimate its time, without doing it.")]
Seed = Annotated[int | None, Option(help="Decides every random draw. [default: the experiment's]")]


def _command(shipped: bool) -> Any:
    what = "A table or figure from `list`." if shipped else "A TOML file."

    def command(
        experiment: Annotated[str, Argument(help=what)],
        out: Out,
        data: Annotated[Path | None, Option(help="The data set to run on.")] = None,
        models: Models = None,
        sources: Sources = None,
        split: options.Split = None,
        limit: options.Limit = None,
        cloud_points: options.CloudPoints = None,
        schedule: Schedule = 1.0,
        seed: Seed = None,
        device: model_options.Device = None,
        scheduler: options.Scheduler = None,
        dry_run: DryRun = False,
        json: options.Json = False,
    ) -> None:
        from pointnudge.api import runs

        if any("=" not in each for each in models or ()):
            raise PointnudgeError("--model must be NAME=MODEL")
        changes: dict[str, Any] = {"data": data, "models": dict(each.split("=", 1) for each in models or ())}
        changes |= {
            "sources": sources or (),
            "split": split,
            "limit": limit,
            "points": cloud_points,
            "schedule": schedule,
            "seed": seed,
        }
        changes |= {"device": device, "shipped": shipped}
        if dry_run:
            with terminal.working():
                steps = runs.dry_run(experiment, out, **changes)
            _print_work(steps, json)
        else:
            with terminal.working():
                results = runs.run(experiment, out, scheduler=scheduler, **changes)
            _print_results(results, out, json)

    return command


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
reproduce.__name__, reproduce.__doc__ = (
    "reproduce",
    "Run a table or figure of either paper, ours beside theirs.",
)
