from pathlib import Path
from typing import Annotated

from typer import Option

from pointnudge.cli import options
from pointnudge.cli.compare import Run


def export(
    run: Run,
    out: Annotated[Path, Option(help="A .csv, .md or .tex file.")],
    intervals: Annotated[bool, Option(help="Give each rate's 95% interval in .md and .tex.")] = True,
) -> None:
    """Write a run's tables as Markdown or LaTeX, or all of its rows as CSV."""
    from pointnudge.evaluation.results import Results
    from pointnudge.report.export import export as write

    results = Results.load(run)
    options.check_output(out, (".csv", ".md", ".tex"), [])
    write(results, out, intervals=intervals)
    print(f"Wrote {out}")
