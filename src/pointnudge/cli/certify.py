from dataclasses import asdict
from typing import Annotated

from typer import Option

from pointnudge.cli import options, terminal


@options.with_inputs
def certify(
    inputs: options.Inputs,
    model: options.Model,
    data: options.Data,
    points: Annotated[int, Option(help="How many points an attacker may move, add or remove.")] = 1,
    json: options.Json = False,
) -> None:
    """Prove a voting model's accuracy against any few changed points."""
    import pointnudge as pn

    with terminal.working():
        victim, source = inputs.load(model, data)
        certificate = pn.certify(victim, source, points)
    terminal.print_notes([*certificate.notes, *victim.notes])
    rate = certificate.rate(points)
    if json:
        counts = {"total": certificate.total, "certified": certificate.certified, "points": points}
        terminal.print_json(counts | {"rate": asdict(rate), "bounds": certificate.bounds.tolist()})
    else:
        print(f"Certified accuracy against {points} changed points: {rate}, {rate.count:,} of {rate.total:,} clouds")
        print(f"Accuracy with none changed: {certificate.rate(0)}")
