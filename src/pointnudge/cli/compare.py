from pathlib import Path
from typing import Annotated

from typer import Argument

from pointnudge.cli import options, terminal

Run = Annotated[Path, Argument(help="A run folder, or its results.json.")]


def compare(first: Run, second: Run, json: options.Json = False) -> None:
    """Compare two runs' accuracies cloud by cloud, with a paired test."""
    import pointnudge as pn
    from pointnudge.report.tables import record_table

    records = pn.compare(first, second)
    if json:
        terminal.print_json(records)
    else:
        terminal.print_table(
            record_table("Accuracy on the clouds in both runs; p is from an exact paired test", records)
        )
