from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from pointnudge.cli import options, terminal


@options.with_inputs
def attack(
    inputs: options.Inputs,
    model: options.Model,
    data: options.Data,
    spec: Annotated[str, Option("--attack", metavar="SPEC", help="name or name:key=value,key=value; see `list`.")],
    out: Annotated[Path, Option(help="The .npz file for the clouds.")],
    points: Annotated[int | None, Option(help="Budget: how many points may change.")] = None,
    radius: Annotated[float | None, Option(help="Budget: each point's Euclidean shift.")] = None,
    box: Annotated[float | None, Option(help="Budget: each coordinate's shift.")] = None,
    l2: Annotated[float | None, Option(help="Budget: the size of all shifts together.")] = None,
    target: Annotated[
        str | None, Option(help="The class to reach: a name, a number, random, or data for the file's own.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(help="Also measure curvature, curvature_spread, knn_distance, uniformity, emd or seconds; repeatable."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Run one attack, through any defences, and save the clouds. Any budget option replaces the default."""
    from pointnudge.attacks.base import Attack
    from pointnudge.budget import Budget
    from pointnudge.evaluation.single import attacked
    from pointnudge.report.tables import heading, text
    from pointnudge.result import optional_metrics

    method, budget = Attack.parse(spec), Budget(points=points, radius=radius, box=box, l2=l2)
    metrics = optional_metrics(metric or ())
    options.check_output(out, (".npz",), [model, data, inputs.weights])
    with terminal.working():
        victim, source = inputs.load(model, data)
        outcome = attacked(
            victim, source.read(), method, budget if budget.limits() else None, target, inputs.seed, metrics
        )
    result = outcome.result
    result.save(out, metrics=metrics)
    terminal.print_notes(result.notes)
    if json:
        described = {
            "attack": result.attack,
            "budget": result.budget,
            "access": outcome.access,
            "out": str(out),
        }
        counts = {"total": outcome.rates["accuracy"].total, "success": int(result.success.sum())}
        terminal.print_json(described | counts | {k: asdict(v) for k, v in outcome.rates.items()} | outcome.means)
        return
    print(f"{result.attack} ({result.budget}; {outcome.access}) on {victim.name}")
    for name, rate in outcome.rates.items():
        print(f"  {heading(name):<27}{rate!s:<20}{rate.count:,} of {rate.total:,} {rate.of}")
    print(
        "Mean per cloud:",
        ", ".join(f"{heading(name)} {text(value)}" for name, value in outcome.means.items()),
    )
    print(f"Saved {out}; view it with `pointnudge show {out}`.")
