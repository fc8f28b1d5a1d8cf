from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pointnudge.cli import options, terminal
from pointnudge.errors import PointnudgeError

_GENERATED = 34  # how many generated shapes are audited without --limit


def _share(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = -1.0
    if not 0 <= number <= 100:
        raise PointnudgeError(f"--fail-under must be an accuracy such as 0.4 or 40%, not {text}")
    return number / 100 if text.endswith("%") or number > 1 else number


@options.with_inputs
def audit(
    inputs: options.Inputs,
    model: options.Model = "pointnet",
    data: Annotated[Path | None, Argument(help="A file, folder or data set. [default: generated shapes]")] = None,
    out: Annotated[Path, Option(help="The folder for report.html and results.json.")] = Path("pointnudge-audit"),
    surrogate: Annotated[str | None, Option(help="The model that transfer attacks are made on.")] = None,
    threat: Annotated[list[str] | None, Option(help="Only few-point, dense, query or transfer; repeatable.")] = None,
    level: Annotated[str, Option(help="The largest budgets to run: small, medium or large.")] = "large",
    fail_under: Annotated[str | None, Option(help="Exit with 1 if robust accuracy is below this, as 40%.")] = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Run the standard attacks at several budgets, and write a report."""
    import pointnudge as pn
    from pointnudge.evaluation.inputs import task_for
    from pointnudge.report import audit as report

    floor = 0.0 if fail_under is None else _share(fail_under)
    with terminal.working():
        victim, source = inputs.victim(model), inputs.data(data)
        if inputs.limit is None:
            most = _GENERATED if data is None else task_for(victim, source).audited
            if (total := len(source)) > most:
                source = replace(inputs, limit=most).data(data)
                if data is not None:
                    source = source.noting(f"A seeded draw of {most} of the {total:,} clouds; --limit changes that.")
        results = pn.audit(
            victim,
            source,
            out=out,
            surrogate=None if surrogate is None else pn.load_model(surrogate, device=inputs.device),
            threats=threat,
            level=level,
            seed=inputs.seed,
            scheduler=scheduler,
            name="generated shapes" if data is None else data.resolve().name,
        )
    terminal.print_notes(results.notes)
    if json:
        terminal.print_json(results.as_json())
    else:
        print(results.title, report.headline(results), sep="\n")
        terminal.print_table(report.accuracy_table(results))
        terminal.print_table(report.class_table(results, 4))
        print("", *report.advice(results), f"Report: {out / 'report.html'}", sep="\n")
    if (results.robust_accuracy.value or 0.0) < floor:
        terminal.print_notes([f"Robust accuracy is under {floor:.1%}."])
        raise Exit(1)
